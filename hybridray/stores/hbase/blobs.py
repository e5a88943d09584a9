"""The store for tiny blobs on HBase, whichever metastore the warehouse has."""

from collections.abc import Sequence

from hybridray.errors import Invalid
from hybridray.stores.address import Address
from hybridray.stores.hbase.metastore import HBaseMetastore
from hybridray.stores.incoming import STREAM_ABOVE, NewBlob
from hybridray.stores.inline import InlineStore
from hybridray.strategies import Rate

FEATURE = "_blob"  # not a store's name, so an inline store under the same prefix cannot meet it


class HBaseStore(InlineStore):
    rate = Rate(per_object=30e-6, per_byte=1 / 100e6)

    def __init__(self, address: Address) -> None:
        super().__init__(HBaseMetastore(address), FEATURE)
        self._address = address

    def put(self, lease: bytes, blobs: Sequence[NewBlob]) -> list[bytes]:
        if any(blob.size > STREAM_ABOVE for blob in blobs):
            raise Invalid(f"{self._address} takes no blob over {STREAM_ABOVE >> 20} MiB; lower its `below`")
        return super().put(lease, blobs)

    def close(self) -> None:
        self._metastore.close()
