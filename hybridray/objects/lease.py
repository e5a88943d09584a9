"""A writer's lease. While it stands, the blobs written under it are safe though no cell names them yet."""

import os
import weakref
from contextlib import suppress

from hybridray.errors import HybridRayError, Unavailable
from hybridray.model import cells
from hybridray.stores.heartbeat import Heartbeat
from hybridray.stores.metastore import Metastore

LEASES = ("_leases", "expires")  # collection, feature
TERM_SECONDS = 300


class LeaseLost(Unavailable):
    """Expiry only lets another process revoke a lease, so a laptop that slept carries on."""


def confirm(metastore: Metastore, lease: bytes) -> None:
    if metastore.read_one(LEASES[0], LEASES[1:], lease)[0] is None:
        raise LeaseLost("this writer's lease has ended, so it commits nothing more; run it again")


class Lease:
    """Taken on creation, and renewed in the background until released."""

    def __init__(self, metastore: Metastore) -> None:
        self.id = os.urandom(8)
        self.pid = os.getpid()
        metastore.swap(*LEASES, self.id, None, _expiry())
        id = self.id
        heartbeat = Heartbeat(TERM_SECONDS / 5, lambda: _renew(metastore, id))
        self.release = weakref.finalize(self, _release, metastore, id, heartbeat, self.pid)


def _expiry() -> bytes:
    return cells.timestamp(cells.now() + TERM_SECONDS * 10**6)


def _renew(metastore: Metastore, lease: bytes) -> None:
    if old := metastore.read_one(LEASES[0], LEASES[1:], lease)[0]:
        metastore.swap(*LEASES, lease, old, _expiry())


def _release(metastore: Metastore, lease: bytes, heartbeat: Heartbeat, pid: int) -> None:
    if os.getpid() == pid:  # a forked child leaves its parent's lease alone
        heartbeat.stop()
        with suppress(HybridRayError):  # it will expire
            metastore.write(LEASES[0], {LEASES[1]: [(lease, b"", None)]})
