"""With shared spill, a job that is run again after a kill takes the finished maps that still hold."""

import importlib
import os
import random
import shutil
import signal
import sqlite3
import stat
import sys
from argparse import Namespace
from collections import Counter, namedtuple
from functools import partial
from pathlib import Path

import pytest

import hybridray as hr
from hybridray.engine.slots import OwnProcess
from hybridray.mapreduce import count, mapping
from hybridray.mapreduce.kept import named_inputs
from hybridray.mapreduce.shuffle.leftovers import KEPT_SECONDS
from hybridray.model import cells
from hybridray.objects.guards.lease import TERM_SECONDS
from tests.kills import killed_at

TOTALS = [(0, 273), (1, 247), (2, 260)]


def by_remainder(file):
    count("mapped")
    yield (number := int(file["data"].read())) % 3, number


def total(key, values):
    yield key, sum(values)


def totals(numbers):
    return sorted(sum((Counter({n % 3: n}) for n in numbers), Counter()).items())


class Jobs:
    """Runs of 4 maps with 10 objects each."""

    def __init__(self, warehouse, spill, monkeypatch):
        self.warehouse, self.spill, self._monkeypatch = warehouse, spill, monkeypatch
        self.mapped = []
        call = mapping._Run._map
        monkeypatch.setattr(mapping._Run, "_map", lambda *given: self.mapped.append(given[2]) or call(*given))

    def run(self, mapper=by_remainder, reducer=total, **options):
        self.mapped.clear()
        usual = {"in_process": True, "progress": False, "spill": f"shared:{self.spill}", "splits": 4}
        return self.warehouse["files"].map_reduce(mapper, reducer, **usual | {"strategy": "kr"} | options)

    def killed(self, *functions, after=3, **options):
        """It is killed once so many maps are done."""

        def in_child():
            self.warehouse, run, done = hr.open(self.warehouse.path), mapping.Mapping.run, []

            def run_and_die(*given):
                done.append(run(*given))
                if len(done) == after:
                    os.kill(os.getpid(), signal.SIGKILL)
                return done[-1]

            mapping.Mapping.run = run_and_die
            self.run(*functions, **options)

        assert killed_at(0, in_child)

    def wait(self, seconds):
        now = cells.now
        self._monkeypatch.setattr(cells, "now", lambda: now() + seconds * 10**6)

    def left(self):
        return len(os.listdir(self.spill))


@pytest.fixture
def jobs(numbers, warehouse, tmp_path, monkeypatch):
    return Jobs(warehouse, tmp_path / "shared", monkeypatch)


@pytest.mark.parametrize("splits", [1, 7])
def test_only_the_rest_is_mapped_however_the_job_is_split_now(jobs, splits):
    jobs.killed()
    result = jobs.run(splits=splits)
    assert (list(result), result.report.maps_kept, len(jobs.mapped)) == (TOTALS, 3, 10)
    assert (result.report.mapped, result.report.counters) == (40, {"mapped": 40})
    assert jobs.run().report.maps_kept == 0  # one run has succeeded with them


def test_maps_outlast_a_second_kill_and_count_once(jobs):
    jobs.killed(after=2)
    jobs.killed(after=3, splits=8)
    result = jobs.run()
    assert (list(result), result.report.maps_kept, len(jobs.mapped)) == (TOTALS, 3, 15)


def test_hashed_maps_suit_a_cluster_of_another_size(jobs, monkeypatch):
    def each_key(file):
        return [(key, 1) for key in range(50)]

    jobs.killed(each_key, partition="hash")
    monkeypatch.setattr(OwnProcess, "size", lambda _: (1, 7))
    result = jobs.run(each_key, partition="hash")
    assert (sorted(result), result.report.maps_kept) == ([(key, 40) for key in range(50)], 3)


@pytest.mark.slow
def test_tables_map_only_jobs_and_classes_of_the_users_are_kept_too(jobs):
    Size = namedtuple("Size", "bytes")

    def sizes(file):
        yield 0, Size(file["size"])

    def own_total(key, values):
        yield key, sum(each.bytes for each in values if isinstance(each, Size))

    tables = {"by": "size", "batch_size": 4}
    for functions, options in (
        ((sizes, own_total), {}),
        ((by_remainder, None), {}),
        ((lambda files: [files], None), tables),
    ):
        quiet = sorted(map(str, jobs.run(*functions, **options)))
        jobs.killed(*functions, **options)
        result = jobs.run(*functions, **options)
        assert (sorted(map(str, result)), result.report.maps_kept) == (quiet, 3)


