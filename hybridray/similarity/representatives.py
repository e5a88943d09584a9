"""The computed runs that others are compared with: a bounded set, least recently used out first."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hybridray.model import cells, values
from hybridray.similarity.index import Index, key_for
from hybridray.similarity.packing import pack, pack_numbers, unpack
from hybridray.similarity.settings import Summary
from hybridray.stores.metastore import Cell, Metastore

COLLECTION = "_workflows"
USED, KEY, SIGNATURE, RESULT = FEATURES = ("used", "key", "signature", "result")
PAGE_CELLS = 4096

Distance = Callable[[np.ndarray, np.ndarray], float]


class Kept(NamedTuple):
    """A computed run's result."""

    label: str
    seconds: list[float]  # of each stage
    packed: bytes  # empty in a trial whose result could not be kept

    def value(self) -> Any:
        return unpack(self.packed) if self.packed else None


class Neighbour(NamedTuple):
    id: bytes
    distance: float
    kept: Kept


def rows(
    metastore: Metastore, features: Sequence[str], start: bytes, stop: bytes
) -> Iterator[tuple[Any, ...]]:
    """Each id that has the first feature, and then its values."""
    while (page := metastore.scan(COLLECTION, features, start, stop, PAGE_CELLS))[0]:
        yield from zip(page[0], *page[1], strict=True)
        start = page[0][-1] + b"\0"


class Representatives:
    """Only keys are held in memory. Changes wait in `unwritten` until the ledger writes them."""

    def __init__(self) -> None:
        self._used: OrderedDict[bytes, bytes] = OrderedDict()  # times, the oldest first
        self._index = Index()
        self.unwritten: dict[bytes, dict[str, bytes | None]] = {}

    def load(self, metastore: Metastore, start: bytes, stop: bytes) -> None:
        for id, used, key in sorted(rows(metastore, (USED, KEY), start, stop), key=lambda row: row[1]):
            if key is None:  # one process used it while another dropped it
                self.unwritten[id] = dict.fromkeys(FEATURES)
            elif id not in self._used and id not in self.unwritten:
                self._used[id] = used
                self._index.add(id, key)

    def nearest(
        self, metastore: Metastore, summary: Summary, distance: Distance, will_do: Callable[[Neighbour], bool]
    ) -> Neighbour | None:
        """The index's first proposal if it will do, since reading signatures is most of a look-up's cost."""
        ids = self._index.candidates(key_for(*summary))
        first = self._nearest_of(metastore, ids[:1], summary.signature, distance)
        if first and will_do(first):
            return first
        other = self._nearest_of(metastore, ids[1:], summary.signature, distance)
        return min(filter(None, (first, other)), key=lambda near: near.distance, default=None)

    def add(self, id: bytes, summary: Summary, kept: Kept) -> None:
        if id not in self._used:
            key, self._used[id] = key_for(*summary), cells.timestamp()
            self._index.add(id, key)
            signature, result = pack_numbers(summary.signature), pack(list(kept))
            self.unwritten[id] = {USED: self._used[id], KEY: key, SIGNATURE: signature, RESULT: result}

    def touch(self, id: bytes) -> None:
        if id in self._used:
            self._used[id] = self.unwritten.setdefault(id, {})[USED] = cells.timestamp()
            self._used.move_to_end(id)

    def drop(self, id: bytes) -> None:
        self._forget(id)
        self.unwritten[id] = dict.fromkeys(FEATURES)

    def trim(self, metastore: Metastore, capacity: int) -> None:
        """One that another process has used since this one last heard of it goes to the back of the line."""
        while len(self._used) > capacity:
            id, known = next(iter(self._used.items()))
            if (used := self._read(metastore, USED, [id])[0]) and used > known:
                self._used[id] = used
                self._used.move_to_end(id)
            else:
                self.drop(id)

    def cells(self) -> dict[str, list[Cell]]:
        return {
            feature: [(id, b"", row[feature]) for id, row in self.unwritten.items() if feature in row]
            for feature in FEATURES
        }

    def _nearest_of(
        self, metastore: Metastore, ids: list[bytes], signature: np.ndarray, distance: Distance
    ) -> Neighbour | None:
        found = []
        for id, packed in zip(ids, self._read(metastore, SIGNATURE, ids), strict=True):
            if packed is None:
                self._forget(id)
            elif (apart := distance(signature, values.decode(packed).reshape(signature.shape))) < math.inf:
                found.append((apart, id))
        for apart, id in sorted(found):
            if kept := self._read(metastore, RESULT, [id])[0]:
                return Neighbour(id, apart, Kept(*unpack(kept)))
        return None

    def _forget(self, id: bytes) -> None:
        if self._used.pop(id, None):
            self._index.remove(id)

    def _read(self, metastore: Metastore, feature: str, ids: list[bytes]) -> list[bytes | None]:
        stored = metastore.read(COLLECTION, [feature], ids)[0] if ids else []
        return [self.unwritten.get(id, {}).get(feature, value) for id, value in zip(ids, stored, strict=True)]
