"""The store for large blobs: one read-only file each."""

import os
from collections.abc import Collection, Iterator, Sequence
from io import FileIO
from pathlib import Path

from hybridray.stores.blobstore import Extent
from hybridray.stores.folder import FolderStore, names_in, sync_folder, with_sizes, write_all
from hybridray.stores.incoming import NewBlob
from hybridray.strategies import Rate


class FileStore(FolderStore):
    rate = Rate(per_object=100e-6, per_byte=1 / 1e9)

    def put(self, lease: bytes, blobs: Sequence[NewBlob]) -> list[bytes]:
        locators = [lease + os.urandom(8) for _ in blobs]
        paths = [self.path(locator) for locator in locators]
        with self.doing("write to"):
            self.confirm_root()
            for path, blob in zip(paths, blobs, strict=True):
                path.parent.mkdir(exist_ok=True)
                _write(path, blob)
            # The root too, every time: another writer may have made a folder and not yet synced it.
            for folder in {self.root, *(path.parent for path in paths)}:
                sync_folder(folder)
        return locators

    def read(self, locator: bytes, start: int, length: int) -> bytes:
        with self.open_to_read(self.path(locator)) as file:
            return self.read_range(file, start, length)

    def path(self, locator: bytes) -> Path:
        return self.root / locator[-1:].hex() / f"{locator.hex()}.blob"

    def delete(self, locators: Collection[bytes]) -> None:
        with self.doing("delete from"):
            self.confirm_root()
            for locator in locators:
                self.path(locator).unlink(missing_ok=True)

    def locators(self) -> Iterator[bytes]:
        with self.doing("list"):
            self.confirm_root()
            for folder in self.root.glob("[0-9a-f][0-9a-f]"):
                yield from names_in(folder, ".blob")

    def holdings(self) -> Iterator[Extent]:
        with self.doing("list"):
            yield from with_sizes(self.locators(), self.path)

    def close(self) -> None:
        """No file stays open."""


def _write(path: Path, blob: NewBlob) -> None:
    with FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, 0o444)) as file:
        try:
            for chunk in blob.chunks():
                write_all(file, [chunk])
            os.fsync(file.fileno())
        except BaseException:
            path.unlink()  # no cell names it yet, and it may be what filled the disk
            raise
