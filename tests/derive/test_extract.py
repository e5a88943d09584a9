"""`extract` in one process. The same code runs on Ray in tests/actors."""

import functools
import io
import os
import time
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image

import hybridray as hr
from hybridray.derive import results
from hybridray.engine import outages
from hybridray.stores.packs import PackStore
from tests.derive.numbered import column, counts, number


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    monkeypatch.setattr(
        hr.Collection, "extract", functools.partialmethod(hr.Collection.extract, in_process=True)
    )


@pytest.fixture
def numbers(stored):
    return stored({f"{n:02}": b"%d" % n for n in range(10)})


def test_only_what_is_missing_or_stale_is_computed(numbers):
    assert counts(numbers.extract("n", number)) == (10, 0, 0, 0)
    assert counts(numbers.extract("n", number)) == (0, 10, 0, 0)
    for path, data in {"00": b"50", "01": b"1", "02": None, "new": b"60"}.items():
        numbers.put({"path": path, "data": data})
    assert column(numbers, "n")[:4] == [None, 1, None, 3]
    assert counts(numbers.extract("n", number)) == (2, 8, 1, 0)
    assert column(numbers, "n") == [50, 1, None, *range(3, 10), 60]


def test_staleness_is_transitive(numbers):
    numbers.extract("n", number)
    numbers.extract("label", lambda n, id: f"{id}={n}", inputs=["n", "id"])
    numbers.put({"path": "00", "data": b"50"})
    assert column(numbers, "label")[:2] == [None, "01=1"]
    numbers.extract("n", lambda blob: min(number(blob), 8), if_changed="recompute")
    assert column(numbers, "label") == [None, *(f"0{n}={n}" for n in range(1, 9)), None]
    with pytest.raises(hr.Invalid, match="from itself"):
        numbers.extract("n", len, inputs="label", if_changed="recompute")


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (np.int8(3), "Integer"),
        (0.5, "Double"),
        (False, "Boolean"),
        ("", "String"),
        (datetime(2020, 1, 2, tzinfo=UTC), "DateTime"),
        (np.arange(3, dtype=np.float32), "Vector"),
        ([[1, 2], [3, 4]], "Matrix"),
        (None, "unknown"),
    ],
)
def test_the_type_is_inferred(numbers, value, kind):
    assert counts(numbers.extract("result", lambda blob: value)) == (10, 0, 0, 0)
    assert numbers.features["result"] == kind
    assert np.array_equal(numbers["00"]["result"], value)
    assert numbers.extract("result", lambda blob: value).up_to_date == 10


def test_blob_results_are_placed_by_size(numbers):
    sizes = [0, 10, 10_000, 11 << 20]
    numbers.extract("out", lambda blob: io.BytesIO(bytes(sizes[number(blob)])), limit=4)
    found = [(blob.store, len(blob.read())) for blob in column(numbers, "out")[:4]]
    assert found == list(zip(["tiny", "tiny", "small", "large"], sizes, strict=True))


def test_integers_widen_unless_declared(numbers):
    def half(blob):
        return 0 if number(blob) == 0 else 0.5

    assert numbers.extract("inferred", half, strategy="kr", splits=1).failed == 0
    assert [repr(value) for value in column(numbers, "inferred")[:2]] == ["0.0", "0.5"]
    report = numbers.extract("declared", half, returns="Integer")
    assert (report.computed, report.errors["01"]) == (
        1,
        "feature 'declared' is of type Integer, and cannot take float 0.5",
    )


def test_a_result_that_cannot_be_stored_fails_its_object(numbers):
    odd = [object(), [b"a"], {"a": {1: 1}}, {"a b": 1}, 2**70, 7, "text", {"a": 1}, b"", 8]
    report = numbers.extract("odd", lambda blob: odd[number(blob)], splits=1)
    assert column(numbers, "odd") == [None] * 5 + [7, None, None, None, 8]
    assert report.failed == 8


def test_a_dict_makes_a_feature_of_each_field(numbers):
    def describe(blob):
        n = number(blob)
        return {"n": n, "copy": blob.read(), "never": None} | ({"odd": True} if n % 2 else {})

    numbers.extract("info", describe)
    assert [each.id for each in numbers.scan(where="info.odd AND info.n > 5")] == ["07", "09"]
    info = numbers["02"]["info"]
    assert (info["n"], info["copy"].read(), info["odd"], info["never"]) == (2, b"2", None, None)
    numbers.extract("twice", lambda n: 2 * n, inputs="info.n")
    numbers.extract("info", lambda blob: {"other": 1}, if_changed="recompute")
    assert "info.odd" not in numbers.features
    assert (numbers["02"]["twice"], numbers["02"]["info.other"]) == (None, 1)


