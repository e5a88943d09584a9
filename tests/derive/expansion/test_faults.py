"""Failures, kills and rivals."""

import os
import time
from functools import partial
from itertools import count

import pytest

import hybridray as hr
from hybridray.derive.expansion import spool
from hybridray.derive.expansion.replacing import Replacement
from hybridray.derive.expansion.staging import Staging
from hybridray.errors import Unavailable
from hybridray.objects.write.claims import ClaimWriter
from hybridray.objects.write.writer import Writer
from tests.derive.expansion.lines import contents, counts, lines, named, words
from tests.kills import killed_at
from tests.workers import on_both

OLD, NEW = b"x=one two\ny=three", b"p=1\nq=2\nr=3\nx=changed"
OLD_PARTS = {"a/x": b"one two", "a/y": b"three", "b/x": b"four"}
NEW_PARTS = {"a/p": b"1", "a/q": b"2", "a/r": b"3", "a/x": b"changed", "b/x": b"four"}


def before_call(monkeypatch, owner, name, number, action):
    """Runs an action once, just before a method's nth call."""
    method, calls = getattr(owner, name), count(1)

    def call(*arguments):
        if next(calls) == number:
            action()
        return method(*arguments)

    monkeypatch.setattr(owner, name, call)


def test_a_generator_that_fails_halfway_changes_nothing(family, small_batches):
    files, parts, _ = family
    files.put({"data": NEW + b"\nraise"}, "a")
    assert files.expand("parts", named).errors == {"a": "ValueError: a bad line"}
    assert contents(parts) == OLD_PARTS
    files.put({"data": NEW}, "a")
    assert counts(files.expand("parts", named)) == (1, 1, 0, 3, 1)
    assert (contents(parts), parts["a/x"]["label"], files.errors("parts")) == (NEW_PARTS, "good", {})


def test_a_failure_is_tried_again_when_asked(stored, warehouse, in_process, small_batches, monkeypatch):
    def flaky(blob):
        yield from (b"1", b"2", b"3")
        if next(calls) < 2:
            raise OSError

    monkeypatch.setattr("hybridray.derive.calls.FIRST_PAUSE", 0)
    calls, expand = count(), partial(stored({"a": b""}).expand, "kids", flaky, version=1)
    assert expand().failed == 1
    assert counts(expand(retry_errors=True, retries=1)) == (1, 0, 0, 3, 0)
    assert (len(warehouse["kids"]), warehouse["files"].errors("kids")) == (3, {})


def test_a_function_that_fails_everywhere_costs_no_child(stored, warehouse, in_process, small_batches):
    def broken(blob):
        yield from [b"wrong"] * 5
        raise KeyError

    files = stored({f"{n}": b"1\n2" for n in range(45)})
    files.expand("lines", lines)
    before = contents(warehouse["lines"])
    with pytest.raises(hr.JobFailed, match="every object"):
        files.expand("lines", broken, if_changed="recompute")
    assert (contents(warehouse["lines"]), files.expand("lines", lines).up_to_date) == (before, 45)


@pytest.mark.slow
@pytest.mark.parametrize("goes_back", [False, True])
def test_a_run_that_is_killed_at_any_step_is_finished_by_the_next(
    family, warehouse, small_batches, goes_back
):
    def expand():
        with hr.open(warehouse.path) as own:
            own["files"].expand("parts", named)

    files, parts, found = family
    for step in count(1):
        files.put({"data": NEW}, "a")
        was_killed = killed_at(step, expand)
        assert all(each["parent"].removeprefix("parts/") in parts for each in found)
        if not goes_back:
            files.expand("parts", named)
            assert contents(parts) == NEW_PARTS
        files.put({"data": OLD}, "a")
        files.expand("parts", named)
        assert (contents(parts), parts["a/x"]["label"]) == (OLD_PARTS, "good")
        if not was_killed:
            break
    assert step > 8


@pytest.mark.parametrize("commit", [1, 2, 3])
def test_a_run_that_has_lost_its_parent_writes_nothing_more(family, small_batches, monkeypatch, commit):
    def rival():
        files.put({"data": OLD}, "a")
        files.expand("parts", named)
        monkeypatch.setattr(ClaimWriter, "release", stop)

    def stop(writer):
        raise KeyboardInterrupt

    files, parts, _ = family
    files.put({"data": NEW}, "a")
    before_call(monkeypatch, ClaimWriter, "commit", commit + 1, rival)
    with pytest.raises(KeyboardInterrupt):
        files.expand("parts", named)
    assert (contents(parts), files["a"]["parts"]) == (OLD_PARTS, 2)


