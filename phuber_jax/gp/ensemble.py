"""The fitted model: an average of a few Gaussian processes, each with a p-Huber fit as its mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ..numerics.checks import as_array, as_rows
from ..numerics.tracing import ScalarLike, is_staging, is_traced, standard_promotion
from .arrays import Numbers, namespace
from .batching import map_host_blocks
from .errors import Errors
from .inputs import Imputer, Inputs
from .posterior import Posterior
from .predictive import Normal, Predictive
from .process import Process, RowNoise
from .target import Limits

CHUNK_ROWS = 16384  # whose quantiles are held in memory at once


class Member(NamedTuple):
    """One process, conditioned on all the rows. ``posterior.model`` is what `fit` returned."""

    process: Process
    posterior: Posterior
    peak: ScalarLike  # the most extreme f at any inlier, towards the labels' long tail

    def make_predictive(self, f: Normal, row_noise: RowNoise) -> Predictive:
        """The distribution of a new label at each row, from that of ``f`` there.

        Beyond ``peak``, ``f`` is an extrapolation, which ``g^-1`` could magnify exponentially. So
        that part of ``f`` is damped.
        """
        xp, target = namespace(f.mean), self.process.target
        damping = xp.exp(xp.minimum(target.log_slope(target.low), target.log_slope(target.high)))
        excess = target.tail * xp.maximum(target.tail * (f.mean - self.peak), 0)
        damped = Normal(f.mean - (1 - damping) * excess, f.variance)
        return Predictive.from_latent(damped, self.process, row_noise)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ensemble:
    """A pytree that predicts uncorrupted labels from encoded rows, in float64.

    Its methods work under ``jit``, ``vmap`` and ``grad`` where x64 is enabled, and on concrete
    rows anywhere. The members' quantiles are averaged, and so their means are.
    """

    imputer: Imputer
    members: tuple[Member, ...]
    shares: Numbers  # of the members
    errors: Errors
    limits: Limits

    def predict(self, x: ArrayLike) -> Numbers:
        """The mean label at each row of ``x``, of ``(n, d)``, or ``(n,)`` for one column."""
        return self.summarise(x, [])[:, 0]

    def predict_quantiles(self, x: ArrayLike, quantiles: ArrayLike) -> Numbers:
        """An array of ``(rows, quantiles)``. The levels cannot be traced."""
        return self.summarise(x, quantiles)[:, 1:]

    @standard_promotion()
    def summarise(self, x: ArrayLike, quantiles: ArrayLike) -> Numbers:
        """Each row's mean and then its quantiles, from one pass over the kernel."""
        levels = np.atleast_1d(as_array("quantiles", quantiles, np.float64))
        if levels.ndim != 1 or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"quantiles must be a list of numbers between 0 and 1: {quantiles}.")

        def compute_statistics(predictive: Predictive, *_: Numbers) -> Numbers:
            mean = predictive.compute_mean(self.errors, self.limits)
            values = predictive.compute_quantiles(self.errors, self.limits, levels)
            return namespace(mean).column_stack([mean, values])

        average = self.average_members(compute_statistics, x)
        return namespace(average).clip(average, self.limits.floor, self.limits.cap)

    @standard_promotion()
    def predict_std(self, x: ArrayLike) -> Numbers:
        """The posterior standard deviation of the mean label. It leaves out the noise."""

        def compute_half_range(predictive: Predictive, f: Normal, _: None) -> Numbers:
            low, high = (
                predictive._replace(location=predictive.location + step).compute_mean(
                    self.errors, self.limits
                )
                for step in (-(f.variance**0.5), f.variance**0.5)
            )
            return (high - low) / 2

        return self.average_members(compute_half_range, x)

    def average_members[T](
        self,
        statistic: Callable[[Predictive, Normal, Numbers], T],
        x: ArrayLike,
        y: np.ndarray | None = None,
        y_error: np.ndarray | None = None,
    ) -> T:
        """The weighted mean of ``statistic(predictive, f, y)``, where ``f`` is the posterior."""

        def average_chunk(chunk: tuple[Inputs, Numbers, Numbers]) -> T:
            raw, labels, error_bars = chunk
            rows, is_missing, results = (
                self.imputer(raw, error_bars),
                self.imputer.find_missing(raw),
                [],
            )
            for member in self.members:
                process = member.process
                gap_variance = (is_missing * process.gaps.variance[: raw.shape[1]]).sum(1)
                f = member.posterior.predict(rows)[0].add_variance(gap_variance)
                predictive = member.make_predictive(f, process.compute_row_noise(rows))
                results.append(statistic(predictive, f, labels))
            return jax.tree.map(
                lambda *parts: sum(self.shares[k] * part for k, part in enumerate(parts)), *results
            )

        rows = self._checked(x), y, y_error
        if isinstance(rows[0], jax.Array):
            return average_chunk(rows)
        return map_host_blocks(average_chunk, rows, CHUNK_ROWS)

    def _checked(self, x: ArrayLike) -> Inputs:
        traced = is_traced(self, x) or is_staging()
        if traced and not jax.enable_x64.value:
            raise ValueError(
                "This model needs float64, since float32 would round its coefficients. Put the "
                "whole traced call inside `with jax.enable_x64(True):`."
            )
        rows = as_rows("x", as_array("x", x, np.float64))
        if rows.shape[1] != len(self.imputer.fill):
            raise ValueError(
                f"x has {rows.shape[1]} features, but the model has {len(self.imputer.fill)}."
            )
        return jnp.asarray(rows) if traced else rows
