"""Ingest: one thread walks and reads what is new or changed, while others store it in batches."""

import os
import re
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from hybridray.errors import Invalid, NotFound
from hybridray.files.batches import Batch, BatchWriter, Known, Tally, known_in
from hybridray.files.listings import CopiedFolder, Listing, ReferencedBucket, ReferencedFolder
from hybridray.files.referring import ReferenceWriter
from hybridray.files.walk import Identity, identity
from hybridray.model import cells, ids
from hybridray.model.catalogue import Catalogue
from hybridray.model.text import to_bytes, to_text
from hybridray.model.types import FILE, DataType
from hybridray.objects.pages import Pages
from hybridray.objects.storage import Storage
from hybridray.objects.writer import Writer
from hybridray.progress import Progress
from hybridray.stores.address import Address
from hybridray.stores.folder import FolderStore

BATCH_BYTES = 32 << 20
BATCH_FILES = 8192
BATCH_MICROSECONDS = 2_000_000  # so that a slow source also commits often
WRITERS = 3


@dataclass
class IngestReport:
    """Counts of files, and by id those that were left out."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    bytes: int = 0
    errors: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # what is not a file
    vanished: list[str] = field(default_factory=list)  # gone from the source; their objects stay
    seconds: float = 0.0

    @property
    def failed(self) -> int:
        return len(self.errors)


def source_folder(source: str | os.PathLike[str]) -> Path:
    folder = Path(os.path.realpath(os.path.expanduser(source)))
    if not os.fspath(source) or not folder.exists():
        raise NotFound(f"there is no folder {os.fspath(source)!r}")
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder; `put` stores a single file")
    return folder


def checked_source(source: str | os.PathLike[str], copy: bool) -> Path | Address:
    if not isinstance(source, str) or not re.match(r"[A-Za-z][A-Za-z0-9+]+://", source):
        return source_folder(source)
    if not source.startswith("s3://"):
        raise Invalid("ingest takes a folder's path, or a bucket as s3://BUCKET/PREFIX")
    if copy:
        raise Invalid(
            "a bucket's files are referenced where they lie: give copy=False (--no-copy). "
            "`rebalance` can then bring them in"
        )
    return Address.parse(source, "the referenced bucket")


def own_folders(storage: Storage) -> set[Identity]:
    """The warehouse's folder, and those of its stores."""
    stores = [
        storage.connect(entry) for entry in storage.catalogue().stores.values() if "+file:" in entry.url
    ]
    folders = [storage.location.folder, *(store.root for store in stores if isinstance(store, FolderStore))]
    return {identity(folder.stat()) for folder in folders if folder.exists()}


class Ingest:
    def __init__(
        self,
        writer: Writer,
        collection: str,
        source: Path | Address,
        prefix: str,
        replace: bool,
        copy: bool = True,
    ) -> None:
        self._storage = writer.storage
        self._prefix = _checked_prefix(prefix)
        self._listing = listing = _listing(self._storage, source, copy)
        self._data_type = _file_type(self._storage, collection)
        self._batches = (
            BatchWriter(writer, self._data_type, listing.name, replace)
            if copy
            else ReferenceWriter(writer, self._data_type, listing, replace)
        )
        self._report = IngestReport()

    def run(self, progress: Progress) -> IngestReport:
        report, started = self._report, time.monotonic()
        writing: deque[Future[Tally]] = deque()
        with closing(self._listing), ThreadPoolExecutor(WRITERS, "ingest") as writers:
            try:
                for batch in self._read(progress):
                    writing.append(writers.submit(self._batches.write, batch))
                    while writing and (len(writing) > WRITERS or writing[0].done()):
                        self._count(writing.popleft().result())
                while writing:
                    self._count(writing.popleft().result())
            finally:
                self._batches.stopping.set()
        report.errors |= {self._id(path): cause for path, cause in self._listing.unreadable.items()}
        report.errors = dict(sorted(report.errors.items()))
        report.skipped = {self._id(path): cause for path, cause in sorted(self._listing.skipped.items())}
        report.seconds = time.monotonic() - started
        return report

    def _read(self, progress: Progress) -> Iterator[Batch]:
        listing, report = self._listing, self._report
        batch, room = Batch(cells.now(), []), BATCH_BYTES
        for seen, (id, path, known) in enumerate(self._paired()):
            try:
                if known and listing.is_unchanged(path, known):
                    report.unchanged += 1
                elif (found := listing.read(path)).content is None:
                    yield Batch(batch.began, [(ids.checked(id), found, known)])
                else:
                    batch.files.append((ids.checked(id), found, known))
                    room -= len(found.content)
            except (OSError, Invalid) as error:
                report.errors[to_text(id)] = (
                    f"the file cannot be read: {getattr(error, 'strerror', 0) or error}"
                )
            if room <= 0 or len(batch.files) == BATCH_FILES or cells.now() > batch.began + BATCH_MICROSECONDS:
                yield batch
                batch, room = Batch(cells.now(), []), BATCH_BYTES
                progress.update(seen)
        yield batch

    def _paired(self) -> Iterator[tuple[bytes, bytes, Known | None]]:
        """Each file's id and path, and the object of that id. Both come in order, so this is a merge."""
        pages = Pages(self._storage, self._data_type, Known.FEATURES).scan(self._prefix)
        stored = (known for page in pages for known in known_in(page))
        known = next(stored, None)
        for path in self._listing:
            id = self._prefix + path
            while known and known.id < id:
                self._missed(known)
                known = next(stored, None)
            if known and known.id == id:
                match, known = known, next(stored, None)
                yield id, path, match
            else:
                yield id, path, None
        while known:
            self._missed(known)
            known = next(stored, None)

    def _missed(self, known: Known) -> None:
        if known.source == self._listing.source and self._listing.is_gone(known.id[len(self._prefix) :]):
            self._report.vanished.append(to_text(known.id))

    def _count(self, tally: Tally) -> None:
        report = self._report
        report.added += tally.added
        report.updated += tally.updated
        report.unchanged += tally.unchanged
        report.bytes += tally.bytes
        report.errors |= tally.errors

    def _id(self, path: bytes) -> str:
        return to_text(self._prefix + path)


def _listing(storage: Storage, source: Path | Address, copy: bool) -> Listing:
    if isinstance(source, Address):
        return ReferencedBucket(source, storage.catalogue())
    return (CopiedFolder if copy else ReferencedFolder)(source, own_folders(storage))


def _checked_prefix(prefix: str) -> bytes:
    parts = str(prefix).removesuffix("/").split("/") if prefix else []
    if not isinstance(prefix, str) or {"", ".", ".."} & set(parts) or "\0" in prefix:
        raise Invalid(f"a prefix is a relative folder as text, such as 'camera2/', not {prefix!r}")
    return to_bytes("".join(f"{part}/" for part in parts))


def _file_type(storage: Storage, collection: str) -> DataType:
    def define(old: Catalogue) -> Catalogue:
        return old if collection in old.data_types else old.create_data_type(collection, [], [], [FILE.name])

    data_type = storage.alter(define).data_type(collection)
    if not data_type.holds_files or data_type.key != FILE.key:
        raise Invalid(f"{collection} cannot take a folder: its type needs MIXIN File, and path as its key")
    return data_type
