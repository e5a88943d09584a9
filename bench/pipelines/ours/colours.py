import hybridray as hr
from bench.pipelines.colours import mean_colour


def main(source, store):
    with hr.open(store, create=True) as warehouse:
        warehouse.ingest("pictures", source, copy=False, prune=True)
        warehouse["pictures"].extract("label", lambda blob: mean_colour(blob.image()))
