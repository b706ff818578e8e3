"""Robust filters, in NumPy and SciPy, that propose the structure of labels along one column.

No gradient leads from a smooth fit to a period or a change point, so these functions find them, in
close to linear time. The Gaussian process in `gp` then learns how much of each there is.

`decomposition.decompose` is the way in. It sorts the rows into `points`, and then finds in turn the
seasons (`periods`, with the periodogram in `spectrum`), the `spikes` and the level of the `noise`,
the change points (`steps`), and the local bandwidth of what is left (`resolution`).
"""
