"""What ``fit`` and ``predict`` share: the options for reading a table, and checks on paths."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument_group("reading the table, where it leaves doubt").add_argument
    option(
        "--encoding",
        default="utf-8",
        metavar="NAME",
        help="such as cp1252 or gb18030 (default: utf-8)",
    )
    option("--separator", metavar="CHAR", help="a character, tab or space")
    option("--sheet", metavar="NAME", help="default: the first that is not empty")
    option("--header", type=_line, metavar="LINE", help="the header's line number, or 0 for none")
    option("--lines", default=":", metavar="FIRST:LAST", help="the table's: 12:340, 12: or :340")
    option("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")
    option(
        "--dates", choices=("day-first", "month-first", "year-first"), help="how to read 01/02/24"
    )
    option(
        "--missing",
        nargs="+",
        action="extend",
        default=[],
        metavar="WORD",
        help="what stands for no value, besides NA and the like",
    )


def record[T](kind: type[T], arguments: argparse.Namespace) -> T:
    """The record ``kind``, from the options that are named like its fields."""
    return kind(**{name: getattr(arguments, name) for name in kind.__annotations__})


def refuse_overwriting(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse an output that is an input, or another output, under any name."""
    for index, output in enumerate(outputs):
        for other in [*inputs, *outputs[:index]]:
            if _same(output, other):
                raise ValueError(f"Writing {output} would overwrite {other}. Choose another name.")


def _same(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else os.path.realpath(one) == os.path.realpath(other)


def _line(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("give a line number, or 0")
    return int(text)
