"""Draw the README's picture: ``python docs/img/hero.py``."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import phuber_jax as ph

rng = np.random.default_rng(3)
x = rng.uniform(-4, 4, (160, 1))
y = np.sinc(x[:, 0]) + rng.normal(0, 0.07, 160) + (rng.random(160) < 0.2) * rng.uniform(0.6, 2, 160)

figure, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
grid = np.linspace(x.min(), x.max(), 400)
squares = ph.fit(x, y, loss=ph.L2(), kernel=ph.Gaussian(1.2), lam=1e-3)
ax.plot(grid, squares.predict(grid), "--", color="C1", label="least squares")
ph.plots.plot_fit(ph.PHuberRegressor().fit(x, y), x, y, ax)
ax.set(xlabel="x", ylabel="y")
ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
