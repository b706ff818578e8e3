"""Summarise runs over their seeds, and lay the summaries out as Markdown."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from .claims import VERDICTS, Finding, with_error
from .comparison import BASELINE


def summarise(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Mean RSSE, its standard error and the tuning's diagnostics: the content of a CSV file."""
    edges = list(runs.filter(like="_on_edge").columns)
    runs = runs.assign(winners_on_edge=runs[edges].any(axis=1), unconverged_fits=~runs["converged"])
    counts = ["winners_on_edge", *edges, "cells", "unconverged_cells", "unconverged_fits"]
    groups = runs.groupby(by, sort=False)
    measures = {"rsse": "mean", "standard_error": "sem", "seeds": "size"}
    columns = {name: ("rsse", how) for name, how in measures.items()}
    return groups.agg(**columns, **{name: (name, "sum") for name in counts}).reset_index()


def with_baseline(runs: pd.DataFrame) -> pd.DataFrame:
    """Add the stock's baseline as one more loss, which tunes nothing."""
    if "baseline" not in runs:
        return runs
    stock = runs.loc[runs["baseline"].notna() & (runs["loss"] == "L1")]
    untuned = dict.fromkeys(runs.filter(like="_on_edge").columns, False) | {"converged": True}
    baseline = stock.loc[:, ["problem", "d", "m", "labels", "tuned_by", "seed"]].assign(
        loss=BASELINE, rsse=stock["baseline"], cells=0, unconverged_cells=0, **untuned
    )
    return pd.concat([runs.drop(columns="baseline"), baseline], ignore_index=True)


def errors(summary: pd.DataFrame, across: str | None = None) -> pd.DataFrame:
    """Mean ± standard error, with a column for each value of ``across``."""
    keys = list(summary.columns[: list(summary.columns).index("rsse")])
    cells = list(map(with_error, summary["rsse"], summary["standard_error"]))
    table = summary.loc[:, keys].assign(RSSE=cells)
    return table if across is None else _spread(table, across, "RSSE")


def diagnostics(summary: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """How many winners lie on the grid's edge, and how many fits did not converge."""
    total: Any = summary.groupby(by, sort=False).sum(numeric_only=True)
    total = total[total["cells"] > 0]

    def share(count: str, of: str) -> pd.Series:
        return total[count].astype(str) + " of " + total[of].astype(str)

    columns = {
        "winners on an edge": share("winners_on_edge", "seeds"),
        **{f"of {c.removesuffix('_on_edge')}": total[c] for c in total.filter(regex="(?<!s)_on_")},
        "CV cells not converged": share("unconverged_cells", "cells"),
        "final fits not converged": total["unconverged_fits"],
    }
    return pd.DataFrame(columns).reset_index()


def verdicts(findings: Sequence[Finding]) -> pd.DataFrame:
    """Each claim's verdict over all its cases, and how many cases have each verdict."""
    groups = pd.DataFrame(findings).groupby(["claim", "tuned_by"], sort=False)["verdict"]
    counts = {f"cases: {v}": groups.agg(lambda cases, v=v: (cases == v).sum()) for v in VERDICTS}
    overall = groups.agg(lambda cases: min(cases, key=VERDICTS.index))
    return pd.DataFrame({"verdict": overall, **counts}).reset_index()


def markdown(table: pd.DataFrame) -> str:
    """Padded, so that it reads as well in a terminal."""
    header = [str(name).replace("_", " ") for name in table.columns]
    body = [[f"{v:g}" if isinstance(v, float) else str(v) for v in row] for row in table.values]
    widths = [max(3, *map(len, column)) for column in zip(header, *body, strict=True)]
    rows = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _spread(table: pd.DataFrame, across: str, values: str) -> pd.DataFrame:
    """A pivot that keeps the rows and columns in the order of their first appearance."""
    keys = [key for key in table.columns if key not in (across, values)]
    wide = table.pivot(index=keys, columns=across, values=values).fillna("")
    order = table.loc[:, keys].drop_duplicates()
    return order.merge(wide.loc[:, table[across].unique()].reset_index(), on=keys)
