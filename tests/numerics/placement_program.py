"""Run by test_devices.py: the work goes where the caller says, in each way of saying it."""

from functools import partial

import jax
import numpy as np
from jax.sharding import AxisType, PartitionSpec

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_disable_most_optimizations", True)  # its time is all compilation
jax.config.update("jax_num_cpu_devices", 2)

from oracles import dirty  # noqa: E402

import phuber_jax as ph  # noqa: E402

first, second = jax.devices()
x, y = (array.astype(np.float32) for array in dirty())


def results(x, y, **options):
    model = ph.fit(x, y, rank=10, **options)
    swept = ph.cross_validate(x, y, grid={"p": [1, 2]}, folds=2, **options)
    return model.alpha, model.predict(x), swept.scores


def check(found):
    for array, right in zip(found[1:], expected[1:], strict=True):
        np.testing.assert_allclose(2 * array, 2 * right, atol=1e-3)


expected = results(x, y, devices=[second])
with jax.default_device(second):
    by_default = results(x, y)
by_data = results(*jax.device_put((x, y), second))
assert all(array.devices() == {second} for array in (*expected, *by_default, *by_data))
# Results might merely have been moved there. The solver's programs show where they were made.
programs = [
    e
    for e in first.client.live_executables()
    if e.hlo_modules()[0].name in ("jit_solve_model", "jit__run_tasks")
]
assert len(programs) >= 2 and all(program.local_devices() == [second] for program in programs)
expected = jax.device_get(expected)
check(by_default)
check(by_data)

for kind in (AxisType.Explicit, AxisType.Auto):
    with jax.set_mesh(jax.make_mesh((2,), ("rows",), (kind,))):
        divided = jax.device_put((x, y), PartitionSpec("rows"))
        check(results(x, y))
        check(results(*divided))
        check(jax.jit(partial(results, devices=[first, second]))(*divided))
        sizes = jax.device_put(np.float32([1e-3, 1e-2]), PartitionSpec("rows"))
        fits = jax.vmap(lambda lam: ph.fit(x, y, lam=lam, rank=10).predict(x))(sizes)
        np.testing.assert_allclose(np.asarray(fits)[0], expected[1], atol=1e-3)
        by_row = ph.p_huber_nll(divided[1], scale=1 + divided[1] ** 2)
        np.testing.assert_allclose(by_row, ph.p_huber_nll(y, scale=1 + y**2), rtol=1e-5)
