import errno
import os
import subprocess
import sys
import time
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import hybridray as hr
from hybridray.engine import outages
from hybridray.engine.slots import Lost, OwnProcess
from hybridray.mapreduce import count
from hybridray.mapreduce.targets.caller import Caller


def by_remainder(file):
    number = int(file["data"].read())
    yield number % 3, number


def total(key, values):
    yield key, sum(values)


TOTALS = [(0, 273), (1, 247), (2, 260)]


@pytest.mark.parametrize("strategy", ["etb", "wb", "kr"])
def test_a_result_is_in_key_order_and_can_be_read_twice(numbers, job, strategy):
    result = job(numbers, by_remainder, total, combiner=total, reducers=2, strategy=strategy)
    assert list(result) == list(result) == TOTALS
    report = result.report
    assert (report.mapped, report.results, report.reducers, report.failed) == (40, 3, 2, 0)
    assert sum(split.objects for split in report.splits) == 40


def test_a_job_without_a_reducer_shuffles_nothing(numbers, job):
    result = job(numbers, by_remainder, prefix="00", where="path > ?", params=["004"], limit=3)
    assert sorted(result) == [(0, 6), (1, 7), (2, 5)]
    assert (result.report.reducers, result.report.local_bytes) == (0, 0)


def test_no_objects_or_no_pairs_give_no_results(numbers, job):
    assert list(job(numbers, by_remainder, total, prefix="none")) == []
    assert list(job(numbers, lambda file: [], total)) == []


@pytest.mark.parametrize("strategy", ["etb", "wb", "kr"])
def test_objects_that_lack_features_are_mapped(warehouse, numbers, job, strategy):
    numbers.put({"path": "no blob"})
    assert dict(job(numbers, lambda file: [(file["data"] is None, 1)], total, strategy=strategy)) == {
        0: 40,
        1: 1,
    }
    warehouse.execute("CREATE DataType readings (level Integer)")
    for level in (3, None, 3):
        warehouse["readings"].put({"level": level})
    found = job(warehouse["readings"], lambda each: [(str(each["level"]), 1)], total, strategy=strategy)
    assert dict(found) == {"3": 2, "None": 1}


def test_inputs_narrow_what_the_mapper_sees(numbers, job):
    numbers.extract("half", lambda blob: {"low": int(blob.read()) < 20}, in_process=True, limit=30)
    assert dict(job(numbers, lambda file: [(tuple(file), 1)], total, inputs="size")) == {("size",): 40}
    assert dict(job(numbers, lambda file: [(str(file["half.low"]), 1)], total)) == {
        "True": 20,
        "False": 10,
        "None": 10,
    }


def test_counters_add_up_over_both_phases(numbers, job):
    def mapper(file):
        count("seen")
        yield from by_remainder(file)

    def reducer(key, values):
        count("keys", np.int8(100))
        return []

    assert job(numbers, mapper, reducer).report.counters == {"keys": 300, "seen": 40}


def test_a_value_is_as_it_was_when_it_was_yielded(one, job):
    @dataclass
    class Reading:
        levels: list

    def mapper(file):
        reused = Reading([])
        for n in range(3):
            reused.levels.append(n)
            yield "key", reused
            yield "key", bytearray(b"N")

    found = [value for _, value in job(one, mapper, lambda key, values: ((key, each) for each in values))]
    assert found[::2] == [Reading([0]), Reading([0, 1]), Reading([0, 1, 2])]
    assert found[1::2] == [bytearray(b"N")] * 3


@pytest.mark.parametrize("skip_errors", [False, True])
def test_memory_stays_bounded_when_one_key_gets_many_large_values(one, job, skip_errors):
    def mapper(file):
        yield from (("small", n) for n in range(5000))
        yield from (("large", bytes(100_000)) for _ in range(1000))

    def reducer(key, values):
        yield key, sum(len(each) if key == "large" else 1 for each in values)

    tracemalloc.start()
    try:
        result = job(one, mapper, reducer, buffer=4 << 20, skip_errors=skip_errors)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert dict(result) == {"large": 10**8, "small": 5000}
    assert peak < 20 << 20


