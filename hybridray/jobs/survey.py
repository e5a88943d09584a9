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
# The first 11 bytes of a blob's cell, and the last 12 of its locator.
_PLACE = np.dtype([("tag", "S1"), ("store", ">u2"), ("size", ">i8"), ("pack", ">u4"), ("offset", ">i8")])
_NOWHERE = bytes(_PLACE.itemsize)  # an absent blob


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
        if ids := list(compress(page.ids, listed)):
            rows = _sizes_and_places(selection, page, listed, len(ids))
            rows["digest"] = np.frombuffer(b"".join(compress(digests, listed)), "u8")[::2]  # type: ignore[arg-type]
            rows["wanted"] = True if listed is wanted else list(map(bool, compress(wanted, listed)))
            region.ids += b"\0".join([*ids, b""])
            region.lengths += np.fromiter(map(len, ids), np.uint16, len(ids)).tobytes()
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


def _sizes_and_places(selection: Selection, page: Page, listed: Sequence[object], count: int) -> np.ndarray:
    rows = np.zeros(count, ROW)
    for name in reversed(selection.inputs):
        bodies: list[bytes] = list(compress(page.bodies(name), listed))  # type: ignore[arg-type]
        is_blob = name != ID and page.data_type.features[name].is_blob
        if not selection.needs_inputs:
            bodies = [body or (_NOWHERE if is_blob else b"") for body in bodies]
        if not is_blob:
            rows["size"] += np.fromiter(map(len, bodies), np.int64, count)
            continue
        places = np.frombuffer(b"".join([body[:11] + body[-12:] for body in bodies]), _PLACE)
        rows["size"] += places["size"]
        there = places["store"] != 0
        for column, found in (
            ("store", places["store"]),
            ("pack", places["pack"] | 1),
            ("offset", places["offset"]),
        ):
            np.copyto(rows[column], found, where=there)
    return rows
