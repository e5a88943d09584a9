"""Keys, and their codes: bytes that are equal when the keys are, and that sort as the keys do.

Numbers come first and compare by value, with NaN last. Then come strings, bytes and tuples.
"""

import math
import reprlib
import struct
import sys
from typing import Any

import numpy as np

from hybridray.errors import WrongType

Key = str | bytes | int | float | tuple[Any, ...]

_END, _NUMBER, _STRING, _BYTES, _TUPLE = (bytes([tag]) for tag in range(5))
_DOUBLE = struct.Struct(">d")
_LARGEST = int(sys.float_info.max)


def plain(key: Any) -> Key:
    """The key in Python's own classes. There is one NaN, so that a dict finds it again."""
    if type(key) in (str, int, bytes, bool):
        return key  # type: ignore[no-any-return]
    if isinstance(key, tuple):
        return tuple(map(plain, key))
    if isinstance(key, float | np.floating):
        return float(key) if key == key else math.nan
    if isinstance(key, np.bool_):
        return bool(key)
    if isinstance(key, int | np.integer) and not isinstance(key, np.timedelta64):
        return int(key)
    if isinstance(key, str):
        return str.__str__(key)  # the value of an enumeration's member, not its name
    if isinstance(key, bytes):
        return bytes(key)
    raise WrongType(f"a key is a string, bytes, a number or a tuple of those, not {reprlib.repr(key)}")


def code_of(key: Key) -> bytes:
    """`key` is plain."""
    if isinstance(key, str):
        return _STRING + key.encode("utf-8", "surrogatepass")
    if isinstance(key, bytes):
        return _BYTES + key
    if isinstance(key, tuple):
        return b"".join([_TUPLE, *map(_member, key), _END])
    return _NUMBER + _number(key)


def _member(key: Key) -> bytes:
    code = code_of(key)
    return code.replace(b"\0", b"\0\xff") + _END if isinstance(key, str | bytes) else code


def _number(number: int | float) -> bytes:
    """The nearest double, then what an integer differs from it by."""
    if isinstance(number, float):
        near, rest = number + 0.0, 0  # adding zero makes -0.0 into 0.0
    else:
        near = float(max(-_LARGEST, min(number, _LARGEST)))
        rest = number - int(near)
    bits = int.from_bytes(_DOUBLE.pack(near)) if near == near else 2**63 - 1
    start = (bits ^ (2**64 - 1 if bits >> 63 else 2**63)).to_bytes(8)
    if not rest:
        return start + b"\1"
    length = rest.bit_length() // 8 + 1
    sized = b"\2" + length.to_bytes(4) if rest > 0 else b"\0" + (2**32 - length).to_bytes(4)
    return start + sized + rest.to_bytes(length, signed=True)
