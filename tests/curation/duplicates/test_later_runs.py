"""What a run makes of each change since the last one."""

import shutil
from itertools import count

import apsw
import numpy as np
import pytest

import hybridray as hr
from hybridray.curation.duplicates import link_feature
from hybridray.objects.copy_records import COLLECTION, CopyRecord
from hybridray.upkeep.backup_collections import CollectionCopier
from tests.curation.duplicates.model import links_in
from tests.kills import killed_at

FIRST = {"b": "a", "c": "a", "y": "x"}


def put(things, name, bits, size=0):
    things.put({"name": name, "phash": None if bits is None else np.uint8([bits]), "size": size})


def run(things, **options):
    return things.duplicates("phash", **{"within": 1, "keep": "size DESC", **options})


@pytest.fixture
def things(things):
    """Two groups, and the loner `l`. `b` and `c` are two bits apart."""
    for name, bits, size in zip("abcxyl", [0, 1, 2, 0xF0, 0xF0, 0x0F], [9, 1, 2, 5, 4, 1], strict=True):
        put(things, name, bits, size)
    assert run(things).changed == 3 and links_in(things) == FIRST
    return things


@pytest.mark.parametrize("has_cache", [True, False])
def test_nothing_changed_writes_nothing(has_cache, things, warehouse, monkeypatch):
    if not has_cache:
        warehouse.compact(grace=0)
    with monkeypatch.context() as patch:
        if has_cache:  # nor is any object read
            patch.setattr("hybridray.curation.duplicates.population.Population.read", None)
        patch.setattr("hybridray.stores.sqlite.transactions.Transactions.run", None)
        report = run(things, keep=["`size`  desc"], metric="hamming", within=1.0)
    assert (report.objects, report.groups, report.duplicates, report.compared) == (6, 2, 3, 0)


def test_an_older_cache_and_a_write_in_mid_run_are_noticed(things, warehouse, tmp_path, monkeypatch):
    shutil.copytree(warehouse.path / "cache", tmp_path / "cache")
    put(things, "m", 0x0F)
    monkeypatch.setattr(link_feature, "clear", lambda *_: put(things, "n", 0x0F))
    assert run(things).duplicates == 4
    monkeypatch.undo()
    assert run(things).duplicates == 5
    shutil.copytree(tmp_path / "cache", warehouse.path / "cache", dirs_exist_ok=True)
    assert run(things).duplicates == 5


def test_links_outlast_the_feature_that_they_came_of(things, warehouse):
    warehouse.execute("ALTER DataType things DROP FEATURE phash")
    assert not warehouse.refresh().steps and len(things.snapshot("v1", where="copy_of IS NULL")) == 3


def test_keepers_stay_though_better_copies_arrive(things, warehouse, tmp_path):
    warehouse.backup(tmp_path / "copy")
    with hr.open(tmp_path / "copy") as copy:
        for each in things, copy["things"]:
            put(each, "0", 0x0F, 99)
            put(each, "1", 0, 99)
            assert run(each).compared == 2 and links_in(each) == FIRST | {"0": "l", "1": "a"}
    run(things, force=True)
    assert links_in(things) == {"a": "1", "b": "1", "c": "1", "l": "0", "y": "x"}


@pytest.mark.parametrize(
    ("change", "links", "absent"),
    [
        (lambda things: things.delete("a"), {"y": "x"}, 0),
        (lambda things: things.delete("x"), {"b": "a", "c": "a"}, 0),
        (lambda things: put(things, "a", None), {"y": "x"}, 1),
        (lambda things: put(things, "b", None), {"c": "a", "y": "x"}, 1),
        (lambda things: put(things, "a", 3), FIRST, 0),
        (lambda things: put(things, "a", 0x0E, 9), {"a": "l", "y": "x"}, 0),
        (lambda things: put(things, "b", 0xF1), FIRST | {"b": "x"}, 0),
        (lambda things: put(things, "b", 0xFF), {"c": "a", "y": "x"}, 0),
        (lambda things: (things.delete("b"), put(things, "b", 1)), FIRST, 0),
        (lambda t: (t.delete("l"), put(t, "m", 0x0F), put(t, "k", 0x0E, 9)), FIRST | {"k": "m"}, 0),
        (lambda things: things.put({"name": "b", "copy_of": "things/b"}), FIRST, 0),
        (lambda things: things.put({"name": "b", "copy_of": "others/x"}), FIRST, 0),
        (lambda things: things.put({"name": "x", "copy_of": "things/y"}), FIRST, 0),
    ],
)
def test_a_change_is_mended(change, links, absent, things):
    change(things)
    report = run(things)
    assert (links_in(things), report.absent, report.corrected) == (links, absent, 0)
    assert run(things).compared == 0


