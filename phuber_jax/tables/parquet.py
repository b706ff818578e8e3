"""Rows of a Parquet file, as text, so that they are typed and written back like any others."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .options import Options
from .rows import Block, Source, refuse_too_wide

_BLOCK_CELLS = 500_000
_UNNAMED = "__index_level_"


@contextmanager
def open_parquet(path: Path, options: Options) -> Iterator[Source]:
    with path.open("rb") as binary:
        try:
            file = pq.ParquetFile(binary)
            refuse_too_wide(len(file.schema_arrow), str(path))
            fields = _as_saved(file.schema_arrow.empty_table(), 0).schema
            names = tuple("" if field.name.startswith(_UNNAMED) else field.name for field in fields)
            marks = {k: "." for k, field in enumerate(fields) if "string" not in str(field.type)}
            yield Source([], _blocks(file, options.span), marks=marks, names=names)
        except pa.ArrowException as error:
            raise ValueError(f"{path} is damaged, or not a Parquet file ({error}).") from None


def _blocks(file: pq.ParquetFile, span: range) -> Iterator[Block]:
    line = 1
    for batch in file.iter_batches(_BLOCK_CELLS // max(len(file.schema_arrow), 1)):
        first = max(line, span.start)
        if len(wanted := batch[first - line : max(min(span.stop - line, len(batch)), 0)]):
            saved = _as_saved(pa.Table.from_batches([wanted]), first - 1)
            yield Block(first, pa.table(list(map(_text, saved.columns)), saved.column_names))
        line += len(batch)


def _as_saved(rows: pa.Table, start: int) -> pa.Table:
    """The rows from number ``start`` on, with what pandas keeps in the file's metadata.

    Periods become their first instant. An index is a column, unless it is unnamed row numbers.
    """
    notes = rows.schema.pandas_metadata or {}
    for column in notes.get("columns", ()):
        name, dtype = column["field_name"], str(column["numpy_type"])
        if dtype.startswith("period[") and (k := rows.schema.get_field_index(name)) >= 0:
            ordinals = np.asarray(rows[k].cast(pa.int64()).fill_null(pd.NaT.value))
            periods = pd.PeriodIndex.from_ordinals(ordinals, freq=dtype[len("period[") : -1])
            rows = rows.set_column(k, name, pa.array(periods.to_timestamp()))
    for index in notes.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None:  # a range, stored as its ends
            values = index["start"] + index["step"] * np.arange(start, start + len(rows))
            rows = rows.append_column(str(index["name"]), pa.array(values))
    numbering = (f for f in rows.schema if pa.types.is_integer(f.type))
    return rows.drop_columns([f.name for f in numbering if f.name.startswith(_UNNAMED)])


def _text(values: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and bytes
        if not pa.types.is_duration(values.type):  # which Arrow writes without its unit
            return values.cast(pa.large_string()).fill_null("")
    return pa.array(["" if v is None else str(v) for v in values.to_pylist()], pa.large_string())
