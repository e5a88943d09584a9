"""A scan of the metastore into arrays: a few dozen bytes for each object, and no blob is read."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import compress, islice

import numpy as np

from hybridray.jobs.selection import Census, Selection
from hybridray.model.cells import FAILURE
from hybridray.model.types import ID
from hybridray.objects.pages import Page
from hybridray.objects.storage import Storage
from hybridray.strategies.workload import Indices

REGIONS_AT_ONCE = 4

# `digest` is the start of the inputs' digest, `size` covers all inputs, and the place is the first blob's.
ROW = np.dtype(
    [("digest", "u8"), ("size", "i8"), ("offset", "i8"), ("pack", "u4"), ("store", "u2"), ("wanted", "?")]
)


class Ids:
    """Ids in one buffer, each ended by a NUL."""

    def __init__(self, joined: bytes | bytearray, lengths: np.ndarray) -> None:
        self._joined = memoryview(joined)
        self._starts = np.concatenate([[0], np.cumsum(lengths + 1, dtype=np.int64)])

    def take(self, chosen: Indices) -> bytes:
        """The chosen ids, in the same form. Most are neighbours, and are copied together."""
        breaks = np.flatnonzero(np.diff(chosen) != 1)
        firsts, lasts = chosen[np.append(0, breaks + 1)], chosen[np.append(breaks, -1)]
        spans = zip(self._starts[firsts].tolist(), self._starts[lasts + 1].tolist(), strict=True)
        return b"".join([self._joined[start:end] for start, end in spans])


@dataclass
class Survey:
    """In id order, the objects that need work and those whose results an identical one could share."""

    census: Census
    ids: Ids
    rows: np.ndarray
    regions: np.ndarray  # the first row of each key region


@dataclass
class _Region:
    """Buffers grow in place, where a list of arrays would have to be copied whole."""

    census: Census = field(default_factory=Census)
    ids: bytearray = field(default_factory=bytearray)
    lengths: bytearray = field(default_factory=bytearray)
    rows: bytearray = field(default_factory=bytearray)
    wanted: int = 0

    def add(self, other: "_Region") -> None:
        self.census.add(other.census)
        self.ids += other.ids
        self.lengths += other.lengths
        self.rows += other.rows
        self.wanted += other.wanted


def survey(storage: Storage, selection: Selection, sharing: bool) -> Survey:
    """With `sharing`, objects that have a result are listed too."""
    whole, starts = _Region(), []

    def scan(pages: Callable[[], Iterator[Page]]) -> _Region:
        room = None if selection.limit is None else selection.limit - whole.wanted
        return _scan(selection, pages(), sharing, room)

    regions = selection.regions(storage)
    with ThreadPoolExecutor(REGIONS_AT_ONCE, "survey") as threads:
        in_turn = len(regions) == 1 or selection.limit is not None
        for region in map(scan, regions) if in_turn else threads.map(scan, regions):
            starts.append(len(whole.rows) // ROW.itemsize)
            if len(starts) == 1:
                whole = region
            else:
                whole.add(region)
    ids = Ids(whole.ids, np.frombuffer(whole.lengths, np.uint16))
    return Survey(whole.census, ids, np.frombuffer(whole.rows, ROW), np.array(starts))


def _scan(selection: Selection, pages: Iterator[Page], sharing: bool, room: int | None) -> _Region:
    region = _Region()
    for page in pages if room != 0 else ():
        if room is not None:
            page = _up_to(selection, page, room - region.wanted)
        digests, wanted = selection.sift(page, region.census)
        listed: Sequence[object] = wanted
        if sharing and selection.result and wanted is not digests:
            results = page.results(selection.result)
            listed = [
                d and (w or (r and r[:1] != FAILURE))
                for d, w, r in zip(digests, wanted, results, strict=True)
            ]
        rows, ids = _sizes_and_places(selection, page), page.ids
        rows["wanted"] = True if listed is wanted else list(map(bool, wanted))
        if not all(listed):
            rows = rows[np.fromiter(map(bool, listed), bool, len(page))]
            ids, digests = list(compress(ids, listed)), list(compress(digests, listed))
        if ids:
            rows["digest"] = np.frombuffer(b"".join(digests), "u8")[::2]  # type: ignore[arg-type]
            joined = b"\0".join([*ids, b""])
            ends = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
            region.ids += joined
            region.lengths += (np.diff(ends, prepend=-1) - 1).astype(np.uint16).tobytes()
            region.rows += rows.tobytes()
            region.wanted += int(rows["wanted"].sum())
        if region.wanted == room:
            break
    return region


def _up_to(selection: Selection, page: Page, count: int) -> Page:
    """The page as far as the last of `count` objects that need work."""
    rows = compress(range(len(page)), selection.sift(page, Census()).wanted)
    last = next(islice(rows, count - 1, None), len(page))
    return page.only([row <= last for row in range(len(page))])


def _sizes_and_places(selection: Selection, page: Page) -> np.ndarray:
    rows = np.zeros(len(page), ROW)
    for name in reversed(selection.inputs):
        if name == ID or not page.data_type.features[name].is_blob:
            rows["size"] += np.array([len(body or b"") for body in page.bodies(name)], np.int64)
            continue
        places = page.places(name)
        rows["size"] += places["size"]
        there = places["store"] != 0
        for column, found in (
            ("store", places["store"]),
            ("pack", places["pack"] | 1),
            ("offset", places["offset"]),
        ):
            np.copyto(rows[column], found, where=there)
    return rows
