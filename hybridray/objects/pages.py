"""Objects a page at a time, as columns. Incarnations and staleness are settled here, and only here."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

from xxhash import xxh3_128_digest

from hybridray.language.predicates import Filter
from hybridray.model import cells, values
from hybridray.model.cells import BODY, FAILURE, HEAD, INCARNATION, LIVE, NOTHING, RESULT, STAMP
from hybridray.model.ids import after_prefix
from hybridray.model.objects import UObject
from hybridray.model.text import to_text
from hybridray.model.types import ID, DataType, Feature
from hybridray.model.values import Kind
from hybridray.objects.blob import Blob, BlobReader
from hybridray.objects.storage import Storage
from hybridray.stores.metastore import Values

PAGE_OBJECTS = 8192

Readers = Callable[[str], BlobReader]


class Page:
    """Some objects, in order, with the cells of some of their features."""

    def __init__(
        self, data_type: DataType, ids: Sequence[bytes], columns: dict[str, Values], readers: Readers
    ) -> None:
        self.data_type = data_type
        self.ids = ids
        self.columns = columns  # whole cells, of any incarnation
        self._readers = readers
        self._bodies: dict[str, Values] = {}
        self._results: dict[str, Values] = {}

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def heads(self) -> list[bytes]:
        return self.columns[HEAD]  # type: ignore[return-value]

    def only(self, chosen: Sequence[object]) -> "Page":
        """The objects for which `chosen` is true."""
        if all(chosen):
            return self
        columns = {name: list(compress(column, chosen)) for name, column in self.columns.items()}
        return Page(self.data_type, list(compress(self.ids, chosen)), columns, self._readers)

    def live(self) -> "Page":
        return self.only([head is not None and head[BODY:] == LIVE for head in self.columns[HEAD]])

    def matching(self, filter: Filter | None) -> "Page":
        return self.only(filter.predicate(self.values)) if filter else self

    def bodies(self, name: str) -> Values:
        """A feature's encoded values. None is absent, failed or stale."""
        if name not in self._bodies:
            self._bodies[name] = self._current_bodies(name)
        return self._bodies[name]

    def _current_bodies(self, name: str) -> Values:
        if name == ID:
            return [b"s" + id for id in self.ids]
        if self.data_type.features[name].derivation:
            return [
                None if not result or result[:1] in (NOTHING, FAILURE) else result
                for result in self.results(name)
            ]
        return [
            cell[BODY:] if cell and cell[:INCARNATION] == head[:INCARNATION] else None
            for head, cell in zip(self.heads, self.columns[name], strict=True)
        ]

    def results(self, name: str) -> Values:
        """A derived feature's values, failures and empty results. None is not computed, or stale."""
        if name not in self._results:
            derivation = self.data_type.features[name].derivation
            assert derivation
            if not any(self.columns[name]):
                return self.columns[name]
            current, *kept = map(bytes.fromhex, derivation.stamps)
            self._results[name] = [
                cell[RESULT:]
                if cell
                and cell[RESULT - 16 : RESULT] == digest
                and cell[:INCARNATION] == head[:INCARNATION]
                and (
                    (stamp := cell[BODY + 1 : BODY + 1 + STAMP]) == current
                    or (stamp in kept and cell[RESULT : RESULT + 1] != FAILURE)  # a new function gets a try
                )
                else None
                for head, cell, digest in zip(
                    self.heads, self.columns[name], self.digests(derivation.inputs), strict=True
                )
            ]
        return self._results[name]

    def digests(self, inputs: Sequence[str]) -> Values:
        """What identifies these features' values, for each object that has them all."""
        columns = [[body and cells.digest_of(body) for body in self.bodies(name)] for name in inputs]
        if len(columns) == 1:
            return columns[0]
        return [xxh3_128_digest(b"".join(row)) if all(row) else None for row in zip(*columns, strict=True)]

    def values(self, name: str) -> list[Any]:
        if name == ID:
            return list(map(to_text, self.ids))
        feature, bodies = self.data_type.features[name], self.bodies(name)
        if feature.has_fields:
            fields = {field[len(name) + 1 :]: self.values(field) for field in self.data_type.fields(name)}
            return [
                body and {key: column[row] for key, column in fields.items()}
                for row, body in enumerate(bodies)
            ]
        if feature.is_blob:
            reader = self._readers(name)
            return [body and Blob(reader, id, body) for id, body in zip(self.ids, bodies, strict=True)]
        return _decoded(feature, bodies)

    def objects(self, features: Collection[str]) -> list[UObject]:
        """A feature is decoded for the whole page when one object first asks for it."""
        decoded: dict[str, list[Any]] = {}

        def value(name: str, row: int) -> Any:
            if name not in decoded:
                decoded[name] = self.values(name)
            return decoded[name][row]

        return [
            UObject(self.data_type.name, to_text(id), features, value, row) for row, id in enumerate(self.ids)
        ]


def _decoded(feature: Feature, bodies: Values) -> list[Any]:
    decode = values.decode
    if feature.type is None:  # its first results were written after the catalogue was read
        return [None] * len(bodies)
    if feature.type.kind is Kind.DOUBLE:  # it may have been widened from Integer
        return [body and float(decode(body)) for body in bodies]
    return [body and decode(body) for body in bodies]


class Pages:
    """Reads some features of a collection, as one version of its data type defines them."""

    def __init__(
        self,
        storage: Storage,
        data_type: DataType,
        features: Sequence[str],
        filter: Filter | None = None,
        readers: Readers | None = None,
    ) -> None:
        self.data_type = data_type
        self._metastore = storage.metastore
        self._filter = filter
        self._features = (HEAD, *data_type.needed_for([*features, *(filter.features if filter else ())]))
        self._readers = readers or partial(BlobReader, storage, data_type.name)

    def scan(self, prefix: bytes = b"", first: int = PAGE_OBJECTS) -> Iterator[Page]:
        """Live objects in id order. Pages grow from `first` objects, so that a short scan reads little."""
        return self.between(prefix, after_prefix(prefix), first)

    def between(self, start: bytes, stop: bytes | None, first: int = PAGE_OBJECTS) -> Iterator[Page]:
        limit = max(1, min(first, PAGE_OBJECTS))
        while True:
            ids, columns = self._metastore.scan(self.data_type.name, self._features, start, stop, limit)
            if not ids:
                return
            if page := self._page(ids, columns).live().matching(self._filter):
                yield page
            start, limit = ids[-1] + b"\0", min(4 * len(ids), PAGE_OBJECTS)

    def read(self, ids: Sequence[bytes]) -> Page:
        """Those of `ids` that exist, in the order given."""
        return self._page(ids, self._metastore.read(self.data_type.name, self._features, ids)).live()

    def read_one(self, id: bytes) -> Page | None:
        row = self._metastore.read_one(self.data_type.name, self._features, id)
        return self._page([id], [[cell] for cell in row]) if cells.is_live(row[0]) else None

    def _page(self, ids: Sequence[bytes], columns: list[Values]) -> Page:
        return Page(self.data_type, ids, dict(zip(self._features, columns, strict=True)), self._readers)


def first_objects(pages: Iterator[Page], count: int) -> Iterator[Page]:
    while count and (page := next(pages, None)):
        yield (page := page.only([row < count for row in range(len(page))]))
        count -= len(page)


def plain_features(data_type: DataType) -> list[str]:
    """Those that a table shows unasked: no blobs, and a dict's fields in place of the dict."""
    return [
        name for name, feature in data_type.features.items() if not (feature.is_blob or feature.has_fields)
    ]
