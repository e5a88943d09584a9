"""What a release stored opens, whole, in every later one."""

import numpy as np
import pytest

from hybridray.engine import history
from tests.formats.archives import restore_referenced_file
from tests.formats.sample import FILES, KEY, PLAIN, QUIET, SERIES, parts, workflow


def test_every_cell_and_blob_is_sound(old):
    names = [name for name in old if name != "referenced"] + [each.name for each in old.snapshots()]
    assert {name: old[name].verify().errors for name in names} == {name: {} for name in names}


def test_files_and_their_results(old):
    files = old["files"]
    assert {each.id: each["data"].read() for each in files} == FILES
    assert (files["a/small"]["parts.twice"].read(), files["a/small"]["parts.inverse"]) == (b"s" * 1000, 0.002)
    assert (files["tiny.txt"]["mime"], files["tiny.txt"]["parts"]) == ("text/plain", None)
    assert list(files.errors("parts")) == ["empty"]
    files.put({"path": "new", "data": b"new"})
    report = files.extract("parts", parts, **QUIET)
    assert (report.computed, report.up_to_date, report.failed) == (1, 3, 1)


def test_a_trial_leaves_a_feature_to_refresh(old):
    old["files"].put({"path": "new", "data": b"new"})
    old["files"].extract("parts", parts, limit=0, **QUIET)
    assert old["files"].refresh(in_process=True).computed == 1


@pytest.mark.parametrize("state", ["as stored", "compacted"])  # a backup has stores of its own
def test_blobs_stay_in_their_stores(old):
    assert [each["data"].store for each in old["files"]] == ["small", "tiny", "large", "tiny"]
    assert (old["Thing"][KEY]["scan"].store, old["Person"].stats().metastore) == ("large", "annex")


@pytest.mark.parametrize("state", ["compacted"])
def test_compact_labels_the_files(old):
    blobs = [blob for number in old._storage.catalogue().stores for blob in _labelled_files(old, number)]
    assert len(blobs) == len(list(old.path.rglob("*.blob"))) > 0
    assert all(blob.label and blob.label.written for blob in blobs)


def _labelled_files(warehouse, number):
    storage = warehouse._storage
    return storage.store(number).labelled() if storage.entry(number).url == "files" else ()


def test_values_of_every_type(old):
    thing = old["Thing"][KEY]
    assert thing.id == "-9999999999999999995\x1f2013-09-12T00:00:00.000000Z"
    assert {name: thing[name] for name in PLAIN} == PLAIN
    assert (thing["vector"].dtype, thing["vector"].tolist()) == (np.float32, [1, 2])
    assert (thing["matrix"].dtype, thing["matrix"].tolist()) == (np.uint8, [[1, 0], [0, 1]])
    assert thing["scan"].read() == b"x"
    assert [row.value for row in old["Thing"].cells("title", all_versions=True)] == ["second", "first"]
    assert old.follow(thing["link"])["name"] == "Ada"
    assert list(old)[:5] == ["Person", "Thing", "files", "brought", "referenced"]


def test_files_that_were_referenced(old, state, tmp_path):
    brought, referenced = old["brought"]["small"], old["referenced"]["small"]
    assert (brought["data"].read(), brought["parts.inverse"]) == (FILES["a/small"], 0.002)
    assert referenced["parts.inverse"] == 0.002
    if state != "backed up":  # which copies it in
        assert referenced["data"].digest[:10] == "reference:"
        restore_referenced_file(old, tmp_path / "moved")
    assert old["referenced"]["small"]["data"].read() == FILES["a/small"]
    for name in "brought", "referenced":
        assert old[name].extract("parts", parts, **QUIET).up_to_date == 1


def test_workflows_and_runs(old):
    outcome = workflow(old).run(SERIES + 1e-6)
    assert (outcome.reused, outcome.value) == (True, np.abs(SERIES).max())
    first, *_ = history.runs(old._storage.metastore)
    assert list(history.detail_of(old._storage.metastore, first).errors) == ["empty"]
