"""Moving a batch of blobs from one store to another: copy, check, and only then change their cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_digest

from hybridray.errors import Corrupt, Invalid, Unavailable
from hybridray.model.cells import BlobRef
from hybridray.model.text import to_text
from hybridray.objects.blob import Blob, BlobReader
from hybridray.objects.storage import Storage
from hybridray.objects.writer import label
from hybridray.stores.blobstore import BlobStore, Extent
from hybridray.stores.incoming import STREAM_ABOVE, NewBlob
from hybridray.stores.metastore import Swap
from hybridray.upkeep import garbage
from hybridray.upkeep.garbage import Stray


class BlobCell(NamedTuple):
    id: bytes
    column: bytes
    cell: bytes
    ref: BlobRef

    def at(self, store: int, locator: bytes) -> bytes:
        """The cell for a copy. It keeps its incarnation, time and provenance."""
        return (
            self.cell.removesuffix(self.ref.body()) + self.ref._replace(store=store, locator=locator).body()
        )


@dataclass
class Batch:
    """Blobs of one feature that go the same way. One that streams is alone."""

    collection: str
    feature: str
    place: tuple[str, str]  # of their cells, by the metastore's names
    source: int
    target: int
    blobs: list[BlobCell] = field(default_factory=list)
    size: int = 0


@dataclass
class Outcome:
    moved: list[BlobCell] = field(default_factory=list)
    overtaken: int = 0
    errors: dict[str, str] = field(default_factory=dict)


class Relocation:
    def __init__(self, storage: Storage, lease: bytes, batch: Batch) -> None:
        self._storage = storage
        self._lease = lease
        self._batch = batch
        self._reader = BlobReader(storage, batch.collection, batch.feature)
        self._outcome = Outcome()

    def run(self) -> Outcome:
        copy = self._stream if self._batch.blobs[0].ref.size > STREAM_ABOVE else self._copy
        if copies := copy():
            self._commit(copies)
        return self._outcome

    def _copy(self) -> list[tuple[BlobCell, bytes]]:
        blobs, whole = self._batch.blobs, []
        extents = [(blob.ref.locator, blob.ref.size) for blob in blobs]
        for blob, data in zip(blobs, _read(self._storage.store(self._batch.source), extents), strict=True):
            try:
                # Read alone, a blob is followed if it has moved, and its damage is named.
                data = self._original(blob).read() if data is None else data
                new = NewBlob(data, len(data), blob.ref.algorithm, self._label(blob))
                self._check(blob, new)
            except Corrupt as error:
                self._fail([blob], error)
            else:
                whole.append((blob, new))
        return self._put(whole)

    def _stream(self) -> list[tuple[BlobCell, bytes]]:
        (blob,) = self._batch.blobs
        with self._original(blob).open() as file:
            new = NewBlob(file, blob.ref.size, blob.ref.algorithm, self._label(blob))
            copies = self._put([(blob, new)])
        try:
            if copies:
                self._check(blob, new)
        except Corrupt as error:
            garbage.note(self._storage.metastore, self._lease, [self._copy_of(*copies[0])])
            self._fail([blob], error)
            return []
        return copies

    def _put(self, blobs: list[tuple[BlobCell, NewBlob]]) -> list[tuple[BlobCell, bytes]]:
        target, originals = self._storage.store(self._batch.target), [blob for blob, _ in blobs]
        try:
            return list(zip(originals, target.put(self._lease, [new for _, new in blobs]), strict=True))
        except (Corrupt, Invalid) as error:  # a stream met damage, or the store takes nothing so large
            self._fail(originals, error)
            return []

    def _commit(self, copies: list[tuple[BlobCell, bytes]]) -> None:
        """Until a cell has changed, either of its blobs may be the one left over, so both are noted."""
        batch, metastore, outcome = self._batch, self._storage.metastore, self._outcome
        strays = [self._copy_of(*copy) for copy in copies]
        garbage.note(metastore, self._lease, strays)
        self._read_back(copies)
        originals = [
            Stray(batch.source, blob.ref.locator, blob.ref.size, self._label(blob)) for blob, _ in copies
        ]
        garbage.note(metastore, self._lease, originals)
        swapped = self._swap(
            [(blob.id, blob.column, blob.cell, blob.at(batch.target, locator)) for blob, locator in copies]
        )
        outcome.moved = [blob for blob, _ in compress(copies, swapped)]
        outcome.overtaken = swapped.count(False)
        garbage.forget(metastore, compress(strays, swapped))

    def _swap(self, swaps: list[Swap]) -> list[bool]:
        """A refusal is checked: HBase's gateway may have made the change, and then tried it again."""
        metastore, place = self._storage.metastore, self._batch.place
        return [
            is_swapped or (id, column, new) in metastore.scan_columns(*place, (id, column), id + b"\0", 1)
            for (id, column, _, new), is_swapped in zip(
                swaps, metastore.swap_many(*place, swaps), strict=True
            )
        ]

    def _read_back(self, copies: list[tuple[BlobCell, bytes]]) -> None:
        """The originals will be freed, so a store's word that it has the copies is not enough."""
        extents = [(locator, blob.ref.size) for blob, locator in copies]
        found = _checksums(self._storage.store(self._batch.target), extents)
        if found != [blob.ref.checksum for blob, _ in copies]:
            name = self._storage.entry(self._batch.target).name
            raise Unavailable(f"the store {name!r} does not give back what it took, so blobs stay put")

    def _check(self, blob: BlobCell, new: NewBlob) -> None:
        self._reader.check(self._original(blob), blob.ref.checksum, new.checksum)
        if new.digest != blob.ref.digest:
            raise self._reader.damaged(self._original(blob), "its bytes do not match their digest")

    def _original(self, blob: BlobCell) -> Blob:
        return Blob(self._reader, blob.id, blob.ref.body())

    def _copy_of(self, blob: BlobCell, locator: bytes) -> Stray:
        return Stray(self._batch.target, locator, blob.ref.size, self._label(blob))

    def _label(self, blob: BlobCell) -> bytes:
        return label(self._batch.collection, self._batch.feature, blob.id)

    def _fail(self, blobs: list[BlobCell], error: Exception) -> None:
        self._outcome.errors |= {to_text(self._label(blob)): str(error) for blob in blobs}


def _read(store: BlobStore, extents: Sequence[Extent]) -> list[bytes | None]:
    found = iter(store.read_many([extent for extent in extents if extent[1]]))
    return [next(found) if size else b"" for _, size in extents]


def _checksums(store: BlobStore, extents: Sequence[Extent]) -> list[bytes | None]:
    locator, size = extents[0]
    if size <= STREAM_ABOVE:
        return [None if data is None else xxh3_64_digest(data) for data in _read(store, extents)]
    checksum = xxh3_64()
    for start in range(0, size, STREAM_ABOVE):
        checksum.update(store.read(locator, start, min(STREAM_ABOVE, size - start)))
    return [checksum.digest()]
