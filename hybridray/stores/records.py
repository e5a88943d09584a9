"""The records of a pack: header, label, the blob's bytes, their checksum."""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from xxhash import xxh32_digest

from hybridray.errors import Corrupt

MAGIC = b"HRB1"
_LENGTHS = struct.Struct(">HQ")  # of the label and of the blob
HEADER_BYTES = len(MAGIC) + _LENGTHS.size + 4
CHECKSUM_BYTES = 8


class Record(NamedTuple):
    label: bytes
    offset: int  # of the blob's first byte
    size: int


def header(label: bytes, size: int) -> bytes:
    """All that comes before a blob's bytes."""
    lengths = _LENGTHS.pack(len(label), size)
    return MAGIC + lengths + xxh32_digest(lengths) + label


def record_bytes(label: bytes, size: int) -> int:
    return HEADER_BYTES + len(label) + size + CHECKSUM_BYTES


def records(pack: IO[bytes]) -> Iterator[Record]:
    """A pack's records. A last one that is cut short was never acknowledged, and is ignored."""
    end, position = pack.seek(0, 2), 0
    while position + HEADER_BYTES <= end:
        pack.seek(position)
        start = pack.read(HEADER_BYTES)
        lengths = start[len(MAGIC) : -4]
        if start != MAGIC + lengths + xxh32_digest(lengths):
            raise Corrupt(f"the record header at byte {position} is damaged")
        label_length, size = _LENGTHS.unpack(lengths)
        offset = position + HEADER_BYTES + label_length
        if (position := offset + size + CHECKSUM_BYTES) <= end:
            yield Record(pack.read(label_length), offset, size)
