"""Choose the rows on which a low-rank fit is expanded, by randomly pivoted Cholesky."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ...kernels import KernelLike, diagonal, expand, gram
from ...numerics.linalg import Matrix, Vector, dot, inverse_factor
from ...numerics.tracing import varying_like
from ..data import Data
from .nystrom import landmark_gram

ROUNDS = 8  # of drawing. More choose better, and fewer make larger and quicker products.
NOVEL = 0.2  # rows with this share unexplained by the rest of their batch are kept as drawn


class Pivoted(NamedTuple):
    """A partial Cholesky factorisation: the Gram matrix is about ``factor' factor``."""

    chosen: Int[Array, " m"]
    factor: Float[Array, "m n"]  # padded to whole batches
    unexplained: Vector  # the diagonal of what it leaves


def choose_landmarks(kernel: KernelLike, data: Data, rank: int) -> Int[Array, " m"]:
    """The pivots of a sample, which pass over copies and crowded regions.

    They would favour wild inputs, which nothing explains and which explain nothing, so candidates
    without neighbours are held back.
    """
    n = len(data.x)
    if rank >= n:
        return jnp.arange(n)
    candidates = max(2 * rank, min(4 * rank, 4096))  # the cost is candidates * rank^2
    rows = jnp.arange(n)[data.sample(candidates)]
    x, present = data.x[rows], (data.weight[rows] > 0).astype(data.x.dtype)
    neighbours = jnp.clip(expand(kernel, x, x, present) / diagonal(kernel, x) - 1, 1e-12, 1)
    return rows[pivoted_cholesky(kernel, x, neighbours * present, rank).chosen]


def pivoted_cholesky(
    kernel: KernelLike, x: Float[Array, "n d"], weight: Vector, rank: int
) -> Pivoted:
    """Draw rows a batch at a time, in proportion to their ``weight`` and what is left of them."""
    own, dtype = diagonal(kernel, x), x.dtype
    batch = -(-rank // ROUNDS)
    rounds = -(-rank // batch)
    offered = min(batch + max(batch // 4, 16), len(x))
    tiny, eps = jnp.finfo(dtype).tiny, jnp.finfo(dtype).eps

    def draw(carry: Any, inputs: Any) -> tuple[Any, Array]:
        (factor, unexplained, taken), (index, noise) = carry, inputs
        log_odds = jnp.log(jnp.nan_to_num(jnp.maximum(unexplained, eps * own) * weight) + tiny)
        drawn = jax.lax.top_k(jnp.where(taken, -jnp.inf, log_odds + noise), offered)[1]
        known = factor[:, :, drawn].reshape(-1, offered)
        corner = landmark_gram(kernel, x[drawn]) - dot(known.T, known)
        corner += jnp.diag(jnp.sqrt(eps) * own[drawn])
        # Drawn together, two rows may be copies. The later one then adds little to the batch.
        share = 1 / (jnp.diag(inverse_factor(corner)) ** 2 * jnp.diag(corner))
        novelty = jnp.minimum(share, NOVEL) * weight[drawn]
        kept = jax.lax.top_k(jnp.where(taken[drawn], -1, jnp.nan_to_num(novelty)), batch)[1]
        chosen, known = drawn[kept], known[:, kept].T.reshape(batch, rounds, batch)

        def remove(earlier: Array, left: Matrix) -> Matrix:
            return left - dot(known[:, earlier], factor[earlier])

        left = jax.lax.fori_loop(0, index, remove, gram(kernel, x[chosen], x))
        new = dot(inverse_factor(corner[kept][:, kept]), left)
        unexplained -= dot(jnp.ones(batch, dtype), new**2)
        return (factor.at[index].set(new), unexplained, taken.at[chosen].set(True)), chosen

    start = jnp.zeros((rounds, batch, len(x)), dtype), own, jnp.zeros(len(x), bool)
    # The draws only spread the landmarks, so they are constants: a fit needs no key, and repeats.
    noise = np.random.default_rng(0).gumbel(size=(rounds, len(x))).astype(dtype)
    (factor, unexplained, _), chosen = jax.lax.scan(
        draw, varying_like(start, kernel, x, weight), (jnp.arange(rounds), noise)
    )
    return Pivoted(chosen.ravel()[:rank], factor.reshape(-1, len(x)), unexplained)
