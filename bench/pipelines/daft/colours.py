import daft
from daft import col
from PIL import Image

from bench.pipelines.colours import mean_colour
from bench.pipelines.daft import files, on_every_core


@on_every_core
class Colour:
    @daft.method(return_dtype=daft.DataType.string())
    def label(self, path):
        return mean_colour(Image.open(path).convert("RGB"))


def main(source, store):
    files(f"{source}/*.jpg", 64).select("path", Colour().label(col("path")).alias("label")).write_parquet(
        store
    )
