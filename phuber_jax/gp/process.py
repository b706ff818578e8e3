"""From hyperparameters to a Gaussian process: ``Family.build_process(hyperparameters)``."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from ..kernels import Kernel
from ..numerics.tracing import ScalarLike
from . import priors
from .arrays import Leaf, Numbers, namespace
from .covariance import Scales, group_effect
from .curve import CurveScales
from .cycles import Cycle, CycleScales
from .inputs import Gaps, Inputs, Profile, Warping
from .kernel_family import KernelFamily
from .noise import Noise, NoiseFeatures
from .target import BoxCox

# The minimum noise variance, over the signal's. Lower fits exact data more closely, but risks a
# failed Cholesky factorization.
JITTER = 1e-8
NEGATIVE_POWER_PRIOR_SCALE = 0.5


class Hyperparameters(NamedTuple):
    """Everything that is learnt by gradient: of ``t``, the kernel, ``g``, ``s`` and the cycles."""

    warping: Warping
    scales: Scales | CurveScales
    power: ScalarLike
    noise: Noise
    cycles: tuple[CycleScales, ...] = ()


class RowNoise(NamedTuple):
    """The terms of each row's noise that depend on its columns alone."""

    log_std: Numbers  # `Noise.weights` times the features
    log_profile: Numbers
    known_variance: Numbers  # from the error bar
    gap_variance: Numbers  # that missing values add to f


class Process(NamedTuple):
    """``target(y) = f(x) + noise``, where ``f`` has the covariance ``amplitude * kernel``."""

    kernel: Kernel
    amplitude: ScalarLike
    target: BoxCox
    noise: Noise
    jitter: ScalarLike
    gaps: Gaps
    noise_profile: Profile | None = None  # the log of the noise's size in the labels' own units
    error_column: Int[Leaf, ""] | None = None  # of the inputs; it holds each label's error bar
    noise_features: NoiseFeatures | None = None

    def compute_row_noise(self, x: Inputs) -> RowNoise:
        xp = namespace(x)
        log_std = log_profile = known_variance = xp.zeros(len(x))
        if self.noise_features is not None:
            log_std = (self.noise_features(x) * self.noise.weights).sum(1)
        if self.noise_profile is not None:
            log_profile = self.noise_profile(x)[:, 0]
        if self.error_column is not None:  # then g is linear
            known_variance = (xp.take(x, self.error_column, axis=1) / self.target.spread) ** 2
        return RowNoise(log_std, log_profile, known_variance, self.gaps(x))

    def compute_noise_variance(self, prediction: Numbers, row_noise: RowNoise) -> Numbers:
        """The variance of ``g(y)`` at each row, given that ``f`` is ``prediction``."""
        log_std = self.noise.compute_log_std(prediction) + row_noise.log_std
        if self.noise_profile is not None:
            slope = self.target.log_slope(self.target.inverse(prediction))
            log_std += self.noise.profile_exponent * (row_noise.log_profile + slope)
        return namespace(log_std).exp(2 * log_std) + row_noise.known_variance + self.jitter


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Family:
    """The parts of the model that stay fixed while the hyperparameters are tuned."""

    kernels: KernelFamily
    target: BoxCox
    gaps: Gaps  # with variance 1 for each column that can have an effect
    prior_width: ScalarLike  # up to 1: how far the priors let one column differ from the others
    ridge: ScalarLike | None = None  # noise variance over amplitude, where the user fixed lam
    group_column: int | None = field(default=None, metadata={"static": True})
    cycles: tuple[Cycle, ...] = ()
    noise_profile: Profile | None = None
    error_column: Int[Leaf, ""] | None = None
    noise_features: NoiseFeatures | None = None

    @property
    def needs_float64(self) -> bool:
        """Whether float32 has too few digits, as it has for a cycle's phase or a long series."""
        return bool(self.cycles) or self.kernels.needs_float64

    def build_process(self, hyperparameters: Hyperparameters) -> Process:
        """The process with these hyperparameters. Its kernel has a variance of about one."""
        warping, scales, power, noise, cycles = hyperparameters
        scales = scales.damp_raw_term(power) if isinstance(scales, Scales) else scales
        kernel, variance = self.kernels.kernel(scales, warping)
        for cycle, own in zip(self.cycles, cycles, strict=True):
            kernel, variance = kernel + cycle.kernel(own), variance + cycle.variance(own)
        if self.group_column is not None:
            kernel += group_effect(scales.amplitudes[3], self.group_column)
        amplitude = variance if self.ridge is None else jnp.exp(2 * noise.level) / self.ridge
        target = replace(self.target, power=power)
        effects = self.kernels.effects(scales) * jnp.exp(2 * scales.gaps) * amplitude / variance
        gaps = self.gaps._replace(variance=self.gaps.variance * effects[: len(self.gaps.indices)])
        by_row = gaps, self.noise_profile, self.error_column, self.noise_features
        kernel *= 1 / variance
        return Process(kernel, amplitude, target, noise, JITTER * amplitude, *by_row)

    def log_prior(self, hyperparameters: Hyperparameters) -> Array:
        warping, scales, power, noise, cycles = hyperparameters
        return (
            warping.log_prior(self.prior_width**2)
            + scales.log_prior(self.prior_width)
            + noise.log_prior(self.prior_width)
            + priors.normal(jnp.minimum(power, 0), NEGATIVE_POWER_PRIOR_SCALE)
            + self.kernels.linear_prior * power
            + sum(cycle.log_prior() for cycle in cycles)
        )
