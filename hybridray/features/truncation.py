"""Signs that a file was not cut short, which cost far less than decoding it."""

import io
from typing import IO

from PIL import Image
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile

_ENDINGS = {"PNG": b"\0\0\0\0IEND\xaeB`\x82", "JPEG2000": b"\xff\xd9"}


def is_evidently_whole(image: Image.Image, file: IO[bytes]) -> bool:
    """False means only that the picture must be decoded to find out."""
    size = file.seek(0, io.SEEK_END)
    if image.format in ("JPEG", "WEBP"):  # a truncated one would not have opened
        return True
    if image.format in ("AVIF", "HEIF"):
        return _boxes_fill(file, size)
    if isinstance(image, TiffImageFile):
        return _strips_fit(image, size)
    if ending := _ENDINGS.get(image.format or ""):
        file.seek(size - len(ending))
        return file.read() == ending
    return False


def _boxes_fill(file: IO[bytes], size: int) -> bool:
    """Whether the top-level boxes include the coded pixels, and end where the file does."""
    position, has_pixels = 0, False
    while position < size:
        file.seek(position)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:
            return False
        has_pixels |= header[4:8] == b"mdat"
        position += length
    return has_pixels and position == size


def _strips_fit(image: TiffImageFile, size: int) -> bool:
    tags = image.tag_v2
    starts = tags.get(Base.StripOffsets) or tags.get(Base.TileOffsets) or ()
    lengths = tags.get(Base.StripByteCounts) or tags.get(Base.TileByteCounts) or ()
    return len(starts) == len(lengths) > 0 and all(
        start + length <= size for start, length in zip(starts, lengths, strict=True)
    )