def test_a_combiner_spares_the_disk(one, job):
    def mapper(file):
        return ((n % 10, 1) for n in range(50_000))

    plain, combined = (job(one, mapper, total, combiner=each, buffer=64 << 10) for each in (None, total))
    assert list(plain) == list(combined) == [(key, 5000) for key in range(10)]
    assert combined.report.local_bytes * 100 < plain.report.local_bytes


def test_ranges_are_even_though_the_input_is_in_order_and_skewed(numbers, job):
    def mapper(file):
        first = int(file.id) * 500
        yield pa.table({"key": np.arange(first, first + 500) ** 3})

    sizes = [len(table) for table in job(numbers, mapper, by="key", reducers=4)]
    assert len(sizes) == 4 and max(sizes) < 6000  # of 20,000


def test_batches_of_objects_are_tables(numbers, job):
    def sums(table):
        yield table.group_by("size").aggregate([("n", "sum")]).rename_columns(["size", "n"])

    def mapper(files):
        assert files.column_names == ["id", "size", "data"] and len(files) <= 7
        return pa.table({"size": files["size"], "n": files["data"].cast(pa.string()).cast(pa.int64())})

    options = {"batch_size": 7, "inputs": ["size", "data"]}
    result = job(numbers, mapper, sums, combiner=sums, by="size", **options)
    assert pa.concat_tables(result).to_pydict() == {"size": [1, 2], "n": [45, 735]}
    assert pc.sum(pa.concat_tables(job(numbers, mapper, by=[], **options))["n"]).as_py() == 780


def failing_on_seven(file):
    count("calls")
    yield from by_remainder(file)
    yield "padding", bytes(5000)
    if file.id == "007":
        raise ZeroDivisionError("seven")


def test_a_mapper_that_raises_names_the_object(numbers, job):
    with pytest.raises(
        hr.JobFailed, match=r"(?s)object '007': ZeroDivisionError.*in failing_on_seven"
    ) as raised:
        job(numbers, failing_on_seven, total)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("buffer", [1024, None])
def test_a_skipped_object_leaves_no_output_and_no_counts(numbers, job, buffer):
    result = job(
        numbers,
        failing_on_seven,
        lambda key, values: [(key, len([*values]))],
        skip_errors=True,
        buffer=buffer,
    )
    assert dict(result) == {0: 14, 1: 12, 2: 13, "padding": 39}
    report = result.report
    assert (report.mapped, report.errors, report.counters) == (
        39,
        {"007": "ZeroDivisionError: seven"},
        {"calls": 39},
    )


def test_a_batch_that_fails_is_tried_singly(numbers, job):
    def mapper(files):
        yield "objects", len(files)
        assert "007" not in files["id"].to_pylist()

    with pytest.raises(hr.JobFailed, match="object '007'"):
        job(numbers, mapper, total, batch_size=8)
    assert dict(job(numbers, mapper, total, batch_size=8, skip_errors=True)) == {"objects": 39}


@pytest.mark.parametrize("left", [1, 5])
def test_the_last_bad_files_are_skipped(numbers, job, left):
    result = job(numbers, lambda file: file.sise, total, skip_errors=True, limit=left)
    assert (list(result), result.report.mapped, result.report.failed) == ([], 0, left)


def test_a_job_that_maps_nothing_replaces_nothing(numbers, job, warehouse):
    job(numbers, by_remainder, total, into="totals")
    with pytest.raises(hr.JobFailed, match="no object could be mapped"):
        job(numbers, lambda file: file.sise, total, skip_errors=True, limit=1, into="totals", mode="replace")
    assert len(warehouse["totals"]) == 3


