"""The store for tiny blobs on HBase, whichever metastore the warehouse has."""

from collections.abc import Sequence
from itertools import groupby

from hybridray.errors import Invalid
from hybridray.stores.address import Address
from hybridray.stores.blobstore import Extent
from hybridray.stores.hbase.metastore import HBaseMetastore
from hybridray.stores.incoming import STREAM_ABOVE, NewBlob
from hybridray.stores.inline import COLLECTION, OUTSIDE, InlineStore
from hybridray.strategies import Rate

SHORTEST_RUN = 200  # below this, a scanner's calls cost more than they save


class HBaseStore(InlineStore):
    rate = Rate(per_object=15e-6, per_byte=1 / 400e6)

    def __init__(self, address: Address) -> None:
        super().__init__(HBaseMetastore(address), OUTSIDE)
        self._address = address

    def put(self, lease: bytes, blobs: Sequence[NewBlob]) -> list[bytes]:
        if any(blob.size > STREAM_ABOVE for blob in blobs):
            raise Invalid(f"{self._address} takes no blob over {STREAM_ABOVE >> 20} MiB; lower its `below`")
        return super().put(lease, blobs)

    def read_many(self, blobs: Sequence[Extent]) -> list[bytes | None]:
        """Blobs that were put together lie together, and a scan reads them twice as fast as gets do."""
        found: dict[bytes, bytes | None] = {}
        scattered: list[bytes] = []
        for _, group in groupby(sorted({locator for locator, _ in blobs}), key=lambda locator: locator[:-4]):
            run = list(group)
            span = int.from_bytes(run[-1][-4:]) - int.from_bytes(run[0][-4:]) + 1
            if len(run) >= SHORTEST_RUN and span <= 1.5 * len(run):
                ids, (values,) = self._metastore.scan(COLLECTION, [OUTSIDE], run[0], run[-1] + b"\0", span)
                found.update(zip(ids, values, strict=True))
            scattered += [locator for locator in run if locator not in found]
        if scattered:
            found.update(
                zip(scattered, self._metastore.read(COLLECTION, [OUTSIDE], scattered)[0], strict=True)
            )
        return [
            data if (data := found[locator]) is not None and len(data) >= size else None
            for locator, size in blobs
        ]

    def close(self) -> None:
        self._metastore.close()
