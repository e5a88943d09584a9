"""An expensive texture analysis, done once for a picture and reused for its resized and recompressed copies.

python examples/picture_copies.py FOLDER [PICTURES]     # on a folder of pictures, or else on drawn ones
"""

import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageOps

import hybridray as hr
from hybridray.cli.samples import write_samples

SIDE = 256
WAVELENGTHS, DIRECTIONS = (8, 12, 18, 27, 40), 12
COPIES = {"half.jpg": (0.5, 85), "rough.jpg": (1, 40), "smaller.webp": (0.75, 70)}  # scale and quality


def decode(blob):
    with Image.open(blob.open()) as picture:
        return np.asarray(ImageOps.exif_transpose(picture).convert("L").resize((SIDE, SIDE)))


def textures(grey):
    """Each Gabor filter's share, in percent, of the response of the whole bank."""
    spectrum, frequencies = np.fft.fft2(grey - grey.mean()), np.fft.fftfreq(SIDE)
    responses = np.empty((len(WAVELENGTHS), DIRECTIONS))
    for row, column in np.ndindex(responses.shape):
        angle, scaled = np.pi * column / DIRECTIONS, frequencies * WAVELENGTHS[row]
        passed = np.outer(
            *(np.exp(-20 * (scaled - centre) ** 2) for centre in (np.sin(angle), np.cos(angle)))
        )
        responses[row, column] = np.abs(np.fft.ifft2(spectrum * passed)).mean()
    return 100 * responses / (responses.sum() or 1)


STAGES = [decode, textures]


def copies_of(blob):
    """What a web site makes of an upload."""
    with Image.open(blob.open()) as opened:
        picture = ImageOps.exif_transpose(opened).convert("RGB")
    for name, (scale, quality) in COPIES.items():
        resized = picture.resize([max(1, round(side * scale)) for side in picture.size])
        resized.save(file := io.BytesIO(), "WEBP" if name.endswith("webp") else "JPEG", quality=quality)
        yield name, file.getvalue()


def analyse(warehouse, pictures, **job):
    warehouse.ingest("pictures", pictures, prefix="originals/")
    collection = warehouse["pictures"]
    flow = warehouse.workflow(
        "textures", STAGES, signature=hr.similarity.PerceptualHash(), threshold=4, tolerance=0.5, stage=decode
    )
    done = flow.apply(collection, prefix="originals/", **job)
    print(f"originals: {done.computed} analysed, {done.reused} reused, {done.failed} unreadable")
    for original in collection.scan(["data", "textures"], prefix="originals/"):
        for name, data in copies_of(original["data"]) if original["textures"] else ():
            collection.put({"path": f"copies/{original.id.removeprefix('originals/')}.{name}", "data": data})
    done = flow.apply(collection, prefix="copies/", **job)
    print(f"copies: {done.computed} analysed, {done.reused} reused")
    for copy in collection.scan(["textures"], where="textures.reused = ?", params=[True], limit=3):
        marks = copy["textures"]
        print(f"  {copy.id} has the result of {marks['source']}, {marks['distance']:.0f} bits away")
    print(flow.report())


def main(folder, pictures=None):
    with hr.open(folder, create=True) as warehouse, TemporaryDirectory() as drawn:
        if pictures is None:
            write_samples(Path(drawn), count=60)
        analyse(warehouse, pictures or drawn)


if __name__ == "__main__":
    main(*sys.argv[1:])