@pytest.mark.parametrize("batch_size", [None, 3])
def test_objects_that_stop_matching_are_not_mapped(warehouse, job, batch_size):
    warehouse.execute("CREATE DataType notes (wanted Integer)")
    notes = warehouse["notes"]
    for n in range(12):
        notes.put({"wanted": 1}, id=f"{n:02}")
    seen = []

    def mapper(given):
        seen.append(given["id"].to_pylist() if batch_size else [given.id])
        warehouse.execute("UPDATE notes SET wanted = 0")
        return []

    report = job(notes, mapper, where="wanted = 1", splits=4, batch_size=batch_size).report
    assert sum(map(len, seen)) == report.mapped == 3  # the first split


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_mapper_that_hangs_times_out(numbers, job, batch_size):
    def mapper(given):
        ids = given["id"].to_pylist() if batch_size else [given.id]
        count("seen", len(ids))
        yield "objects", len(ids)
        if "002" in ids:
            time.sleep(600)

    options = {"limit": 4, "splits": 1, "timeout": 0.4, "batch_size": batch_size}
    result = job(numbers, mapper, total, skip_errors=True, **options)
    assert (list(result), result.report.counters) == ([("objects", 3)], {"seen": 3})
    assert result.report.errors == {"002": "Timeout: the call took more than 0.4 s"}
    with pytest.raises(hr.JobFailed, match="object '002': Timeout"):
        job(numbers, mapper, total, **options)


@pytest.mark.slow
def test_sorting_does_not_count_against_the_timeout(one, job):
    def slow(key, values):
        time.sleep(0.6)
        yield key, "".join(values)[:5]

    result = job(one, lambda file: [(0, "x" * 500)] * 2, slow, combiner=slow, buffer=1024, timeout=0.4)
    assert list(result) == [(0, "xxxxx")]


def test_skipping_every_object_fails_the_job(numbers, job):
    with pytest.raises(hr.JobFailed, match=r"(?s)no object could be mapped.*AttributeError"):
        job(numbers, lambda file: file.sise, total, skip_errors=True)


@pytest.mark.parametrize("role", ["reducer", "combiner"])
def test_a_reducer_that_raises_names_its_key(numbers, job, role):
    def picky(key, values):
        yield key, 1 // (key - 2)

    with pytest.raises(hr.JobFailed, match=f"the {role} failed on the key 2: ZeroDivisionError"):
        job(numbers, by_remainder, **{"reducer": total, role: picky})


@pytest.mark.parametrize(
    ("mapper", "options", "message"),
    [
        (lambda file: ("ab", "cd"), {}, "must yield .* returned"),
        (lambda file: None, {}, "must yield .* returned None"),
        (lambda file: ["ab"], {}, "must yield .* not 'ab'"),
        (lambda file: [(np.datetime64(1, "ns"), 1)], {}, "whole microseconds"),
        (lambda file: [((1, [2]), 1)], {}, r"a key is .* not \[2\]"),
        (lambda file: [(1, file["data"])], {}, r"blob.read\(\)"),
        (lambda file: sys.exit(), {}, "SystemExit"),
        (lambda file: [pa.table({"key": [1]})], {}, "needs by="),
        (lambda file: [(1, 1)] * 2, {"combiner": lambda key, values: [(2, 2)]}, "the key that it was given"),
        (lambda file: [(1, 1)], {"by": "key"}, "must yield Arrow tables"),
        (lambda file: pa.table({"other": [1]}), {"by": "key"}, "column named 'key'"),
        (lambda file: pa.table({"key": [[1]]}), {"by": "key"}, "holds list"),
        (lambda file: pa.table({"key": [1 if file.id < "020" else 1.0]}), {"by": "key"}, "double"),
    ],
)
def test_wrong_output_is_explained(numbers, job, mapper, options, message):
    with pytest.raises(hr.JobFailed, match=message):
        job(numbers, mapper, total, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reducer": "sum"}, "must be a function"),
        ({"reducer": None, "combiner": total}, "needs a reducer"),
        ({"reducer": None, "reducers": 2}, "with a reducer"),
        ({"reducers": 0}, "at least 1"),
        ({"partition": "ranges"}, "did you mean 'range'"),
        ({"buffer": 10}, "at least 1024"),
        ({"by": []}, "at least one key column"),
        ({"spill": "shared"}, "'shared:DIR'"),
        ({"spill": "/tmp"}, "'local:DIR'"),
        ({"spill": "local:s3://bucket"}, "mounted"),
        ({"output": "a", "into": "b"}, "one place"),
        ({"mode": "replace"}, "output= or into="),
        ({"into": "b", "mode": "append"}, "no mode named"),
        ({"into": "a b"}, "cannot name a collection"),
        ({"inputs": "sise"}, "did you mean 'size'"),
    ],
)
def test_wrong_options_are_refused(numbers, job, options, message):
    with pytest.raises(hr.HybridRayError, match=message):
        job(numbers, lambda file: pytest.fail("it ran"), **{"reducer": total} | options)


