"""Launch the compiled tuner on a batch of tasks: by ``vmap`` on an accelerator, or in threads."""

from collections.abc import Callable, Sequence
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from ..gp.batching import take_rows
from ..gp.inputs import Inputs
from ..numerics.compilation import jitted, may_be_quick
from ..numerics.devices import profile
from ..numerics.host import cores, in_threads
from ..numerics.padding import pad_inputs, padded, rounded_up
from ..solver.data import GOLDEN
from .optimizer import MAX_STEP_COUNT, Steps, Task, TuningState, run_steps
from .rows import usual_range

MAX_FLOAT32_TRACE = 1e6  # of the covariance over the noise: it bounds the condition number
BATCH_UNIT = 8  # a batch under vmap is padded to a multiple, so that few sizes are compiled


def schedule_steps(
    rows: np.ndarray,
    block_rows: int,
    rates: np.ndarray,
    *,
    stride: float | None = None,
    first_step: int = 0,
    warmup_steps: int = 0,
    is_protected: ArrayLike = False,
) -> Steps:
    """One step for each of the ``rates``, on a window that cycles through ``rows``.

    The window advances by ``stride`` rows a step. By default its offsets fall evenly, and none
    recurs. ``is_protected`` broadcasts to ``(steps, rows)``.
    """
    indices, columns = np.arange(len(rates))[:, None], np.arange(block_rows)
    stride = GOLDEN * len(rows) if stride is None else stride
    positions = (np.round((first_step + indices) * stride).astype(int) + columns) % len(rows)
    is_protected = np.broadcast_to(is_protected, (len(rates), len(rows)))[indices, positions]
    blocks = np.where(columns < len(rows), rows[positions], -1)
    return Steps(blocks, rates, indices[:, 0] < warmup_steps, is_protected)


def compute_decay(step_count: int, decay_steps: int) -> np.ndarray:
    """Factors on the learning rate: 1, and then falling linearly over ``decay_steps``."""
    return np.minimum(1, np.arange(step_count, 0, -1) / decay_steps)


def map_tasks[T, U](function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """On a CPU each core takes its own item."""
    thread_count = min(len(items), cores()) if profile().task_per_core else 1
    return list(in_threads(function, items, max(thread_count, 1)))


class Runner:
    """Runs tasks on the rows ``x``, padded to ``row_count`` so that tables share programs."""

    def __init__(self, x: np.ndarray, row_count: int, on_steps: Callable[[int], object]) -> None:
        self.x, self.row_count, self.on_steps = x, row_count, on_steps

    def run(self, tasks: Sequence[Task], schedules: Sequence[Steps]) -> list[Task]:
        """Take each task's steps. All have the same number, in blocks of the same size."""
        step_count = np.int32(len(schedules[0].rate))
        items = [self._pad(*pair) for pair in zip(tasks, schedules, strict=True)]
        if profile().task_per_core:
            states = map_tasks(lambda item: self._run_one(*item, step_count), items)
        else:
            items += items[-1:] * (rounded_up(len(items), BATCH_UNIT) - len(items))
            batch = jax.tree.map(lambda *leaves: np.stack(leaves), *items)
            stacked = jax.device_get(jitted(run_batch)(*batch, self._float64_rows, step_count))
            states = [take_rows(stacked, index) for index in range(len(tasks))]
        self.on_steps(int(step_count) * len(tasks))
        return [
            task._replace(state=state._replace(rows=take_rows(state.rows, slice(len(self.x)))))
            for task, state in zip(tasks, states, strict=True)
        ]

    def _run_one(self, task: Task, steps: Steps, step_count: np.int32) -> TuningState:
        """In float32 while the matrices are well conditioned, and otherwise in float64."""
        program = jitted(run_steps, may_be_quick(steps.rows.shape[1]))
        is_float32_safe = not task.objective.family.needs_float64 and self._float32_rows is not None
        if is_float32_safe and task.state.max_trace < MAX_FLOAT32_TRACE:
            state = jax.device_get(program(task, steps, self._float32_rows, step_count))
            if state.max_trace < 4 * MAX_FLOAT32_TRACE:
                return state
        return jax.device_get(program(task, steps, self._float64_rows, step_count))

    def _pad(self, task: Task, steps: Steps) -> tuple[Task, Steps]:
        def pad_rows[T](tree: T, size: int) -> T:
            return jax.tree.map(lambda leaf: padded(leaf, size), tree)

        labels, rows = pad_rows((task.objective.labels, task.state.rows), self.row_count)
        objective, state = task.objective._replace(labels=labels), task.state._replace(rows=rows)
        task = jax.tree.map(np.asarray, Task(objective, task.learning_rates, state))
        return task, pad_rows(steps, MAX_STEP_COUNT)

    @cached_property
    def _float64_rows(self) -> Array:
        return jax.device_put(pad_inputs(self.x, self.row_count))

    @cached_property
    def _float32_rows(self) -> Array | None:
        """None unless every column that varies keeps four digits of its range."""
        size, span = np.abs(np.median(self.x, 0)), usual_range(self.x)
        if (size < 1e3 * span).all() and span.min() > 1e-12 and np.abs(self.x).max() < 1e12:
            return jax.device_put(pad_inputs(self.x, self.row_count).astype(np.float32))
        return None


def run_batch(tasks: Task, steps: Steps, x: Inputs, step_count: Array) -> TuningState:
    """`run_steps` for a batch of tasks and their schedules."""
    return jax.vmap(run_steps, (0, 0, None, None))(tasks, steps, x, step_count)
