"""The peers: reweighted least squares in SciPy, and scikit-learn's SVR."""

import numpy as np
from scipy import linalg, spatial
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVR


def gaussian(x: np.ndarray, z: np.ndarray, bandwidth: float) -> np.ndarray:
    return np.exp(spatial.distance.cdist(x, z, "sqeuclidean") / -(bandwidth**2))


def reweighted(
    matrix: np.ndarray, y: np.ndarray, *, lam: float, p: float, delta: float, tol: float = 1e-4
) -> tuple[np.ndarray, float]:
    """One Cholesky factorisation a step, from the median, until a step is below ``tol * delta``."""
    n = len(y)
    residual, sides = y - np.median(y), np.column_stack([np.ones(n), y])
    for _ in range(1000):
        diagonal = n * lam * (np.abs(residual) / delta).clip(1) ** (2.0 - p)
        shifted = matrix.copy().T  # in Fortran's order, so that LAPACK works in place
        shifted[np.diag_indices(n)] += diagonal
        factor = linalg.cho_factor(shifted, overwrite_a=True, check_finite=False)
        solved = linalg.cho_solve(factor, sides, check_finite=False)
        intercept = solved[:, 1].sum() / solved[:, 0].sum()
        alpha = solved @ [-intercept, 1]
        step = diagonal * alpha - residual
        residual = residual + step
        if step @ step < n * (tol * delta) ** 2:
            break
    return alpha, intercept


def svr(n: int, bandwidth: float, lam: float, epsilon: float) -> SVR:
    """With the slope of the p-Huber loss at p = 1 and delta = 2."""
    return SVR(gamma=bandwidth**-2.0, C=2 / (n * lam), epsilon=epsilon)


def svr_search(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """Forty cells, five folds and absolute error, on robustly scaled labels and every core."""
    centre = np.median(y)
    scale = 1.48 * np.median(np.abs(y - centre))
    gammas = 4.0 ** np.arange(-3, 2) / x.shape[1]
    grid = {"gamma": gammas, "C": [0.1, 1, 10, 100], "epsilon": [0.03, 0.3]}
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(SVR(), grid, cv=folds, scoring="neg_mean_absolute_error", n_jobs=-1)
    return centre + scale * search.fit(x, (y - centre) / scale).predict(x_test)
