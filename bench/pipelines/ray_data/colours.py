from PIL import Image

from bench.pipelines.colours import mean_colour
from bench.pipelines.ray_data import files, write


def label(row):
    return row | {"label": mean_colour(Image.open(row["path"]).convert("RGB"))}


def main(source, store):
    write(files(f"{source}/*.jpg").map(label), store)
