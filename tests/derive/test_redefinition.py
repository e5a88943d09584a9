"""What becomes of stored results when a feature is given another function."""

import sys
import threading
from functools import partial

import pytest

import hybridray as hr
from hybridray.derive import definitions, results
from hybridray.derive.function import Extractor
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from tests.kills import killed_at


def number(blob):
    return int(blob.read())


def described(blob):
    return {"value": number(blob), "copy": blob.read() * 5000}


def typo(blob):
    return blob.sise


class Unbuildable:
    def __init__(self):
        sys.exit("no model")

    __call__ = number


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value.read() if isinstance(value, hr.Blob) else value


def column(collection, name="n"):
    return [plain(each[name]) for each in collection]


def counts(report):
    return report.computed, report.up_to_date, report.failed


def redefine(files, function, **options):
    return files.extract("n", function, if_changed="recompute", **options)


@pytest.mark.parametrize("old", [number, described])
def test_a_broken_edit_costs_no_result(numbered, old):
    files = numbered(200)
    files.extract("n", old)
    before = files.features, column(files)
    with pytest.raises(hr.JobFailed, match="no model"):
        redefine(files, Unbuildable, returns={"other": int})
    assert (files.features, column(files)) == before
    with pytest.raises(hr.JobFailed, match="sise"):
        redefine(files, typo)
    assert (files.features, column(files)) == before
    report = redefine(files, typo, limit=3)
    assert (files.features, column(files)) == before
    assert list(report.errors) == ["000", "001", "002"] and files.errors("n") == report.errors
    assert (counts(files.extract("n", old)), files.errors("n")) == ((0, 200, 0), {})


@pytest.mark.parametrize("old", [number, described])
@pytest.mark.parametrize("new", [lambda blob: "text", lambda blob: {"value": "text", "more": b"x"}])
def test_an_earlier_function_gets_its_results_back(numbered, warehouse, old, new):
    files = numbered(200)
    files.extract("n", old)
    before = files.features, column(files)
    redefine(files, new, limit=3)
    assert column(files)[2:4] == [new(None), None]
    with pytest.raises(hr.FunctionChanged):
        files.extract("n", old)
    assert counts(redefine(files, old)) == (3, 197, 0)
    assert (files.features, column(files)) == before


def test_a_feature_with_no_second_digest_takes_one_at_its_next_run(numbered, monkeypatch):
    files = numbered(3)
    for digest, expected in ("", (3, 0, 0)), ("first", (0, 3, 0)):
        monkeypatch.setattr(Extractor, "dependencies", digest)
        assert counts(files.extract("n", number)) == expected
    monkeypatch.setattr(Extractor, "dependencies", "second")
    with pytest.raises(hr.FunctionChanged):
        files.extract("n", number)


def test_an_earlier_function_is_told_that_its_results_can_return(numbered):
    files = numbered(3)
    files.extract("n", number)
    redefine(files, described, limit=1)
    with pytest.raises(hr.FunctionChanged, match="go back to this one"):
        files.extract("n", number)


def test_going_back_can_keep_both_functions_results(numbered):
    files = numbered(10)
    files.extract("n", number)
    redefine(files, lambda blob: -1, limit=3)
    assert counts(files.extract("n", number, if_changed="keep")) == (0, 10, 0)
    assert column(files) == [-1, -1, -1, *range(3, 10)]
    assert counts(redefine(files, lambda blob: 0.5)) == (10, 0, 0)


