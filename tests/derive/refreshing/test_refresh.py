"""Which objects a refresh computes, in what order, and with which options."""

from datetime import UTC, datetime

import pytest

import hybridray as hr
from hybridray.derive.definitions import KEPT_DEFINITIONS
from hybridray.derive.extract import Extract
from hybridray.derive.refreshing.reports import Staleness
from hybridray.model.feature_recipes import MOST_SCOPES


def number(blob):
    return int(blob.read())


def double(value):
    return 2 * value


def inverse(value):
    return 1 / value


def digits(blob):
    for digit in blob.read():
        yield bytes([digit])


async def ask(blob):
    return 1


@pytest.fixture
def jobs(monkeypatch):
    """The options of each job, from when the list is cleared."""
    seen, run = [], Extract.run
    monkeypatch.setattr(Extract, "run", lambda self, *rest: seen.append(self.options) or run(self, *rest))
    return seen


def test_steps_follow_their_inputs_and_share_passes(files, warehouse, jobs):
    files.extract("late", len, inputs="path")
    files.extract("n", number)
    files.expand("digits", digits, in_process=True)
    files.extract("also", lambda blob: blob.size)
    files.extract("late", double, inputs="n", if_changed="recompute")
    warehouse["digits"].extract("n", number, in_process=True)
    warehouse["digits"].extract("odd", abs, inputs="size", where="parent->late > 10", in_process=True)
    files.put({"path": "001", "data": b"42"})
    jobs.clear()
    report = warehouse.refresh()
    assert [list(each.extractors) for each in jobs] == [["n", "also"], ["digits"], ["late"], ["n"], ["odd"]]
    assert [step.computed for step in report.steps.values()] == [1, 1, 1, 1, 2, 2]
    assert (report.steps["files.digits"].added, files["001"]["late"]) == (1, 84)
    assert warehouse.refresh().computed == 0


def test_a_collection_takes_its_children_and_a_feature_its_inputs(files, warehouse, folder):
    warehouse.ingest("others", folder({"a": b"1"}, "others"))
    warehouse["others"].extract("n", number, in_process=True)
    files.extract_all({"n": number, "m": number})
    files.extract("twice", double, inputs="n")
    files.expand("digits", digits, in_process=True)
    warehouse["digits"].extract("n", number, in_process=True)
    assert list(files.refresh("twice").steps) == ["files.n", "files.twice"]
    assert list(warehouse["digits"].refresh().steps) == ["digits.n"]
    assert set(warehouse.refresh().steps) - set(files.refresh().steps) == {"others.n"}
    with pytest.raises(hr.Invalid, match="stored feature"):
        files.refresh("size")
    with pytest.raises(TypeError, match="dry_run"):
        files.refresh(dryrun=True)


def test_a_dry_run_says_why_and_writes_nothing(files, warehouse, programs):
    files.extract("n", number)
    files.extract("inverse", inverse, inputs="n", where="size < 5")
    files.extract("mine", programs.module("def f(blob): return 1").f)
    files.put({"path": "001", "data": b"5"})
    files.put({"path": "new", "data": b"6"})
    programs.write("mine", "def f(blob): return 22")
    programs.forget()
    warehouse.close()

    def contents():
        return {each: each.read_bytes() for each in warehouse.path.rglob("*") if each.is_file()}

    before = contents()
    for read_only in False, True:
        with hr.open(warehouse.path, read_only=read_only) as again:
            steps = again.refresh(dry_run=True).steps
        assert steps["files.n"].stale == Staleness(new=1, changed_input=1)
        assert steps["files.mine"].stale == Staleness(new=1, changed_function=4)
        assert "if_changed" in steps["files.mine"].problem
        waiting = steps["files.inverse"]
        assert (waiting.stale.waiting, waiting.waits_for, list(waiting.errors)) == (2, ["files.n"], ["000"])
    assert contents() == before
    with hr.open(warehouse.path, read_only=True) as again, pytest.raises(hr.HybridRayError, match="read"):
        again.refresh()


