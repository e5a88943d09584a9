"""Seeded synthetic pictures, so that `hybridray demo` needs no files of the user's."""

import colorsys
import random
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

_EXTENSIONS = ("jpg", "jpg", "png", "jpg", "webp", "jpg", "gif", "jpg", "jpg", "tif", "jpg")


def write_samples(folder: Path, count: int = 200, seed: int = 0) -> None:
    """Writes `count` pictures of several kinds, sizes and formats, with a sub-folder for each kind."""
    rng = random.Random(seed)
    kinds = list(_KINDS)
    for number in range(count):
        kind = kinds[number % len(kinds)]
        width = rng.randint(160, 640)
        image = _backdrop(rng, width, round(width * rng.choice((2 / 3, 3 / 4, 1, 4 / 3))))
        _KINDS[kind](ImageDraw.Draw(image), rng, *image.size)
        path = folder / kind / f"{number:04}.{_EXTENSIONS[number % len(_EXTENSIONS)]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)


def _colour(rng: random.Random, hue: float) -> tuple[int, int, int]:
    """A colour near this hue."""
    red, green, blue = colorsys.hsv_to_rgb(rng.gauss(hue, 0.04) % 1, rng.uniform(0.3, 1), rng.uniform(0.4, 1))
    return round(255 * red), round(255 * green), round(255 * blue)


def _backdrop(rng: random.Random, width: int, height: int) -> Image.Image:
    hue = rng.random()
    gradient = Image.linear_gradient("L").resize((width, height), Image.Resampling.NEAREST)
    return ImageOps.colorize(gradient, _colour(rng, hue), _colour(rng, hue))


def _hills(draw: ImageDraw.ImageDraw, rng: random.Random, width: int, height: int) -> None:
    draw.circle((rng.randrange(width), rng.randrange(height // 3)), width // 12, _colour(rng, 0.13))
    for level in (0.45, 0.6, 0.8):
        ridge = [(width * step / 8, height * rng.gauss(level, 0.06)) for step in range(9)]
        draw.polygon([*ridge, (width, height), (0, height)], _colour(rng, 0.3))


def _bubbles(draw: ImageDraw.ImageDraw, rng: random.Random, width: int, height: int) -> None:
    hue = rng.random()
    for _ in range(rng.randint(10, 60)):
        centre = rng.randrange(width), rng.randrange(height)
        draw.circle(centre, rng.randint(4, width // 6), _colour(rng, hue), outline="white")


def _stripes(draw: ImageDraw.ImageDraw, rng: random.Random, width: int, height: int) -> None:
    hue, slant, spacing = rng.random(), rng.choice((-height, 0, height)), rng.randint(12, 60)
    for x in range(-height, width + height, spacing):
        draw.line((x, 0, x + slant, height), _colour(rng, hue), spacing // 3)


def _skyline(draw: ImageDraw.ImageDraw, rng: random.Random, width: int, height: int) -> None:
    for left in range(0, width, 40):
        top = rng.randint(height // 5, height * 4 // 5)
        draw.rectangle((left, top, left + 35, height), (rng.randint(15, 70),) * 3)
        for y in range(top + 6, height, 14):
            x = left + rng.choice((4, 14, 24))
            draw.rectangle((x, y, x + 7, y + 7), _colour(rng, 0.13))


_KINDS: dict[str, Callable[[ImageDraw.ImageDraw, random.Random, int, int], None]] = {
    "bubbles": _bubbles,
    "hills": _hills,
    "skylines": _skyline,
    "stripes": _stripes,
}
