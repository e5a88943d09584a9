from io import BytesIO

import pytest

from hybridray.errors import Corrupt
from hybridray.stores.records import HEADER_BYTES, Record, header, records

FIRST = header(b"c/f/1", 3) + b"one" + bytes(8)
SECOND = header(b"", 0) + bytes(8)


def test_the_header_is_that_of_format_1():
    assert header(b"c/f/1", 3) == b"HRB1\0\5\0\0\0\0\0\0\0\3" + bytes.fromhex("d93c7fbe") + b"c/f/1"


def test_records_describe_themselves():
    assert list(records(BytesIO(FIRST + SECOND))) == [Record(b"c/f/1", 23, 3), Record(b"", 52, 0)]


def test_a_truncated_last_record_is_ignored():
    for length in range(len(FIRST)):
        assert list(records(BytesIO(SECOND + FIRST[:length]))) == [Record(b"", 18, 0)]


def test_any_flipped_bit_of_a_header_is_found():
    for bit in range(HEADER_BYTES * 8):
        pack = bytearray(FIRST + SECOND)
        pack[len(FIRST) + bit // 8] ^= 1 << bit % 8
        with pytest.raises(Corrupt, match=f"header at byte {len(FIRST)} is damaged"):
            list(records(BytesIO(pack)))
