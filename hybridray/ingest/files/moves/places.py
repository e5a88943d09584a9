"""Looking at a source as it is, whatever its filters say: whether it is mounted, and where a content lies."""

import io
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from hybridray.errors import Corrupt
from hybridray.ingest.files import reading
from hybridray.ingest.files.archives.names import archives_above
from hybridray.ingest.files.known import Known
from hybridray.ingest.files.walk import Identity, Walk
from hybridray.model.cells import BlobRef
from hybridray.stores.address import Address
from hybridray.stores.backends import SOURCES
from hybridray.stores.ranges import RangeFile
from hybridray.stores.sources import OPENING, STATE, modified, state_of

# With hidden files, these are what systems leave in a folder that holds nothing.
_LITTER = {b"thumbs.db", b"desktop.ini", b"lost+found", b"$recycle.bin", b"system volume information"}


class SeenFile(NamedTuple):
    path: bytes
    size: int | None  # None if even that cannot be read
    state: Callable[[], bytes]  # as a referenced file's locator starts
    open: Callable[[], IO[bytes]]


def files_in(
    source: Path | Address, avoided: Collection[Identity], chosen: Callable[[bytes], bool] = bool
) -> Iterator[SeenFile]:
    if isinstance(source, Path):
        walk = Walk(source, avoided, lambda folder: False)
        yield from (_in_folder(walk.root, path) for path in walk if chosen(path))
        return
    with closing(SOURCES.load("s3")(source)) as bucket:
        for size, _, locator, _ in bucket.listed():
            if (path := locator[STATE.size :]) and not path.endswith(b"/") and chosen(path):
                opener = partial(_ranged, partial(bucket.read, locator), size)
                yield SeenFile(path, size, partial(bytes, locator[: STATE.size]), opener)


def _ranged(read: Callable[[int, int], bytes], size: int) -> IO[bytes]:
    return io.BufferedReader(RangeFile(read, size))


def _in_folder(root: bytes, path: bytes) -> SeenFile:
    def state() -> bytes:
        status, start, _ = reading.read_opening(root + path)
        return state_of(status.st_size, modified(status), start[:OPENING])

    size = None
    with suppress(OSError):
        size = os.stat(root + path).st_size
    return SeenFile(path, size, state, partial(io.FileIO, root + path))


def is_empty(source: Path | Address, avoided: Collection[Identity]) -> bool:
    def counts(path: bytes) -> bool:
        return not any(part.startswith(b".") or part in _LITTER for part in path.lower().split(b"/"))

    return next(files_in(source, avoided, counts), None) is None


def unmounted(
    root: Path, avoided: Collection[Identity], gone: Iterable[tuple[bytes, Known]]
) -> dict[bytes, str]:
    """Takes objects with their files' paths, and says by id which may be on a disk that is not mounted.

    Deleting a folder's only file also leaves it empty, but then the folder has changed since that was read.
    """
    top, under = os.path.join(os.fsencode(root), b""), defaultdict[bytes, list[Known]](list)
    for path, known in gone:
        while path and not os.path.lexists(top + path):
            path = os.path.dirname(path)
        under[path].append(known)
    found: dict[bytes, str] = {}
    for path, objects in under.items():
        ids, name = [known.id for known in objects], os.fsdecode(path)
        if not os.path.exists(top + path):
            found |= dict.fromkeys(ids, f"the link {name} leads nowhere, as if its disk were not mounted")
        elif os.path.isdir(top + path) and is_empty(root / name, avoided):
            changed = os.stat(top + path).st_ctime_ns // 1000
            cause = f"the folder {name} is empty, as if it were not mounted; remove it to prune"
            found |= dict.fromkeys(ids if ids[1:] or objects[0].was_read_after(changed) else (), cause)
    return found


class ContentSearch:
    """For the contents of some objects, among files that are not stored."""

    def __init__(self, objects: Iterable[Known]) -> None:
        self._by_size = defaultdict[int, defaultdict[bytes, list[bytes]]](lambda: defaultdict(list))
        self._by_archive = defaultdict[bytes, list[bytes]](list)  # members, by their archive's name
        for known in objects:
            for archive in archives_above(known.id):
                self._by_archive[os.path.basename(archive)].append(known.id)
            if known.data:
                ref = BlobRef.parse(known.data)
                sign = ref.checksum if any(ref.checksum) else ref.locator[: STATE.size]
                self._by_size[ref.size][sign].append(known.id)

    def held_by(self, file: SeenFile) -> list[bytes]:
        """The ids of those that it may hold, each only once. It is read only if its size fits."""
        return self._by_archive.pop(os.path.basename(file.path), []) + self._equal_to(file)

    def _equal_to(self, file: SeenFile) -> list[bytes]:
        if file.size is None:
            return [id for size in list(self._by_size) for id in self._take(size)]
        if not (wanted := self._by_size.get(file.size)):
            return []
        try:
            found = wanted.pop(file.state(), [])
            if any(len(sign) != STATE.size for sign in wanted):
                with file.open() as content:
                    found += wanted.pop(reading.checksum_of(content), [])
        except (OSError, Corrupt):
            return self._take(file.size)
        return found

    def _take(self, size: int) -> list[bytes]:
        return [id for ids in self._by_size.pop(size).values() for id in ids]
