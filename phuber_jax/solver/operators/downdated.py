"""One inverse of the whole Gram matrix, which serves every fold of a cross-validation.

Let ``M`` map labels to the residuals of their ridge fit on all rows. Leaving the rows ``H`` out is
the same as giving each a free parameter of its own, and turns ``M`` into its Schur complement,

    M - M[:, H] M[H, H]^-1 M[H, :]

So a step is one product with ``M``, which all folds take together, and a thin one for each fold.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ...kernels import KernelLike
from ...numerics.linalg import Matrix, Vector, dot, inverse_factor, lower_of, panels, peak
from ..data import Data
from .exact import Factored, exact_alpha
from .protocol import Iterate

PANELS = 4  # of the symmetric product; more would save few flops


class Downdated(NamedTuple):
    """The operator of one fold. Its held-out rows stay in the data, without weight."""

    root: Vector
    residuals: Matrix  # M
    held_out: Int[Array, " h"]
    downdate: Float[Array, "h n"]  # M[H, H]^-1 M[H, :]
    stiffening: Float[Array, ""]  # see `Surrogate.stiffened`

    @classmethod
    def of_folds(
        cls,
        kernel: KernelLike,
        data: Data,
        ridge: Array,
        held_out: Int[Array, "folds h"],
        present: Bool[Array, "folds h"],
    ) -> Self:
        """All folds' operators, batched as `FOLD_AXES` says. Padding is not ``present``.

        Each fold's weights sum to one, so on the scale of all rows its ridge is in proportion to
        the weight that it trains on. The least of these serves all.
        """

        def training_weight(rows: Array, present: Array) -> Vector:
            return data.weight.at[rows].multiply(~present)

        weights = jax.vmap(training_weight)(held_out, present)
        shares = weights.sum(1)
        residuals = _residual_matrix(kernel, data, ridge * shares.min())

        def downdate(fold: tuple[Array, Array]) -> Matrix:
            rows, present = fold
            side = residuals[rows] * present[:, None]
            half = inverse_factor(side[:, rows] * present + jnp.diag(~present))
            return dot(dot(half.T, half), side)

        downdates = jax.lax.map(downdate, (held_out, present))
        roots = jnp.sqrt(weights / shares[:, None])
        return cls(roots, residuals, held_out, downdates, shares / shares.min())

    def rounded(self) -> Self:
        """With float32 matrices, which halves the cost of a step."""
        residuals, downdate = (m.astype(jnp.float32) for m in (self.residuals, self.downdate))
        return self._replace(residuals=residuals, downdate=downdate)

    def refit(self, iterate: Iterate, change: Vector, ridge: Array) -> Iterate:
        unit = peak(change)  # labels may be beyond the range of float32
        on_all = dot((change * (1 / unit)).astype(self.residuals.dtype), self.residuals.T)
        on_fold = on_all - dot(on_all[self.held_out], self.downdate)
        return iterate.plus(change, jnp.where(self.root > 0, unit * on_fold, 0))

    first_correction = None
    alpha = exact_alpha


FOLD_AXES = Downdated._make([0, None, 0, 0, 0])  # for ``vmap``


def _residual_matrix(kernel: KernelLike, data: Data, ridge: Array) -> Matrix:
    """The matrix with which `Factored.refit` multiplies a change to find what is unexplained."""
    operator = Factored.of(kernel, data, ridge)
    half = operator.factor.inverse()
    spans = panels(len(half), PANELS)
    lower = jnp.tril(lower_of([dot(half[i:, i:j].T, half[i:, :j]) for i, j in spans]))
    constant = dot(operator.constant, half)
    return ridge * (lower + jnp.tril(lower, -1).T - jnp.outer(constant, constant))
