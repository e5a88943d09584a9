"""A warehouse of a test's own, in a metastore that other tests share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hybridray.model.ids import after_prefix
from hybridray.objects.opening import Opening
from hybridray.objects.storage import Location, Storage
from hybridray.stores.metastore import Cell, Cells, Metastore, Value, Values
from hybridray.warehouse import Warehouse, open


def warehouse_in(shared: Metastore, prefix: bytes, folder: Path) -> Warehouse:
    with open(folder, create=True):
        own = Storage(location := Location.find(folder, create=False)).metastore
    return Warehouse(Opening(Storage(location, _Apart(shared, prefix, own))))


class _Apart(Metastore):
    """Objects go to the shared metastore, under a prefix. The catalogue, leases and blobs stay at home."""

    def __init__(self, shared: Metastore, prefix: bytes, own: Metastore) -> None:
        self._shared = shared, prefix
        self._own = own

    def read(self, collection: str, features: Sequence[str], ids: Sequence[bytes]) -> list[Values]:
        store, p = self._place(collection)
        return store.read(collection, features, [p + id for id in ids])

    def read_one(self, collection: str, features: Sequence[str], id: bytes) -> Sequence[bytes | None]:
        store, p = self._place(collection)
        return store.read_one(collection, features, p + id)

    def scan(
        self, collection: str, features: Sequence[str], start: bytes, stop: bytes | None, limit: int
    ) -> tuple[list[bytes], list[Values]]:
        store, p = self._place(collection)
        ids, columns = store.scan(collection, features, p + start, _stop(p, stop), limit)
        return [id[len(p) :] for id in ids], columns

    def scan_columns(
        self, collection: str, feature: str, start: tuple[bytes, bytes], stop: bytes | None, limit: int
    ) -> list[Cell]:
        store, p = self._place(collection)
        found = store.scan_columns(collection, feature, (p + start[0], start[1]), _stop(p, stop), limit)
        return [(id[len(p) :], column, value) for id, column, value in found]

    def write(
        self, collection: str, cells: Cells, heads: Mapping[bytes, bytes | None] | None = None
    ) -> set[bytes]:
        store, p = self._place(collection)
        moved = {name: [(p + id, column, value) for id, column, value in cells[name]] for name in cells}
        refused = store.write(collection, moved, heads and {p + id: head for id, head in heads.items()})
        return {id[len(p) :] for id in refused}

    def swap(
        self, collection: str, feature: str, id: bytes, old: Value, new: Value, column: bytes = b""
    ) -> bool:
        store, p = self._place(collection)
        return store.swap(collection, feature, p + id, old, new, column)

    def close(self) -> None:
        self._own.close()

    def _place(self, collection: str) -> tuple[Metastore, bytes]:
        return (self._own, b"") if collection.startswith("_") else self._shared


def _stop(prefix: bytes, stop: bytes | None) -> bytes | None:
    return after_prefix(prefix) if stop is None else prefix + stop
