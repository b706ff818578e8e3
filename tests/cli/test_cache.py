"""The commands' cache. Small programs stand in for a fit, except in the last test."""

import os
import subprocess
import sys
import warnings
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from oracles import dirty

import phuber_jax as ph
from phuber_jax.cli import cache
from phuber_jax.numerics.compilation import jitted

for library in "filelock", "flatbuffers", "platformdirs":
    pytest.importorskip(library)  # a GPU image may lack them

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the cache needs POSIX permissions")

SECRET = 1234.56789012345
FIT = """import sys, jax
from phuber_jax.cli import main
jax.monitoring.register_event_listener(lambda event, **_: print(event))
sys.exit(main())"""
traced = []


def total(parts, power=1):
    traced.append(power)
    return {"total": sum(jnp.sum(part**power) for part in jax.tree.leaves(parts))}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    return tmp_path / "cache"


def command(parts, function=total, **static):
    """As in a new process: the result, whether it was traced, and how many programs compiled."""
    events = []
    traced.clear()

    def listen(event, **_):
        events.append(event)

    jax.monitoring.register_event_listener(listen)
    with cache.keeping_programs():
        result = jitted.__wrapped__(function)(parts, **static)
    jax.monitoring.unregister_event_listener(listen)
    return float(result["total"]), bool(traced), sum("cache_misses" in e for e in events)


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_new_values_are_neither_traced_nor_compiled(folder):
    settings = dict(jax.config.values)
    assert command(np.ones(3)) == (3, True, 1)
    assert command(np.full(3, 2.0)) == (6, False, 0)
    assert dict(jax.config.values) == settings
    assert [part.stat().st_mode & 0o777 for part in (folder, *folder.iterdir())] == [0o700] * 3


def test_whatever_a_trace_depends_on_makes_a_new_one(folder, monkeypatch):
    from phuber_jax.cli import traces

    twos = np.full(3, 2.0)
    assert command(twos, power=1)[:2] == (6, True)
    assert command(twos, power=2)[:2] == (12, True)
    assert command(twos[:2], power=1)[:2] == (4, True)
    assert command(twos.astype(int), power=1)[:2] == (6, True)
    assert command({"a": twos}, power=1)[:2] == (6, True)
    with jax.default_matmul_precision("highest"):
        assert command(twos, power=1)[:2] == (6, True)
    monkeypatch.setattr(traces, "_code", lambda: b"another release")
    assert command(twos, power=1)[:2] == (6, True)


def test_a_closure_is_traced_anew_and_a_gradient_passes(folder):
    for factor in 2, 3:
        assert command(np.ones(3), lambda x, k=factor: total(k * x))[:2] == (3 * factor, True)
    with cache.keeping_programs():
        assert jax.grad(lambda x: jitted(total)(x, power=2)["total"])(3.0) == 6


@pytest.mark.parametrize("share", [0, 0.5])
def test_entries_that_were_cut_short_are_replaced_without_a_word(folder, share):
    command(np.ones(3))
    for path in files(folder):
        os.truncate(path, int(share * path.stat().st_size))
    assert command(np.ones(3)) == (3, True, 1)
    assert command(np.ones(3)) == (3, False, 0)


def test_other_warnings_still_show(folder):
    with pytest.warns(UserWarning, match="a doubt"), cache.keeping_programs():
        warnings.warn("a doubt", stacklevel=1)


def test_the_least_recently_used_entries_make_room(folder, monkeypatch):
    command(np.ones(1000))
    sizes = {part: sum(f.stat().st_size for f in files(folder / part)) for part in cache.PARTS}
    monkeypatch.setattr(cache, "PROGRAM_BYTES", 4 * sizes["programs"])
    monkeypatch.setattr(cache, "TRACE_BYTES", 4 * sizes["traces"])
    command(np.ones(1000))  # the bound is one of the settings in a trace's key
    (foreign := folder / "traces" / "notes.txt").write_text("not a trace")
    for rows in range(1001, 1009):
        command(np.ones(rows))
        assert command(np.ones(1000)) == (1000, False, 0)
    assert foreign.exists()
    assert command(np.ones(1001)) == (1001, True, 1)


@pytest.mark.parametrize("variable", [cache.VARIABLE, "JAX_COMPILATION_CACHE_DIR"])
def test_it_can_be_switched_off_and_yields_to_the_users_own(folder, monkeypatch, variable):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv(variable, cache.OFF)
    assert [command(np.ones(3))[1] for _ in range(2)] == [True, True]
    assert not list(folder.parent.iterdir())


def test_by_default_it_lies_in_the_users_cache_folder(folder, monkeypatch, tmp_path):
    monkeypatch.delenv(cache.VARIABLE)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    command(np.ones(3))
    assert files(next(tmp_path.glob("**/phuber/programs")))


@pytest.mark.parametrize("which", ["..", ".", *cache.PARTS])
def test_a_folder_that_others_can_write_to_is_not_used(folder, which):
    command(np.ones(3))
    (folder / which).chmod(0o777)
    with pytest.warns(UserWarning, match="open to other users"):
        assert command(np.ones(3))[:2] == (3, True)


def test_another_users_folder_is_not_used(folder, monkeypatch):
    command(np.ones(3))
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    with pytest.warns(UserWarning, match="open to other users"):
        assert command(np.ones(3))[:2] == (3, True)


def test_a_folder_that_cannot_be_made_is_passed_over(folder):
    folder.write_text("not a folder")
    folder.chmod(0o600)
    assert command(np.ones(3))[:2] == (3, True)


@pytest.mark.slow
def test_two_fits_at_once_keep_no_data_and_a_third_compiles_nothing(folder, tmp_path):
    def start(name, scale):
        x, y = dirty(60)
        frame = pd.DataFrame({"salary": scale * x[:, 0], "town": ["Aberdeen", "Brighton"] * 30})
        frame.assign(y=np.r_[SECRET, scale * y[1:]]).to_csv(tmp_path / name, index=False)
        return subprocess.Popen(
            [sys.executable, "-c", FIT, "fit", name, "--target", "y"],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(Path(ph.__file__).parent.parent)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(process):
        out, err = process.communicate()
        assert process.returncode == 0 and "phuber:" not in err and "cpu_aot" not in err
        return out

    assert "cache_misses" in "".join(map(finish, [start("a.csv", 1), start("b.csv", 1)]))
    before = set(files(folder))
    assert "cache_misses" not in finish(start("c.csv", 2))
    assert set(files(folder)) == before  # entries are named by a digest of the program
    kept = b"".join(zlib.decompress(path.read_bytes()) for path in files(folder / "traces"))
    assert b"phuber_jax" in kept
    for secret in b"salary", b"Aberdeen", b"a.csv", np.float64(SECRET).tobytes():
        assert secret not in kept
