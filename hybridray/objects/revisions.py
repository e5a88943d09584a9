"""Which features are being written, and which have changed: what lets a reader keep a copy of one.

Before its first write to a feature a writer gives it a new revision and opens a mark, in one step. The mark
stays until the writer pauses or its lease ends, so a run of writes pays once. What is read after a revision,
with no mark open, is therefore current for as long as that revision is.
"""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from hybridray.stores.metastore import Metastore

COLLECTION, REVISION, OPEN = "_revisions", "revision", "open"  # a collection and its two features
PAUSE_SECONDS = 1.0
DOUBT_SECONDS = 60.0  # for which a write that seemed to fail may yet reach a server


def column_of(feature: str) -> bytes:
    """The fields of a result are written with it."""
    return feature.partition(".")[0].encode()


class Marks:
    """Those of one lease, in one process."""

    def __init__(self, metastore: Metastore, lease: bytes) -> None:
        self._metastore = metastore
        self._lease = lease
        self._lock = threading.Lock()
        self._open: dict[str, set[str]] = {}  # features by collection
        self._writing = 0
        self._written_at = self._in_doubt_until = 0.0

    @contextmanager
    def writing(self, collection: str, features: Iterable[str]) -> Iterator[None]:
        """Surrounds every write that changes what a reader of these features would see."""
        with self._lock:
            if new := set(features).difference(self._open.get(collection, ())):
                id, columns = collection.encode(), set(map(column_of, new))
                revisions = [(id, column, os.urandom(8)) for column in columns]
                marks = [(id, self._lease + column, b"+") for column in columns]
                self._metastore.write(COLLECTION, {REVISION: revisions, OPEN: marks})
                self._open.setdefault(collection, set()).update(new)
            self._writing += 1
        try:
            yield
        except BaseException:
            self._in_doubt_until = time.monotonic() + DOUBT_SECONDS
            raise
        finally:
            with self._lock:
                self._writing -= 1
                self._written_at = time.monotonic()

    def settle(self, pause: float = 0.0) -> None:
        """Closes the marks, if nothing has been written for `pause` seconds."""
        with self._lock:
            if self._writing or time.monotonic() < max(self._written_at + pause, self._in_doubt_until):
                return
            while self._open:
                collection, features = self._open.popitem()
                columns = {self._lease + column_of(feature) for feature in features}
                self._metastore.write(
                    COLLECTION, {OPEN: [(collection.encode(), each, None) for each in columns]}
                )
