"""A warehouse of objects whose blobs are CEDD vectors, and the times to read it as columns and to search it.

Describing a million pictures would take an hour and show nothing more, so each vector is that of a drawn
picture with some bins changed. The extractor only copies it out of the blob.
"""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import hybridray as hr
from bench.trial import Disagreement
from hybridray.cli.samples import write_samples

BINS, K = 144, 10


def fill(folder: Path, count: int) -> None:
    write_samples(folder / "pictures", count=24)
    seeds = np.array([hr.features.cedd(file.read_bytes()) for file in sorted(folder.rglob("*.jpg"))])
    random = np.random.default_rng(0)
    vectors = seeds[random.integers(len(seeds), size=count)]
    for _ in range(8):
        vectors[np.arange(count), random.integers(BINS, size=count)] = random.integers(8, size=count)
    np.save(folder / "vectors.npy", vectors)
    rows = {"name": _names(count), "number": np.arange(count), "data": list(map(bytes, vectors))}
    pq.write_table(pa.table(rows), folder / "rows.parquet")
    (folder / "warehouse").mkdir()
    (folder / "warehouse/hybridray.toml").write_text("[stores.tiny]\nbelow = 0\n")  # every blob is in a pack
    with hr.open(folder / "warehouse", create=True) as warehouse:
        warehouse.execute("CREATE DataType photos (name String, number Integer, data Blob) KEY (name)")
        warehouse.load("photos", folder / "rows.parquet", progress=False)
        warehouse["photos"].extract("cedd", _vector, inputs="data", in_process=True, progress=False)
    for packs in {pack.parent for pack in folder.rglob("*.pack")}:
        shutil.rmtree(packs)  # so that reading any blob's bytes fails


def measure(folder: Path, count: int, repeats: int) -> dict[str, float]:
    vectors = np.load(folder / "vectors.npy")
    with hr.open(folder / "warehouse") as warehouse:
        photos = warehouse["photos"]
        _require(_is_gone(next(iter(photos))["data"]), "blobs")

        def column(name: str, right: Any) -> float:
            seconds, table = _timed(lambda: photos.to_arrow(name))
            found = table[name].combine_chunks()
            flat = found.flatten() if name == "cedd" else found
            _require(np.array_equal(flat.to_numpy(zero_copy_only=False), right), name)
            return seconds

        def search(row: int) -> float:
            seconds, found = _timed(lambda: photos.nearest("cedd", vectors[row], K, metric="tanimoto"))
            distances = _tanimoto(vectors, vectors[row])
            theirs = distances[[int(Path(id).stem) for id, _ in found]]
            best = np.sort(distances)[:K]
            _require(np.allclose([each for _, each in found], best) and np.allclose(theirs, best), "nearest")
            return seconds

        columns = {"number": np.arange(count), "name": _names(count), "cedd": vectors.ravel()}
        return {
            **{name: median(column(name, right) for _ in range(repeats)) for name, right in columns.items()},
            "first": search(0),
            "repeated": median(search((n + 1) % count) for n in range(repeats)),
        }


def _names(count: int) -> list[str]:
    return [f"{n // 1000:04}/{n:07}.jpg" for n in range(count)]


def _vector(blob: hr.Blob) -> np.ndarray:
    return np.frombuffer(blob.read(), np.uint8)


def _tanimoto(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
    ours, parts = query / query.sum(), []
    for some in np.array_split(vectors, 1 + len(vectors) // 10_000):
        theirs = some / some.sum(axis=1, keepdims=True)
        shared = theirs @ ours
        parts.append(100 - 100 * shared / ((theirs**2).sum(axis=1) + ours @ ours - shared))
    return np.concatenate(parts)


def _is_gone(blob: hr.Blob) -> bool:
    try:
        blob.read()
    except hr.HybridRayError:
        return True
    return False


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise Disagreement(f"{what}: hybridray's answer is not the expected one")
