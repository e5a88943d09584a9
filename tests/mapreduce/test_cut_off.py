"""A job that is killed while it stores its results leaves the old ones or the new ones, whole."""

import shutil
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hybridray as hr
from hybridray.mapreduce.directories.mounted import MountedDirectory
from hybridray.mapreduce.targets import into
from hybridray.objects.guards import lease
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from tests.kills import killed_at

OLD = {key: b"old " + key.encode() for key in "abc"}
NEW = {key: b"new " + key.encode() for key in "bcde"}


@pytest.fixture
def store(monkeypatch, tmp_path):
    """Runs a job whose results take several steps to store."""
    monkeypatch.setattr(into, "COMMIT_OBJECTS", 2)

    def run(folder, results, **target):
        with hr.open(folder) as warehouse:
            warehouse["files"].map_reduce(
                lambda file: results.items(),
                lambda key, values: [(key, next(values))],
                reducers=3,
                spill=f"local:{tmp_path}",
                in_process=True,
                progress=False,
                **target,
            )

    return run


def summary(warehouse):
    return (
        {each.id: each["value"].read() for each in warehouse["summary"]} if "summary" in warehouse else None
    )


def stored_results(folder):
    metastore = SQLiteMetastore(folder)
    places = [
        place for place in metastore.features([]) if place[0].startswith("summary") and place[1] == "key"
    ]
    found = sum(len(metastore.scan_columns(*place, (b"", b""), None, 100)) for place in places)
    metastore.close()
    return found


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "old"), [("replace", OLD), ("create", None), ("merge", None)])
def test_a_collection_is_old_or_new_after_a_kill(one, warehouse, store, tmp_path, monkeypatch, mode, old):
    if old:
        store(warehouse.path, old, into="summary")
    warehouse.close()
    seen = []
    for step in count(1):
        copy = Path(shutil.copytree(warehouse.path, tmp_path / str(step)))
        with monkeypatch.context() as patch:
            patch.setattr(lease, "_expiry", lambda term: bytes(8))  # as if the killed job's lease had run out
            was_killed = killed_at(step, lambda copy=copy: store(copy, NEW, into="summary", mode=mode))
        with hr.open(copy) as opened:
            seen.append(summary(opened))
            opened.compact(grace=0, progress=False)
            assert summary(opened) == seen[-1] in (old, NEW)
        assert stored_results(copy) == len(seen[-1] or ())
        if not was_killed:
            break
    assert (seen[0], seen[-1]) == (old, NEW)


@pytest.mark.parametrize(
    "meddle",
    [
        lambda warehouse: warehouse.compact(grace=0, waste=0, progress=False),
        lambda warehouse: warehouse.execute("TRUNCATE summary"),
        lambda warehouse: warehouse.execute("DROP DataType summary"),
    ],
)
def test_results_outlast_what_others_do_while_they_are_stored(one, warehouse, store, monkeypatch, meddle):
    store(warehouse.path, OLD, into="summary")
    put, seen = into.changes.merge, []

    def put_and_meddle(*arguments, **options):
        put(*arguments, **options)
        if not seen:
            seen.append(summary(warehouse))
            meddle(warehouse)

    monkeypatch.setattr(into.changes, "merge", put_and_meddle)
    store(warehouse.path, NEW, into="summary", mode="replace")
    warehouse.compact(grace=0, waste=0, progress=False)
    assert (seen, summary(warehouse), stored_results(warehouse.path)) == ([OLD], NEW, len(NEW))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_a_folder_is_old_or_new_or_unreadable_after_a_kill(one, warehouse, store, tmp_path, mode):
    def read(out):
        return [tuple(row.values()) for row in pq.read_table(out).to_pylist()]

    store(warehouse.path, OLD, output=tmp_path / "old")
    old = list(OLD.items())
    new, refusals = old * (mode == "merge") + list(NEW.items()), 0
    for step in count(1):
        out = Path(shutil.copytree(tmp_path / "old", tmp_path / str(step)))

        def job(out=out):
            store(warehouse.path, NEW, output=out, mode=mode)

        was_killed = killed_at(step, job, (Path, "rename"), (MountedDirectory, "write"))
        if (out / "UNFINISHED.parquet").exists():
            with pytest.raises(pa.ArrowInvalid, match="UNFINISHED"):
                read(out)
            refusals += 1
            with pytest.raises(hr.Invalid, match="holds data"):
                store(warehouse.path, NEW, output=out)
            assert read(out) == old
        assert read(out) in (old, new) and (out / "_SUCCESS").exists()
        if not was_killed:
            break
    assert refusals > 3 and read(out) == new