def test_errors_are_kept_until_retried(numbers, tmp_path):
    def fragile(blob):
        if number(blob) in (3, 7) and not (tmp_path / "mended").exists():
            raise ValueError("not today")
        return 1

    errors = dict.fromkeys(["03", "07"], "ValueError: not today")
    assert numbers.extract("ok", fragile).errors == numbers.errors("ok") == errors
    (tmp_path / "mended").touch()
    assert counts(numbers.extract("ok", fragile)) == (0, 8, 0, 2)
    assert counts(numbers.extract("ok", fragile, retry_errors=True)) == (2, 8, 0, 0)
    assert numbers.errors("ok") == {}


def test_a_changed_function_must_be_told_what_to_do(numbers):
    numbers.extract("n", number, limit=4)
    with pytest.raises(hr.FunctionChanged, match="recompute"):
        numbers.extract("n", lambda blob: -1)
    assert counts(numbers.extract("n", lambda blob: -1, if_changed="keep")) == (6, 4, 0, 0)
    assert column(numbers, "n") == [0, 1, 2, 3] + [-1] * 6
    numbers.extract("n", lambda blob: "x", if_changed="recompute", limit=1)
    assert column(numbers, "n") == ["x"] + [None] * 9


def test_a_version_stands_for_the_code(numbers):
    numbers.extract("n", number, version=1)
    assert numbers.extract("n", lambda blob: 0, version=1).up_to_date == 10
    with pytest.raises(hr.FunctionChanged):
        numbers.extract("n", number, version=2)


def test_a_job_stops_when_another_redefines_its_feature(numbers):
    def redefining(blob):
        numbers.extract("n", number, if_changed="recompute")
        return -1

    with pytest.raises(hr.JobFailed, match="another function"):
        numbers.extract("n", redefining, returns=int)
    assert column(numbers, "n") == list(range(10))


