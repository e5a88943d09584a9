"""A Parquet file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hybridray.errors import Invalid
from hybridray.manifests.manifest import Manifest, Row

BATCH_ROWS = 8192
BATCH_BYTES = 32 << 20


class Parquet(Manifest):
    UNIT = "row"

    def rows(self) -> Iterator[Row]:
        try:
            with self.path.open("rb") as file:
                yield from _rows(pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False))
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise Invalid(f"{self.path.name} cannot be read as Parquet: {error}") from None


def _rows(file: pq.ParquetFile) -> Iterator[Row]:
    # Pandas stores an index that has no name as such a column.
    header = tuple(name for name in file.schema_arrow.names if not name.startswith("__index_level_"))
    place = 0
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        size = max(1, min(BATCH_ROWS, group.num_rows * BATCH_BYTES // max(1, group.total_byte_size)))
        for batch in file.iter_batches(size, [number], header):
            for cells in zip(*map(_cells, batch.columns), strict=True):
                place += 1
                if any(cell is not None for cell in cells):
                    yield Row(place, tuple(batch.schema.names), cells)


def _cells(column: pa.Array) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        return list(column.cast(pa.timestamp("us"), safe=False).to_pylist())  # in UTC, whatever its zone
    if pa.types.is_map(column.type):
        return list(column.to_pylist(maps_as_pydicts="strict"))
    if isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return list(map(_array, column.to_numpy(zero_copy_only=False)))  # which keeps the elements' type
    return list(column.to_pylist())


def _array(found: np.ndarray | None) -> Any:
    return list(found) if found is not None and found.dtype == object else found
