"""Parts after ties have been made or ended."""

import pytest

import hybridray as hr
from tests.curation.splitting.test_split import SHARES, parts_of, with_parts
from tests.kills import killed_at

OFFICIAL = {"train": 0.01, "val": 0.99, "test": 0}  # whatever is dealt anew goes to val
TIED = {"official": {"film": "x", "part": "test"}, "trained": {"film": "x", "part": "train"}}


@pytest.mark.parametrize(("force", "part"), [(False, "train"), (True, "val")])
def test_a_withheld_object_returns_to_the_part_that_it_had(warehouse, things, force, part):
    warehouse.execute("ALTER DATATYPE things ADD part_withheld_from Integer")
    objects = with_parts(warehouse, things, TIED | {"new": {"film": "x"}})
    for _ in range(2):
        assert objects.split("part", OFFICIAL, by="film").withheld == 2
    assert objects["trained"]["part_withheld_from_"] == "train"
    warehouse.execute("ALTER DATATYPE things RENAME part TO fold")
    warehouse.execute("ALTER DATATYPE things RENAME part_withheld_from_ TO was")
    objects.delete("official")
    objects.split("fold", OFFICIAL, by="film", force=force)
    assert [(each["fold"], each["was"]) for each in objects] == [(part, None)] * 2


@pytest.mark.slow
def test_no_kill_makes_a_withheld_object_forget_its_part(warehouse, things):
    objects = with_parts(warehouse, things, TIED)

    def withhold_and_release():
        own = hr.open(warehouse.path)["things"]
        own.split("part", OFFICIAL, by="film")
        own.split("part", OFFICIAL)

    for step in range(1, 100):
        was_killed = killed_at(step, withhold_and_release)
        objects.split("part", OFFICIAL)
        assert parts_of(objects) == {"official": "test", "trained": "train"}
        if not was_killed:
            break
    assert 4 < step < 99


@pytest.fixture
def straddled(warehouse, things):
    objects = with_parts(warehouse, things, {"a": {"part": "val"}, "b": {"part": "train"}})
    objects.duplicates("label")
    objects.split("part", SHARES, by=["film", "copy_of"])
    things({id: {"label": "same", "data": b"x"} for id in "abc"}).duplicates("label")
    return objects


def test_a_group_in_two_parts_is_neither_frozen_nor_exported(warehouse, straddled, tmp_path):
    warehouse.execute("ALTER DATATYPE things RENAME copy_of TO keeper")
    warehouse.execute("ALTER DATATYPE things DROP film")
    cause = "'a' in 'val' and 'b' in 'train' are now tied by keeper: run `split`"
    with pytest.raises(hr.Invalid, match=cause):
        straddled.snapshot("v1")
    with pytest.raises(hr.Invalid, match=cause):
        straddled.export(tmp_path / "out", format="webdataset", split_by="part")
    straddled.split("part", SHARES, by="keeper")
    report = straddled.snapshot("v1").export(tmp_path / "out", format="webdataset", split_by="part")
    assert report.parts == {"train": 3}


@pytest.mark.parametrize("choice", [{"where": "copy_of IS NULL"}, {"prefix": "a"}, {"prefix": "b"}])
def test_a_snapshot_may_hold_one_side_of_such_a_group(straddled, choice):
    assert len(straddled.snapshot("v1", **choice)) == 1


def test_parts_that_no_split_would_move_do_not_stop_a_snapshot(straddled):
    assert straddled.split("part", {"train": 0, "val": 0, "rest": 1}, by="copy_of").failed == 2
    assert len(straddled.snapshot("v1")) == 3


@pytest.mark.parametrize("method", ["snapshot", "export", "to_torch", "to_ray_dataset"])
def test_no_single_part_is_handed_over_while_a_group_lies_in_two(straddled, tmp_path, method):
    first = {"snapshot": "v1", "export": tmp_path / "out"}.get(method, ["id"])
    with pytest.raises(hr.Invalid, match="'a' in 'val' and 'b' in 'train' are now tied"):
        getattr(straddled, method)(first, where="part = 'val'")
    straddled.split("part", SHARES, by="copy_of")
    assert len(straddled.snapshot("v1", where="part = 'train'")) == 3


def test_children_are_not_chosen_by_such_a_part_of_their_parents(warehouse, straddled):
    def pieces(blob):
        yield b"piece"

    straddled.expand("pieces", pieces, in_process=True)
    with pytest.raises(hr.Invalid, match="run `split` on 'part' of things"):
        warehouse["pieces"].to_torch(["id"], where="parent->part = 'val'")
