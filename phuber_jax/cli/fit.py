"""``phuber fit``: from a table to a model and a list of suspect rows."""

import argparse
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..files import making_folder, replacing
from .arguments import add_reading_options, record, refuse_overwriting
from .cache import keeping_programs

if TYPE_CHECKING:
    from .selection import Selection

_COLUMN_OPTIONS = {
    "--features": "use only these columns (default: all but identifiers)",
    "--drop": "leave these columns out",
    "--categories": "treat these columns as categories",
    "--numbers": "treat these columns as numbers, though they look like codes",
}


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "fit",
        help="fit a model to a table and list its suspect rows",
        description="Fit a model to a table, and list the rows that look wrong.",
    )
    option = parser.add_argument
    option("table", type=Path, help="CSV or other separated text, xlsx, xls or Parquet")
    option(
        "--target", required=True, metavar="COLUMN", help="what to predict; 1, 2, ... if unnamed"
    )
    option("--out", type=Path, metavar="MODEL", help="save the model here, as .npz")
    option("--report", type=Path, metavar="DIR", help="write report.html, flagged rows and plots")
    option("--group", metavar="COLUMN", help="rows that share its value are held out together")
    option("--errors", metavar="COLUMN", help="each target's known standard deviation")
    option("--verified", metavar="COLUMN", help="marks the rows whose target is known to be right")
    option(
        "--contamination",
        type=_parse_contamination,
        default="auto",
        metavar="SHARE",
        help="flag at most this share of the rows, from 0 to 0.5 (default: auto)",
    )
    for name, meaning in _COLUMN_OPTIONS.items():
        option(name, nargs="+", action="extend", default=[], metavar="COLUMN", help=meaning)
    add_reading_options(parser)
    parser.set_defaults(run=run)


def _parse_contamination(text: str) -> float | str:
    """Validate the option before the table is read or JAX is imported."""
    with suppress(ValueError):
        if text == "auto" or 0 <= float(text) <= 0.5:
            return text if text == "auto" else float(text)
    raise argparse.ArgumentTypeError(f"must be auto or a number from 0 to 0.5, but is {text!r}")


def run(arguments: argparse.Namespace) -> None:
    from ..tables.options import Options
    from ..tables.table import open_table
    from . import report
    from .selection import Choice, select

    out, folder = arguments.out, arguments.report
    outputs = ([out] if out else []) + ([folder, *report.paths(folder)] if folder else [])
    refuse_overwriting(outputs, [arguments.table])
    with open_table(arguments.table, record(Options, arguments)) as (file, parts):
        selection = select(file, parts, record(Choice, arguments))
    with keeping_programs():
        _fit(selection, arguments.contamination, out, folder)


def _fit(
    selection: "Selection", contamination: float | str, out: Path | None, folder: Path | None
) -> None:
    from ..estimator import PHuberRegressor
    from . import report, summary

    x = selection.x
    # A path that cannot be written is refused before the long part.
    with making_folder(folder) if folder else nullcontext():
        with replacing(out) if out else nullcontext() as scratch:
            print(summary.describe_data(selection), flush=True)
            estimator = PHuberRegressor(contamination=contamination)
            estimator.fit(
                x,
                selection.y,
                groups=selection.groups,
                y_error=selection.y_error,
                verified=selection.verified,
            )
            if scratch:
                estimator.save(scratch, notes=selection.schema.to_notes())
        print(summary.describe_fit(selection, estimator))
        print(f"\nSaved the model as {out}." if out else "\nThe model was not saved; see --out.")
        if folder:
            report.write(folder, selection, estimator, x)
            print(
                f"Wrote the report, the flagged rows and the plots to {folder}; open report.html."
            )
