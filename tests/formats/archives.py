"""The warehouses that releases wrote."""

import os
import shutil
from pathlib import Path

from tests.formats.sample import FILES


def unpack(folder, version=1):
    shutil.unpack_archive(Path(__file__).with_name(f"v{version}.zip"), folder)
    return folder


def restore_referenced_file(warehouse, folder):
    """Its folder is long gone, so this does as a user who has moved it."""
    known = warehouse["referenced"]["small"]
    folder.mkdir()
    (folder / "small").write_bytes(FILES["a/small"])
    nanoseconds = round(known["modified"].timestamp() * 1e6) * 1000
    os.utime(folder / "small", ns=(nanoseconds, nanoseconds))
    report = warehouse.ingest("referenced", folder, copy=False, moved_from=known["source"], progress=False)
    assert (report.added, report.errors) == (0, {})