@pytest.mark.parametrize(
    ("choice", "results"), [("stop", [1, None]), ("keep", [1, 22]), ("recompute", [22, 22])]
)
def test_a_changed_function_follows_if_changed(files, programs, later, jobs, choice, results):
    files.extract("x", programs.module("def f(blob): return 1").f)
    files.extract_all({"n": number, "m": number})
    programs.write("mine", "def f(blob): return 22")
    report = later(if_changed=choice)
    assert [files[id]["x"] for id in ("000", "new")] == results
    assert list(report.problems) == ["files.x"] * (choice == "stop")
    assert (files["new"]["n"], files["new"]["m"]) == (7, 7)
    assert any({"n", "m"} <= each.extractors.keys() for each in jobs[2:])
    assert later(if_changed=choice).computed == 0


def done(files, name="n"):
    return [each.id for each in files if each[name] is not None]


def test_a_trial_is_not_extended_until_a_job_has_no_limit(files, later):
    files.extract("n", number, limit=1)
    report = later()
    assert (done(files), report.problems, "only tried" in report.steps["files.n"].note) == (["000"], {}, True)
    files.extract("n", number)
    files.extract("n", number, limit=1, force=True)
    files.put({"path": "more", "data": b"8"})
    assert later().computed == 1


@pytest.mark.parametrize(("choice", "stale"), [("recompute", 3), ("keep", 1)])
def test_a_trial_of_an_edit_leaves_the_feature_its_objects(files, warehouse, later, programs, choice, stale):
    files.extract("n", number, where="path != '002'")
    files.extract("n", programs.module("def f(blob): return 9").f, if_changed=choice, prefix="000", limit=1)
    assert later(dry_run=True).stale == stale
    report = later()
    assert (report.computed, report.problems, files["new"]["n"]) == (stale, {}, 9)
    assert done(files) == ["000", "001", "003", "new"]


@pytest.mark.parametrize(
    ("choice", "expected"), [("keep", ["000", "001", "003", "new"]), ("recompute", ["000"])]
)
def test_an_edit_takes_over_the_objects_whose_results_it_keeps(files, later, programs, choice, expected):
    files.extract("n", number, where="path != '002'")
    files.extract("n", programs.module("def f(blob): return 9").f, if_changed=choice, prefix="000")
    assert (later().problems, done(files)) == ({}, expected)


def test_a_trial_of_an_edited_expander_leaves_it_its_parents(files, later, programs):
    files.expand("digits", digits, in_process=True)
    twice = programs.module("def f(blob): yield from [b'a', b'b']").f
    files.expand("digits", twice, if_changed="recompute", limit=1, in_process=True)
    assert (later().computed, [each["digits"] for each in files]) == (4, [2] * 5)


def test_many_trials_and_going_back_lose_no_objects(numbered, warehouse):
    files = numbered(1)
    files.extract("n", number, version=0)
    for version in range(1, KEPT_DEFINITIONS + 3):
        files.extract("n", number, version=version, if_changed="recompute", limit=1)
    files.put({"path": "new", "data": b"7"})
    assert warehouse.refresh(dry_run=True).stale == 1
    files.extract("n", number, version=0, if_changed="keep", limit=0)
    assert warehouse.refresh().computed == 1


def test_a_job_after_a_trial_chooses_its_own_objects(files, later):
    files.extract("n", number)
    files.extract("n", len, inputs="path", if_changed="recompute", limit=1)
    files.extract("n", len, inputs="path", prefix="001")
    assert (later().computed, done(files)) == (0, ["000", "001"])


def test_debugging_does_not_take_a_feature_off_the_workers(files, warehouse, jobs, capsys):
    files.extract("n", number, in_process=False)
    for name in "n", "here", "here":
        files.extract(name, number, in_process=True, retry_errors=True)
    files.put({"path": "new", "data": b"7"})
    jobs.clear()
    assert warehouse.refresh().computed == 2
    assert {name: job.job.in_process for job in jobs for name in job.extractors} == {"n": False, "here": True}
    said = capsys.readouterr().err
    assert "files.here: it ran in one process" in said and "files.n: it ran" not in said


def test_a_run_that_failed_everywhere_does_not_widen_a_later_trial(files, later, tmp_path, programs):
    mine = programs.module(f"def f(blob): return len(open({str(tmp_path / 'key')!r}).read())")
    files.extract("n", mine.f)
    (tmp_path / "key").write_text("k")
    files.extract("n", mine.f, limit=1)
    assert later().computed == 0


