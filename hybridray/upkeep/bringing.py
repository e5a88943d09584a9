"""Bringing a batch of referenced files into a store. They are hashed on the way, and left where they lie."""

from itertools import compress
from typing import IO

from hybridray.errors import Corrupt
from hybridray.model.cells import ORIGIN, BlobRef
from hybridray.stores.incoming import ALGORITHM_TAGS, STREAM_ABOVE, NewBlob
from hybridray.upkeep import garbage
from hybridray.upkeep.relocation import BlobCell, Outcome, Relocation


class BringingIn(Relocation):
    def run(self) -> Outcome:
        first = self._batch.blobs[0]
        if first.ref.size > STREAM_ABOVE:
            with self._original(first).open() as file:
                copies = self._put(read := [(first, self._new(first, file))])
        else:
            copies = self._put(read := self._read())
        if copies:
            self._name([(blob, new, locator) for (blob, new), (_, locator) in zip(read, copies, strict=True)])
        return self._outcome

    def _read(self) -> list[tuple[BlobCell, NewBlob]]:
        blobs, read = self._batch.blobs, []
        source = self._storage.store(self._batch.source)
        for blob, data in zip(
            blobs, source.read_many([(b.ref.locator, b.ref.size) for b in blobs]), strict=True
        ):
            try:  # read alone, it says how it has changed
                read.append((blob, self._new(blob, self._original(blob).read() if data is None else data)))
            except Corrupt as error:
                self._fail([blob], error)
        return read

    def _new(self, blob: BlobCell, content: bytes | IO[bytes]) -> NewBlob:
        algorithm = ALGORITHM_TAGS[self._storage.location.settings.digest]
        return NewBlob(content, blob.ref.size, algorithm, self._label(blob))

    def _name(self, copies: list[tuple[BlobCell, NewBlob, bytes]]) -> None:
        """Has the cells name the copies. Only those can be left over, so only those are noted."""
        metastore, hashed, swaps = self._storage.metastore, [], []
        for blob, new, locator in copies:
            hashes = new.checksum, new.algorithm, new.digest
            ref = BlobRef(self._batch.target, new.size, *hashes, locator, blob.ref.digest[:ORIGIN])
            hashed.append((blob._replace(ref=ref), locator))
            swaps.append(
                (blob.id, blob.column, blob.cell, blob.cell.removesuffix(blob.ref.body()) + ref.body())
            )
        strays = [self._copy_of(*copy) for copy in hashed]
        garbage.note(metastore, self._lease, strays)
        self._read_back(hashed)
        swapped = self._swap(swaps)
        self._outcome.moved = [blob for blob, _ in compress(hashed, swapped)]
        self._outcome.overtaken = swapped.count(False)
        garbage.forget(metastore, compress(strays, swapped))
