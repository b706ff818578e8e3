"""The one iteration that minimises the paper's objective (2.3), and its derivative.

In reading order:

- `problem` has the objective and its optimality condition, on the centred `data`.
- `surrogate` replaces the loss by a quadratic, and `iteration` takes the preconditioned step.
  `acceleration` adds momentum. `admm` is all that differs for the L1 loss, and
  `shrinking` finishes a large L1 fit on a few of its rows.
- `operators` are the ways to solve the ridge regression inside each step. `method` chooses one.
- `solve` joins these, and is the way in.
- `derivative` differentiates the solution implicitly, with the linear solves of `jacobian`.

`defaults` takes missing scales from the data, and `whitened` runs a user's own Optax optimiser.
docs/solver.md has the mathematics.
"""
