"""Input past a limit is refused for the true reason, without being read whole."""

import gzip
import subprocess
import sys
import tracemalloc

import pytest

from phuber_jax.tables import read_table

ROWS = "x,y\n" + "1,2\n" * 2000
PAST_A_LIMIT = {
    "short columns": (lambda: ("1," * 500_000 + "\n") * 20, "line 1: more than 20,000 columns"),
    "long columns": (lambda: ("1.2345;" * 500_000 + "\n") * 9, "line 1: more than 20,000 columns"),
    "line": (lambda: "a" * 40_000_000, "line 1: more than 2,000,000 characters"),
    "late line": (lambda: ROWS + "a" * 40_000_000, "line 2002: more than 2,000,000 characters"),
    "cell": (lambda: f"x,y\n1,2\n{'a' * 140_000},3\n", "line 3: a cell has more than 131,072"),
    "late cell": (lambda: f"{ROWS}{'a' * 140_000},3\n", "line 2002: a cell has more than 131,072"),
    "open quote": (
        lambda: ROWS + '"' + ROWS * 4000,
        "line 2002: a quote is misplaced or left open",
    ),
}


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_refusal_takes_little_memory(tmp_path, case, name):
    content, message = PAST_A_LIMIT[case]
    with (gzip.open if name.endswith(".gz") else open)(path := tmp_path / name, "wt") as file:
        file.write(content())
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_the_reader_imports_no_jax():
    script = "import sys, phuber_jax.tables, phuber_jax.tables.writing; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
