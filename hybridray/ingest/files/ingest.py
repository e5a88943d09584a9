"""Ingest: one thread walks and reads what is new or changed, while others store it in batches."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from hybridray.errors import Invalid, Unavailable
from hybridray.ingest.files.annotations.annotator import Annotator
from hybridray.ingest.files.annotations.check import AnnotationCheck
from hybridray.ingest.files.annotations.features import with_annotations
from hybridray.ingest.files.archives.records import Records
from hybridray.ingest.files.archives.unpacking import Unpacking
from hybridray.ingest.files.batch_reader import read_batches
from hybridray.ingest.files.batches import BatchWriter
from hybridray.ingest.files.downloading import DownloadWriter
from hybridray.ingest.files.known import Known, known_pages
from hybridray.ingest.files.listings import (
    CopiedBucket,
    CopiedFolder,
    Listing,
    ReferencedBucket,
    ReferencedFolder,
)
from hybridray.ingest.files.moves.journal import Journal
from hybridray.ingest.files.moves.overwrites import commit_overwrites
from hybridray.ingest.files.moves.places import is_empty
from hybridray.ingest.files.moves.prefixes import Prefixes
from hybridray.ingest.files.moves.replacements import Replacements
from hybridray.ingest.files.moves.settling import Settling
from hybridray.ingest.files.order import Order
from hybridray.ingest.files.pairing import ChangedFile, Pairing
from hybridray.ingest.files.referring import ReferenceWriter
from hybridray.ingest.files.report import IngestReport
from hybridray.ingest.files.selection import FileSelection
from hybridray.ingest.files.source_index import SourceIndex
from hybridray.ingest.files.walk import Identity, identity
from hybridray.ingest.files.writing import WRITERS, Writing
from hybridray.model import cells, values
from hybridray.model.catalogue import Catalogue
from hybridray.model.text import to_bytes, to_text
from hybridray.model.types import FILE, DataType
from hybridray.objects.read.pages import Pages
from hybridray.objects.storage import Storage
from hybridray.objects.write import changes
from hybridray.objects.write.writer import Writer
from hybridray.progress import Progress
from hybridray.stores.address import Address
from hybridray.stores.folder import FolderStore


def own_folders(storage: Storage) -> set[Identity]:
    """The warehouse's folder, and those of its stores."""
    stores = [
        storage.connect(entry) for entry in storage.catalogue().stores.values() if "+file:" in entry.url
    ]
    folders = [storage.location.folder, *(store.root for store in stores if isinstance(store, FolderStore))]
    return {identity(folder.stat()) for folder in folders if folder.exists()}


