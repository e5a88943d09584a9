"""The sample's part with all that format version 2 has added."""

import io
import tarfile
import time
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np

import hybridray as hr
from tests.formats import functions
from tests.formats.inputs import CUBE, INGEST, LIBRARY, MEMBERS, NESTED, POINTS, SHARES

QUIET = {"in_process": True, "progress": False}
TYPES = """
CREATE FeatureType Labels List<String>;
CREATE DataType Nest (
    tags List<String>, days List<DateTime>, blanks List<Integer>, meta Json, lists Map<List<Integer>>,
    labels Labels, cube Tensor, scans Map<Blob>, cover Blob VERSIONS 2, token String TTL 1 SECONDS,
    first String, dropped String
);
CREATE DataType points (text String, colour String, place Vector, data Blob)
"""
# So that a few objects get the files and records of many, and a new file those of an old one.
THRESHOLDS = {
    "hybridray.columns.parts.WHOLE_OBJECTS": 0,
    "hybridray.ingest.files.known.TICK": 0,
    "hybridray.ingest.files.source_index.LEAST_OBJECTS": 1,
    "hybridray.objects.change_log.folding.MOST_PENDING": 2,
    "hybridray.objects.change_log.writing.TEND_EVERY": 2,
    "hybridray.objects.change_log.layout.INLINE_BYTES": 32,
    "hybridray.planning.roster.LEAST_OBJECTS": 1,
}


def write(path, library):
    with ExitStack() as stack:
        for name, value in THRESHOLDS.items():
            stack.enter_context(patch(name, value))
        with hr.open(path) as warehouse:
            warehouse.execute(TYPES)
            _write_values(warehouse)
            _write_library(warehouse, library)
            _write_points(warehouse)
        with hr.open(path) as warehouse:
            warehouse.compact(grace=0)
        with hr.open(path) as warehouse:
            _fill_cache(warehouse, library)
            _change_after_caching(warehouse)


def write_files(library):
    for name, data in LIBRARY.items():
        (library / name).parent.mkdir(parents=True, exist_ok=True)
        (library / name).write_bytes(data)
    with tarfile.open(library / "shard.tar", "w") as archive:
        for name, data in MEMBERS.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def library_jobs(warehouse):
    library, texts = warehouse["library"], {"where": "mime = ?", "params": ["text/plain"], **QUIET}
    return {
        **library.extract_all({"info": hr.features.image_info, "phash": hr.features.phash}, **QUIET),
        "passages": library.expand("passages", hr.features.passages(size=30), prefix="cats/", **QUIET),
        "words": library.expand("words", functions.words, **texts),
        "twice": warehouse["words"].extract("twice", functions.doubled, inputs="letters", **QUIET),
    }


def point_jobs(warehouse):
    extract = partial(warehouse["points"].extract, **QUIET)
    model = {"init": {"weights": (1, 0.5), "unit": functions.UNIT}, "prepare": functions.to_floats}
    half = partial(functions.scaled, factor=0.5)
    return {
        "shifted": extract("shifted", functions.shifted, inputs="place"),
        "shapes": extract("shapes", functions.shapes, inputs="text", prefix="00"),
        "shout": extract("shout", functions.shouted, inputs="text", retries=1, concurrency=2),
        "length": extract("length", functions.Model, inputs="place", batch_size=4, **model),
        "half": extract("half", half, inputs="shifted", version=3, returns="Double"),
    }


def find_copies(warehouse):
    points = warehouse["points"]
    near = {"within": 0.5, "metric": "euclidean", "keep": "shifted DESC"}
    return [
        points.duplicates(into="same_as", progress=False),
        points.duplicates("place", **near, progress=False),
    ]


def split(warehouse, feature="part"):
    return warehouse["points"].split(feature, SHARES, by="copy_of", stratify="colour", seed=7, progress=False)


def apply_workflow(warehouse):
    workflow = warehouse.workflow("sums", [np.abs, np.sum], signature=hr.similarity.Cosine(), threshold=0.1)
    return workflow.apply(warehouse["points"], "summed", inputs="place", prefix="03", **QUIET)


def _write_values(warehouse):
    nest = warehouse["Nest"]
    nest.put({"first": "truncated"}, "gone")
    warehouse.execute("TRUNCATE Nest")
    plain = {"token": "expired", "first": "renamed", "dropped": "dropped"}
    nest.put({**NESTED, **plain, "cube": CUBE, "scans": {"front": b"f" * 200}}, "one")
    for number in b"123":
        nest.put({"cover": bytes([number]) * 150}, "one")
    time.sleep(1.1)  # the token expires
    warehouse.execute("""
        ALTER DataType Nest SET token TTL NONE, SET cover VERSIONS 5, RENAME first TO second, DROP dropped;
        ALTER DataType Nest ADD first String, ADD dropped String
    """)


def _write_library(warehouse, library):
    write_files(library)
    (library / "dogs").rename(library / "pups")
    warehouse.ingest("library", library, **INGEST)
    library_jobs(warehouse)
    warehouse["library"].put({"caption": "a cat"}, "cats/tom.txt")
    (library / "pups").rename(library / "dogs")
    warehouse.ingest("library", library, **INGEST)
    library_jobs(warehouse)
    warehouse["passages"].snapshot("v1", prefix="cats/", progress=False)


def _write_points(warehouse):
    points = warehouse["points"]
    for point in POINTS:
        points.put({name: value for name, value in point.items() if name != "id"}, point["id"])
    point_jobs(warehouse)
    extract = partial(points.extract, inputs="shifted", **QUIET)
    extract("kept", functions.doubled, prefix="0")
    extract("kept", functions.tripled, if_changed="keep")
    extract("redone", functions.doubled, prefix="0")
    extract("redone", functions.tripled, prefix="1", if_changed="recompute")
    extract("tried", functions.doubled, limit=1)
    extract("tried", functions.doubled, limit=0, returns="Integer")
    extract("kept", functions.broken, prefix="00", if_changed="recompute")
    for function, prefix in (functions.inverse, "1"), (functions.doubled, "00"), (functions.inverse, "1"):
        extract("back", function, prefix=prefix, if_changed="recompute")
    apply_workflow(warehouse)
    points.map_reduce(functions.by_colour, functions.total, inputs="colour", into="colours", **QUIET)

    find_copies(warehouse)
    points.put({"copy_of": None}, "15")
    find_copies(warehouse)
    split(warehouse)
    points.put({"part": "test"}, "14")
    split(warehouse)

    points.put({"text": "lost", "data": b"only in the snapshot" * 6}, "lost")
    points.snapshot("v1", where="shifted IS NULL OR shifted < ?", params=[20], progress=False)
    points.delete("lost")


def _fill_cache(warehouse, library):
    warehouse.ingest("library", library, **INGEST)
    points = warehouse["points"]
    points.put({"text": "red bicycle", "colour": "red", "place": np.array([3, 2.1], np.float32)}, "late")
    points.extract("shifted", functions.shifted, inputs="place", **QUIET)
    points.duplicates(into="same_as", progress=False)
    points.put({"text": "draft", "place": np.array([99, 99], np.float32)}, "02")
    points.index("place", metric="euclidean", progress=False)
    points.index("text", progress=False)
    points.to_arrow(["text", "place", "shifted"])


def _change_after_caching(warehouse):
    """So that the files in `cache/` give wrong answers to a reader that overlooks the change log."""
    points = warehouse["points"]
    points.delete("late")
    for name in "text", "place", "colour", "colour", "colour":  # until the first ones lie in a segment
        points.put({name: POINTS[2][name]}, "02")
