"""A model file that was cut short or altered gives one line, whichever parser meets the fault."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from phuber_jax.cli import main

FIXTURES = Path(__file__).parent.with_name("fixtures")
MODEL = FIXTURES / "format-3.npz"


def rezipped(path, old, new):
    with zipfile.ZipFile(MODEL) as source, zipfile.ZipFile(path, "w") as altered:
        for name in source.namelist():
            altered.writestr(name, source.read(name).replace(old, new, 1))


def replaced(path, ending, value):
    with np.load(MODEL) as archive:
        np.savez(path, **{key: value if key.endswith(ending) else archive[key] for key in archive})


DAMAGE = {
    "cut short": lambda path: path.write_bytes(MODEL.read_bytes()[:-40]),
    "an array's header": lambda path: rezipped(path, b"}", b"("),
    "the JSON": lambda path: replaced(path, "header", "{"),
    "a matrix": lambda path: replaced(path, ".alpha", np.zeros((2, 3))),
    "text for a number": lambda path: replaced(path, ".noise", "x"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_predict_says_that_the_model_is_damaged(tmp_path, capsys, damage):
    DAMAGE[damage](model := tmp_path / "model.npz")
    arguments = ["predict", model, FIXTURES / "format-3.csv", "--out", tmp_path / "out.csv"]
    assert main(list(map(str, arguments))) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "model.npz" in line and "is damaged" in line
    assert list(tmp_path.iterdir()) == [model]
