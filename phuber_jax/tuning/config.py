"""The tuner's constants: sizes, step counts and the noise shapes that it chooses among."""

from dataclasses import dataclass

SQUARED_SHAPE = (1.0, 6.0)  # normal, to within a mass of 1e-9


@dataclass(frozen=True)
class TuningConfig:
    """The defaults are the estimator's. A step's cost grows faster than its block's square."""

    # The candidates for the noise's (p, delta). The last has the tails of Student's t with 3
    # degrees of freedom, so the noise always has a variance.
    noise_shapes: tuple[tuple[float, float], ...] = (
        SQUARED_SHAPE,
        (1.0, 2.5),
        (1.0, 2.0),
        (1.0, 1.5),
        (0.5, 2.6),
        (0.5, 2.1),
        (0.5, 1.7),
        (0.0, 3.0),
        (0.0, 2.4),
        (0.0, 2.0),
    )
    learning_rate: float = 0.35  # higher converges in fewer steps, but ends with more jitter

    exact_rows: int = 2048  # the most that are fitted exactly, and the most that are tuned on
    block_sizes: tuple[int, ...] = (128, 256, 384, 768)  # each compiles a program
    table_block_rows: int = 256  # in all steps but a member's last
    curve_block_rows: int = 384

    # The pilot fit: steps on one block for every start, then on all rows for the best ones.
    screening_steps: int = 10
    finalist_steps: int = 12
    finalist_count: int = 2
    start_penalty: float = 4  # nats of held-out score that lucky hyperparameters can gain
    # Steps for which the initial robustness weights stay. More let the kernel adapt to sharp
    # features, but also to outliers.
    warmup_steps: int = 4
    long_warmup_steps: int = 10

    # Each member: steps that its variants share, steps for each variant, steps on large blocks.
    shared_steps: int = 12
    variant_steps: int = 6
    curve_steps: int = 12  # in place of both of those, since a curve continues from the pilot fit
    final_steps: int = 9
    low_rank_final_steps: int = 22  # such a fit costs far more than its tuning
    decay_steps: int = 6  # the last, over which the learning rate falls
    unprotected_steps: int = 2  # the last, in which any row may lose its weight

    fold_count: int = 4  # each costs a member
    small_table_rows: int = 200  # up to this many there are twice the folds
    min_rows_per_column: int = 10  # with fewer, ARD overfits, so a variant without it competes
    flexible_rows_per_column: int = 20  # with more, a variant with learnt warps and metric does

    def choose_block_rows(self, row_count: int, max_rows: int | None = None) -> int:
        """The smallest block size that holds the rows, up to ``max_rows``."""
        sizes = [size for size in self.block_sizes if size <= (max_rows or size)]
        return next((size for size in sizes if size >= row_count), sizes[-1])


DEFAULT_CONFIG = TuningConfig()
