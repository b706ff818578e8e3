"""What the iteration carries, and what it asks of an operator."""

from typing import NamedTuple, Protocol

from jaxtyping import Array, Float

from ...numerics.linalg import Vector, dot


class Correction(NamedTuple):
    """What an inexact solve leaves for the next one to put right (iterative refinement).

    All but ``alpha`` shrinks with the steps.
    """

    alpha: Float[Array, " m"]
    rhs: Float[Array, " m"]  # the last right-hand side, less the penalty's share of it
    explained: Vector  # the last change in the fit
    remaining_error: Float[Array, ""]  # a bound on what is still to be corrected


class Iterate(NamedTuple):
    """The pseudo-labels ``z``, as their ridge fit and its residual.

    With weights ``w``, ``fitted`` is ``sqrt(w) f`` and ``dual`` is ``sqrt(w) (z - f)``. For an
    exact operator, ``alpha = sqrt(w) dual / ridge``.
    """

    fitted: Vector
    dual: Vector
    correction: Correction | None = None

    def plus(
        self, change: Vector, unexplained: Vector, correction: Correction | None = None
    ) -> "Iterate":
        """After ``z`` has moved by ``change``, of which a ridge fit leaves ``unexplained``."""
        return Iterate(self.fitted + (change - unexplained), self.dual + unexplained, correction)


class Operator(Protocol):
    """Weighted kernel ridge regression with a free intercept, on a fixed Gram matrix."""

    @property
    def root(self) -> Vector:
        """The square roots of the rows' weights."""
        ...

    @property
    def first_correction(self) -> Correction | None:
        """None, unless the operator's solves are inexact."""

    def refit(self, iterate: Iterate, change: Vector, ridge: Array) -> Iterate:
        """Add ``change`` to the pseudo-labels, and fit them again.

        Solving for the change, not the total, lets rounding errors shrink with the steps.
        """
        ...

    def alpha(self, iterate: Iterate, ridge: Array) -> Vector:
        """The coefficients of the fit."""
        ...


def centred(z: Vector, root: Vector) -> Vector:
    """``z`` less what an intercept explains."""
    return z - root * dot(root, z)
