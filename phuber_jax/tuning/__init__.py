"""Fit the model of `phuber_jax.gp` to a table. `tune` is the way in, and `tuned` the result.

1. Prepare. `table` checks the arrays, `rows` merges copies, `columns` picks the kernel family,
   `settings` holds what the user fixed, and `setup` builds the model's fixed parts.
2. Pilot fit (`pilot`). A multi-start (`starts`) finds the likely inliers, and `misfit` tests its
   flags against a candidate without outliers. `proposals` and `detail` suggest further terms, which
   `structure` holds.
3. Members (`members`). Each is tuned without one of the `folds`, in competing `variants`. Then
   `assembly` fits it to all the rows, by `regression` and, for a long series, `long`.
4. Nested cross-validation. `calibration` fits the final mixture and the intervals, `diagnosis`
   scores each row, and `report` words the choices.

Steps 2 and 3 are calls of one compiled program, `optimizer.run_steps`, which `runner` launches.
`config` has the sizes and step counts. `targets` joins the results for several columns of labels.

A row's *robustness weight* is the factor, from 0 to 1, on its sample weight. It falls as the row
becomes likelier to be an outlier. A *protected* row keeps the weight 1 regardless.
"""
