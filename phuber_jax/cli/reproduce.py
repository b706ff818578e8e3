"""``phuber reproduce``: the paper's tables and figures."""

import argparse
from pathlib import Path
from typing import Any

from ..paper.request import ITEMS, MAIN_JOB, Request
from .arguments import add_reading_options, record
from .cache import keeping_programs


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "reproduce",
        help="rerun the p-Huber paper's experiments and test its claims",
        description="Rerun the p-Huber paper's experiments, print the tables, and write them with "
        "the figures and a report on the paper's claims.",
    )
    option = parser.add_argument
    option(
        "items",
        nargs="*",
        default=MAIN_JOB,
        metavar="ITEM",
        help=f"all, or any of {', '.join(ITEMS)} (default: {' '.join(MAIN_JOB)})",
    )
    option("--out", type=Path, default=Request.out, metavar="DIR", help="default: %(default)s")
    option(
        "--seeds",
        type=int,
        metavar="N",
        help="repetitions (default: 100 for Tables 1 and 2, 20 for Figures 4 and 5, and 3 for "
        "Tables 3 and 4)",
    )
    option("--seed", type=int, default=0, help="the seed of all random draws (default: 0)")
    option(
        "--data",
        type=Path,
        metavar="DIR",
        help="Table 4's data: uci/airfoil.csv, uci/concrete.csv, uci/yacht.csv and one file in "
        "stock/ (default: download the UCI files once into your cache)",
    )
    option(
        "--stock",
        type=Path,
        metavar="FILE",
        help="a table of dates and daily prices; the reading options below apply to it",
    )
    option("--price", metavar="COLUMN", help="its price column (default: the closing price)")
    add_reading_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    request = record(Request, arguments)
    with keeping_programs():
        from ..paper.report import reproduce
        from ..tables import Options

        reproduce(request, record(Options, arguments))
