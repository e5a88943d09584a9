import hybridray as hr
from examples.sound import Transcribe, samples_of_clip


def main(source, store):
    with hr.open(store, create=True) as warehouse:
        warehouse.ingest("recordings", source, copy=False, prune=True)
        warehouse["recordings"].expand("clips", hr.features.clips(seconds=10))
        warehouse["clips"].extract("text", Transcribe, prepare=samples_of_clip)
