"""A function so cheap that a run's time is mostly its engine's."""

from PIL import Image


def mean_colour(image: Image.Image) -> str:
    return "#" + image.reduce(image.size).tobytes().hex()
