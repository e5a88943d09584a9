"""Reading a file that is to be stored."""

import io
import os
import stat
import threading
from typing import IO, Any, NamedTuple

from hybridray.model.cells import BlobRef
from hybridray.stores.incoming import CHUNK, HASHES, STREAM_ABOVE
from hybridray.stores.sources import OPENING, modified


class Found(NamedTuple):
    """A file as it was read. A large one's content is still on the disk, and a referenced one's is cut."""

    path: bytes
    size: int
    modified: int
    content: bytes | None
    locator: bytes = b""  # if it is to be referenced
    origin: bytes = b""  # of the reference to the same bytes that it replaces

    def open(self, stopping: threading.Event) -> IO[bytes]:
        return io.BytesIO(self.content) if self.content is not None else _Watched(self, stopping)

    def is_stored_as(self, stored: BlobRef, stopping: threading.Event) -> bool:
        if stored.size != self.size or stored.is_referenced:
            return False
        with self.open(stopping) as file:
            return has_digest(file, stored)


def has_digest(file: IO[bytes], stored: BlobRef) -> bool:
    digest = HASHES[stored.algorithm]()
    while chunk := file.read(CHUNK):
        digest.update(chunk)
    return bool(digest.digest() == stored.digest)


def are_alike(one: IO[bytes], other: IO[bytes]) -> bool:
    while (chunk := one.read(CHUNK)) == other.read(CHUNK):
        if not chunk:
            return True
    return False


def read_opening(path: bytes) -> tuple[int, int, bytes]:
    """A file's size, its time and its first bytes."""
    file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(file)
        return status.st_size, modified(status), os.pread(file, OPENING, 0)
    finally:
        os.close(file)


def read(path: bytes) -> Found:
    file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # it may have become a pipe since it was listed
    try:
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is no longer a regular file")
        if (size := status.st_size) > STREAM_ABOVE:
            return Found(path, size, modified(status), None)
        content = os.read(file, size + 1)
        while len(content) < size and (more := os.read(file, size + 1)):
            content += more
        if len(content) != size:
            raise OSError("it changed size while it was being read")
        return Found(path, size, modified(status), content)
    finally:
        os.close(file)


class _Watched(io.FileIO):
    """Lets Ctrl-C end another thread's copy of a huge file, and refuses a copy that mixes two versions."""

    def __init__(self, found: Found, stopping: threading.Event) -> None:
        super().__init__(found.path)
        self._found = found
        self._stopping = stopping

    def peek(self, size: int) -> bytes:
        return os.pread(self.fileno(), size, self.tell())

    def read(self, size: Any = -1, /) -> bytes:
        if self._stopping.is_set():
            raise InterruptedError("the ingest was stopped")
        if not (chunk := super().read(size)):
            status = os.fstat(self.fileno())
            if status.st_size == self._found.size and modified(status) != self._found.modified:
                raise OSError("it changed while it was being read")
        return chunk
