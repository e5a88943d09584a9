"""The functions behind the built-in expanders. Each imports its libraries when first called."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hybridray.derive.builtin import needs

if TYPE_CHECKING:
    from hybridray.pictures.source import Source

Children = Iterator[dict[str, object]]


@needs("hybridray.features.media.frames")
def frames(source: Source, fps: float | None, keyframes: bool) -> Children:
    from hybridray.features.media.frames import frames

    return frames(source, fps, keyframes)


@needs("hybridray.features.media.clips")
def clips(source: Source, seconds: float, overlap: float) -> Children:
    from hybridray.features.media.clips import clips

    return clips(source, seconds, overlap)


def pages(source: Source, dpi: float) -> Children:
    from hybridray.features.documents.pages import pages

    return pages(source, dpi)


def passages(source: Source | str, size: int, overlap: int, encoding: str) -> Children:
    from hybridray.features.documents.passages import passages

    return passages(source, size, overlap, encoding)