class Ingest:
    def __init__(self, writer: Writer, order: Order, is_listed: bool = False) -> None:
        """With `is_listed`, another process has found the files, and this one only stores them."""
        self.order = order
        self.report = IngestReport()
        self._started, self._began = time.monotonic(), cells.now()
        self._plain_writer = writer
        # Its lease is shared with other writes of the process, which the index must not take for these.
        self.writer = writer = writer if is_listed else Writer(writer.storage, writer.lease, os.urandom(8))
        self._storage = writer.storage
        self._prefix = order.id_prefix
        self.listing = _listing(self._storage, order, self._passes_over)
        if not is_listed:
            if order.prune:
                _refuse_if_unmounted(self._storage, order, self.listing.name)
            self.listing.begin()
        self._data_type = _file_type(self._storage, order)
        self._batches = _batch_writer(writer, self._data_type, self.listing, order)
        self._selection = FileSelection(order, self.listing, self.report)
        self._annotations = None
        if order.annotations:
            self._annotations = AnnotationCheck(self._data_type, order, self.listing)
            self._batches.annotator = Annotator(writer, self._data_type, order)
        self._index = SourceIndex(writer, self._data_type, self.listing.source)
        self._journal = Journal(self._storage, self._data_type, self.listing.source, self._prefix)
        self._pairing = Pairing(self._storage, self._data_type, order, self.listing, self._index, self.report)
        self._replacements = Replacements(self._journal, self._pairing.stored_data)
        self._batches.replacements = None if is_listed else self._replacements
        self._archives = self._unpacking() if order.unpack else None

    def run(self, progress: Progress) -> IngestReport:
        with closing(self):
            self.store(self.changed(progress.update), lambda: progress.update(self.report.done))
            return self.finished()

    def changed(self, on_seen: Callable[[int], None]) -> Iterator[ChangedFile]:
        for file in self._changed(on_seen):
            self._journal.begin(self._began)
            yield file

    def _changed(self, on_seen: Callable[[int], None]) -> Iterator[ChangedFile]:
        if self.order.moved_from:
            self._rename_source()
        loose = self._archives.set_aside(self._pairing) if self._archives else self._pairing
        for seen, file in enumerate(self._selection.of(loose)):
            on_seen(seen)
            try:
                known = file.known
                is_stored = bool(
                    known and self._batches.would_keep(known) and self.listing.is_unchanged(file.path, known)
                )
            except OSError as error:
                self.report.fail(file.id, error)
                continue
            if self._annotations:
                behind = self._annotations.narrowed(file, is_stored)
            else:
                behind = None if is_stored else file
            if behind:
                self._index.note(file.id)
                yield behind
            else:
                self.report.unchanged += 1
        if self._archives:
            yield from self._archives.changed()

    def known(self, ids: list[bytes]) -> dict[bytes, Known]:
        return self._pairing.known(ids)

    def store(self, files: Iterable[ChangedFile], on_stored: Callable[[], None] = lambda: None) -> None:
        """`on_stored` follows each batch of archives' members, which no listing has counted."""
        with ThreadPoolExecutor(WRITERS, "ingest") as writers:
            writing, archives = Writing(writers, self.report), self._archives
            try:
                for some in archives.without_archives(files, writing, on_stored) if archives else [files]:
                    for batch in read_batches(some, self.listing, self.order.copy, self.report):
                        writing.start(partial(self._batches.write, batch))
                writing.wait()
            except BaseException:
                self._batches.stopping.set()
                raise

    def include(self, part: IngestReport) -> None:
        """Takes in a slot's report, and commits the plain edits that it has left waiting."""
        if waiting := part.overwrites:
            edits = self._replacements.edits_among([(each.known, each.data) for each in waiting])
            ready = (each for each in waiting if each.known.id in edits)
            refused = list(commit_overwrites(self._plain_writer, self._data_type, ready))
            part.overwrites = [each for each in waiting if each.known.id not in edits] + refused
        self.report.include(part)

    def close(self) -> None:
        if self._archives:
            self._archives.close()
        self._index.close()
        self.listing.close()

    def finished(self) -> IngestReport:
        report = self.report
        report.errors |= {self._id(path): cause for path, cause in self.listing.unreadable.items()}
        whole = self._archives.superseded(self._began) if self._archives else []
        superseded = (to_text(known.id) for known in (*self._selection.superseded, *whole))
        report.vanished = sorted(id for id in (*report.vanished, *superseded) if id not in report.errors)
        self._settle()
        self._index.record()
        report.errors |= self._pairing.namesakes.clashes()
        report.errors = dict(sorted(report.errors.items()))
        report.skipped |= {
            self._id(path): cause
            for path, cause in self.listing.skipped.items()
            if not self.order.filter.excludes(path)
            and not self.order.filter.excludes(path.rstrip(b"/") + b"/")
        }
        self._note_unmatched_include()
        report.skipped = dict(sorted(report.skipped.items()))
        report.seconds = time.monotonic() - self._started
        return report

    def _settle(self) -> None:
        """Its writer is not this ingest's own, so the index of sources learns of its objects from the log."""
        order, report, unlisted = self.order, self.report, self._pairing.unlisted
        journal = self._journal
        if not journal.is_surveyed():
            absent, pages = (
                {*map(to_bytes, report.vanished), *unlisted},
                known_pages(self._storage, self._data_type),
            )
            Prefixes(self._prefix, self.listing, journal).survey(absent, pages)
        has_absent = report.vanished or unlisted or (order.prune and report.errors)
        has_new = report.added or (journal.unfinished and journal.unfinished.time != self._began)
        if (
            report.overwrites
            or (has_absent and (order.prune or journal.unfinished))
            or (has_new and journal.has_edits())
        ):
            avoided = own_folders(self._storage)
            Settling(
                self._plain_writer, order, self.listing, self._journal, report, avoided, self._began
            ).run(unlisted)
        self._journal.finish()
        if self._archives:
            self._archives.record_the_rest()

    def _unpacking(self) -> Unpacking:
        # The source's index is not told of members, so it must take them for another author's writes.
        writer = Writer(self._storage, self.writer.lease, os.urandom(8))
        batches = BatchWriter(writer, self._data_type, self.listing, self.order.replace)
        batches.stopping, batches.annotator = self._batches.stopping, self._batches.annotator
        batches.replacements = self._batches.replacements
        records = Records(self._storage, self._data_type, self.order, self.listing.source)
        return Unpacking(self.order, self.listing, self._pairing, batches, records, self.report)

    def _note_unmatched_include(self) -> None:
        report, patterns = self.report, self.order.filter.include
        if patterns and report.left_out and not report.done + report.failed:
            cause = (
                f"no file is taken by include ({', '.join(patterns)}); patterns are relative to the source"
            )
            report.skipped[self._id(b"./")] = cause

    def _passes_over(self, folder: bytes) -> bool:
        is_left_out = bool(self.order.filter) and self.order.filter.leaves_out_all(folder)
        self.report.left_out += is_left_out
        return is_left_out

    def _rename_source(self) -> None:
        """Gives the former source's objects to this one, also those whose files are gone."""
        former, edits = (
            set(map(values.string, self.order.moved_from)) - {self.listing.source},
            changes.Edits(),
        )
        edits["source", b""] = self.listing.source
        for page in Pages(self._storage, self._data_type, ["source"]).scan(self._prefix):
            theirs = page.only([source in former for source in page.bodies("source")])
            changes.merge(self.writer, self._data_type, dict.fromkeys(theirs.ids, edits), may_make=False)

    def _id(self, path: bytes) -> str:
        return to_text(self._prefix + path)