def test_a_correction_stands_until_it_is_forced_away(things):
    things.put({"name": "y", "copy_of": None})
    things.put({"name": "l", "copy_of": "things/x"})
    for _ in range(2):
        assert run(things).corrected == 2 and links_in(things) == {"b": "a", "c": "a", "l": "x"}
    assert run(things, force=True).corrected == 0 and links_in(things) == FIRST


@pytest.mark.parametrize(
    ("options", "links"),
    [
        ({"within": 0}, {"y": "x"}),
        ({"within": None}, {"y": "x"}),
        ({"keep": "size"}, {"a": "b", "x": "y"}),
        ({"where": "size < ?", "params": [5], "within": 2}, {"b": "c"}),
    ],
)
def test_other_options_give_what_a_first_run_would(options, links, things):
    looked = run(things, dry_run=True, **options)
    assert {copy: keeper for keeper, some in looked.copies.items() for copy in some} == links
    assert links_in(things) == FIRST
    assert run(things, **options).changed == looked.changed and links_in(things) == links


def test_renaming_changes_nothing_and_dropping_starts_anew(things, warehouse):
    put(things, "0", 0, 99)
    run(things)
    for old, new in ("phash", "h"), ("size", "bytes"), ("copy_of", "twin"):
        warehouse.execute(f"ALTER DataType things RENAME FEATURE {old} TO {new}")
    assert things.refresh().steps["things.twin"].computed == 0
    options = {"within": 1, "metric": "hamming", "keep": "bytes DESC", "into": "twin"}
    assert things.duplicates("h", **options).compared == 0
    warehouse.execute("ALTER DataType things DROP FEATURE twin")
    warehouse.compact(grace=0)
    assert not things._storage.metastore.scan(COLLECTION, ["block"], b"", None, 1)[0]
    things.duplicates("h", **options)
    assert links_in(things, "twin")["a"] == "0"


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"keep": "size"}])
def test_a_killed_run_is_finished_by_the_next(options, things, warehouse, tmp_path):
    put(things, "z", 0xF1, 3)
    things.delete("x")
    looked = run(things, dry_run=True, **options).copies
    expected = {copy: keeper for keeper, some in looked.items() for copy in some}
    warehouse.close()
    for step in count(1):
        folder = shutil.copytree(warehouse.path, tmp_path / f"killed-{step}")
        if not killed_at(step, lambda folder=folder: run(hr.open(folder)["things"], **options)):
            break
        with hr.open(folder) as again:
            assert run(again["things"], **options).corrected == 0 and links_in(again["things"]) == expected
    assert step > 6


@pytest.mark.parametrize("step", ["incarnations", "clear", "link"])
def test_of_two_runs_at_once_one_follows_the_other(step, things, monkeypatch):
    original = getattr(link_feature, step)

    def overtaken(*arguments):
        monkeypatch.undo()
        run(things, within=8, keep="id DESC")
        assert set(links_in(things).values()) == {"y"}
        return original(*arguments)

    monkeypatch.setattr(link_feature, step, overtaken)
    run(things, keep="size")
    assert links_in(things) == {"a": "b", "x": "y"} and run(things, keep="size").compared == 0


def test_a_snapshot_waits_for_a_group_to_have_a_keeper(things, warehouse):
    put(things, "new", 0xFF)
    assert len(things.snapshot("before", where="copy_of IS NULL")) == 4
    things.delete("x")
    with pytest.raises(hr.Invalid, match="out of date for 'y'"):
        things.snapshot("after", where="copy_of IS NULL")
    assert "y" in [each.id for each in things.scan(where="copy_of->id IS NULL")]
    assert warehouse.refresh(dry_run=True).stale == warehouse.refresh().computed == 2
    after = things.snapshot("after", where="copy_of IS NULL")
    assert after.duplicates("phash", within=8, dry_run=True).copies == {"a": ["l", "new", "y"]}
    with pytest.raises(hr.Invalid, match="snapshot"):
        after.duplicates("phash")


