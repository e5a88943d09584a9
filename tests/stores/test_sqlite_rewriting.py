import random
import re
from contextlib import closing
from itertools import count

import apsw
import pytest

from hybridray.errors import Unavailable
from hybridray.stores.sqlite import rewriting
from hybridray.stores.sqlite.metastore import SQLITE_FILE, SQLiteMetastore
from hybridray.stores.sqlite.transactions import Transactions
from hybridray.testing.at_once import in_forks
from tests.kills import killed_at

SIZES = {"tiny": (1, 4), "plain": (2, 40), "overflowing": (100, 1500)}  # in marks


class Marked:
    """Random writes. Every key and value repeats a mark of its own, so that a piece of one is found too."""

    def __init__(self):
        self.rng, self.numbers = random.Random(0), count()
        self.cells = {feature: {} for feature in SIZES}

    def mark(self, repeats):
        return b"<%07d>" % next(self.numbers) * repeats

    def change(self, store, added):
        for feature, cells in self.cells.items():
            number = added // 20 if feature == "overflowing" else added
            old = self.rng.sample(sorted(cells), min(len(cells), number // 2))
            new = [(self.rng.randbytes(2) + self.mark(2), self.mark(n % 2)) for n in range(number)]
            changes = {key: self.mark(self.rng.randint(*SIZES[feature])) for key in old[::2] + new}
            changes |= dict.fromkeys(old[1::2])
            store.write("c", {feature: [(*key, value) for key, value in changes.items()]})
            self.cells[feature] = {key: value for key, value in (cells | changes).items() if value}

    def gone_but_in(self, folder):
        live = b" ".join(
            b"".join([*key, value]) for some in self.cells.values() for key, value in some.items()
        )
        return marks_in(b" ".join(path.read_bytes() for path in folder.glob(f"{SQLITE_FILE}*"))) - marks_in(
            live
        )

    def assert_stored_in(self, store):
        for feature, cells in self.cells.items():
            stored = store.scan_columns("c", feature, (b"", b""), None, 10**6)
            assert stored == sorted((*key, value) for key, value in cells.items())
        assert store.features([]) == {("c", feature) for feature in SIZES}
        assert store.check() == []


def marks_in(data):
    return set(re.findall(rb"<\d{7}>", data))


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(rewriting, "STEP_BYTES", 200_000)
    with closing(SQLiteMetastore(tmp_path)) as store:
        yield store


def churned(store, rounds=8, added=1000):
    marked = Marked()
    for _ in range(rounds):
        marked.change(store, added)
    return marked


@pytest.mark.parametrize("added", [30, 1000])
@pytest.mark.parametrize("is_version_1", [False, True])
def test_nothing_of_an_erased_or_overwritten_cell_is_left(store, tmp_path, is_version_1, added):
    with store._writer.connection as db:
        db.pragma("secure_delete", not is_version_1)
    marked = churned(store, added=added)
    with store._writer.connection as db:
        db.pragma("secure_delete", True)
    for _ in range(2):
        assert marked.gone_but_in(tmp_path)
        store.shrink()
        assert not marked.gone_but_in(tmp_path)
        marked.assert_stored_in(store)
        marked.change(store, added)


@pytest.mark.slow
def test_others_write_between_its_steps_and_lose_nothing(store, tmp_path, monkeypatch):
    marked = churned(store)
    gone, run, steps = marked.gone_but_in(tmp_path), Transactions.run, count()
    with closing(SQLiteMetastore(tmp_path)) as other:

        def with_a_write_after(self, *arguments):
            result = run(self, *arguments)
            if self is store._writer and next(steps) < 60:
                marked.change(other, 40)
            return result

        with monkeypatch.context() as patch:
            patch.setattr(Transactions, "run", with_a_write_after)
            store.shrink()
        marked.assert_stored_in(other)
    assert next(steps) > 30
    assert not gone & marked.gone_but_in(tmp_path)
    store.shrink()
    assert not marked.gone_but_in(tmp_path)


@pytest.mark.slow
def test_a_kill_after_any_step_loses_nothing_and_a_rerun_finishes(store, tmp_path):
    marked = churned(store, 3, 400)
    for step in count(1):
        was_killed = killed_at(step, store.shrink, (Transactions, "run"))
        marked.change(store, 20)
        marked.assert_stored_in(store)
        store.shrink()
        assert not marked.gone_but_in(tmp_path)
        marked.change(store, 20)
        if not was_killed:
            break
    assert step > 15


def test_two_at_once_both_finish(store, tmp_path):
    marked = churned(store)
    in_forks(lambda child: store.shrink(), 2)
    marked.assert_stored_in(store)
    assert not marked.gone_but_in(tmp_path)


def test_only_a_table_that_was_written_to_is_rewritten_again(store, monkeypatch):
    churned(store, 2)
    store.shrink()
    store.write("c", {"plain": [(b"id", b"", b"value")]})
    rewritten = []
    monkeypatch.setattr(rewriting.Rewriting, "_rewrite", lambda self, name: not rewritten.append(name))
    store.shrink()
    assert rewritten == ["/c/plain"]


def test_a_read_that_keeps_the_log_is_reported(store, tmp_path, monkeypatch):
    monkeypatch.setattr(rewriting, "LOG_SECONDS", 0)
    marked = churned(store, 2)
    with closing(apsw.Connection(str(tmp_path / SQLITE_FILE))) as reader:
        reader.execute("BEGIN; SELECT * FROM sqlite_schema").fetchall()
        with pytest.raises(Unavailable, match=r"erased values may remain in .*-wal, as a long read"):
            store.shrink()
    store.shrink()
    assert not marked.gone_but_in(tmp_path)