def _listing(storage: Storage, order: Order, passes_over: Callable[[bytes], bool]) -> Listing:
    if isinstance(order.source, Address):
        kind = CopiedBucket if order.copy else ReferencedBucket
        return kind(order.source, storage.catalogue(), order.needs_key_order)
    return (CopiedFolder if order.copy else ReferencedFolder)(order.source, own_folders(storage), passes_over)


def _batch_writer(writer: Writer, data_type: DataType, listing: Listing, order: Order) -> BatchWriter:
    if isinstance(listing, CopiedBucket):
        return DownloadWriter(writer, data_type, listing, order.replace)
    if order.copy:
        return BatchWriter(writer, data_type, listing, order.replace)
    return ReferenceWriter(writer, data_type, listing, order.replace)


def _refuse_if_unmounted(storage: Storage, order: Order, name: str) -> None:
    """An empty source is taken for that, unless the collection has nothing to lose."""
    if not is_empty(order.source, own_folders(storage)):
        return
    data_type = storage.catalogue().data_types.get(order.collection)
    if data_type and any(page.ids for page in Pages(storage, data_type, []).scan()):
        raise Unavailable(
            f"{name} is empty but for hidden files, as if it were not mounted, so nothing was pruned. "
            "If its files are gone for good, delete their objects with DELETE"
        )


def _file_type(storage: Storage, order: Order) -> DataType:
    name = order.collection

    def define(old: Catalogue) -> Catalogue:
        new = old if name in old.data_types else old.create_data_type(name, [], [], [FILE.name])
        if not (data_type := new.writable_type(name)).holds_files or data_type.key != FILE.key:
            raise Invalid(f"{name} cannot take a folder: its type needs MIXIN File, and path as its key")
        return new.with_data_type(with_annotations(data_type, order)) if order.annotations else new

    return storage.alter(define).data_type(name)