def test_a_map_whose_objects_have_changed_is_done_again(jobs, numbers):
    jobs.killed(after=4)
    numbers.put({"data": b"300"}, id="003")
    numbers.delete("015")
    numbers.put({"data": b"77", "path": "025 and a half"})
    result = jobs.run()
    assert (list(result), result.report.maps_kept) == (totals({*range(40), 300, 77} - {3, 15}), 2)
    assert len(jobs.mapped) == 10 + 9 + 1


def test_a_map_is_not_kept_once_an_object_has_left_the_filter_or_the_limit(jobs, numbers, warehouse):
    warehouse.execute("ALTER DataType files ADD hidden Integer")
    chosen = {"where": "hidden IS NULL", "inputs": "data"}
    jobs.killed(after=4, **chosen)
    numbers.put({"hidden": 1}, id="039")
    result = jobs.run(**chosen)
    assert (list(result), result.report.maps_kept) == (totals(range(39)), 3)

    jobs.killed(after=4, limit=20)
    numbers.put({"data": b"100", "path": "0"})
    result = jobs.run(limit=20)
    assert (list(result), result.report.maps_kept) == (totals([100, *range(19)]), 3)


@pytest.mark.slow
def test_another_job_takes_no_map_and_removes_none(jobs):
    jobs.killed()
    jobs.wait(2 * TERM_SECONDS)
    changes = {"mapper": lambda file: list(by_remainder(file)), "combiner": total, "partition": "hash"}
    changes |= {"reducers": 2, "inputs": "data", "prefix": "0", "skip_errors": True, "deterministic": False}
    for option, value in changes.items():
        result = jobs.run(**{option: value})
        assert (sorted(result), result.report.maps_kept) == (TOTALS, 0), option
    assert jobs.run(reducer=lambda key, values: [(key, max(values))]).report.maps_kept == 3
    assert jobs.left() == 0


