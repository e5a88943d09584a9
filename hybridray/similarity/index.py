"""Finding the few signatures that may be nearest to one, among many."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from hashlib import shake_128

import numpy as np
from xxhash import xxh3_64_intdigest

FAMILY = 8  # bytes at the start of a key
DIMENSIONS = 64
CANDIDATES = 8
LARGEST = 1e17  # whose square, summed over a key, still fits in a float32
LINKS, BREADTH_TO_ADD, BREADTH_TO_SEARCH = 16, 64, 32


def key_for(family: bytes, signature: np.ndarray) -> bytes:
    """The family, then a random projection, which roughly keeps straight-line distances."""
    places, signs = _projection(signature.size)
    folded = np.bincount(places, signature.ravel() * signs, DIMENSIONS)
    return family + folded.clip(-LARGEST, LARGEST).astype("<f4").tobytes()


def _vector(key: bytes) -> np.ndarray:
    return np.frombuffer(key, "<f4", offset=FAMILY)


@lru_cache(maxsize=16)
def _projection(size: int) -> tuple[np.ndarray, np.ndarray]:
    """From a hash, since keys are stored, and NumPy's generators may change."""
    if size <= DIMENSIONS:
        return np.arange(size), np.ones(size)
    chance = np.frombuffer(shake_128(b"hybridray").digest(size), np.uint8).astype(np.intp)
    return chance % DIMENSIONS, np.where(chance < 128, 1.0, -1.0)


class Index:
    """Keys by id. A family gets its graph once it is searched and has more members than are proposed."""

    def __init__(self) -> None:
        self._families: defaultdict[bytes, dict[bytes, bytes]] = defaultdict(dict)
        self._family_of: dict[bytes, bytes] = {}
        self._graphs: dict[bytes, _Graph] = {}

    def add(self, id: bytes, key: bytes) -> None:
        family = self._family_of[id] = key[:FAMILY]
        self._families[family][id] = key
        if graph := self._graphs.get(family):
            graph.add({id: key})

    def remove(self, id: bytes) -> None:
        family = self._family_of.pop(id)
        members = self._families[family]
        del members[id]
        if graph := self._graphs.get(family):
            graph.remove(id)
            if graph.removed > len(members):  # a graph frays as its nodes are replaced
                del self._graphs[family]
        if not members:
            del self._families[family]

    def candidates(self, key: bytes) -> list[bytes]:
        """The nearest key first."""
        family = key[:FAMILY]
        if len(members := self._families.get(family, {})) <= CANDIDATES:
            vector = _vector(key)
            return sorted(members, key=lambda id: np.square(_vector(members[id]) - vector).sum())
        if family not in self._graphs:
            self._graphs[family] = _Graph(members)
        return self._graphs[family].search(key)


class _Graph:
    """USearch's HNSW."""

    def __init__(self, keys: Mapping[bytes, bytes]) -> None:
        # USearch's wheel exports parts of its own C++ runtime. Loaded before the system's has set up its
        # locale, it spoils that, and a later regex in any C++ library crashes. Loading Arrow sets it up.
        import pyarrow  # noqa: F401
        import usearch.index

        self._index = usearch.index.Index(
            ndim=DIMENSIONS,
            metric="l2sq",
            dtype="f32",
            connectivity=LINKS,
            expansion_add=BREADTH_TO_ADD,
            expansion_search=BREADTH_TO_SEARCH,
        )
        self._ids: dict[int, bytes] = {}
        self.removed = 0
        self.add(keys)

    def add(self, keys: Mapping[bytes, bytes]) -> None:
        numbered = {xxh3_64_intdigest(id): id for id in keys}
        self._ids |= numbered
        vectors = np.frombuffer(b"".join(key[FAMILY:] for key in keys.values()), "<f4")
        self._index.add(np.fromiter(numbered, np.uint64), vectors.reshape(-1, DIMENSIONS), threads=1)

    def remove(self, id: bytes) -> None:
        del self._ids[number := xxh3_64_intdigest(id)]
        self._index.remove(number, threads=1)
        self.removed += 1

    def search(self, key: bytes) -> list[bytes]:
        found = self._index.search(_vector(key), CANDIDATES, threads=1)
        return [self._ids[number] for number in found.keys.tolist()]
