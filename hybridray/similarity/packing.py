"""A workflow's results and records as MessagePack, so that a reused result has the computed one's types."""

from datetime import date, datetime
from typing import Any

import msgpack
import numpy as np

from hybridray.errors import Corrupt, WrongType
from hybridray.model import values
from hybridray.model.values import Kind

TUPLE, ARRAY, SCALAR, DATETIME, DATE = range(1, 6)


def pack(value: Any) -> bytes:
    return bytes(msgpack.packb(value, default=_extended, strict_types=True, unicode_errors="surrogatepass"))


def unpack(packed: bytes) -> Any:
    try:
        return msgpack.unpackb(
            packed, ext_hook=_restored, strict_map_key=False, unicode_errors="surrogatepass"
        )
    except (ValueError, KeyError, TypeError) as error:
        raise Corrupt(f"a workflow's record is damaged: {error!r}; `forget` starts it afresh") from error


def pack_numbers(array: np.ndarray) -> bytes:
    return values.encode(Kind.VECTOR, array.ravel(), "result")


def _extended(value: Any) -> Any:
    if type(value) is tuple:
        return msgpack.ExtType(TUPLE, pack(list(value)))
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return msgpack.ExtType(ARRAY, pack([list(value.shape), pack_numbers(value)]))
    if isinstance(value, np.integer | np.floating | np.bool_):
        return msgpack.ExtType(SCALAR, pack_numbers(np.asarray(value)))
    if isinstance(value, np.str_):
        return str(value)
    if type(value) in (datetime, date):
        return msgpack.ExtType(DATETIME if type(value) is datetime else DATE, value.isoformat().encode())
    what = f"an array of {value.dtype}" if type(value) is np.ndarray else f"this {type(value).__name__}"
    raise WrongType(
        f"a workflow cannot keep {what} for reuse. Have its last stage return None, numbers of up to "
        "64 bits, strings, bytes, dates, NumPy arrays of numbers, or plain lists, tuples and dicts of those"
    )


def _restored(code: int, payload: bytes) -> Any:
    if code == TUPLE:
        return tuple(unpack(payload))
    if code == ARRAY:
        shape, elements = unpack(payload)
        return values.decode(elements).reshape(shape)
    if code == SCALAR:
        return values.decode(payload)[0]
    return {DATETIME: datetime, DATE: date}[code].fromisoformat(payload.decode())
