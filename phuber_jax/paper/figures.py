"""The paper's five figures, and the heat map. Each draws on the axes that it is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from ..datasets import Dataset, sinc
from ..losses import L1, L2, MCCR, Huber, PHuber
from .comparison import Comparison
from .studies import SINC_TEST

COLOURS = {"p-Huber": "orange", "MCCR": "red", "Huber": "blue", "L1": "green"}  # section 3.2
RESIDUALS = np.linspace(-3, 3, 601)


def four_losses(axes: Sequence[Axes]) -> Sequence[Axes]:
    """Figure 1, on four axes."""
    losses = {
        "(a) L2": L2(),
        "(b) L1": L1(),
        r"(c) Huber, $\delta$ = 1": Huber(1.0),
        r"(d) MCCR, $\sigma$ = 1": MCCR(1.0),
    }
    for ax, (title, loss) in zip(axes, losses.items(), strict=True):
        _curve(ax, loss, title)
    return axes


def p_huber_shapes(axes: Sequence[Axes]) -> Sequence[Axes]:
    """Figure 2, on two axes. Dots mark where the quadratic part ends."""
    panels = {
        r"(a) by $p$": [PHuber(p, 1.0) for p in (0.5, 1.0, 2.0)],
        r"(b) by $\delta$": [PHuber(0.5, delta) for delta in (0.1, 1.0, 2.0)],
    }
    for ax, (title, losses) in zip(axes, panels.items(), strict=True):
        for loss in losses:
            label = rf"$p$ = {loss.p:g}, $\delta$ = {loss.delta:g}"
            joins = np.abs(RESIDUALS[:, None] - [-loss.delta, loss.delta]).argmin(0).tolist()
            _curve(ax, loss, title, label=label, marker="o", markersize=4, markevery=joins)
        ax.legend(loc="upper center")
    return axes


def sinc_curve(ax: Axes) -> Axes:
    """Figure 3."""
    ax.plot(SINC_TEST, sinc(SINC_TEST), color="black", label="sinc")
    ax.set(xlabel="$x$", ylabel="$f(x)$")
    return ax


def sinc_fits(ax: Axes, train: Dataset, comparison: Comparison) -> Axes:
    """Figures 4 and 5: the first seed's data and its four fits, tuned on squared error."""
    sinc_curve(ax)
    x, y, hit, runs = train.x[:, 0], train.y, train.outliers, comparison.runs
    ax.plot(x[~hit], y[~hit], "+", color="grey", label="Gaussian noise")
    if hit.any():
        ax.plot(x[hit], y[hit], "s", color="black", fillstyle="none", label="outliers")
    for name, colour in COLOURS.items():
        (run,) = runs.query("seed == 0 and tuned_by == 'mse' and loss == @name").index
        label = f"{name}, RSSE {runs['rsse'][run]:.3f}"
        width = 3.5 if name == "p-Huber" else 1.3  # so that it shows under a fit that agrees
        ax.plot(SINC_TEST, comparison.predictions[run], "--", color=colour, lw=width, label=label)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def heat_map(ax: Axes, summary: pd.DataFrame) -> Axes:
    """Mean RSSE on sinc for every ``p`` and ``delta``."""
    table = summary.pivot(index="delta", columns="p", values="rsse")
    image = ax.imshow(table, norm=LogNorm(), cmap="viridis_r", origin="lower", aspect="auto")
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        ink = "white" if np.asarray(image.norm(value)) > 0.45 else "black"
        ax.text(column, row, f"{value:.3f}", color=ink, ha="center", va="center")
    ax.set_xticks(range(table.shape[1]), [f"{p:g}" for p in table.columns])
    ax.set_yticks(range(table.shape[0]), [f"{delta:g}" for delta in table.index])
    ax.set(xlabel="$p$", ylabel=r"$\delta$", title="Test RSSE on sinc with 10% outliers")
    return ax


def _curve(ax: Axes, loss: Any, title: str, **style: Any) -> None:
    ax.plot(RESIDUALS, loss(RESIDUALS), **style)
    ax.set(title=title, xlabel="$y - f(x)$", ylabel="loss")