def test_a_failure_leaves_the_earlier_result_in_place(numbered):
    files = numbered(10)
    files.extract("n", number)
    report = redefine(files, picky := lambda blob: 1 // (number(blob) < 2))
    assert (counts(report), column(files)) == ((2, 0, 8), [1, 1] + [None] * 8)
    assert files.errors("n") == report.errors == files.extract("n", picky).errors
    assert (counts(redefine(files, number)), files.errors("n")) == ((2, 8, 0), {})
    assert column(files) == list(range(10))


def test_no_field_outlasts_the_result_that_it_was_part_of(numbered):
    files = numbered(3)
    files.extract("n", described)
    redefine(files, number, limit=1)
    redefine(files, described, limit=0)
    assert column(files, "n.value") == [None, 1, 2]


def test_what_was_derived_comes_back_with_its_input(numbered):
    files = numbered(5)
    files.extract("n", described)
    files.extract("twice", lambda value: 2 * value, inputs="n.value")
    redefine(files, number, limit=1)
    assert column(files, "twice") == [None] * 5
    redefine(files, described)
    assert column(files, "twice") == [0, 2, 4, 6, 8]


@pytest.mark.slow
def test_many_small_trials_do_not_push_out_a_large_run(numbered):
    files = numbered(20)
    files.extract("n", number)
    for trial in range(3 * definitions.KEPT_DEFINITIONS):
        redefine(files, lambda blob, trial=trial: {f"field{trial}": 1}, version=trial, limit=2)
    assert len(files._type().features["n"].derivation.earlier) == definitions.KEPT_DEFINITIONS
    assert counts(redefine(files, number)) == (2, 18, 0)


@pytest.mark.slow
def test_a_driver_killed_in_a_failing_redefinition_costs_no_result(numbered, warehouse, monkeypatch):
    files = numbered(40)
    files.extract("n", described)
    before = column(files)
    monkeypatch.setattr(results, "COMMIT_SECONDS", 0)
    monkeypatch.setattr("hybridray.derive.task.COMMIT_SECONDS", 60)

    def job():
        with pytest.raises(hr.JobFailed):
            redefine(files, typo, splits=1)

    for step in range(1, 12):
        assert killed_at(step, job, (SQLiteMetastore, "write_guarded"))
        assert column(files) == before
    assert counts(files.extract("n", described)) == (0, 40, 0)


@pytest.mark.parametrize("count", [5, 100])
@pytest.mark.parametrize("returns", [None, "Integer", {"a": int}])
def test_a_job_that_fails_on_every_object_leaves_no_feature(numbered, warehouse, count, returns):
    files = numbered(count)
    before = files.features
    try:
        assert files.extract("n", typo, returns=returns).failed == count < 20
    except hr.JobFailed:
        assert count > 20
    assert files.features == before
    assert "sise" in files.errors("n")["000"]
    warehouse.execute("ALTER DATATYPE files ADD n String")
    with pytest.raises(hr.Invalid, match="stored feature"):
        files.errors("n")


@pytest.mark.slow
def test_on_ray_a_function_that_cannot_run_changes_nothing(ray_cluster, stored):
    files, lock = stored({f"{n:03}": b"%d" % n for n in range(60)}), threading.Lock()
    with pytest.raises(hr.HybridRayError, match="lock"):
        files.extract("n", lambda blob: lock.locked(), version=1)
    assert "n" not in files.features
    files.extract("n", old := lambda size: {"size": size}, inputs="size")
    before = column(files)
    with pytest.raises(hr.JobFailed, match="sise"):
        redefine(files, lambda blob: blob.sise, splits=4)
    assert column(files) == before
    report = files.extract("n", old, inputs="size", force=True)
    assert (counts(report), column(files)) == ((60, 0, 0), before)


def test_a_trial_after_a_mend_does_not_leave_old_failures_standing(numbered, tmp_path):
    files, read = numbered(100), lambda blob: (tmp_path / "model").read_text()
    with pytest.raises(hr.JobFailed):
        files.extract("n", read)
    (tmp_path / "model").write_text("cat")
    files.extract("n", read, limit=1)
    assert counts(files.extract("n", read)) == (99, 1, 0)


def test_jobs_of_one_new_function_can_start_together(numbered):
    files, both = numbered(20), threading.Barrier(2, timeout=60)

    def meeting(blob):
        if number(blob) % 10 == 0:
            both.wait()
        return number(blob)

    run = partial(files.extract, "n", meeting, version=1)
    (other := threading.Thread(target=partial(run, prefix="00"))).start()
    run(prefix="01")
    other.join()
    assert column(files) == list(range(20))


def test_a_function_that_meets_no_object_still_makes_its_feature(numbered):
    files = numbered(1)
    files.extract("n", number, prefix="none", returns=int)
    assert files.features["n"] == "Integer"


@pytest.mark.parametrize("none", [{"prefix": "none"}, {"where": "size > 99"}, {"limit": 0}])
def test_an_edit_that_meets_no_object_hides_no_result(numbered, none):
    files = numbered(3)
    files.extract("n", number)
    assert counts(redefine(files, typo, **none)) == (0, 0, 0)
    assert column(files) == [0, 1, 2]
    assert counts(files.extract("n", number)) == (0, 3, 0)


def test_a_feature_type_of_an_earlier_function_can_be_dropped(numbered, warehouse):
    files = numbered(3)
    warehouse.execute("CREATE FEATURETYPE Count Integer")
    files.extract("n", number, returns="Count")
    files.extract("m", typo, returns="Count")
    redefine(files, lambda blob: 1, limit=1)
    warehouse.execute("DROP FEATURETYPE Count")
    assert column(files) == [1, None, None]


def test_hidden_results_and_failures_outlast_compact_and_are_backed_up(numbered, warehouse, tmp_path):
    files = numbered(10)
    files.extract("n", described)
    before = column(files)
    errors = redefine(files, lambda blob: 1 // number(blob), limit=2).errors
    warehouse.close()
    with hr.open(tmp_path / "warehouse") as again:
        again.compact(grace=0)
        assert again.backup(tmp_path / "copy").errors == {}
    for folder in "warehouse", "copy":
        with hr.open(tmp_path / folder) as opened:
            files = opened["files"]
            assert files.errors("n") == errors != {}
            assert counts(redefine(files, described, in_process=True)) == (1, 9, 0)
            assert column(files) == before


def test_a_drop_takes_hidden_results_and_failures_with_it(numbered, warehouse):
    files = numbered(10)
    files.extract("n", described)
    redefine(files, lambda blob: 1 // number(blob), limit=2)
    warehouse.execute("ALTER DATATYPE files DROP n")
    (remains,) = warehouse._storage.catalogue().remains
    assert sorted(remains.features) == ["n", "n!", "n.copy", "n.value"]
    assert counts(files.extract("n", described)) == (10, 0, 0)
