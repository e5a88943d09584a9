"""Any of Pillow's modes to opaque 8-bit grey or RGB."""

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

_WHITE_IS_ZERO = 0


def flatten(image: Image.Image) -> Image.Image:
    """The picture in mode L or RGB. Grey stays grey, which takes a quarter of the memory."""
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scales deep grey samples, where Pillow's own conversion would clip them."""
    samples = np.asarray(image)
    tiff_tags = getattr(image, "tag_v2", {})
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        bits = tiff_tags.get(Base.BitsPerSample, (16,))[0]
        grey = (samples >> (bits - 8)).astype(np.uint8)
    else:
        # These samples have no natural white. Their own range serves, widened to the customary 0 to 1.
        finite = np.isfinite(samples)
        low = float(samples.min(where=finite, initial=0))
        high = float(samples.max(where=finite, initial=1))
        scale = 255 / (high - low)
        grey = np.where(finite, samples * scale - low * scale, 0).round().astype(np.uint8)
    if tiff_tags.get(Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        grey = 255 - grey
    if "transparency" in image.info:
        grey[samples == image.info["transparency"]] = 255
    return Image.fromarray(grey)