def test_only_the_chosen_objects_are_kept_current(files, warehouse, later):
    since = datetime(2000, 1, 1, tzinfo=UTC)
    files.extract(
        "n", number, prefix="00", where="path IN ? AND modified > ?", params=[{"001", "004"}, since]
    )
    files.extract("n", number, prefix="a/")
    for path in "004", "005", "a/1", "b/1":
        files.put({"path": path, "data": b"9", "modified": datetime.now(UTC)})
    assert warehouse.refresh(dry_run=True).stale == 2
    later()
    assert done(files) == ["001", "004", "a/1"]


def test_too_many_parts_are_told_of(files, warehouse):
    for n in range(MOST_SCOPES + 1):
        files.extract("n", number, prefix=f"{n}/")
    assert "parts" in warehouse.refresh(dry_run=True).steps["files.n"].note
    files.extract("n", number)
    assert not warehouse.refresh(dry_run=True).steps["files.n"].note


def test_options_are_those_of_the_job(files, later, jobs):
    job = {"timeout": 30, "num_gpus": 0.5, "num_cpus": 2, "memory": 1 << 20, "slots_per_node": 3}
    own = {"version": 2, "retries": 3, "deterministic": False, "concurrency": 2}
    files.extract_all({"a": (ask, own), "b": ask}, rate=500, **job)
    files.extract("a", ask, version=2, deterministic=False, where="size = 1", force=True)  # a look at some
    first = jobs[0]
    jobs.clear()
    assert later().computed == 2
    (again,) = jobs
    assert again.extractors == first.extractors
    assert {name: getattr(again.job, name) for name in job} == job
    with first.limits() as then, again.limits() as now:
        assert {name: vars(each) | {"path": ""} for name, each in now.items()} == {
            name: vars(each) | {"path": ""} for name, each in then.items()
        }


def test_a_function_that_is_given_up_stops_no_other(numbered, warehouse, programs, tmp_path):
    files, switch = numbered(1), tmp_path / "switch"
    switch.write_text("1")
    files.extract_all({"x": lambda blob: int(switch.read_text()), "n": number})
    files.extract("twice", double, inputs="n")
    switch.unlink()
    for n in range(1, 30):
        files.put({"path": f"{n:03}", "data": b"%d" % n})
    report = warehouse.refresh()
    assert "FileNotFoundError" in report.problems["files.x"]
    assert [report.steps[name].computed for name in ("files.n", "files.twice")] == [29, 29]
    switch.write_text("1")
    report = warehouse.refresh(retry_errors=True)
    assert (report.computed, report.failed, report.problems) == (29, 0, {})


def test_renamed_and_dropped_features(files, warehouse, later):
    files.extract("n", number)
    files.extract("twice", double, inputs="n", where="n > 1 AND path != 'n'")
    files.extract("flag", len, inputs="path", where="twice > 0")
    warehouse.execute("ALTER DATATYPE files RENAME n TO `a-b`, RENAME twice TO n")
    assert (later().computed, files["new"]["n"]) == (3, 14)
    warehouse.execute("ALTER DATATYPE files DROP n")
    for dry_run in True, False:
        report = later(dry_run=dry_run)
        assert list(report.steps) == ["files.a-b", "files.flag"]
        assert "no feature" in report.problems["files.flag"]


def test_an_extract_says_that_its_input_is_stale(numbered, warehouse, capsys):
    files = numbered(40)
    files.extract("n", lambda blob: None if blob.read() == b"0" else number(blob), where="size < 3")
    files.extract("twice", double, inputs="n")
    files.extract("again", double, inputs="twice")
    for path, data in ("001", b"x"), ("002", b"77"), ("new", b"78"), ("large", b"1000"):
        files.put({"path": path, "data": data})
    for _ in range(2):  # the second has the first one's record to go by
        report = files.extract("again", double, inputs="twice")
        assert (report.up_to_date, report.stale_input, report.not_applicable) == (37, 3, 2)
        assert (
            "3 objects have a stale input; to compute twice first, run `refresh`" in capsys.readouterr().err
        )
    assert files.expand("ones", lambda n: [b"1"], inputs="n", in_process=True).stale_input == 3
    warehouse.refresh()
    report = files.extract("again", double, inputs="twice")
    assert (report.up_to_date, report.stale_input, report.not_applicable) == (39, 0, 3)
