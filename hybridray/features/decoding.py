"""From a file to pixels. All the built-in extractors decode here, so they see the same picture."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pkgutil import resolve_name
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from hybridray.errors import HybridRayError, Invalid
from hybridray.features import exif, jpeg
from hybridray.features.flatten import flatten
from hybridray.features.formats import READERS, check_size
from hybridray.features.orientation import TURNS, Turn
from hybridray.features.source import Source, open_source
from hybridray.features.truncation import check_boxes, is_evidently_whole
from hybridray.files.mime import HEAD, mime_of

# Coarse, quick shrinking stops this many times above the wanted size, and a Lanczos filter does the rest.
_HEADROOM = 2


class Picture:
    """A file's first frame, with its header read and its pixels not yet decoded."""

    def __init__(self, file: IO[bytes], mime: str) -> None:
        if mime == "image/jpeg":
            parsed = jpeg.parse(file.read())
            file = io.BytesIO(parsed.data)
        elif mime in ("image/avif", "image/heic", "image/heif"):
            check_boxes(file)
        self._file = file
        self.image = image = _reader(mime)(file)
        check_size(*image.size)

        self.turn = Turn()  # what is left to do: the TIFF and HEIF readers turn a picture themselves
        if isinstance(image, TiffImageFile):
            image.info.pop("xmp", None)  # or its orientation would turn the pixels, but not the size
            self.orientation = exif.valid_orientation(image.tag_v2.get(Base.Orientation))
        elif image.format == "HEIF":
            self.orientation = exif.valid_orientation(image.info.get("original_orientation"))
        else:
            self.orientation = exif.orientation_in(image.info.get("exif", b""))
            self.turn = TURNS[self.orientation]
        self.size = self.turn.sides(*image.size)

    @property
    def frames(self) -> int:
        return getattr(self.image, "n_frames", 1)

    def check_whole(self) -> None:
        if not is_evidently_whole(self.image, self._file):
            self._load()

    def pixels(self) -> NDArray[np.uint8]:
        """The RGB pixels, before `turn`."""
        return _rgb_array(flatten(self._load()))

    def resized(self, width: int, height: int) -> Image.Image:
        """The picture upright, in RGB, at this size."""
        size = self.turn.sides(width, height)
        draft = self.image.draft(None, (size[0] * _HEADROOM, size[1] * _HEADROOM))
        box = draft[1] if draft else None
        small = flatten(self._load()).resize(size, Image.Resampling.LANCZOS, box, reducing_gap=_HEADROOM)
        return Image.fromarray(self.turn.apply(_rgb_array(small)))

    def _load(self) -> Image.Image:
        image = self.image
        if isinstance(image, TiffImageFile):
            # Left to allocate for itself, this reader would apply Pillow's global pixel limit.
            image.im = Image.new(image.mode, TURNS[self.orientation].sides(*image.size), None).im
        image.load()
        return image


@contextmanager
def open_picture(source: Source) -> Iterator[Picture]:
    """Within the block, whatever a decoder raises becomes `Invalid`."""
    with open_source(source) as file:
        mime = _identify(file)
        with _blaming_the_file(mime):
            yield Picture(file, mime)


def pixels_of(source: Source) -> tuple[NDArray[np.uint8], Turn]:
    """Full-size RGB pixels, and the turn that makes them upright."""
    with open_source(source) as file:
        mime = _identify(file)
        if mime == "image/jpeg":
            # Straight into an array, this spares the copy out of Pillow, and the pixels are the same.
            parsed = jpeg.parse(file.read())
            if (pixels := parsed.pixels()) is not None:
                return pixels, TURNS[parsed.orientation]
            file.seek(0)
        with _blaming_the_file(mime):
            picture = Picture(file, mime)
            return picture.pixels(), picture.turn


def _identify(file: IO[bytes]) -> str:
    head = file.read(HEAD)
    file.seek(0)
    if not head:
        raise Invalid("the file is empty")
    mime = mime_of("", head)
    if mime not in READERS:
        raise Invalid(f"not a picture in a supported format: the file begins {head[:12]!r}")
    return mime


@cache
def _reader(mime: str) -> type[ImageFile]:
    reader: type[ImageFile] = resolve_name(READERS[mime])
    return reader


@contextmanager
def _blaming_the_file(mime: str) -> Iterator[None]:
    try:
        yield
    except (HybridRayError, ImportError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise Invalid(f"the picture is too large for the {_reader(mime).format} decoder") from error
    except Exception as error:  # decoders raise errors of every kind on damaged input
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise Invalid(f"the {_reader(mime).format} file cannot be decoded: {cause}") from error


def _rgb_array(image: Image.Image) -> NDArray[np.uint8]:
    pixels = np.asarray(image)
    return pixels if image.mode == "RGB" else np.stack([pixels] * 3, axis=-1)
