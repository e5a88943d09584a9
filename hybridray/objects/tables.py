"""Pages as a stream of Arrow tables, each with a bounded share of the blobs' bytes."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from hybridray.model.cells import BlobRef
from hybridray.model.types import DataType
from hybridray.objects.arrow import to_table
from hybridray.objects.pages import Page

TABLE_BYTES = 64 << 20


def tables_of(data_type: DataType, names: Sequence[str], pages: Iterable[Page]) -> Iterator[pa.Table]:
    """The first is empty, so that even no objects give the columns."""
    yield to_table(data_type, names, [])
    shown = {
        *names,
        *(field for name in names if name in data_type.features for field in data_type.fields(name)),
    }
    blobs = [name for name, feature in data_type.features.items() if feature.is_blob and name in shown]
    for page in pages:
        for part in _parts(page, blobs):
            yield to_table(data_type, names, [part])


def _parts(page: Page, blobs: list[str]) -> Iterator[Page]:
    start = held = 0
    for row, bodies in enumerate(zip(*map(page.bodies, blobs), strict=True)):
        size = sum(BlobRef.parse(body).size for body in bodies if body)
        if held and held + size > TABLE_BYTES:
            yield page.only([start <= n < row for n in range(len(page))])
            start, held = row, 0
        held += size
    yield page.only([start <= n for n in range(len(page))])