def test_a_failed_batch_is_tried_singly(numbers):
    lengths = []

    def batch(blobs, paths):
        lengths.append(len(paths))
        return np.array([12 // (number(blob) - 5) for blob in blobs])

    report = numbers.extract("n", batch, batch_size=4, inputs=["data", "path"], splits=1)
    assert (lengths, list(report.errors)) == ([4, 4, 1, 1, 1, 1, 2], ["05"])
    assert column(numbers, "n")[4:8] == [-12, None, 12, 6]
    assert "2 results for 1" in numbers.extract("long", lambda blobs: [*blobs, 0], batch_size=4).errors["00"]


def test_a_class_is_built_once(numbers):
    built = []

    class Scale:
        def __init__(self, factor):
            built.append(factor)
            self.factor = 1 / (1 / factor)

        def __call__(self, blob):
            return number(blob) * self.factor

    numbers.extract("n", Scale, init={"factor": 2}, splits=5)
    assert (built, column(numbers, "n")[3]) == ([2], 6)
    with pytest.raises(hr.JobFailed, match=r"(?s)could not be built: ZeroDivisionError.*__init__"):
        numbers.extract("m", Scale, init={"factor": 0})
    assert numbers.errors("m") == {}


def test_identical_inputs_are_computed_once(stored):
    files, calls = stored({f"{n:02}": b"%d" % (n % 3) for n in range(30)}), []

    def copy(blob):
        calls.append(blob.read())
        return {"n": number(blob), "blob": blob.read()}

    assert files.extract("copy", copy).computed == 30
    files.put({"path": "00 again", "data": b"0"})
    assert files.extract("copy", copy).computed == 1
    assert sorted(calls) == [b"0", b"1", b"2"]
    assert all(each["copy.blob"].read() == each["data"].read() for each in files)
    files.extract("each", copy, deterministic=False)
    assert len(calls) == 3 + 31


def test_a_kept_result_is_not_shared_with_a_new_object(numbers):
    numbers.extract("n", number)
    numbers.put({"path": "twin", "data": b"3"})
    numbers.extract("n", lambda blob: -1, if_changed="keep")
    assert (numbers["03"]["n"], numbers["twin"]["n"]) == (3, -1)


def test_where_prefix_and_limit(numbers):
    assert numbers.extract("n", number, where="path IN (?, '07')", params=["01"]).computed == 2
    assert numbers.extract("n", number, prefix="09").computed == 1
    assert numbers.extract("n", number, limit=2).computed == 2
    assert column(numbers, "n") == [0, 1, 2, None, None, None, None, 7, None, 9]


@pytest.mark.parametrize(
    ("name", "function", "options", "message"),
    [
        ("size", number, {}, "stored feature"),
        ("a.b", number, {}, "cannot name"),
        ("n", "cedd", {}, "function or a class"),
        ("n", lambda a, b: 0, {}, "cannot take the inputs"),
        ("n", number, {"inputs": "dta"}, "did you mean 'data'"),
        ("n", number, {"strategy": "best"}, "etb"),
        ("n", number, {"splits": 0}, "at least 1"),
        ("n", number, {"prefix": 2019}, "prefix is the text"),
        ("n", number, {"returns": "Vectr"}, "Vector"),
        ("n", number, {"where": "size >"}, "ends too early"),
        ("n", number, {"split": 2}, "did you mean 'splits'"),
    ],
)
def test_a_wrong_call_changes_nothing(numbers, name, function, options, message):
    before = numbers.features
    with pytest.raises((hr.HybridRayError, TypeError), match=message):
        numbers.extract(name, function, **options)
    assert numbers.features == before


def test_a_function_that_always_fails_stops_the_job_early(stored, tmp_path):
    files, calls = stored({f"{n:04}": b"%d" % n for n in range(2000)}), []

    def needs_a_model(blob):
        calls.append(1)
        return (tmp_path / "model").read_text()

    with pytest.raises(hr.JobFailed, match=r"(?s)Traceback.*in needs_a_model.*FileNotFoundError"):
        files.extract("label", needs_a_model)
    assert len(calls) < 100
    (tmp_path / "model").write_text("cat")
    assert counts(files.extract("label", needs_a_model)) == (2000, 0, 0, 0)


@pytest.mark.parametrize("splits", [1, None, 100])
def test_a_run_of_bad_files_does_not_stop_the_job(stored, splits):
    files = stored({f"{n:03}": b"%d" % n if n >= 300 else b"bad %d" % n for n in range(400)})
    assert counts(files.extract("n", number, splits=splits, strategy="kr")) == (100, 0, 0, 300)


def test_bad_pictures_fail_alone_and_other_files_are_passed_over(stored):
    Image.effect_noise((200, 200), 50).save(buffer := io.BytesIO(), "JPEG")
    jpeg = buffer.getvalue()
    size = jpeg.index(b"\xff\xc0") + 5
    huge = jpeg[:size] + (60_000).to_bytes(2) * 2 + jpeg[size + 4 :]
    bad = {"empty.jpg": b"", "half.jpg": jpeg[: len(jpeg) // 2], "huge.jpg": huge, "text.png": b"hello"}
    files = stored({**bad, "good.jpg": jpeg, "misnamed.txt": jpeg, "notes.txt": b"hello"})
    report = files.extract("thumbnail", hr.features.thumbnail)
    assert (counts(report), list(report.errors)) == ((2, 0, 1, 4), list(bad))


def test_an_interrupted_job_keeps_what_it_did_and_the_rerun_reads_only_the_rest(numbers):
    read, stop = [], KeyboardInterrupt

    def interrupted(blob):
        read.append(number(blob))
        if len(read) == 10:
            raise stop
        return read[-1]

    with pytest.raises(stop):
        numbers.extract("n", interrupted, splits=1)
    assert counts(numbers.extract("n", interrupted)) == (1, 9, 0, 0)
    assert read == [*range(10), 9]


@pytest.mark.slow
def test_finished_results_do_not_wait_for_a_slow_one(numbers, monkeypatch):
    monkeypatch.setattr(results, "COMMIT_SECONDS", 0.1)

    def waits_for_the_first(blob):
        while number(blob) and numbers["00"]["n"] is None:
            time.sleep(0.01)
        return 1

    assert numbers.extract("n", waits_for_the_first, splits=1).computed == 10


def test_an_object_that_changes_during_the_job_gets_no_wrong_result(numbers):
    def meddling(blob):
        if number(blob) == 0:
            numbers.put({"path": "01", "data": b"41"})
            numbers.delete("02")
        return number(blob)

    numbers.extract("n", meddling, splits=1)
    assert (numbers["01"]["n"], "02" in numbers) == (None, False)


@pytest.mark.parametrize("hides_it", [False, True])
def test_an_outage_counts_against_no_object(stored, monkeypatch, hides_it):
    files, real, failing = (
        stored({str(n): bytes(6000 + n) for n in range(8)}),
        PackStore.read,
        [0, 0, 1, 1, 0, 1],
    )

    def read(*arguments):
        if failing and failing.pop(0):
            raise hr.Unavailable("the disk is away")
        return real(*arguments)

    def wrapping(blob):
        try:
            return len(blob.read())
        except OSError as error:
            if hides_it:
                return -1
            raise RuntimeError("cannot decode") from error

    monkeypatch.setattr(PackStore, "read", read)
    assert counts(files.extract("n", wrapping, splits=1)) == (8, 0, 0, 0)
    assert column(files, "n") == column(files, "size")
    monkeypatch.setattr(outages, "OUTAGE_SECONDS", 0)
    failing += [1] * 100
    with pytest.raises(hr.JobFailed, match="the disk is away"):
        files.extract("m", wrapping)
    assert files.errors("m") == {}


@pytest.mark.slow
def test_large_results_do_not_pile_up(stored):
    files = stored({str(n): b"%d" % n for n in range(150)})
    tracemalloc.start()
    try:
        files.extract("big", lambda blob: os.urandom(1 << 20), splits=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * results.COMMIT_BYTES
