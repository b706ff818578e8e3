"""The labels as the likelihood reads them: one record with a value for each row."""

from typing import NamedTuple

from .arrays import Numbers


class Labels(NamedTuple):
    y: Numbers  # a censored label is moved to its edge
    side: Numbers  # of the censoring: -1, 0 or 1
    weight: Numbers  # at most 1; 0 for padding
    density: Numbers  # of the training labels at y, per spread
    is_impossible: Numbers  # beyond a limit at which labels are censored
    is_in_run: Numbers  # in a series' run of bad labels, and so an outlier whatever is predicted
    is_verified: Numbers  # known to be right
