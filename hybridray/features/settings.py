"""The built-in expanders as users make them. A wrong setting is refused here, before any job."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

from hybridray.derive.builtin import BuiltInExpander, makes_expander
from hybridray.errors import Invalid
from hybridray.errors.messages import brief
from hybridray.features import expanders
from hybridray.model.mime import mimes_under

FILMS = mimes_under("video/") | {"application/mxf"}
RECORDINGS = FILMS | mimes_under("audio/") - {"audio/midi"}


@makes_expander
def frames(fps: float | None = None, *, keyframes: bool = False) -> BuiltInExpander:
    """A film's frames as JPEGs, with their `time`: every one, or the first in each 1/fps of a second.

    Each is named by its millisecond, and none is given twice. Frames are upright, have square pixels and
    ordinary colours in place of HDR, and show the first field if they are interlaced.
    """
    if not isinstance(keyframes, bool):
        raise Invalid(f"keyframes must be True or False, not {brief(keyframes)}")
    settings = {"fps": None if fps is None else _amount("fps", fps, 1e-6, 1e6), "keyframes": keyframes}
    return _built_in(expanders.frames, 1, settings, FILMS | {"image/gif"}, {"data": "Blob", "time": "Double"})


@makes_expander
def clips(seconds: float = 10, overlap: float = 0) -> BuiltInExpander:
    """The sound of a recording or a film as WAV files of this length, with their `start` and `end`.

    Each repeats `overlap` seconds of the one before, so that a word on a cut is whole in one of them. They
    have 16 bits, with the default track's rate and channels, and at most 1 GiB. A clip is shorter at the
    end, and before a gap or a change of format. A file without sound has no children.
    """
    seconds, overlap = _amount("seconds", seconds, 0.001, 86_400), _amount("overlap", overlap, 0, 86_400)
    if overlap >= seconds:
        raise Invalid(f"overlap must be less than a clip's {seconds:g} seconds, not {overlap:g}")
    settings = {"seconds": seconds, "overlap": overlap}
    return _built_in(
        expanders.clips, 1, settings, RECORDINGS, {"data": "Blob", "start": "Double", "end": "Double"}
    )


@makes_expander
def pages(dpi: float = 150) -> BuiltInExpander:
    """The pages of a PDF or a TIFF as pictures, with their `page` number and a PDF's `text`.

    A PDF's pages are JPEGs that show its annotations and filled-in forms. A TIFF's are PNGs at their own
    resolution, without its thumbnails and pyramid levels.
    """
    settings = {"dpi": _amount("dpi", dpi, 1, 10_000)}
    mimes = frozenset({"application/pdf", "image/tiff"})
    return _built_in(
        expanders.pages, 1, settings, mimes, {"data": "Blob", "page": "Integer", "text": "String"}
    )


@makes_expander
def passages(size: int = 1000, overlap: int = 0, *, encoding: str = "utf-8-sig") -> BuiltInExpander:
    """A text file or a String in passages of at most `size` characters: `text`, `start` and `end`.

    Each repeats up to `overlap` characters of the one before, and ends after a paragraph, sentence, line
    or word. `start` and `end` count a line's end as one character. A file that is not in `encoding` fails.
    """
    size = _count("size", size, 1, 1_000_000)
    settings = {"size": size, "overlap": _count("overlap", overlap, 0, size - 1), "encoding": encoding}
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "")
    except (LookupError, TypeError):
        raise Invalid(f"encoding must name one of Python's text encodings, not {brief(encoding)}") from None
    features = {"text": "String", "start": "Integer", "end": "Integer"}
    return _built_in(expanders.passages, 1, settings, mimes_under("text/"), features)


def _built_in(
    function: Callable[..., Any],
    version: int,
    settings: Mapping[str, object],
    mimes: frozenset[str],
    features: Mapping[str, str],
) -> BuiltInExpander:
    described = " ".join(f"{name}={value}" for name, value in settings.items())
    return BuiltInExpander(
        partial(function, **settings), f"{function.__name__} {version} {described}", mimes, features
    )


def _amount(name: str, amount: object, least: float, most: float) -> float:
    if isinstance(amount, bool) or not isinstance(amount, Real) or amount < least or not amount <= most:
        raise Invalid(f"{name} must be a number from {least:g} to {most:,.0f}, not {brief(amount)}")
    return float(amount)


def _count(name: str, count: object, least: int, most: int) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or not least <= int(count) <= most:
        raise Invalid(f"{name} must be a whole number from {least} to {most:,}, not {brief(count)}")
    return int(count)
