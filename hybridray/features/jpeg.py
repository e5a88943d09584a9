"""A JPEG's structure, checked in microseconds, and the fast way to its pixels."""

import re
import struct
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from hybridray.errors import Invalid
from hybridray.features import exif
from hybridray.features.formats import check_size

_APP1, _SCAN = 0xE1, 0xDA
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_HUFFMAN = {0xC0, 0xC1}
_END = b"\xff\xd9"

# A marker that has a length. Searching for it steps over stray bytes, as viewers do.
_find_segment = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]..", re.DOTALL).search


class Jpeg(NamedTuple):
    """A JPEG that is whole and within the pixel limit."""

    data: bytes
    orientation: int
    plain: bool  # 8-bit grey or colour, as opposed to CMYK or 12-bit

    def pixels(self) -> NDArray[np.uint8] | None:
        """The stored RGB pixels, or None if the file needs a more forgiving decoder."""
        return _decode_strictly(self.data) if self.plain else None


def parse(data: bytes) -> Jpeg:
    frame, plain, orientation = None, False, None
    end = 2
    while segment := _find_segment(data, end):
        _, marker, high, low = segment[0]
        start = segment.end()
        end = start + max(0, 256 * high + low - 2)
        if end > len(data):
            break
        if marker == _APP1 and orientation is None and data.startswith(exif.PREFIX, start):
            orientation = exif.orientation_in(data[start:end])
        elif marker in _FRAMES and end - start >= 6:
            bits, height, width, channels = struct.unpack_from(">BHHB", data, start)
            check_size(width, height)
            frame, plain = marker, bits == 8 and channels in (1, 3)
        elif marker == _SCAN:
            # Coded pixels never contain the end marker, and the EXIF thumbnail's comes before them.
            if data.rfind(_END, end) >= 0:
                return Jpeg(data, orientation or 1, plain)
            # Some cameras leave out only the marker. In this coding, a decoder notices if more is missing.
            if frame in _SEQUENTIAL_HUFFMAN and _decode_strictly(data + _END, smallest=True) is not None:
                return Jpeg(data + _END, orientation or 1, plain)
            break
    raise Invalid("the JPEG file is truncated")


def _decode_strictly(data: bytes, smallest: bool = False) -> NDArray[np.uint8] | None:
    least = 1 if smallest else 0
    try:
        pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(data, min_height=least, min_width=least)
    except (ValueError, KeyError):  # KeyError: an unusual chroma subsampling
        return None
    return pixels
