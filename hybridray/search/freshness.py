"""The reader's side of `objects.revisions`: naming a feature's state, and telling if it is at rest."""

from collections.abc import Iterator

from xxhash import xxh3_128_digest

from hybridray.model import cells
from hybridray.model.cells import HEAD
from hybridray.model.types import DataType
from hybridray.objects.lease import LEASES
from hybridray.objects.revisions import COLLECTION, OPEN, REVISION, column_of
from hybridray.objects.storage import Storage
from hybridray.stores.metastore import Cell

LEASE = 8  # bytes


class Freshness:
    def __init__(self, storage: Storage, data_type: DataType, feature: str) -> None:
        self._storage = storage
        self._data_type = data_type
        self._needed = data_type.needed_for([feature])
        self._columns = set(map(column_of, [HEAD, *self._needed]))

    def state(self) -> bytes:
        """Differs after any write to the feature or its inputs, and any change to their definitions."""
        data_type = self._data_type
        state = (
            self._storage.known_catalogue().id,
            data_type.stored_name,
            [(data_type.stored_feature(name), data_type.features[name]) for name in self._needed],
            [cell for cell in self._cells(REVISION) if cell[1] in self._columns],
        )
        return xxh3_128_digest(repr(state).encode())

    def is_at_rest(self) -> bool:
        """Ask after `state`. A lease that has expired is revoked, so that its writer cannot wake and write."""
        metastore, marks = self._storage.metastore, list(self._cells(OPEN))
        if not (leases := sorted({column[:LEASE] for _, column, _ in marks})):
            return True
        (expiries,), now = metastore.read(LEASES[0], LEASES[1:], leases), cells.timestamp()
        live = {lease for lease, expiry in zip(leases, expiries, strict=True) if expiry and expiry > now}
        ours = {column[:LEASE] for _, column, _ in marks if column[LEASE:] in self._columns}
        if ours & live:
            return False
        if ours:
            metastore.write(LEASES[0], {LEASES[1]: [(lease, b"", None) for lease in ours]})
            ended = [(id, column, None) for id, column, _ in marks if column[:LEASE] in ours]
            metastore.write(COLLECTION, {OPEN: ended})
        return True

    def _cells(self, feature: str) -> Iterator[Cell]:
        id, column = self._data_type.name.encode(), b""
        while page := self._storage.metastore.scan_columns(
            COLLECTION, feature, (id, column), id + b"\0", 4096
        ):
            yield from page
            column = page[-1][1] + b"\0"
