"""``make gpu``, without a card."""

import pytest

from benchmarks import gpu
from benchmarks.__main__ import WORKLOADS


def test_it_stops_where_jax_has_no_gpu(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    with pytest.raises(SystemExit, match="No GPU, so nothing was run"):
        gpu.card()


def test_its_benchmarks_exist():
    assert set(gpu.steps()) - set(WORKLOADS) == {"tests"}


def test_a_failed_step_is_named_and_the_others_still_run(monkeypatch, capfd):
    steps = {"first": ["-c", "raise SystemExit(3)"], "second": ["-c", "print('second ran')"]}
    monkeypatch.setattr(gpu, "steps", lambda: steps)
    monkeypatch.setattr(gpu, "card", lambda: "a card")
    monkeypatch.setattr("sys.argv", ["gpu"])
    with pytest.raises(SystemExit, match=r"Failed: first\."):
        gpu.main()
    assert "second ran" in capfd.readouterr().out