@pytest.mark.parametrize("mode", ["local", "shared"])
def test_the_configuration_gives_the_default_spill(numbers, warehouse, mode):
    (warehouse.path / "hybridray.toml").write_text(f'spill = "{mode}:scratch"')
    with hr.open(warehouse.path) as again:
        result = again["files"].map_reduce(
            lambda file: [(len(os.listdir(warehouse.path / "scratch")), 1)], total, in_process=True
        )
    assert list(result) == [(1, 40)]
    assert (result.report.local_bytes > 0, result.report.shared_bytes > 0) == (
        mode == "local",
        mode == "shared",
    )
    (warehouse.path / "hybridray.toml").write_text('spill = "shared"')
    with pytest.raises(hr.Invalid, match=r"hybridray\.toml.*shared:DIR"):
        hr.open(warehouse.path)


def test_a_node_that_is_silent_about_the_shared_folder_is_named(numbers, job, spill, monkeypatch):
    monkeypatch.setattr(OwnProcess, "ask_others", lambda *_: {"hung": Lost(""), "dead": Lost("")})
    monkeypatch.setattr(OwnProcess, "nodes", lambda _: {"hung": "c17"})
    with pytest.raises(hr.JobFailed, match=rf"^node hung \(c17\) did not answer .* {spill}\. Mount"):
        job(numbers, lambda file: pytest.fail("it ran"), total, spill=f"shared:{spill}")


@pytest.mark.parametrize(("deterministic", "again"), [(True, 1), (False, 0)])
def test_a_silent_nodes_maps_run_again_only_if_deterministic(
    one, job, monkeypatch, capsys, deterministic, again
):
    calls = []

    def mapper(file):
        calls.append(file.id)
        yield "key", 1

    monkeypatch.setattr(OwnProcess, "able_nodes", lambda slots: {slots.home, "other"})
    monkeypatch.setattr(OwnProcess, "silent_nodes", lambda slots: {slots.home: 1e9} if len(calls) < 2 else {})
    result = job(one, mapper, total, deterministic=deterministic, progress=True)
    assert (list(result), len(calls)) == ([("key", 1)], 1 + again)
    assert capsys.readouterr().err.count("does not answer; mapping its splits again") == again


def test_a_full_disk_is_named_and_a_rerun_completes(numbers, job, spill, monkeypatch):
    def full(descriptor, data, offset):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(hr.JobFailed, match=f"in {spill}: No space left"):
        patch.setattr(os, "pwrite", full)
        job(numbers, failing_on_seven, total, buffer=1024, skip_errors=True)
    assert list(job(numbers, by_remainder, total)) == TOTALS


