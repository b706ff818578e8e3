"""One method for each table and figure. It writes the files and yields its part of the report."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
from jaxtyping import Array
from matplotlib.figure import Figure

from ..datasets import make_sinc
from ..files import replacing
from ..numerics.host import progress_bar
from ..tables import Options
from . import claims, figures, stock, tables, uci
from .comparison import compare
from .request import Request
from .sensitivity import sensitivity
from .studies import SHARES, Study, corrupted, friedman_study, seed_keys, sinc_study, table_study

Blocks = Iterator[str | pd.DataFrame]


class Items:
    """Reads the real data at once, so that a bad file is reported before anything long starts."""

    def __init__(self, request: Request, reading: Options) -> None:
        self.request, self.reading = request, reading
        self.findings: list[claims.Finding] = []
        self.skipped: list[str] = []
        self.stock_source = ""
        self.real = list(self._real_studies()) if request.wants("table4") else []

    def figure1(self) -> Blocks:
        yield "## Figure 1: four losses"
        yield self._picture("figure1", figures.four_losses, size=(11, 2.8), panels=4)

    def figure2(self) -> Blocks:
        yield "## Figure 2: the p-Huber loss"
        yield self._picture("figure2", figures.p_huber_shapes, size=(9, 3.6), panels=2)

    def figure3(self) -> Blocks:
        yield "## Figure 3: sinc"
        yield self._picture("figure3", figures.sinc_curve, size=(6, 3.4))

    def figure4(self) -> Blocks:
        yield "## Figure 4: sinc with Gaussian noise"
        yield from self._sinc_fits("figure4", "clean")

    def figure5(self) -> Blocks:
        yield "## Figure 5: sinc with Gaussian noise and outliers"
        yield from self._sinc_fits("figure5", "outliers")

    def table1(self) -> Blocks:
        runs = self._sinc_runs.query("delta == 0.7")
        self.findings.append(claims.on_p(runs))
        yield "## Table 1: sinc with outliers, by p at delta = 0.7"
        yield from self._sinc_table("table1", runs, ["delta", "p"])

    def table2(self) -> Blocks:
        for name, title, p in ("table2", "Table 2", 2.53), ("table2b", "Table 2b", 0.5):
            runs = self._sinc_runs.query(f"p == {p}")
            self.findings.append(claims.on_delta(runs))
            yield f"## {title}: sinc with outliers, by delta at p = {p}"
            yield from self._sinc_table(name, runs, ["p", "delta"])

    def heatmap(self) -> Blocks:
        summary = self._csv("heatmap", tables.summarise(self._sinc_runs, ["delta", "p"]))
        yield "## Heat map: sinc with outliers, by p and delta"
        yield self._picture("heatmap", figures.heat_map, summary, size=(7.5, 4))

    def table3(self) -> Blocks:
        studies = [friedman_study(self._keys(3), k, labels) for k in (1, 2, 3) for labels in SHARES]
        yield "## Table 3: Friedman's functions"
        yield from self._comparison("table3", _runs(studies), ["problem", "labels"])

    def table4(self) -> Blocks:
        yield "## Table 4: real data"
        if self.stock_source:
            yield self.stock_source
        if self.real:
            keys = ["problem", "d", "m", "labels"]
            yield from self._comparison("table4", _runs(self.real), keys, real=True)
        else:
            yield "No data set was available."

    def _keys(self, default: int) -> Array:
        return seed_keys(self.request.seed, self.request.seeds or default)

    @cached_property
    def _sinc_runs(self) -> pd.DataFrame:
        return sensitivity(self._keys(100))

    def _sinc_table(self, name: str, runs: pd.DataFrame, by: list[str]) -> Blocks:
        summary = self._csv(name, tables.summarise(runs, by))
        yield tables.errors(summary)
        yield tables.diagnostics(summary, by[:1])

    def _sinc_fits(self, name: str, labels: str) -> Blocks:
        keys = self._keys(20)
        comparison, first = (
            compare(sinc_study(keys, labels)),
            make_sinc(keys[0], share=SHARES[labels]),
        )
        yield self._picture(name, figures.sinc_fits, first, comparison, size=(9, 4.2))
        yield f"The picture shows the first of {len(keys)} seeds, and the table all of them."
        yield from self._comparison(name, comparison.runs, ["problem", "labels"])

    def _comparison(
        self, name: str, runs: pd.DataFrame, by: list[str], real: bool = False
    ) -> Blocks:
        self.findings += claims.on_losses(runs, real)
        runs = self._csv(f"{name}_runs", tables.with_baseline(runs))
        summary = self._csv(name, tables.summarise(runs, [*by, "tuned_by", "loss"]))
        yield tables.errors(summary, across="loss")
        yield tables.diagnostics(summary, ["tuned_by", "loss"])

    def _real_studies(self) -> Iterator[Study]:
        keys = self._keys(3)
        for problem in (*uci.SOURCES, "stock"):
            try:
                if problem == "stock":
                    study = self._stock_study(len(keys))
                else:
                    study = table_study(keys, problem, uci.load(problem, self.request.data))
            except uci.Unavailable as error:
                self.skipped.append(f"Skipped {problem} in Table 4: {error}.")
            else:
                yield from (study, corrupted(keys, study))

    def _stock_study(self, splits: int) -> Study:
        path = self.request.stock or stock.find(self.request.data)
        prices = stock.read_prices(path, self.request.price, self.reading)
        study = stock.stock_study(prices.to_numpy(), splits)
        self.stock_source = (
            f"The stock is `{prices.name}` in {path.name}: {len(prices)} days from "
            f"{prices.index[0]:%F} to {prices.index[-1]:%F}, tested on {len(study.y)} blocks of "
            f"{study.truth.shape[1]} days."
        )
        return study

    def _csv(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        with replacing(self.request.out / f"{name}.csv") as path:
            table.to_csv(path, index=False, float_format="%.6g")
        return table

    def _picture(
        self, name: str, draw: Callable, *data: Any, size: tuple[float, float], panels: int = 1
    ) -> str:
        figure = Figure(size, dpi=110, layout="constrained")
        draw(figure.subplots(1, panels), *data)
        with replacing(self.request.out / f"{name}.png") as path:
            figure.savefig(path)
        return f"![{name}]({name}.png)"


def _runs(studies: Sequence[Study]) -> pd.DataFrame:
    bar = progress_bar("problems", studies)
    return pd.concat([compare(study).runs for study in bar], ignore_index=True)
