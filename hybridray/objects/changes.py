"""Putting and deleting one object."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from hybridray.errors import Invalid, NotFound, WrongType
from hybridray.model import cells, ids, values
from hybridray.model.cells import HEAD, INCARNATION, LIVE, TOMBSTONE
from hybridray.model.text import to_bytes, to_text
from hybridray.model.types import DataType, FeatureType
from hybridray.objects.writer import Writer, blob_content, label
from hybridray.stores.incoming import NewBlob
from hybridray.stores.metastore import Cell


def id_from_key(data_type: DataType, given: Mapping[str, object]) -> bytes:
    if missing := [name for name in data_type.key if given.get(name) is None]:
        raise Invalid(f"an object of {data_type.name} needs its key feature {missing[0]!r}")
    return ids.from_key(
        [values.encode(stored_type(data_type, name).kind, given[name], name) for name in data_type.key]
    )


def id_for(data_type: DataType, key: object) -> bytes:
    """The id that a user means: an id itself, or the values of the key features."""
    if isinstance(key, str):
        try:
            return to_bytes(key)
        except UnicodeEncodeError:
            raise Invalid(f"{key!r} is not valid text, so it cannot be an id") from None
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) != len(data_type.key) or not parts:
        raise WrongType(f"an id of {data_type.name} is a string, not {key!r}")
    return id_from_key(data_type, dict(zip(data_type.key, parts, strict=True)))


def id_to_put(data_type: DataType, given: Mapping[str, object], key: object) -> bytes:
    if key is None:
        return id_from_key(data_type, given) if data_type.key else ids.random_id()
    id = ids.checked(id_for(data_type, key))
    if given.keys() & set(data_type.key) and id_from_key(data_type, given) != id:
        raise Invalid(f"the key of {to_text(id)!r} cannot change: put a new object, and delete this one")
    return id


def stored_type(data_type: DataType, name: str) -> FeatureType:
    feature = data_type.feature(name)
    if feature.derivation or not feature.type:
        raise Invalid(f"feature {name!r} is computed by `extract`, and cannot be put")
    return feature.type


def put(writer: Writer, data_type: DataType, id: bytes, given: Mapping[str, Any]) -> None:
    """Merges features into an object, making it if need be. Every value is checked before any is written."""
    bodies: dict[str, bytes | None] = {}
    blobs: dict[str, NewBlob] = {}
    with ExitStack() as stack:
        for name, value in given.items():
            kind = stored_type(data_type, name).kind
            if value is None:
                bodies[name] = None
            elif kind is values.Kind.BLOB:
                content, size = stack.enter_context(blob_content(value, name))
                blobs[name] = NewBlob(content, size, writer.algorithm, label(data_type.name, name, id))
            else:
                bodies[name] = values.encode(kind, value, name)
        for name, blob in blobs.items():
            (bodies[name],) = writer.store(stored_type(data_type, name), [blob])
    while True:
        head = _head(writer, data_type, id)
        if not cells.is_live(head) and not given.keys() >= set(data_type.key):
            raise NotFound(
                f"{data_type.name} has no object {to_text(id)!r}; a new one needs its key features"
            )
        start = (
            head[:INCARNATION] if head and cells.is_live(head) else cells.new_incarnation()
        ) + cells.timestamp()
        written: dict[str, list[Cell]] = {
            name: [(id, b"", body and start + body)] for name, body in bodies.items()
        }
        if not cells.is_live(head):
            written[HEAD] = [(id, b"", start + LIVE)]
        if not writer.commit(data_type.name, written, {id: head}):
            return


def delete(writer: Writer, data_type: DataType, id: bytes) -> bool:
    """Writes a tombstone. The other cells stay, unreadable, so that their blobs can be found and freed."""
    while cells.is_live(head := _head(writer, data_type, id)):
        tombstone = cells.new_incarnation() + cells.timestamp() + TOMBSTONE
        if not writer.commit(data_type.name, {HEAD: [(id, b"", tombstone)]}, {id: head}):
            return True
    return False


def _head(writer: Writer, data_type: DataType, id: bytes) -> bytes | None:
    return writer.storage.metastore.read_one(data_type.name, (HEAD,), id)[0]
