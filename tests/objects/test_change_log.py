"""The change log may name too much, and never too little."""

import random
import shutil
from contextlib import closing, suppress
from contextvars import Context
from itertools import count

import apsw
import pytest

import hybridray as hr
from hybridray.model import cells
from hybridray.objects.change_log import folding, layout, open_entries, writing
from hybridray.objects.change_log.reading import ChangeLog, Recent
from hybridray.objects.guards.lease import LEASES
from hybridray.objects.own_collections import WRITERS, Span
from hybridray.stores.metastore import Metastore
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from hybridray.upkeep.whole_objects import read_page

THINGS = "CREATE DataType things (n Integer, tags Map<Integer>, note String VERSIONS 2, data Blob)"


class Killed(BaseException):
    pass


def wait(monkeypatch, seconds):
    monkeypatch.setattr(cells, "now", lambda now=cells.now: now() + seconds * 10**6)


def log_of(warehouse, name="things"):
    return ChangeLog(warehouse._storage.metastore, warehouse._storage.data_type(name))


def stored(warehouse, feature):
    pages = Span("things", feature).pages(warehouse._storage.metastore)
    return [cell for page in pages for cell in page]


def end_leases(warehouse):
    metastore = warehouse._storage.metastore
    for page in Span(*LEASES).pages(metastore):
        metastore.write(LEASES[0], {LEASES[1]: [(id, b"", None) for id, _, _ in page]})


class Follower:
    """Keeps a copy of the live cells of `things`, as a reader of the log does."""

    def __init__(self):
        self.objects, self.position, self.patches = {}, None, 0

    def check(self, warehouse):
        log = log_of(warehouse)
        changes = log.since(self.position)
        page, _ = read_page(
            warehouse._storage.metastore, warehouse._storage.data_type("things"), b"", None, 999
        )
        truth = {
            id: {key: whole[key] for key in whole if key[0] != "_head"} for id, whole in page.items() if whole
        }
        if (ids := changes.ids()) is not None:
            self.patches += 1
            assert {id for id in {*truth, *self.objects} if truth.get(id) != self.objects.get(id)} <= set(ids)
        self.objects, self.position = truth, log.after_reading(changes.position)


def change_at_random(warehouse, choices):
    things, id, number = warehouse["things"], f"object-{choices.randrange(30)}", choices.randrange(99)
    actions = {
        lambda: things.put({"n": number, "note": str(number)}, id): 6,
        lambda: things.put({"data": bytes(3000 + number), "tags": {f"t{number % 3}": number}}, id): 6,
        lambda: things.put({"n": None, "tags": None}, id): 2,
        lambda: things.increment(id, "n"): 4,
        lambda: things.delete(id): 3,
        lambda: warehouse.execute(f"UPDATE things SET n = {number} WHERE n > 20"): 3,
        lambda: things.extract("next", lambda n: n + 1, inputs="n", in_process=True, progress=False): 1,
        lambda: warehouse.compact(grace=0, waste=0): 0.5,
    }
    with suppress(hr.NotFound):
        choices.choices(list(actions), list(actions.values()))[0]()


@pytest.fixture
def short_log(monkeypatch):
    """Folds often, and soon forgets."""
    monkeypatch.setattr(writing, "TEND_EVERY", 2)
    monkeypatch.setattr(folding, "MOST_PENDING", 3)
    monkeypatch.setattr(folding, "MOST_LISTED", 400)
    monkeypatch.setattr(layout, "RING", 6)
    monkeypatch.setattr(layout, "INLINE_BYTES", 20)


@pytest.fixture
def no_transactions(monkeypatch):
    """As a plug-in of contract 1, which writes one object at a time."""

    def write(self, collection, cells, heads=None):
        refused = set()
        for id in sorted({id for some in cells.values() for id, _, _ in some}):
            own = {name: [cell for cell in some if cell[0] == id] for name, some in cells.items()}
            refused |= self._write(collection, own, {id: heads[id]} if id in (heads or {}) else None, None)
        return refused

    monkeypatch.setattr(open_entries, "LINGER_SECONDS", 0)
    monkeypatch.setattr(SQLiteMetastore, "write", write)
    monkeypatch.setattr(SQLiteMetastore, "write_guarded", Metastore.write_guarded)
    monkeypatch.setattr(SQLiteMetastore, "swap_and_write", Metastore.swap_and_write)


