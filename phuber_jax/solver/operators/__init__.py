"""Ways to solve the kernel ridge regression inside each step. All meet `protocol.Operator`.

- `exact` factorises the whole Gram matrix: by Cholesky for one ridge, or spectrally for many.
- `downdated` shares one inverse of it among the folds of a cross-validation.
- `sketched` solves the same problem without a factorisation, where the kernel is smooth.
- `nystrom` expands the fit on a few `landmarks`. `refined` does so sooner for one large fit.
- `statespace` solves a long series with the smoother in `kalman`.

A new one needs its name, its memory and a row of `choose_operator` in `method`, and a case in
`solve.build_operator`.
"""
