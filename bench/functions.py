"""What the engines compute. Every engine calls the same code on a blob's bytes."""

import zlib
from collections.abc import Callable
from typing import Any

Function = Callable[[Any], int | bytes]

crc32: Function = zlib.crc32


def cedd(data: bytes) -> bytes:
    """As bytes, which every peer carries faster than an array."""
    from hybridray.features.extractors import cedd  # a worker that computes crc32 need not load it

    return cedd(data).tobytes()
