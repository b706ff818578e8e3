"""Models that ``phuber fit`` saved in format 1 take one-hot columns, with no gaps."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..encoding import Column, encoded, unknown_cells


class OneHot(NamedTuple):
    features: list[dict[str, Any]]  # from the notes; each has ``levels``, and a ``fill`` for gaps

    @property
    def levels(self) -> list[tuple[str, ...]]:
        return [tuple(feature["levels"] or ()) for feature in self.features]

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The model's input, and which of the frame's cells were filled in."""
        columns = tuple(
            replace(Column.learn(str(name), values), levels=levels)
            for (name, values), levels in zip(frame.items(), self.levels, strict=True)
        )
        x = encoded(columns, frame)
        gaps, blocks = unknown_cells(columns, x), []
        for k, (feature, levels) in enumerate(zip(self.features, self.levels, strict=True)):
            block = x[:, [k]] == np.arange(len(levels)) if levels else x[:, [k]]
            blocks.append(np.where(gaps[:, [k]], feature["fill"], block))
        return np.hstack(blocks), gaps