@pytest.mark.parametrize(
    "damage", [os.unlink, lambda path: os.truncate(path, 5), lambda path: path.write_bytes(bytes(9999))]
)
def test_a_damaged_spill_file_is_mapped_again_even_if_the_reducer_hides_it(numbers, job, spill, damage):
    damaged = []

    def mapper(file):
        count("mapped")
        return [(n, 1) for n in range(30)]

    def reducer(key, values):
        if not damaged:
            damaged.append(max(spill.glob("*/*"), key=lambda path: path.stat().st_size))
            damage(damaged[0])
        try:
            yield key, sum(values)
        except Exception:
            yield key, "hidden"

    result = job(numbers, mapper, reducer, splits=2, buffer=1024, limit=4)
    assert list(result) == [(n, 4) for n in range(30)]
    assert (result.report.maps_rerun, result.report.counters) == (1, {"mapped": 4})


@pytest.mark.parametrize("partition", ["range", "hash"])
def test_all_reducers_see_one_version_of_a_map_that_is_not_deterministic(numbers, job, spill, partition):
    calls, lost = [], []

    def mapper(file):
        calls.append(file.id)
        yield (-len(calls) if lost else len(calls)), file.id

    def reducer(key, ids):
        if not lost:
            lost.extend(spill.glob("*/*"))
        yield from ((id, None) for id in ids)

    def lose_the_maps(written):
        for file in lost:
            file.unlink(missing_ok=True)

    with pytest.MonkeyPatch.context() as patch:
        take = Caller.take
        patch.setattr(Caller, "take", lambda *given: lose_the_maps(take(*given)))
        result = job(numbers, mapper, reducer, splits=1, reducers=4, partition=partition, deterministic=False)
    assert (sorted(id for id, _ in result), result.report.maps_rerun) == ([f"{n:03}" for n in range(40)], 1)


def test_a_store_outage_is_not_the_objects_fault(stored, job, monkeypatch):
    from hybridray.stores.packs import PackStore

    files, faults, read = (
        stored({"a": bytes(9000), "b": bytes(8000)}),
        [hr.Unavailable("away")] * 2,
        PackStore.read,
    )

    def flaky(*arguments):
        if faults:
            raise faults.pop()
        return read(*arguments)

    def mapper(file):
        try:
            yield "bytes", len(file["data"].read())
        except OSError:
            yield "bytes", 0

    monkeypatch.setattr(PackStore, "read", flaky)
    monkeypatch.setattr(outages, "LONGEST_PAUSE", 0)
    assert list(job(files, mapper, total, skip_errors=True, splits=1)) == [("bytes", 17_000)]


def test_ctrl_c_leaves_no_files(numbers, job, tmp_path):
    def reducer(key, values):
        yield key, 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job(numbers, by_remainder, reducer, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


KILLED = """
import os, sys, hybridray as hr
from hybridray.objects.guards import lease
lease.TERM_SECONDS = 1000
def reducer(key, values):
    os._exit(9 + ("pyarrow" in sys.modules) + 2 * ("ray" in sys.modules))
hr.open(sys.argv[1])["files"].map_reduce(lambda file: [(1, 1)], reducer, in_process=True, **eval(sys.argv[2]))
"""


@pytest.mark.slow
def test_a_killed_drivers_files_go_once_its_lease_has_expired(numbers, warehouse, job, tmp_path, monkeypatch):
    from hybridray.model import cells

    left, out = tmp_path / "left", tmp_path / "out"
    for options, status in (
        ({"spill": f"local:{left}"}, 9),
        ({"spill": f"shared:{left}", "output": str(out)}, 10),
    ):
        assert (
            subprocess.run([sys.executable, "-c", KILLED, warehouse.path, repr(options)]).returncode == status
        )
    job(numbers, by_remainder)
    assert (len(os.listdir(left)), len(os.listdir(out))) == (2, 1)
    later = cells.now() + (1001 + 86_400) * 10**6
    monkeypatch.setattr(cells, "now", lambda: later)
    job(numbers, by_remainder)
    assert os.listdir(left) == os.listdir(out) == []
