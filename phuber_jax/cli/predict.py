"""``phuber predict``: a table's rows again, each with a prediction and its interval."""

import argparse
from pathlib import Path
from typing import Any

from .arguments import add_reading_options, record, refuse_overwriting
from .cache import keeping_programs


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "predict",
        help="add a model's predictions to a table",
        description="Write every row of a table, in order, with prediction, lower and upper. "
        "Rows that hold the target also get a score, and the probability that it is wrong.",
    )
    option = parser.add_argument
    option("model", type=Path, help="saved by phuber fit or PHuberRegressor.save")
    option("table", type=Path, help="with the model's columns, in any order")
    option("--out", type=Path, required=True, metavar="FILE", help="a .csv or .tsv to write")
    option(
        "--coverage",
        type=_share,
        default=0.9,
        metavar="SHARE",
        help="of new observations that lower and upper enclose (default: 0.9)",
    )
    option("--target", metavar="COLUMN", help="score this column (default: the fitted target)")
    add_reading_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    refuse_overwriting([arguments.out], [arguments.model, arguments.table])

    from ..tables.options import Options
    from ..tables.table import open_source

    # A table past a limit is refused before JAX and the model are loaded.
    options = record(Options, arguments)
    with open_source(arguments.table, options) as source, keeping_programs():
        from .predictions import Request, write_predictions

        print(write_predictions(record(Request, arguments), options, source))


def _share(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number between 0 and 1, such as 0.95")
