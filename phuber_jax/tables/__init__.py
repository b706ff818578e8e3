"""Users' tables: from a file to a DataFrame, and back. Nothing here imports JAX.

A file passes through these modules in order:

1. `delimited`, `workbook` or `parquet` splits it into numbered `rows` of text.
2. `layout` finds the header among the first rows, and `footer` the totals and notes at the end.
3. `table` hands on the rows between them, in chunks of Arrow strings.
4. `column` types the cells with `numbers` and `dates`, and asks where they have two readings.
5. `writing` writes the rows again, with results.
"""

from .column import read_table
from .options import Options

__all__ = ["Options", "read_table"]