def test_an_edited_helper_module_or_variable_is_another_job(jobs, tmp_path, monkeypatch):
    (source := tmp_path / "weights.py").write_text(
        "import os\nNAME = 'W'\ndef weight(): return int(os.getenv(NAME))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "weights", helper := importlib.import_module("weights"))
    monkeypatch.setenv("W", "1")

    def mapper(file):
        yield 0, helper.weight()

    jobs.killed(mapper)
    monkeypatch.setenv("W", "2")
    assert list(jobs.run(mapper)) == [(0, 80)]
    jobs.killed(mapper)
    source.write_text("def weight(): return 3")
    importlib.reload(helper)
    assert list(jobs.run(mapper)) == [(0, 120)]


@pytest.mark.slow
def test_an_edited_file_that_the_mapper_names_is_another_job(jobs, tmp_path, monkeypatch):
    (folder := tmp_path / "settings").mkdir()
    weight, arguments = folder / "weight", Namespace(variable="WEIGHT")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEIGHT", str(weight))

    def weighed(file, path):
        return [(0, int(Path(path).read_text()))]

    for mapper in (
        lambda file: weighed(file, "settings/weight"),
        lambda file: weighed(file, folder / "weight"),
        lambda file: weighed(file, os.environ[arguments.variable]),
        partial(weighed, path=weight),
    ):
        weight.write_text("1")
        jobs.killed(mapper)
        weight.write_text("2")
        assert list(jobs.run(mapper)) == [(0, 80)]
    weight.write_text("1")
    assert jobs.run(mapper).report.maps_kept == 3

    monkeypatch.setattr(named_inputs, "LARGEST_HASHED", 0)
    jobs.killed(mapper)
    weight.write_text("10")
    assert list(jobs.run(mapper)) == [(0, 400)]


@pytest.mark.slow
def test_a_mapper_that_uses_chance_the_clock_or_a_connection_keeps_nothing(jobs):
    import time
    from datetime import date
    from random import choice

    seeded, connection = random.Random(1), sqlite3.connect(":memory:")
    for mapper in (
        lambda file: [(0, random.getrandbits(1))],
        lambda file: [(0, choice([1, 2]))],
        lambda file: [(0, seeded.getrandbits(1))],
        lambda file: [(date.today(), 1)],
        lambda file: [(0, time.time())],
        lambda file: [(0, connection.total_changes)],
    ):
        jobs.killed(mapper)
        assert jobs.run(mapper).report.maps_kept == 0
    connection.close()


def flip(path):
    path.write_bytes((data := path.read_bytes())[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize("reducer", [total, None])
@pytest.mark.parametrize("suffix", ["", ".map"])
def test_a_damaged_map_is_done_again(jobs, suffix, reducer):
    jobs.killed(by_remainder, reducer, after=4)
    damages = os.unlink, flip, lambda path: os.truncate(path, 5)
    for damage, manifest in zip(damages, list(jobs.spill.glob("*/*.map")), strict=False):
        damage(manifest.with_suffix(suffix))
    result = jobs.run(by_remainder, reducer)
    assert sorted(result) == (TOTALS if reducer else sorted((n % 3, n) for n in range(40)))
    assert (result.report.maps_kept, result.report.counters) == (1, {"mapped": 40})


def test_an_object_that_was_skipped_gets_another_try(jobs, tmp_path):
    def mapper(file):
        if file.id == "001":
            (tmp_path / "mended").stat()
        return by_remainder(file)

    jobs.killed(mapper, after=4, skip_errors=True)
    (tmp_path / "mended").touch()
    result = jobs.run(mapper, skip_errors=True)
    assert (list(result), result.report.maps_kept, result.report.errors) == (TOTALS, 3, {})


def test_the_same_job_twice_at_once_harms_neither(jobs):
    inner = []

    def reducer(key, values):
        if not inner:
            inner.append(jobs.run())
        return total(key, values)

    outer = jobs.run(reducer=reducer)
    assert (list(outer), list(inner[0]), outer.report.maps_rerun, jobs.left()) == (TOTALS, TOTALS, 0, 0)


def test_a_job_goes_on_when_the_run_whose_maps_it_took_is_removed(jobs):
    jobs.killed()
    (earlier,) = jobs.spill.iterdir()
    result = jobs.run(reducer=lambda key, values: shutil.rmtree(earlier, True) or total(key, values))
    assert (list(result), result.report.maps_kept, result.report.maps_rerun) == (TOTALS, 3, 0)


def test_two_attempts_at_one_map_count_once(jobs, monkeypatch):
    with monkeypatch.context() as patch:
        run = mapping.Mapping.run
        patch.setattr(mapping.Mapping, "run", lambda *given: (run(*given), run(*given))[0])
        jobs.killed()
        assert len(list(jobs.spill.glob("*/*.map"))) == 6
        result = jobs.run()
    assert (list(result), result.report.maps_kept) == (TOTALS, 3)


def test_an_interrupted_job_keeps_its_maps_and_a_failed_one_does_not(jobs):
    def raising(error):
        def reducer(key, values):
            raise error

        return reducer

    with pytest.raises(KeyboardInterrupt):
        jobs.run(reducer=raising(KeyboardInterrupt))
    with pytest.raises(hr.JobFailed):
        jobs.run(reducer=raising(ValueError))
    assert jobs.left() == 1
    result = jobs.run()
    assert (list(result), result.report.maps_kept, jobs.left()) == (TOTALS, 4, 0)


def test_kept_maps_are_private_and_go_after_a_day_or_with_compact(jobs, warehouse):
    jobs.killed()
    files = [path for path in jobs.spill.rglob("*") if path.name != "proof"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o700, 0o600}
    jobs.wait(TERM_SECONDS + KEPT_SECONDS + 1)
    assert (jobs.run().report.maps_kept, jobs.left()) == (0, 0)

    jobs.killed()
    warehouse.compact(grace=0, progress=False)
    assert jobs.left() == 1  # for all that is known, the job still runs
    jobs.wait(TERM_SECONDS + 1)
    away = jobs.spill.rename(jobs.spill.with_name("away"))  # as on a host that does not mount it
    warehouse.compact(grace=0, progress=False)
    away.rename(jobs.spill)
    warehouse.compact(grace=0, progress=False)
    assert jobs.left() == 0