@pytest.fixture
def things(warehouse):
    warehouse.execute(THINGS)
    warehouse["things"].put({"n": 0}, "first")
    return warehouse["things"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["transactions", "no transactions", "further"])
def test_a_follower_misses_nothing_at_any_step_of_writers_that_are_killed(
    tmp_path, monkeypatch, request, short_log, kind
):
    if kind == "no transactions":
        request.getfixturevalue("no_transactions")
    configuration = "stores.tiny.below = 100\n"
    if kind == "further":
        configuration += '[metastores.other]\nurl = "sqlite"\ncollections = ["things"]\n'
    (tmp_path / "hybridray.toml").write_text(configuration)
    choices, close, distant = random.Random(kind), Follower(), Follower()
    steps_left = float("inf")
    with hr.open(tmp_path, create=True) as warehouse, hr.open(tmp_path) as reader:
        warehouse.execute(THINGS)

        def watched(commit):
            def call(self, collection, *arguments):
                nonlocal steps_left
                if collection != "things" or arguments[0] == WRITERS:  # whose counts go by the clock
                    return commit(self, collection, *arguments)
                if (steps_left := steps_left - 1) < 0:
                    raise Killed
                result = commit(self, collection, *arguments)
                close.check(reader)
                return result

            return call

        steps = ["_write", "swap_many"] + ["write_guarded", "swap_and_write"] * (kind != "no transactions")
        for name in steps:
            monkeypatch.setattr(SQLiteMetastore, name, watched(getattr(SQLiteMetastore, name)))
        for _ in range(150):
            steps_left = choices.randrange(5) if choices.random() < 0.2 else float("inf")
            try:
                change_at_random(warehouse, choices)
            except Killed:
                if choices.random() < 0.5:
                    warehouse._opening.lease.retire()
                    wait(monkeypatch, 1000)
            if choices.random() < 0.15:
                distant.check(reader)
        steps_left = float("inf")
    assert close.patches > 100 and distant.patches > 5


def test_each_feature_has_its_own_changes(warehouse, things):
    log = log_of(warehouse)
    position = log.position()
    assert log.since(position).ids() == []
    things.put({"tags": {"a": 1}}, "first")
    things.put({"n": 1}, "made")
    changes = log.since(position)
    assert (changes.ids(["tags"]), changes.ids(["n"])) == ([b"first", b"made"], [b"made"])
    assert log.since(changes.position).ids() == []
    assert log.since(None).ids() is None


def test_what_a_reader_has_seen_is_not_named_again_once_it_is_folded(short_log, warehouse, things):
    log = log_of(warehouse)
    position = log.position()
    for n in range(40):
        things.put({"n": n}, str(n))
        changes = log.since(position)
        assert changes.ids() == [b"%d" % n]
        position = log.after_reading(changes.position)


def test_the_log_is_bounded_and_forgets_ids_before_features(short_log, warehouse, things):
    for n in range(20):
        things.put({"n": n}, f"object-{n}")
    log = log_of(warehouse)
    position = log.position()
    for n in range(40):
        warehouse.execute(f"UPDATE things SET n = {n}")
        if n == 7:
            assert (log.since(position).ids(["n"]), log.since(position).ids(["tags"])) == (None, [])
    assert log.since(position).ids(["tags"]) is None
    assert len(stored(warehouse, layout.RECENT)) + len(stored(warehouse, layout.HISTORY)) < 25


def test_writers_that_each_make_one_commit_leave_few_entries_pending(warehouse, things, monkeypatch):
    monkeypatch.setattr(folding, "MOST_PENDING", 4)
    for n in range(12):
        with hr.open(warehouse.path) as writer:
            writer["things"].put({"n": n}, "first")
        assert len(Recent.read(warehouse._storage.metastore, "things").pending) <= 4


def test_a_write_and_its_entry_are_one_commit(warehouse, things, monkeypatch):
    commits, run = [], (transactions := warehouse._storage.metastore._main._inner._inner._writer).run
    monkeypatch.setattr(transactions, "run", lambda *arguments: commits.append(1) or run(*arguments))
    things.put({"n": 1}, "second")
    things.increment("second", "n")
    things.delete("second")
    assert len(commits) == 3