def test_two_first_runs_at_once(things, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.undo()
        run(things, into="twin", keep="size")
        return CopyRecord(*arguments)

    monkeypatch.setattr("hybridray.curation.duplicates.find_copies.CopyRecord", overtaken)
    assert run(things, into="twin").corrected == 0 and links_in(things, "twin") == FIRST


@pytest.mark.parametrize("part", ["manifest", "block"])
def test_a_damaged_record_only_costs_a_comparison(part, things, warehouse):
    database = apsw.Connection(str(warehouse.path / "metastore.sqlite"))
    database.execute(f'UPDATE "/{COLLECTION}/{part}" SET value = zeroblob(20)')
    database.close()
    put(things, "m", 0x0F)
    assert run(things).compared == 7 and links_in(things) == FIRST | {"m": "l"}
    assert not warehouse.compact(grace=0).errors and run(things).compared == 0


@pytest.mark.parametrize("change", [lambda things: things.delete("x"), lambda things: put(things, "x", 0xFF)])
def test_no_data_set_or_delete_loses_a_whole_group(change, things, warehouse, tmp_path):
    change(things)
    for use in (
        lambda: things.export(tmp_path / "set", format="webdataset", where="copy_of IS NULL"),
        lambda: things.to_torch(["size"], where="size > 0 AND copy_of IS NULL"),
        lambda: things.to_ray_dataset(where="copy_of IS NULL"),
        lambda: warehouse.execute("DELETE FROM things WHERE copy_of IS NOT NULL"),
    ):
        with pytest.raises(hr.Invalid, match="out of date for 'y' in things"):
            use()
    assert warehouse.execute("DELETE FROM things WHERE copy_of = 'things/l'").changed == 0
    assert warehouse.execute("DELETE FROM things WHERE copy_of IN ('things/l', 'things/m')").changed == 0
    warehouse.refresh()
    assert warehouse.execute("DELETE FROM things WHERE copy_of IS NOT NULL").changed == 2 and "y" in things


def test_nor_does_a_choice_by_the_links_of_parents(things, warehouse, tmp_path):
    things.expand("parts", lambda size: [b"part"], inputs="size", in_process=True)
    things.snapshot("v1")
    frozen = warehouse["parts"].snapshot("v1")
    things.delete("x")
    with pytest.raises(hr.Invalid, match="out of date for 'y' in things"):
        warehouse["parts"].export(tmp_path / "set", where="parent->copy_of IS NULL")
    assert not frozen.export(tmp_path / "set", where="parent->copy_of IS NULL").errors


@pytest.mark.parametrize(("options", "link"), [({}, {"m": "l"}), ({"keep": "size"}, {"l": "m"})])
def test_a_run_during_a_backup_is_no_correction(options, link, things, warehouse, tmp_path, monkeypatch):
    put(things, "m", 0x0F)
    records = CollectionCopier._records
    monkeypatch.setattr(CollectionCopier, "_records", lambda own: (run(things, **options), records(own)))
    warehouse.backup(tmp_path / "copy")
    with hr.open(tmp_path / "copy") as copy:
        assert run(copy["things"], **options).corrected == 0
        assert links_in(copy["things"]) == FIRST | link


def test_a_link_that_recover_loses_is_no_correction(things, warehouse, tmp_path):
    things.put({"name": "y", "copy_of": None})
    run(things)
    stored = things._type()
    warehouse.close()
    database = apsw.Connection(str(warehouse.path / "metastore.sqlite"))
    table = f"/{stored.stored_name}/{stored.stored_feature('copy_of')}"
    database.execute(f'UPDATE "{table}" SET value = zeroblob(30)')
    database.close()
    assert hr.recover(warehouse.path, tmp_path / "new").errors
    with hr.open(tmp_path / "new") as new:
        assert run(new["things"]).corrected == 1 and links_in(new["things"]) == {"b": "a", "c": "a"}
