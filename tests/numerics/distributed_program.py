"""Run by test_devices.py: results on every device equal those on one."""

import sys

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)  # its time is all compilation
if len(sys.argv) == 1:
    jax.config.update("jax_num_cpu_devices", 4)
else:
    address, process = sys.argv[1:]
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(process),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )

from oracles import dirty  # noqa: E402

import phuber_jax as ph  # noqa: E402

one, every = jax.local_devices()[:1], jax.devices()
assert len(every) in (2, 4)
x, y = dirty(203)
grid = {"bandwidth": [0.7, 1, 2], "lam": [1e-4, 1e-2], "p": [0, 1]}

swept = [ph.cross_validate(x, y, grid=grid, folds=3, devices=d).scores for d in (one, every)]
np.testing.assert_allclose(*swept, atol=1e-9)

alone = ph.fit(x, y, rank=30, devices=one)
for budget in (None, 1):
    divided = ph.fit(x, y, rank=30, devices=every, memory_budget=budget)
    assert len(divided.alpha.sharding.device_set) == len(every)
    np.testing.assert_allclose(divided.predict(x), alone.predict(x), atol=1e-7)

if jax.process_count() == 1:  # inside a caller's own shard_map, with only the bandwidth varying

    def objectives(bandwidth):
        kernel = ph.Gaussian(bandwidth[0])
        cells = ph.sweep(x, y, x, y, grid={"p": [0, 1]}, kernel=kernel, rank=30)
        return (ph.fit(x, y, kernel=kernel).objective + cells.scores.sum())[None]

    bandwidths, spec = np.array([0.5, 1, 1.5, 2]), PartitionSpec("h")
    mapped = jax.shard_map(objectives, mesh=Mesh(every, "h"), in_specs=spec, out_specs=spec)
    single = jax.jit(objectives)
    expected = np.concatenate([single(h[None]) for h in bandwidths])
    np.testing.assert_allclose(jax.jit(mapped)(bandwidths), expected, atol=1e-7)
