"""Ids: random, or built from key features so that they sort as the values do."""

import struct
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from hybridray.errors import Invalid
from hybridray.model.text import to_bytes
from hybridray.model.values import Kind, decode

MAX_ID_BYTES = 4096
KEY_KINDS = frozenset(Kind) - {Kind.VECTOR, Kind.MATRIX, Kind.BLOB, Kind.MAP}
SEPARATOR = b"\x1f"  # sorts before every character that a part may hold


class Range(NamedTuple):
    """The ids or columns from `start` to just before `stop`."""

    start: bytes
    stop: bytes | None

    @classmethod
    def covering(cls, names: Sequence[bytes]) -> "Range":
        return cls(min(names), max(names) + b"\1")  # no name holds a NUL

    def __and__(self, other: "Range") -> "Range":
        stops = [stop for stop in (self.stop, other.stop) if stop is not None]
        return Range(max(self.start, other.start), min(stops, default=None))


EVERYTHING = Range(b"", None)


def random_id() -> bytes:
    return uuid.uuid4().hex.encode()


def checked(id: bytes) -> bytes:
    if not id or b"\0" in id:
        raise Invalid("an id cannot be empty or hold a NUL character")
    if len(id) > MAX_ID_BYTES:
        raise Invalid(f"an id holds at most {MAX_ID_BYTES} bytes, and this one has {len(id)}")
    return id


def from_key(bodies: Sequence[bytes]) -> bytes:
    """The id for the encoded values of an object's key features."""
    parts = [sortable(body) for body in bodies]
    if len(parts) > 1 and any(part and min(part) <= SEPARATOR[0] for part in parts):
        raise Invalid("a key of several features cannot hold control characters")
    return checked(SEPARATOR.join(parts))


def bound(bodies: Sequence[bytes]) -> bytes:
    """Where the ids begin whose keys start with these encoded values."""
    return SEPARATOR.join(map(sortable, bodies))


def sortable(body: bytes) -> bytes:
    match decode(body):
        case str(text):
            return to_bytes(text)
        case bool(flag):
            return b"true" if flag else b"false"
        case int(number):
            return b"%019d" % number if number >= 0 else b"-%019d" % (10**19 + number)
        case float(number):
            if number != number:
                raise Invalid("a key cannot be NaN")
            (bits,) = struct.unpack(">Q", struct.pack(">d", number + 0.0))  # adding zero makes -0.0 into 0.0
            return b"%016x" % (bits ^ (2**64 - 1 if bits >> 63 else 2**63))
        case moment:
            return to_bytes(moment.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z")


def after_prefix(prefix: bytes) -> bytes | None:
    """The first id past all that start with `prefix`, or None if there is none."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else None
