"""Notes of blobs that may be named by no cell. They are the only trace of one in a store that cannot list."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from hybridray.model import cells
from hybridray.objects import lease as leases
from hybridray.stores.metastore import Metastore

COLLECTION, FEATURE = "_garbage", "blob"

_NOTE = struct.Struct(">8sqQ")  # lease, time, size


class Stray(NamedTuple):
    store: int
    locator: bytes
    size: int
    label: bytes = b""  # of the only feature and object whose cells, old versions too, can name it

    @property
    def id(self) -> bytes:
        return self.store.to_bytes(2) + self.locator


def note(metastore: Metastore, lease: bytes, strays: Iterable[Stray]) -> None:
    """A note comes before the change that strands a blob, so it is no proof that the change was made."""
    leases.confirm(metastore, lease)
    now = cells.now()
    notes = [(stray.id, b"", _NOTE.pack(lease, now, stray.size) + stray.label) for stray in strays]
    metastore.write(COLLECTION, {FEATURE: notes})


def forget(metastore: Metastore, strays: Iterable[Stray]) -> None:
    metastore.write(COLLECTION, {FEATURE: [(stray.id, b"", None) for stray in strays]})