@pytest.mark.parametrize(
    ("owner", "step"), [(Staging, "flush"), (Replacement, "_put"), (ClaimWriter, "mark")]
)
@pytest.mark.parametrize("meddling", ["rival", "child", "parent", "clash"])
def test_a_write_during_the_job_leaves_no_mix(family, small_batches, monkeypatch, owner, step, meddling):
    files, parts, found = family
    files.put({"data": b"x=one two\ny=three\nz=new"}, "a")
    actions = {
        "rival": partial(files.expand, "parts", named, force=True),
        "child": partial(parts.delete, "a/x"),
        "parent": partial(files.delete, "a"),
        "clash": partial(parts.put, {"path": "a/z", "data": b"new"}),
    }
    before_call(monkeypatch, owner, step, 1, actions[meddling])
    report = files.expand("parts", named)
    if meddling == "parent":
        assert (contents(parts), len(found)) == ({"b/x": b"four"}, 1)
    else:
        assert contents(parts) == OLD_PARTS | {"a/z": b"new"}
        is_refused = meddling == "clash" and step != "mark"
        assert (report.failed, files["a"]["parts"]) == ((1, None) if is_refused else (0, 3))


@pytest.mark.parametrize("statement", ["TRUNCATE kids", "DROP DataType kids", "ALTER DataType kids DROP n"])
def test_a_job_stops_if_its_children_are_taken_away(stored, warehouse, in_process, monkeypatch, statement):
    expand = partial(stored({"a": b""}).expand, "kids", lambda blob: [{"n": 1}])
    before_call(monkeypatch, ClaimWriter, "mark", 1, partial(warehouse.execute, statement))
    with pytest.raises(hr.JobFailed, match="dropped"):
        expand()
    assert (expand().computed, [each["n"] for each in warehouse["kids"]]) == (1, [1])


@pytest.mark.parametrize(
    ("owner", "step"), [(Writer, "_put"), (ClaimWriter, "commit"), (ClaimWriter, "mark")]
)
def test_an_outage_blames_no_parent(family, small_batches, monkeypatch, owner, step):
    def fail():
        raise Unavailable("the store is away")

    files, parts, _ = family
    files.put({"data": NEW}, "a")
    before_call(monkeypatch, owner, step, 1, fail)
    assert (counts(files.expand("parts", named)), contents(parts)) == ((1, 1, 0, 3, 1), NEW_PARTS)


def test_a_timeout_bounds_all_of_a_parent(stored, warehouse, in_process, small_batches, call_clock):
    def slow(blob):
        for _ in range(blob.size):
            call_clock.sleep(0.1)
            yield b"x"

    report = stored({"a": bytes(50), "b": bytes(1)}).expand("kids", slow, timeout=0.35, version=1)
    assert "more than 0.35 s" in report.errors["a"]
    assert list(contents(warehouse["kids"])) == ["b/00000000.bin"]


def test_storing_children_is_not_timed(stored, in_process, small_batches, monkeypatch, call_clock):
    def slow(blob):
        yield from words(blob)
        call_clock.sleep(0.1)

    before_call(monkeypatch, Staging, "_hand_over", 1, call_clock.leap)
    assert counts(stored({"a": b"1 2 3"}).expand("words", slow, timeout=1, version=1)) == (1, 0, 0, 3, 0)


def crashing(blob):
    for line in lines(blob):
        if line == b"crash":
            os._exit(1)
        time.sleep(1.1 * (line == b"slow"))  # so that a commit comes before the crash
        yield line


@pytest.mark.slow
@on_both
def test_a_crash_fails_one_parent(workers, stored, warehouse):
    files = stored({"a": b"slow\n2", "b": b"1\ncrash", "c": b"1"})
    report = files.expand("lines", crashing, splits=1)
    assert (counts(report), list(report.errors)) == ((2, 0, 1, 3, 0), ["b"])
    assert list(contents(warehouse["lines"]).values()) == [b"slow", b"2", b"1"]


@pytest.mark.slow
def test_another_node_expands_through_the_adaptor(ray_cluster, stored, warehouse):
    class Parts:
        def __call__(self, blob):
            yield from (child | {"n": 1} for child in named(blob))

    ray_cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=100 << 20)
    files = stored({"a": OLD, "b": b"x=four"})
    assert counts(files.expand("parts", Parts, num_gpus=1)) == (2, 0, 0, 3, 0)
    files.put({"data": NEW}, "a")
    assert counts(files.expand("parts", Parts, num_gpus=1)) == (1, 1, 0, 3, 1)
    assert contents(warehouse["parts"]) == NEW_PARTS


def test_a_function_that_fails_everywhere_leaves_no_collection(stored, warehouse, in_process):
    files = stored({f"{n}": b"1\nraise" for n in range(45)})
    with pytest.raises(hr.JobFailed, match="every object"):
        files.expand("parts", lines)
    assert "parts" not in warehouse
    assert files.expand("parts", words).added == 90


def test_a_full_temporary_folder_stops_the_job_and_costs_no_child(family, monkeypatch):
    files, parts, _ = family
    files.put({"data": b"\n".join(b"%d=x" % n for n in range(5000))}, "a")
    monkeypatch.setattr(spool, "_SCHEMA", "PRAGMA max_page_count = 40;" + spool._SCHEMA)
    with pytest.raises(hr.JobFailed, match="TMPDIR"):
        files.expand("parts", named)
    assert (contents(parts), files.errors("parts")) == (OLD_PARTS, {})
