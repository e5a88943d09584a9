"""A job that goes by the last one's record does and reports what a survey of all objects would."""

import random
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress

import apsw
import pytest

import hybridray as hr
from hybridray.derive import extract, results, task
from hybridray.derive.calls import SingleCalls
from hybridray.derive.stage import ExtractStage
from hybridray.engine.slots import OwnProcess
from hybridray.model import cells
from hybridray.objects.read import pages
from hybridray.planning import last_run, roster
from hybridray.planning.planner import Request
from hybridray.planning.selection import Goal
from tests.derive.numbered import counts

COUNT = 60
JOB = {"inputs": "n", "in_process": True, "progress": False}


def twice(n):
    return 2 * n


def inverse(n):
    return 1 / (n % 13)


def negative(n):
    return -n


@pytest.fixture(autouse=True)
def small_rosters(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_OBJECTS", 8)
    monkeypatch.setattr(roster, "BLOCK_OBJECTS", 8)
    monkeypatch.setattr(roster, "LEAST_OBJECTS", 4)
    monkeypatch.setattr(last_run, "SCAN_SHARE", 1)


@pytest.fixture
def sifted(monkeypatch):
    """The ids that jobs have looked at."""
    ids, real = set(), Goal.sift
    monkeypatch.setattr(
        Goal, "sift", lambda goal, page, *rest: ids.update(page.ids) or real(goal, page, *rest)
    )
    return ids


@pytest.fixture
def calls(monkeypatch):
    """Of each output, by the arguments."""
    made, real = Counter(), SingleCalls.take

    def take(self, item):
        made.update([(self.name, *item[1])] if item[0][2] else [])
        real(self, item)

    monkeypatch.setattr(SingleCalls, "take", take)
    return made


def filled(warehouse):
    warehouse.execute("CREATE DataType items (name String, n Integer, tag String) KEY (name)")
    rows = ", ".join(f"('{n:02}', {n}, '{'ab'[n % 2]}')" for n in range(COUNT))
    warehouse.execute(f"INSERT INTO items (name, n, tag) VALUES {rows}")
    return warehouse["items"]


@pytest.fixture
def items(warehouse, sifted, calls):
    """With `twice` computed."""
    items = filled(warehouse)
    assert items.extract("twice", twice, **JOB).computed == COUNT
    sifted.clear()
    calls.clear()
    return items


def after_the_slots(monkeypatch, action):
    real = ExtractStage.run
    monkeypatch.setattr(ExtractStage, "run", lambda *given: (real(*given), action()))


def test_the_first_run_after_the_first_looks_only_at_what_changed(items, sifted):
    items.put({"name": "new", "n": 100})
    items.put({"name": "05", "n": None})
    items.put({"name": "06", "tag": "another feature"})
    items.delete("07")
    assert counts(items.extract("twice", twice, **JOB)) == (1, COUNT - 2, 1, 0)
    assert {b"new", b"05"} <= sifted <= {b"new", b"05", b"06"}
    sifted.clear()
    assert counts(items.extract("twice", twice, **JOB)) == (0, COUNT - 1, 1, 0)
    assert not sifted


def test_a_new_object_takes_the_result_of_an_identical_old_one(items, sifted, calls):
    items.put({"name": "new", "n": 41})
    assert items.extract("twice", twice, **JOB).computed == 1
    assert (items.get("new")["twice"], calls, sifted) == (82, {}, {b"new", b"41"})


def test_a_limit_leaves_the_objects_after_it_as_they_stand(items):
    items.extract("inverse", inverse, **JOB)
    for name in "01", "02":
        items.put({"name": name, "n": 100 + int(name)})
    assert counts(items.extract("inverse", inverse, limit=1, **JOB)) == (1, 0, 0, 1)
    assert counts(items.extract("inverse", inverse, **JOB)) == (1, COUNT - 6, 0, 5)


def test_a_run_with_nothing_to_do_leaves_a_record_too(warehouse, items, sifted, without_ray):
    shutil.rmtree(warehouse.path / "cache")
    for looked_at in COUNT, 0:
        sifted.clear()
        assert counts(items.extract("twice", twice, inputs="n")) == (0, COUNT, 0, 0)
        assert len(sifted) == looked_at


def test_the_writes_of_workers_count_as_the_jobs_own(warehouse, sifted, without_ray):
    items = filled(warehouse)
    assert items.extract("n2", abs, inputs="n").computed == COUNT
    sifted.clear()
    assert (items.extract("n2", abs, inputs="n").up_to_date, sifted) == (COUNT, set())


@pytest.mark.slow
def test_a_filter_is_known_again_in_another_process(warehouse, items, sifted):
    where = "tag IN ('a', 'c', 'd', 'e', 'f')"
    assert items.extract("n2", abs, where=where, **JOB).computed == COUNT // 2
    program = f"""
import hybridray as hr
from hybridray.planning.selection import Goal
Goal.sift = None
print(hr.open({str(warehouse.path)!r})["items"].extract("n2", abs, where={where!r}, **{JOB}).up_to_date)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{COUNT // 2}\n"


def test_files_that_a_built_in_passes_over_stay_counted(stored, sifted):
    files = stored({f"{n}.txt": b"text %d" % n for n in range(10)})
    files.extract("phash", hr.features.phash, in_process=True)
    files.put({"path": "3.txt", "mime": "image/png"})
    sifted.clear()
    assert counts(files.extract("phash", hr.features.phash, in_process=True)) == (0, 0, 9, 1)
    assert sifted == {b"3.txt"}


def test_a_damaged_file_costs_only_time(warehouse, items):
    for n in range(len(list(warehouse.path.glob("cache/*/*")))):
        with suppress(IndexError), sorted(warehouse.path.glob("cache/*/*"))[n].open("r+b") as file:
            file.write(b"\1\2\3")
        items.put({"name": f"{n:02}", "n": 100 + n})
        assert counts(items.extract("twice", twice, **JOB)) == (1, COUNT - 1, 0, 0)


def test_a_deleted_id_leaves_at_a_compact_during_the_job(warehouse, items, monkeypatch):
    items.put({"name": "secret", "n": 100})
    after_the_slots(monkeypatch, lambda: (items.delete("secret"), warehouse.compact()))
    items.extract("twice", twice, **JOB)
    assert not [path for path in warehouse.path.glob("cache/*/*") if b"secret" in path.read_bytes()]


@pytest.mark.parametrize("name", ["twice", "new"])
def test_a_deleted_id_leaves_at_a_compact_during_the_survey(warehouse, items, monkeypatch, name):
    items.put({"name": "0 secret", "n": 100})
    real = roster.RosterWriter.add

    def add(writer, page, *rest):
        if b"0 secret" in page.ids:
            items.delete("0 secret")
            warehouse.compact()
        real(writer, page, *rest)

    monkeypatch.setattr(roster.RosterWriter, "add", add)
    monkeypatch.setattr(last_run, "FOLLOW_SECONDS", 0)
    items.extract(name, twice, force=True, **JOB)
    assert not [path for path in warehouse.path.glob("cache/*/*") if b"secret" in path.read_bytes()]


def test_an_input_whose_name_another_had_during_the_job_is_looked_at_again(warehouse, items, monkeypatch):
    def swap():
        for old, new in ("n", "spare"), ("m", "n"), ("spare", "m"):
            warehouse.execute(f"ALTER DataType items RENAME {old} TO {new}")

    warehouse.execute("ALTER DataType items ADD m Integer")
    items.put({"name": "new", "n": 100, "m": 7})
    with monkeypatch.context() as patch:
        real = ExtractStage.run
        patch.setattr(ExtractStage, "run", lambda *given: (swap(), real(*given)))
        items.extract("twice", twice, **JOB)
    swap()
    items.extract("twice", twice, **JOB)
    assert items.get("new")["twice"] == 200


def test_many_changes_are_left_to_the_planner(items, sifted, monkeypatch):
    """The driver would hold them all, and look each up before the first call."""
    monkeypatch.setattr(last_run, "MOST_DOUBTED", 2)
    for n in range(3):
        items.put({"name": f"new {n}", "n": 100 + n})
    assert counts(items.extract("twice", twice, **JOB)) == (3, COUNT, 0, 0)
    assert len(sifted) == COUNT + 3


def test_the_search_for_an_identical_object_ends_at_the_first(items, monkeypatch):
    items.extract("length", len, **JOB | {"inputs": "tag"})
    items.put({"name": "new", "tag": "b"})
    read, real = set(), roster.Roster._rows
    monkeypatch.setattr(roster.Roster, "_rows", lambda own, block: read.add(block.first) or real(own, block))
    assert counts(items.extract("length", len, **JOB | {"inputs": "tag"})) == (1, COUNT, 0, 0)
    assert len(read) == 2  # its block, and the new object's


def test_results_that_the_metastore_loses_during_the_job_are_computed_again(items, monkeypatch):
    items.put({"name": "new", "n": 100})
    with monkeypatch.context() as patch:
        patch.setattr("hybridray.objects.write.writer.Writer.commit", lambda *_: set())
        assert items.extract("twice", twice, **JOB).computed == 1
    assert counts(items.extract("twice", twice, **JOB)) == (1, COUNT, 0, 0)


@pytest.mark.parametrize(
    ("reader", "restorer"),
    [((extract.JobRun, "_work"), (task.TaskRun, "run")), ((task.TaskRun, "run"), (SingleCalls, "take"))],
)
@pytest.mark.parametrize("value", [None, 1000])
def test_a_write_that_the_job_reads_and_a_restore_then_undoes_is_noticed(
    warehouse, monkeypatch, reader, restorer, value
):
    items, saved = filled(warehouse), apsw.Connection(":memory:")

    def save_and_write():
        items.put({"name": "06", "tag": "so that the lease is saved too"})
        with saved.backup("main", live, "main") as copy:
            copy.step()
        items.put({"name": "05", "n": value})

    def restore():
        with live.backup("main", saved, "main") as copy:
            copy.step()

    def before_the_first(owner, name, action):
        real, actions = getattr(owner, name), [action]
        patch.setattr(owner, name, lambda *given: (actions and actions.pop()(), real(*given))[1])

    with (
        closing(apsw.Connection(str(warehouse.path / "metastore.sqlite"))) as live,
        monkeypatch.context() as patch,
    ):
        before_the_first(*reader, save_and_write)
        before_the_first(*restorer, restore)
        items.extract("twice", twice, splits=1, **JOB)
    items.extract("twice", twice, **JOB)
    assert items["05"]["twice"] == 10


def test_only_the_latest_jobs_keep_their_records(warehouse, items, monkeypatch):
    monkeypatch.setattr(last_run, "KEPT_JOBS", 2)
    for prefix in "012":
        items.extract("twice", twice, prefix=prefix, **JOB)
    assert len(list(warehouse.path.glob("cache/*.job-*"))) == 2


def test_only_a_selective_filter_finds_its_objects_in_column_files(warehouse, items, monkeypatch):
    monkeypatch.setattr("hybridray.columns.parts.WHOLE_OBJECTS", 2)
    assert items.extract("most", abs, where="n > 1", **JOB).computed == COUNT - 2
    assert all(path.suffix for path in warehouse.path.glob("cache/*"))
    assert items.extract("few", abs, where="n = 21 OR n = 44", **JOB).computed == 2
    read, real = set(), pages.Pages._page
    monkeypatch.setattr(
        pages.Pages, "_page", lambda own, ids, *rest: read.update(ids) or real(own, ids, *rest)
    )
    assert items.extract("more", abs, where="n = 22 OR n = 45", **JOB).computed == 2
    assert {id for id in read if id > b"20"} == {b"22", b"45"}


def test_a_filter_that_turns_selective_midway_loses_no_object(items):
    assert items.extract("n2", abs, where="n < 17 OR n > 50", **JOB).computed == 17 + 9


class Twins:
    """Two warehouses that are treated alike. The second keeps no records."""

    def __init__(self, folder, monkeypatch, calls, seed):
        self.random, self._monkeypatch, self._calls = random.Random(seed), monkeypatch, calls
        self.warehouses = [hr.open(folder / name, create=True) for name in ("kept", "plain")]
        self._later, now = 0, cells.now
        monkeypatch.setattr(cells, "now", lambda: now() + self._later)
        self.both(filled)
        self.copy()

    def both(self, action):
        outcomes = []
        for warehouse, keeps in zip(self.warehouses, (True, False), strict=True):
            self._calls.clear()
            with self._monkeypatch.context() as patch:
                if not keeps:
                    patch.setattr(last_run, "_can_be_recorded", lambda _: False)
                try:
                    outcomes.append((action(warehouse), dict(self._calls)))
                except (hr.errors.HybridRayError, KeyboardInterrupt) as error:
                    outcomes.append(type(error))
        return outcomes

    def write(self):
        """Gives one, to be made in each warehouse."""
        pick, name = self.random.choice, f"{self.random.randrange(COUNT + 15):02}"
        n = self.random.randrange(COUNT + 15)
        values = pick([{"n": n}, {"n": n}, {"n": None}, {"tag": pick("ab")}, None])
        if values is None:
            return lambda warehouse: warehouse.execute(f"DELETE FROM items WHERE name = '{name}'") and None
        return lambda warehouse: warehouse["items"].put({"name": name, **values})

    def job(self, kind):
        pick, chance = self.random.choice, self.random.random
        names, inputs, scope = kind
        functions = {name: negative if chance() < 0.06 else FUNCTIONS[name] for name in names}
        options = {**JOB, "inputs": inputs, "if_changed": pick(["recompute", "keep"]), **scope}
        if chance() < 0.3:
            options |= pick([{"limit": 1}, {"limit": 3}, {"force": True}, {"retry_errors": True}])
        before, after = (self.write() if chance() < 0.15 else id for _ in range(2))
        is_killed, real = chance() < 0.08, ExtractStage.run

        def run(warehouse, stage, driver):
            before(warehouse)
            real(stage, driver)
            after(warehouse)
            if is_killed:
                raise KeyboardInterrupt

        def extract(warehouse):
            with self._monkeypatch.context() as patch:
                patch.setattr(ExtractStage, "run", lambda *given: run(warehouse, *given))
                reports = warehouse["items"].extract_all(functions, **options)
            results = [[each.id, *map(each.get, names)] for each in warehouse["items"].scan(list(names))]
            return [(counts(report), report.errors) for report in reports.values()], results

        return extract

    def let_time_pass(self):
        self._later += 40 * 10**6

    def copy(self):
        self._reopen(lambda path: shutil.copytree(path, f"{path}-copy", dirs_exist_ok=True))

    def restore(self):
        """The cache stays as it is."""
        self._reopen(lambda path: shutil.copy(f"{path}-copy/metastore.sqlite", path))

    def _reopen(self, action):
        for n, warehouse in enumerate(self.warehouses):
            warehouse.close()
            action(warehouse.path)
            self.warehouses[n] = hr.open(warehouse.path)


FUNCTIONS = {"twice": twice, "inverse": inverse, "second": inverse}
SCOPES = [
    {},
    {"prefix": "1"},
    {"where": "tag = 'a'"},
    {"where": "twice IS NULL"},
    {"where": "n IS NULL OR n > 9"},
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_jobs_agree_with_a_survey_of_all(tmp_path, monkeypatch, calls, seed):
    twins, narrowed, real = Twins(tmp_path, monkeypatch, calls, seed), [], last_run.LastRun._narrow
    monkeypatch.setattr(last_run.LastRun, "_narrow", lambda *given: narrowed.append(real(*given)))
    monkeypatch.setattr(last_run, "FOLLOW_SECONDS", 0 if seed % 2 else 1000)
    pick = twins.random.choice
    kinds = [(("twice",), "n", {}), (("second",), "twice", {}), (("twice", "inverse"), "n", {})]
    kinds += [((pick(["twice", "inverse"]),), "n", SCOPES[seed % 4 + 1])]
    if seed % 3 == 1:
        twins.both(lambda warehouse: warehouse.execute("ALTER DataType items ALTER n TTL 100 SECONDS"))
    for step in range(90):
        if (chance := twins.random.random()) < 0.08:
            pick([twins.copy, twins.restore, twins.let_time_pass])()
        else:
            kept, plain = twins.both(twins.write() if chance < 0.5 else twins.job(pick(kinds)))
            assert kept == plain, step
    assert len(narrowed) > 5
    twins.both(hr.Warehouse.close)


def test_a_job_of_very_many_slots_commits_seldom_and_leaves_no_record(warehouse, sifted, monkeypatch):
    items, stored, store = filled(warehouse), [], results.Results._store
    monkeypatch.setattr(OwnProcess, "size", lambda slots: (10**6, 10**12))
    monkeypatch.setattr(extract, "Request", lambda selection, *_: Request(selection, "kr", 1, 1))
    monkeypatch.setattr(results, "COMMIT_SECONDS", 1e-6)
    monkeypatch.setattr(task, "Continuity", None)
    monkeypatch.setattr(results.Results, "_store", lambda *given: stored.append(store(*given)))
    assert (items.extract("twice", twice, **JOB).computed, len(stored)) == (COUNT, 1)
    sifted.clear()
    assert (items.extract("twice", twice, **JOB).up_to_date, len(sifted)) == (COUNT, COUNT)
