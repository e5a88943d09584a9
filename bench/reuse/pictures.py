"""The picture example on one core: originals first, then their resized and recompressed copies."""

import shutil
from pathlib import Path

import numpy as np

import hybridray as hr
from bench.photos import photo
from examples.picture_copies import STAGES, copies_of, decode

THRESHOLDS = (0, 4, 8)
JOB = {"in_process": True, "progress": False}


def measure(folder: Path, originals: int) -> dict[int, dict[str, float]]:
    first, found = folder / "first", {}
    with hr.open(first, create=True) as warehouse:
        warehouse.execute("CREATE DataType pictures (name String, data Blob) KEY (name)")
        pictures = warehouse["pictures"]
        for seed in range(originals):
            pictures.put({"name": str(seed), "data": photo(seed)})
        _flow(warehouse, 0).apply(pictures, **JOB)
        for original in list(pictures):
            for name, data in copies_of(original["data"]):
                pictures.put({"name": f"copy/{original.id}/{name}", "data": data})
        exact = warehouse.workflow("exact", STAGES).apply(pictures, prefix="copy/", **JOB)
    for threshold in THRESHOLDS:
        with hr.open(shutil.copytree(first, folder / str(threshold))) as warehouse:
            done = _flow(warehouse, threshold).apply(warehouse["pictures"], prefix="copy/", **JOB)
            reused = [each for each in warehouse["pictures"].scan(prefix="copy/") if each["textures.reused"]]
            errors = [np.abs(each["textures.value"] - each["exact.value"]).max() for each in reused]
            strangers = sum(_original(each.id) != _original(each["textures.source"]) for each in reused)
        found[threshold] = {
            "seconds": done.seconds,
            "exact_seconds": exact.seconds,
            "copies": exact.computed,
            "reused": done.reused,
            "strangers": strangers,
            "worst": max(errors, default=0.0),
        }
    return found


def _flow(warehouse: hr.Warehouse, threshold: int):
    signature = hr.similarity.PerceptualHash()
    return warehouse.workflow("textures", STAGES, signature=signature, threshold=threshold, stage=decode)


def _original(id: str) -> str:
    return id.removeprefix("copy/").partition("/")[0]
