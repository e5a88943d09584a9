"""Pixeltable, whose one model has every core. Results are computed columns, which follow the table's rows."""

import os
from glob import glob

import pixeltable as pxt

from bench.pipelines import quick_imports  # noqa: F401


def create(store, kind):
    pxt.create_dir(store)
    columns = {"file": kind, "path": pxt.String, "stamp": pxt.Int}
    return pxt.create_table(f"{store}/files", columns, media_validation="on_read")


def follow(store, pattern):
    """Pixeltable does not watch a folder, so this replaces the rows of the files that have changed."""
    table = pxt.get_table(f"{store}/files")
    found = {path: os.stat(path).st_mtime_ns for path in glob(pattern)}
    known = {row["path"]: row["stamp"] for row in table.select(table.path, table.stamp).collect()}
    if gone := [path for path, stamp in known.items() if found.get(path) != stamp]:
        table.delete(table.path.isin(gone))
    if new := [path for path, stamp in found.items() if known.get(path) != stamp]:
        table.insert([{"file": path, "path": path, "stamp": found[path]} for path in new])
