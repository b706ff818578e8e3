"""Imports run one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import phuber_jax

PACKAGE = Path(phuber_jax.__file__).parent
# Each part may import those in earlier layers.
LAYERS = [
    ["numerics", "files"],
    ["losses", "kernels", "tables"],
    ["density", "datasets", "solver"],
    ["fitting", "sweeps"],
    ["gp", "paper"],
    ["series"],
    ["tuning", "encoding"],
    ["storage"],
    ["estimator"],
    ["plots"],
    ["report"],
    ["cli"],
]
LAYER = {part: place for place, parts in enumerate(LAYERS) for part in parts}


def imports():
    """Each part of the package, with each module that it imports."""
    for path in PACKAGE.glob("**/*.py"):
        folders = path.relative_to(PACKAGE.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((folders[1], alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), ".".join(folders[:-1]))
                yield from ((folders[1], f"{base}.{alias.name}") for alias in node.names)


def test_no_part_imports_from_its_own_layer_or_a_later_one():
    pairs = {
        (part, name.split(".")[1]) for part, name in imports() if name.startswith("phuber_jax")
    }
    assert ("solver", "kernels") in pairs
    assert {(a, b) for a, b in pairs if a != b and LAYER[b] >= LAYER[a]} == set()


def test_tables_need_no_jax():
    used = {name for part, name in imports() if part in ("tables", "files")}
    assert not [n for n in used if n.split(".")[0] == "jax" or n.startswith("phuber_jax.numerics")]