def test_an_unfinished_write_counts_until_it_can_no_longer_arrive(
    warehouse, things, no_transactions, monkeypatch
):
    log = log_of(warehouse)
    position = log.position()
    with monkeypatch.context() as patch, pytest.raises(hr.Unavailable):
        patch.setattr("hybridray.objects.write.commits._write_or_undo", lambda *_: outage())
        things.put({"n": 1}, "first")
    end_leases(warehouse)
    for seconds in 0, writing.SENDING_SECONDS, folding.SKEW_SECONDS + 1:
        wait(monkeypatch, seconds)
        folding.tend(warehouse._storage.metastore, "things")
        changes = log.since(position)
        assert changes.ids() == [b"first"]
        position = changes.position
    assert log.since(position).ids() == []


def outage():
    raise hr.Unavailable("no answer")


@pytest.mark.parametrize("call", ["write", "swap_many"])
@pytest.mark.parametrize("frozen", [400, 10**6])
@pytest.mark.parametrize("has_deadlines", [True, False])
def test_a_writer_that_freezes_then_writes_and_is_killed_is_not_missed(
    warehouse, things, no_transactions, monkeypatch, call, frozen, has_deadlines
):
    follower, real = Follower(), getattr(SQLiteMetastore, call)
    if not has_deadlines:
        monkeypatch.setattr("hybridray.stores.sqlite.metastore.raise_if_overdue", lambda: None)
        monkeypatch.setattr(SQLiteMetastore, "late_seconds", Metastore.late_seconds)

    def meanwhile():
        wait(monkeypatch, frozen)
        warehouse.compact(grace=0)
        follower.check(warehouse)

    def late(self, collection, features, *rest):
        if features != "n" and not (isinstance(features, dict) and "n" in features):
            return real(self, collection, features, *rest)
        Context().run(meanwhile)
        with suppress(hr.Unavailable):
            real(self, collection, features, *rest)
        raise Killed

    monkeypatch.setattr(SQLiteMetastore, call, late)
    with pytest.raises(Killed):
        things.put({"n": 1}, "first") if call == "write" else things.increment("first", "n")
    assert things["first"]["n"] == (0 if has_deadlines and frozen > writing.SENDING_SECONDS else 1)
    follower.check(warehouse)
    assert follower.patches == 1


@pytest.mark.parametrize("call", ["write", "swap_many"])
def test_a_large_write_has_time_for_a_slow_line(warehouse, things, no_transactions, monkeypatch, call):
    real = getattr(SQLiteMetastore, call)

    def slow(self, collection, features, *rest):
        if features == "n" or (isinstance(features, dict) and "n" in features):
            wait(monkeypatch, writing.SENDING_SECONDS + 20)
        return real(self, collection, features, *rest)

    monkeypatch.setattr(SQLiteMetastore, call, slow)
    if call == "write":
        things.put({"n": 1, "note": "x" * 10**6}, "first")
        assert things["first"]["n"] == 1
    else:
        swaps = [(b"%d" % n, b"", None, b"value") for n in range(100)]
        assert all(writing.LogWriter(warehouse._storage, b"author", "things").swap_many("n", swaps))


def test_an_open_entry_keeps_no_deleted_id_past_a_compact(warehouse, things, no_transactions, monkeypatch):
    things.put({"n": 1}, "secret")
    with monkeypatch.context() as patch, pytest.raises(hr.Unavailable):
        patch.setattr("hybridray.objects.write.commits._write_or_undo", lambda *_: outage())
        things.put({"n": 2}, "secret")
    things.delete("secret")
    warehouse.compact(grace=0)
    assert b"secret" not in (warehouse.path / "metastore.sqlite").read_bytes()
    assert log_of(warehouse).since(log_of(warehouse).position()).ids() is None


def test_a_run_of_writes_costs_one_call_each_and_leaves_no_entry_open(
    warehouse, things, no_transactions, monkeypatch
):
    monkeypatch.setattr(open_entries, "LINGER_SECONDS", 1000)
    log, swaps, swap = log_of(warehouse), [], SQLiteMetastore.swap
    position = log.position()
    monkeypatch.setattr(SQLiteMetastore, "swap", lambda *given: swaps.append(given[2]) or swap(*given))
    with hr.open(warehouse.path) as writer:
        for n in range(10):
            writer["things"].put({"n": n}, str(n))
        assert len(log.since(position).ids()) == 10
        assert log.since(log.position()).ids() == [b"9"]
    assert swaps.count(layout.RECENT) == 12 and log.since(log.position()).ids() == []


