"""A result is stored whole and exact, under a type that the order of objects does not decide."""

import csv
import io
import tempfile
import zipfile
from itertools import permutations
from math import nan

import numpy as np
import pytest
from PIL import Image

import hybridray as hr

LONG = 2**60 + 1
BOX = [[0, 0, 9, 9]]


def shown(value):
    """Tells 1 from 1.0, and NaN from None."""
    if isinstance(value, np.ndarray):
        value = value.tolist(), value.ndim
    return repr(value.read() if hasattr(value, "read") else value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("returned", "kind", "read"),
    [
        ([[], BOX, None], "Matrix", [np.empty((0, 0)), np.array(BOX), None]),
        ([np.array([]), nan, np.array(BOX)], "Matrix", [np.empty((0, 0)), None, np.array(BOX)]),
        ([nan, [], [1.5]], "Vector", [None, np.empty(0), np.array([1.5])]),
        ([nan, "cat", []], "String", [None, "cat", None]),
        ([np.float32(nan), b"cat", {}], "Blob", [None, b"cat", None]),
        ([nan, True, False], "Boolean", [None, True, False]),
        ([nan, {}, {"a": 1}], "fields", [None, {"a": None}, {"a": 1}]),
        ([nan, 1, 2], "Double", [nan, 1.0, 2.0]),
        ([nan, 1, LONG], "Integer", [None, 1, LONG]),
        ([nan, 0.5, np.int64(LONG)], "Double", [nan, 0.5, LONG]),
    ],
)
def test_every_order_gives_one_type_and_the_same_values(numbered, returned, kind, read):
    files = numbered(3)
    for n, order in enumerate(permutations(range(3))):
        for name, splits in (f"a{n}", 1), (f"b{n}", 3):
            given = [returned[each] for each in order]
            report = files.extract(name, lambda path: given[int(path)], inputs="path", splits=splits)  # noqa: B023
            assert (report.errors, files.features[name]) == ({}, kind)
            assert [shown(each[name]) for each in files] == [shown(read[each]) for each in order]
            if kind == "Double" and LONG in read:
                with pytest.raises(hr.WrongType, match="would round"):
                    files.to_arrow([name])
            else:
                assert files.to_arrow([name])[name].null_count == sum(each is None for each in read)


@pytest.mark.parametrize("returns", [None, {"other": int}])
def test_fields_are_typed_in_the_same_way(numbered, returns):
    files = numbered(3)
    found = [{"boxes": [], "label": nan, "n": 1}, {"boxes": BOX, "label": "cat", "n": 0.5}, {}]
    report = files.extract("d", lambda path: found[int(path)], inputs="path", returns=returns, splits=1)
    assert report.errors == {}
    assert files.to_arrow(["d.boxes", "d.label", "d.n"]).to_pydict() == {
        "d.boxes": [[], BOX, None],
        "d.label": [None, "cat", None],
        "d.n": [1, 0.5, None],
    }


def test_long_integers_stay_exact_beside_a_nan_from_a_later_run(numbered):
    files = numbered(3)
    for limit in 2, 1:
        files.extract("n", lambda path: nan if path == "002" else LONG, inputs="path", limit=limit)
    assert files.to_arrow(["n"])["n"].to_pylist() == [LONG, LONG, None]


def test_an_empty_list_is_a_declared_matrix(numbered):
    files = numbered(1)
    assert files.extract("boxes", lambda blob: [], returns="Matrix").errors == {}
    assert files["000"]["boxes"].shape == (0, 0)


def test_a_list_is_refused_if_an_element_would_be_rounded(numbered):
    files, lists = numbered(3), [[LONG, 0.5], [LONG, 1], [2**60, 1e300]]
    report = files.extract("v", lambda path: lists[int(path)], inputs="path")
    assert list(report.errors) == ["000"] and "rounded" in report.errors["000"]
    assert [each["v"].tolist() for each in files.scan(start="001")] == lists[1:]


def test_a_refused_result_does_not_decide_the_type(numbered, tmp_path):
    files, found = numbered(3), [tmp_path / "missing", {"a": 1, "b": object()}, "text"]
    report = files.extract("n", lambda path: found[int(path)], inputs="path", splits=1)
    assert (list(report.errors), files.features["n"], "n.a" in files.features) == (
        ["000", "001"],
        "String",
        False,
    )


def as_picture(file, format):
    Image.new("RGB", (8, 8), "red").save(file, format)


def as_archive(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a"), "text")


def rewritten(file):
    file.write(b"....rest")
    file.seek(0)
    file.write(b"size")


@pytest.mark.parametrize(
    "opened", [io.BytesIO, tempfile.TemporaryFile, tempfile.NamedTemporaryFile, tempfile.SpooledTemporaryFile]
)
@pytest.mark.parametrize("save", [lambda file: as_picture(file, "PNG"), as_archive, rewritten])
def test_a_file_that_was_saved_into_is_stored_whole(numbered, opened, save):
    files = numbered(1)
    save(expected := io.BytesIO())
    with opened() as file:
        save(file)
        files.extract("plain", lambda blob: file, version=1)
        files.extract("in", lambda blob: {"field": file}, version=1)
    assert files["000"]["plain"].read() == files["000"]["in.field"].read() == expected.getvalue()


def test_a_file_of_text_is_a_string(numbered):
    def table(blob):
        csv.writer(file := io.StringIO()).writerow(["é", 1])
        return file

    files = numbered(1)
    files.extract("table", table)
    assert files["000"]["table"] == "é,1\r\n"


def test_a_file_that_cannot_be_read_fails_its_object(numbered, tmp_path):
    files = numbered(1)
    with (tmp_path / "out").open("wb") as file:
        file.write(b"x")
        assert "return its Path" in files.extract("n", lambda blob: file, version=1).errors["000"]
    assert "closed" in files.extract("n", lambda blob: file, version=1).errors["000"]
    assert "generator" in files.extract("n", lambda blob: (yield b"x")).errors["000"]
    assert "list of results" in files.extract("n", lambda blobs: io.BytesIO(b"x"), batch_size=2).errors["000"]
