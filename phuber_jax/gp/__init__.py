"""The estimator's model: a Gaussian process with p-Huber noise and a mixture for outliers.

    g(y) = f(t(x)) + b + s(x, f) e    for an inlier; an outlier's label ignores x

Start with `likelihood`. Its `log_marginal_likelihood` is the objective that `tuning` maximizes. It
also gives the leave-one-out (LOO) distribution, by which outliers are found and models compared.
docs/estimator.md has the formulas.

- The parts: `inputs` and `features` have ``t``, `target` has ``g``, `noise` has ``s``, and `shapes`
  has ``e``. The kernel of ``f`` comes from a `kernel_family`: see `covariance` for tables, and
  `curve` and `cycles` for series.
- `process` builds the parts from the hyperparameters, whose `priors` it adds up.
- `mixture` fits the inliers' noise and the density of `outliers` to the LOO residuals of the
  `labels`. `sites` turns the result into one weighted Gaussian observation a row.
- To predict: `posterior` gives ``f`` at new rows, `errors` has the held-out quantiles of ``e``,
  `predictive` maps both to the labels' units, and `ensemble` averages several processes.
- `batching` runs a compiled function on any number of rows.

A *spread* is a robust standard deviation of the labels. It is the unit of ``f``.
"""