def test_a_writer_that_was_taken_for_dead_tells_of_its_late_write(
    warehouse, things, no_transactions, monkeypatch
):
    follower, write = Follower(), SQLiteMetastore.write

    def late(self, collection, cells, heads=None):
        if "n" in cells:
            with monkeypatch.context() as patch:  # on a host whose clock is wrong
                wait(patch, 10**6)
                Context().run(folding.tend, warehouse._storage.metastore, "things")
            follower.check(warehouse)
        return write(self, collection, cells, heads)

    monkeypatch.setattr(SQLiteMetastore, "write", late)
    with suppress(hr.Unavailable):
        things.put({"n": 1}, "first")
    assert log_of(warehouse).since(follower.position).ids() == [b"first"]


@pytest.mark.parametrize("lost", [1, 10])
@pytest.mark.parametrize("further", [0, 1, 12])
@pytest.mark.parametrize("while_reading", [False, True])
def test_a_restored_metastore_knows_no_later_position(tmp_path, short_log, lost, further, while_reading):
    numbers = count()

    def write(times):
        with hr.open(tmp_path / "warehouse") as warehouse:
            for _ in range(times):
                warehouse["things"].put({"n": next(numbers)}, "id")
            return log_of(warehouse).position()

    with hr.open(tmp_path / "warehouse", create=True) as warehouse:
        warehouse.execute(THINGS)
    early = write(4)
    shutil.copytree(tmp_path / "warehouse", tmp_path / "saved")
    late = write(lost)
    with hr.open(tmp_path / "warehouse") as warehouse:
        position = log_of(warehouse).after_reading(early if while_reading else late)
        assert log_of(warehouse).since(position).ids() is not None
    shutil.rmtree(tmp_path / "warehouse")
    (tmp_path / "saved").rename(tmp_path / "warehouse")
    write(further)
    with hr.open(tmp_path / "warehouse") as warehouse:
        assert log_of(warehouse).since(position).ids() is None
        assert log_of(warehouse).since(early).ids() == [b"id"] * bool(further)


def test_backups_and_recovered_warehouses_have_logs_of_their_own(warehouse, things, tmp_path):
    position = log_of(warehouse).position()
    warehouse.backup(tmp_path / "copy")
    warehouse.close()
    hr.recover(warehouse.path, tmp_path / "recovered", progress=False)
    for name in "copy", "recovered":
        with hr.open(tmp_path / name) as other:
            changes = log_of(other).since(position)
            assert changes.position and changes.ids() is None


def test_damage_to_any_cell_means_unknown_and_compact_mends_it(tmp_path, short_log):
    with hr.open(tmp_path / "sound", create=True) as warehouse:
        warehouse.execute(THINGS)
        warehouse["things"].put({"n": 0}, "first")
        position = log_of(warehouse).position()
        for n in range(10):
            warehouse["things"].put({"n": n}, str(n) * 3 * (n + 1))
        assert len(log_of(warehouse).since(position).ids()) == 10
        places = [(feature, id) for feature in layout.FEATURES for id, _, _ in stored(warehouse, feature)]
    places.remove((layout.HISTORY, layout.segment_id(0)))  # the position lies after it
    for n, (feature, id) in enumerate(places):
        folder = shutil.copytree(tmp_path / "sound", tmp_path / str(n))
        with closing(apsw.Connection(str(folder / "metastore.sqlite"))) as db:
            db.execute(f'UPDATE "/things/{feature}" SET value = zeroblob(length(value)) WHERE id = ?', (id,))
        with hr.open(folder) as warehouse:
            assert log_of(warehouse).since(position).ids() is None
            (error,) = warehouse["things"].verify().errors.values()
            assert "the change log of things is damaged" in error
            assert not warehouse.compact(grace=0).errors and not warehouse["things"].verify().errors
            assert log_of(warehouse).position() and log_of(warehouse).since(position).ids() is None


def test_compact_keeps_the_log_unless_it_names_a_deleted_object(warehouse, things):
    log = log_of(warehouse)
    things.put({"n": 1}, "secret")
    position = log.position()
    warehouse.compact(grace=0)
    assert log.since(position).ids() == []
    things.delete("secret")
    warehouse.compact(grace=0)
    assert log.since(position).ids() is None
    assert b"secret" not in (warehouse.path / "metastore.sqlite").read_bytes()


def test_a_dropped_collection_takes_its_log_along(warehouse, things):
    warehouse.execute("TRUNCATE things")
    warehouse.compact(grace=0)
    assert stored(warehouse, layout.RECENT) == []
