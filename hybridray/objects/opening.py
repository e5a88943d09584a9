"""One opening of a warehouse: its storage, and the lease that its writes share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from hybridray.objects.lease import Lease, LeaseLost
from hybridray.objects.storage import Storage
from hybridray.objects.writer import Writer


class Opening:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._leases: dict[int, Lease] = {}  # by process, as a forked child needs its own

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        """The lease is taken on the first write, and again after one is lost."""
        if (pid := os.getpid()) not in self._leases:
            self._leases.setdefault(pid, Lease(self.storage.metastore))
        try:
            yield Writer(self.storage, self._leases[pid].id)
        except LeaseLost:
            self._leases.pop(pid, None)
            raise

    def close(self) -> None:
        while self._leases:
            self._leases.popitem()[1].release()
        self.storage.close()
