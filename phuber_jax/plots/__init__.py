"""Pictures of a fitted estimator."""

from .drawing import (
    plot_effect,
    plot_effects,
    plot_fit,
    plot_observed,
    plot_relevance,
    plot_residuals,
)

__all__ = [
    "plot_effect",
    "plot_effects",
    "plot_fit",
    "plot_observed",
    "plot_relevance",
    "plot_residuals",
]
