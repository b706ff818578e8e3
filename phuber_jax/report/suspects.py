"""The evidence on each suspect row."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..tuning.diagnosis import Diagnostics
from .audit import Audit
from .neighbours import most_similar
from .slips import Slip, likely_slips

MOST_LISTED = 100
MOST_PATTERNS = 6
SIMILAR_ROWS = 3
COMPARED_COLUMNS = 16
SHOWN_COLUMNS = 4


class Suspect(NamedTuple):
    row: int
    slip: Slip | None
    similar: list[int]


class Suspects(NamedTuple):
    listed: list[Suspect]
    patterns: list[tuple[Slip, int]]  # the commonest slips, counted among all the suspects
    columns: list[int]  # the places of those to show beside each


def examine(audit: Audit) -> Suspects:
    found, listed = audit.diagnostics, audit.suspects[:MOST_LISTED]
    shown = audit.by_relevance()[:SHOWN_COLUMNS].tolist()
    if not len(listed):
        return Suspects([], [], shown)
    own = Diagnostics(*(values[audit.suspects] for values in found))
    slips = likely_slips(own, found.observed[audit.trusted])
    each = map(Suspect, listed.tolist(), slips, _similar(audit, listed).tolist())
    return Suspects(list(each), Counter(filter(None, slips)).most_common(MOST_PATTERNS), shown)


def _similar(audit: Audit, listed: np.ndarray) -> np.ndarray:
    """Every trusted row is searched, so only the compared columns are encoded."""
    places, rows = audit.by_relevance()[:COMPARED_COLUMNS], audit.rows
    columns = [audit.estimator.columns_[k] for k in places]
    x = np.empty((len(rows), len(places)), order="F")
    for values, column, k in zip(x.T, columns, places, strict=True):
        values[:] = column.encode(audit.table.iloc[rows, k])
    suspects, trusted = np.searchsorted(rows, listed), np.searchsorted(rows, audit.trusted)
    relevance = audit.estimator.relevance_[places]
    return rows[most_similar(columns, relevance, x, suspects, trusted, SIMILAR_ROWS)]
