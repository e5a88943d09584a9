"""A small warehouse with a little of everything that is stored.

    python -m tests.formats.sample

writes it as `v2.zip`, or whatever the format version is. A released archive is never written again, and
holds the digests of the functions here. What version 1 lacks is in `additions.py`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

import hybridray as hr
from hybridray.model.catalogue import FORMAT
from tests.formats import additions
from tests.formats.additions import QUIET

CONFIGURATION = """\
stores.tiny.below = 100
stores.small.below = 1000
metastores.annex = { url = "sqlite", collections = ["Person"] }
"""
TYPES = """
CREATE FeatureType Scan Blob STORE large;
CREATE DataType Person (name String) KEY (name);
CREATE DataType Dropped (x Blob);
CREATE DataType Thing (
    number Integer, day DateTime, ratio Double, flag Boolean, link Link, url URL, vector Vector,
    matrix Matrix, scan Scan, title String VERSIONS 3, views Map<Integer> TTL 300000 DAYS
) KEY (number, day)
"""
FILES = {"empty": b"", "tiny.txt": b"tiny", "a/small": b"s" * 500, os.fsdecode(b"large\xff"): b"l" * 2000}
KEY = (-5, datetime(2013, 9, 12, tzinfo=UTC))
PLAIN = {"ratio": 0.5, "flag": True, "link": "Person/Ada", "url": "https://example.org/", "views": {"a": 1}}
SERIES = np.sin(np.arange(64.0))


def parts(blob):
    data = blob.read()
    return {"twice": data * 2, "inverse": 1 / len(data)} if data != b"tiny" else None


def peak(series):
    return float(series.max())


def workflow(warehouse):
    return warehouse.workflow(
        "peaks", [np.abs, peak], signature=hr.similarity.Haar(), threshold=0.1, stage=np.abs, audit=0
    )


def write(folder):
    (folder / "warehouse").mkdir()
    (folder / "warehouse/hybridray.toml").write_text(CONFIGURATION)
    for name, data in (FILES | {"deleted": b"d" * 500}).items():
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "source" / name).write_bytes(data)
    with hr.open(folder / "warehouse", create=True) as warehouse:
        warehouse.execute(TYPES)
        warehouse.ingest("files", folder / "source")
        warehouse["files"].delete("deleted")
        warehouse["files"].extract("parts", parts, **QUIET)
        warehouse.backup(folder / "backup", progress=False)
        for name in "brought", "referenced":
            warehouse.ingest(name, folder / "source/a", copy=False)
            warehouse[name].extract("parts", parts, **QUIET)
        warehouse.rebalance("brought", bring_in=True)
        warehouse["Person"].put({"name": "Ada"})
        values = {"vector": np.array([1, 2], np.float32), "matrix": np.eye(2, dtype=np.uint8), "scan": b"x"}
        id = warehouse["Thing"].put({"number": KEY[0], "day": KEY[1], "title": "first", **PLAIN, **values})
        warehouse["Thing"].put({"title": "second"}, id)
        workflow(warehouse).run(SERIES)
    additions.write(folder / "warehouse", folder / "library")
    with hr.open(folder / "warehouse") as warehouse:
        warehouse["Dropped"].put({"x": b"x" * 3000})
        warehouse.execute("DROP DataType Dropped")


def write_from_a_copy(folder):
    """Recipes hold the current folder and that of each function's module, which must not be a checkout."""
    shutil.copytree(Path(__file__).parent, folder / "tests/formats")
    program = "import pathlib, tests.formats.sample as sample; sample.write(pathlib.Path.cwd())"
    environment = os.environ | {"PYTHONPATH": str(Path(hr.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, check=True)


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"v{FORMAT}")
    if archive.with_suffix(".zip").exists():
        raise SystemExit(f"{archive}.zip exists")
    with tempfile.TemporaryDirectory() as scratch:
        write_from_a_copy(Path(scratch))
        Path(scratch, "backup").rename(Path(scratch, "warehouse/backup"))
        shutil.make_archive(archive, "zip", Path(scratch, "warehouse"))
