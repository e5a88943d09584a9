"""Making one metastore's cells equal to another's."""

import heapq
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from hybridray.model.catalogue import Catalogue
from hybridray.objects.identity import CATALOGUE
from hybridray.objects.lease import LEASES
from hybridray.stores import inline
from hybridray.stores.metastore import Cell, Metastore

PAGE_CELLS = 4096
PAGE_BYTES = 8 << 20
GROWTH = 4  # a first page has few cells, to learn their size


class Span(NamedTuple):
    """A feature's cells, or those of a range of ids."""

    collection: str
    feature: str
    start: bytes = b""
    stop: bytes | None = None


def spans(catalogue: Catalogue, *metastores: Metastore) -> list[Span]:
    """All that these hold, but the catalogue, the leases, and an HBase store that shares their tables."""
    markers = inline.COLLECTION, inline.MARKERS
    apart = {CATALOGUE[:2], LEASES, markers, (inline.COLLECTION, inline.OUTSIDE)}
    collections = {collection for collection, _ in catalogue.stored_features()}
    features = {found for metastore in metastores for found in metastore.features(collections)}
    theirs = inline.OUTSIDE.encode()
    around = [Span(*markers, stop=theirs), Span(*markers, start=theirs + b"\0")]
    return [Span(*feature) for feature in sorted(features - apart)] + around


def has_cells(metastore: Metastore, span: Span) -> bool:
    return any(_cells(metastore, span))


def corrections(source: Metastore, target: Metastore, span: Span) -> Iterator[tuple[int, list[Cell]]]:
    """Pages of what to write to `target`, each with the number of the source's cells that it covers."""
    ours = ((id, column, True, value) for id, column, value in _cells(source, span))
    theirs = ((id, column, False, value) for id, column, value in _cells(target, span))
    page: list[Cell] = []
    compared = size = 0
    for (id, column), pair in groupby(heapq.merge(ours, theirs), itemgetter(0, 1)):
        values = {is_ours: value for _, _, is_ours, value in pair}
        compared += True in values
        if (wanted := values.get(True)) != values.get(False):
            page.append((id, column, wanted))
            size += len(wanted or b"")
        if max(compared, len(page)) >= PAGE_CELLS or size >= PAGE_BYTES:
            yield compared, page
            page, compared, size = [], 0, 0
    yield compared, page


def _cells(metastore: Metastore, span: Span) -> Iterator[Cell]:
    start, limit = (span.start, b""), GROWTH**2
    while page := metastore.scan_columns(span.collection, span.feature, start, span.stop, limit):
        yield from page
        id, column, _ = page[-1]
        start, largest = (id, column + b"\0"), max(len(value or b"") for _, _, value in page)
        limit = max(1, min(PAGE_CELLS, limit * GROWTH, PAGE_BYTES // (largest + 1)))
