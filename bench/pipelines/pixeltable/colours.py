import pixeltable as pxt
from PIL.Image import Image

from bench.pipelines.colours import mean_colour
from bench.pipelines.pixeltable import create, follow


@pxt.udf
def label(image: Image) -> str:
    return mean_colour(image)


def main(source, store):
    if store not in pxt.list_dirs():
        pictures = create(store, pxt.Image)
        pictures.add_computed_column(label=label(pictures.file))
    follow(store, f"{source}/*.jpg")
