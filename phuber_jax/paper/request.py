"""What to reproduce. This module imports nothing heavy, so mistakes are reported at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MAIN_JOB = ("table1", "table2", "heatmap")
ITEMS = ("figure1", "figure2", "figure3", "figure4", "figure5", *MAIN_JOB, "table3", "table4")


@dataclass(frozen=True)
class Request:
    """The arguments of ``phuber reproduce``."""

    items: Sequence[str] = MAIN_JOB
    out: Path = Path("results")
    seeds: int | None = None
    seed: int = 0
    data: Path | None = None
    stock: Path | None = None
    price: str | None = None

    def __post_init__(self) -> None:
        if unknown := sorted(set(self.items) - {"all", *ITEMS}):
            raise ValueError(f"There is no item {unknown[0]!r}. Choose all, {', '.join(ITEMS)}.")
        if self.seeds is not None and self.seeds < 2:
            raise ValueError(f"--seeds is {self.seeds}, but a standard error needs at least 2.")
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"--seed must be from 0 to {2**32 - 1}, but is {self.seed}.")
        if not self.wants("table4") and (self.data or self.stock or self.price):
            raise ValueError("--data, --stock and --price are for table4: ask for it, or for all.")
        if self.data is not None and not self.data.is_dir():
            raise ValueError(f"--data must be a folder, but {self.data} is not one.")
        if self.out.exists() and not self.out.is_dir():
            raise ValueError(f"--out must be a folder, but {self.out} is a file.")

    def wants(self, item: str) -> bool:
        return item in self.items or "all" in self.items
