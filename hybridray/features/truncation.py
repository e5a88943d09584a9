"""Signs of whether a file was cut short, which cost far less than decoding it."""

import io
from typing import IO

from PIL import Image
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile

from hybridray.errors import Invalid

_ENDINGS = {"PNG": b"\0\0\0\0IEND\xaeB`\x82", "JPEG2000": b"\xff\xd9"}


def is_evidently_whole(image: Image.Image, file: IO[bytes]) -> bool:
    """False means only that the picture must be decoded to find out."""
    size = file.seek(0, io.SEEK_END)
    if image.format in ("JPEG", "WEBP"):  # a truncated one would not have opened
        return True
    if image.format in ("AVIF", "HEIF"):
        return 0 < _end_of_pixels(file) <= size
    if isinstance(image, TiffImageFile):
        return _strips_fit(image, size)
    if ending := _ENDINGS.get(image.format or ""):
        file.seek(size - len(ending))
        return file.read() == ending
    return False


def check_boxes(file: IO[bytes]) -> None:
    """Refuses a HEIF or AVIF file that ends amid its pixels. Some HEIF decoders would make up the rest."""
    if _end_of_pixels(file) > file.seek(0, io.SEEK_END):
        raise Invalid("the file is truncated")
    file.seek(0)


def _end_of_pixels(file: IO[bytes]) -> int:
    """Where the last top-level box of coded pixels claims to end, or 0 if none says."""
    size = file.seek(0, io.SEEK_END)
    position = end = 0
    while position < size:
        file.seek(position)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:
            break
        position += length
        if header[4:8] == b"mdat":
            end = position
    return end


def _strips_fit(image: TiffImageFile, size: int) -> bool:
    tags = image.tag_v2
    starts = tags.get(Base.StripOffsets) or tags.get(Base.TileOffsets) or ()
    lengths = tags.get(Base.StripByteCounts) or tags.get(Base.TileByteCounts) or ()
    return len(starts) == len(lengths) > 0 and all(
        start + length <= size for start, length in zip(starts, lengths, strict=True)
    )
