"""Kills at every step, and random changes against a dict."""

import itertools
import random

import pytest

from hybridray.ingest.files.ingest import Ingest
from hybridray.ingest.files.moves.carrying import Carrier
from hybridray.ingest.files.moves.journal import Journal
from hybridray.ingest.files.moves.matching import grouped, take_pairs
from hybridray.model import cells
from hybridray.objects.write.writer import Writer
from tests.ingest.files.moves.conftest import copy_feature, letters


class Killed(BaseException):
    pass


def is_killed(monkeypatch, writes, run):
    """Lets a run make so many writes."""
    left = itertools.count(writes, -1)

    def counted(write):
        def or_killed(*given):
            if next(left) <= 0:
                raise Killed
            return write(*given)

        return or_killed

    with monkeypatch.context() as patch:
        for owner, name in (Writer, "commit"), (Writer, "swap_many"), (Journal, "_write"):
            patch.setattr(owner, name, counted(getattr(owner, name)))
        try:
            run()
        except Killed:
            return True
    return False


def by_content(dump, vanished=()):
    return {each.id: (each["data"].read(), each["label"]) for each in dump.files if each.id not in vanished}


@pytest.mark.slow
@pytest.mark.parametrize("prune", [False, True])
def test_a_kill_at_any_step_is_finished_by_the_next_run(dump, warehouse, monkeypatch, prune):
    """Each round swaps two files, and moves a third to a new name and a fourth into its place."""
    dump.fill({"a": b"ab", "b": b"cd", "n0": b"ef", "n1": b"gh"}).computed()
    dump.files.expand("letters", letters, in_process=True)
    warehouse.execute("ALTER DataType letters ADD seen Integer")
    copy_feature(warehouse["letters"], "seen", of="code")
    warehouse.execute("CREATE DataType notes (about Link)")
    warehouse["notes"].put({"about": "files/a"}, "n")
    first = dict(by_content(dump).values())
    for n in itertools.count():
        dump.move("a", "x", "b", "a", "x", "b", f"n{n + 1}", f"n{n + 2}", f"n{n}", f"n{n + 1}")
        was_killed = is_killed(monkeypatch, n, lambda: dump.ingest(prune=prune))
        report = dump.ingest(prune=prune)
        assert (report.errors, report.spared, report.vanished) == ({}, {}, [] if prune else [f"n{n}"])
        on_disk = {path.name: path.read_bytes() for path in dump.root.iterdir()}
        assert by_content(dump, report.vanished) == {name: (it, first[it]) for name, it in on_disk.items()}
        assert dump.prune().pruned == []
        assert sorted(each["seen"] for each in warehouse["letters"]) == list(b"abcdefgh")
        assert warehouse.follow(warehouse["notes"]["n"]["about"])["label"] == "a"
        if not was_killed:
            break
    assert n > 10
    assert dump.computed() == dump.files.expand("letters", letters, in_process=True).computed == 0


@pytest.mark.parametrize(
    ("dump", "seed"), [("copy", 0), ("reference", 2), ("copy at once", 1)], indirect=["dump"]
)
def test_random_changes_equal_a_dict(dump, monkeypatch, seed):
    chance, contents = random.Random(seed), (b"%d" % n for n in itertools.count())
    names, model = [f"{n}" for n in range(8)], {"kept": (b"kept", "kept")}
    dump.fill({"kept": b"kept"})
    for round in range(25):
        stored = dict(model)
        touched = set()  # an edit is told from a new file only if its name and content stay out of the rest
        for _ in range(chance.randint(1, 4)):
            old, new = chance.sample(names, 2)
            if {old, new} & touched:
                continue
            if old in model and new in model and chance.random() < 0.6:
                dump.move(old, "x", new, old, "x", new)
                model[old], model[new] = model[new], model[old]
            elif old in model and new not in model:
                dump.move(old, new)
                model[new] = model.pop(old)
            elif old not in model:
                model[old] = next(contents), None
                dump.write({old: model[old][0]})
            elif old in model and stored.get(old) == model[old]:
                touched.add(old)
                if chance.random() < 0.5:
                    model[old] = next(contents), model[old][1]
                    dump.write({old: model[old][0]})
                else:
                    dump.remove(old)
                    names[names.index(old)] = f"after {round} {model.pop(old)[0].decode()}"
        for name in model.keys() & stored.keys():  # a new file under a moved one's name may be an edit
            if model[name][0] not in dict(stored.values()):
                model[name] = model[name][0], stored[name][1]
        prune = chance.random() < 0.5
        is_killed(monkeypatch, chance.randrange(12), lambda prune=prune: dump.ingest(prune=prune))
        report = dump.ingest(prune=prune)
        assert (report.errors, report.spared) == ({}, {})
        assert by_content(dump, () if prune else report.vanished) == model
        id = chance.choice(sorted(model))
        model[id] = model[id][0], chance.choice([None, f"{round}", f"{round}"])
        dump.label(id, model[id][1])


@pytest.mark.parametrize("dump", ["copy at once", "copy on a cluster at once"], indirect=True)
def test_a_killed_ingest_keeps_its_edits(dump, monkeypatch):
    dump.fill({"a": b"a", "b": b"b"}).move("a", "a_original")
    dump.write({"a": b"edited", "b": b"edited too"})
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.delattr(Ingest, "finished")
        dump.ingest()
    assert [dump.files[id]["data"].read() for id in "ab"] == [b"edited", b"edited too"]
    report = dump.ingest()
    assert (report.updated, report.inherited) == (0, {"a_original": "a"})


@pytest.mark.parametrize("dump", ["copy", "copy at once"], indirect=True)
def test_a_kill_at_any_step_of_a_renumbering_with_a_new_first_file_loses_no_label(dump, monkeypatch):
    dump.fill({"kept": b"kept"})
    for n in itertools.count():
        one, two, three = (f"{n}/{name}" for name in "123")
        dump.fill({one: one.encode(), two: two.encode()}).move(two, three, one, two)
        dump.write({one: b"new %d" % n})
        was_killed = is_killed(monkeypatch, n, dump.ingest)
        assert dump.ingest().vanished == []
        assert [dump.files[id]["label"] for id in (one, two, three)] == [one, one, two]
        if not was_killed:
            break


def test_a_compact_between_a_reading_and_its_commit_holds_up_no_move(dump, warehouse, monkeypatch):
    dump.fill({"a": b"ab", "b": b"cd"}).files.expand("letters", letters, in_process=True)
    dump.move("a", "x", "b", "a", "x", "b")
    commit = Carrier._commit

    def after_a_compact(*given):
        if any(cell and not cells.is_live(cell) for cell in given[-1].values()):
            warehouse.compact(grace=0)
        return commit(*given)

    monkeypatch.setattr(Carrier, "_commit", after_a_compact)
    assert (dump.prune().spared, dump.labels()) == ({}, {"a": "b", "b": "a"})
    assert [each["code"] for each in warehouse["letters"]] == list(b"cdab")


def test_many_identical_files_are_paired_in_a_few_passes():
    paths = [b"%d/%d" % divmod(n, 100) for n in range(20_000)]
    groups = grouped(
        ((b"", b"old/" + path, b"old/" + path) for path in paths), ((b"", b"new/" + path) for path in paths)
    )
    assert take_pairs(groups) == {b"old/" + path: b"new/" + path for path in paths}
