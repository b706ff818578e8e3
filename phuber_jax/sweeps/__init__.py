"""Whole grids of fits, over seeds and folds, as one batched computation."""
