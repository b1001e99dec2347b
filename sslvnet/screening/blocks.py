"""A block is an Arrow table with a row a file. Arrays ride in it as tensor columns."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa


def tensor_column(values: np.ndarray) -> pa.Array:
    """One row for each of the first axis, in the array's own memory."""
    cells = np.ascontiguousarray(values).reshape(-1)
    kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(values.dtype), values.shape[1:])
    flat = pa.Array.from_buffers(kind.value_type, len(cells), [None, pa.py_buffer(cells)])
    lists = pa.FixedSizeListArray.from_arrays(flat, kind.storage_type.list_size)
    return pa.ExtensionArray.from_storage(kind, lists)


def tensors(block: pa.Table, name: str) -> np.ndarray:
    """A read-only view of a tensor column."""
    column = block[name]
    whole = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return np.asarray(whole.to_numpy_ndarray())


def with_columns(block: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table(dict(zip(block.column_names, block.columns, strict=True)) | columns)


def in_blocks(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows in order, `rows` at a time."""
    waiting: list[pa.Table] = []
    count = 0
    for table in tables:
        waiting.append(table)
        count += len(table)
        if count >= rows:
            joined, whole = pa.concat_tables(waiting), count - count % rows
            yield from (joined.slice(start, rows) for start in range(0, whole, rows))
            waiting, count = [joined.slice(whole)], count - whole
    if count:
        yield pa.concat_tables(waiting)
