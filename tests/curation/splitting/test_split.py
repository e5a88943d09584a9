import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hybridray as hr
from hybridray.curation.splitting import run as splitting
from tests.cli.conftest import run  # noqa: F401
from tests.kills import COMMITS, killed_at

SHARES = {"train": 0.8, "val": 0.2}
FILMS = {f"{n:03}": {"film": f"film {n % 10}"} for n in range(40)}


def parts_of(objects):
    return {each.id: each["part"] for each in objects.scan("part")}


def straddling(objects):
    pairs = {(each["film"], each["part"]) for each in objects if each["part"]}
    return [film for film, count in Counter(film for film, _ in pairs).items() if count > 1]


def with_parts(warehouse, things, objects):
    warehouse.execute("ALTER DATATYPE things ADD part String")
    return things(objects)


def test_parts_follow_from_ids_and_seed_alone(things):
    objects = things(range(20))
    assert objects.split("part", SHARES).parts == {"train": 16, "val": 4}
    assert [id for id, part in parts_of(objects).items() if part == "val"] == [
        "00003",
        "00008",
        "00010",
        "00014",
    ]
    assert not objects.split("part", {"val": 0.2, "train": 0.8}, force=True).moved
    assert objects.split("part", SHARES, seed=1, force=True).moved


def test_objects_keep_their_parts_and_a_rerun_writes_nothing(things, monkeypatch):
    (objects := things(range(20))).split("part", SHARES)
    before = parts_of(objects)
    report = things(range(20, 30)).split("part", SHARES, seed=7)
    assert (report.assigned, report.kept, report.parts) == (10, 20, {"train": 24, "val": 6})
    assert parts_of(objects).items() >= before.items()
    for owner, name in COMMITS:
        monkeypatch.setattr(owner, name, lambda *_: pytest.fail("it wrote"))
    assert objects.split("part", SHARES).kept == 30
    monkeypatch.undo()


@pytest.mark.parametrize(
    ("by", "objects", "groups"),
    [
        ("film", [{"film": "x"}, {"film": "x"}, {}, {}, {"film": ""}, {"film": ""}], 5),
        (["film", "label"], [{"film": "x"}, {"label": "x"}], 2),
        (["film", "label"], [{"film": "x"}, {"film": "x", "label": "y"}, {"label": "y"}], 1),
        ("copy_of", [{}, {"copy_of": "things/0"}, {"copy_of": "things/1"}, {"copy_of": "other/0"}], 2),
        (["copy_of", "parent"], [{"copy_of": "raw/gone"}, {"parent": "raw/gone"}], 1),
        (
            "tags",
            [{"tags": ["a", "b"]}, {"tags": ["b", "c"]}, {"tags": ["c"]}, {"tags": []}, {"tags": []}],
            3,
        ),
        ("seen", [{}, {}, {"seen": ["things/0", "things/1"]}, {"seen": []}], 2),
        ("score", [{"score": 0.0}, {"score": -0.0}, {"score": np.nan}, {"score": np.nan}], 3),
        ("score", [{"score": np.inf}, {"score": np.inf}, {"score": 0.5}], 2),
        ("hash", [{"hash": [1, 2]}, {"hash": [1, 2]}, {"hash": [2, 1]}], 2),
        ("data", [{"data": b"same"}, {"data": b"same"}, {"data": b"other"}], 2),
        ("extra['k']", [{"extra": {"k": "v"}}, {"extra": {"k": "v", "l": "w"}}, {"extra": {"l": "v"}}], 2),
        ("parent->film", [{"film": "x"}, {"film": "x"}, {"parent": "things/0"}, {"parent": "things/1"}], 3),
    ],
)
def test_what_ties_objects(things, by, objects, groups):
    objects = things({str(n): each for n, each in enumerate(objects)})
    assert objects.split("part", SHARES, by=by).groups == groups


def test_the_children_of_two_copies_stay_together(warehouse, things):
    warehouse.execute("CREATE DATATYPE raw (name String, copy_of Link) KEY (name)")
    for name, copy_of in {"a": None, "b": "raw/a", "c": None}.items():
        warehouse["raw"].put({"name": name, "copy_of": copy_of})
    objects = things({name: {"parent": f"raw/{name}"} for name in "abc"})
    assert objects.split("part", SHARES, by=["parent", "parent->copy_of"]).groups == 2


def test_ids_that_are_not_text_stay_apart(things):
    objects = things({"caf\udce9": {}, "caf\\udce9": {}, "z": {"copy_of": "things/caf\udce9"}})
    assert objects.split("part", {"a": 0.67, "b": 0.33}, by="copy_of").groups == 2
    assert parts_of(objects) == {"caf\udce9": "a", "caf\\udce9": "b", "z": "a"}


def test_an_object_outside_where_ties_others_and_gets_no_part(things):
    objects = things({"a": {"film": "x"}, "b": {"film": "x", "label": "y"}, "c": {"label": "y"}})
    objects.split("part", {"train": 0.5, "val": 0.5}, by=["film", "label"], where="name != ?", params=["b"])
    parts = parts_of(objects)
    assert parts["a"] and parts["a"] == parts["c"] and parts["b"] is None


@pytest.mark.parametrize(
    ("first", "second"), [("train", "val"), ("val", "test"), ("train", "test"), ("other", "val")]
)
def test_joined_groups_go_to_the_part_that_was_learnt_from(warehouse, things, first, second):
    had = {"a": {"film": "x", "part": second}, "b": {"label": "y", "part": first}}
    objects = with_parts(warehouse, things, had | {"new": {"film": "x", "label": "y"}})
    shares = {"test": 0.5, "val": 0.3, "other": 0.1, "train": 0.1}
    report = objects.split("part", shares, by=["film", "label"], where="name = 'new'")
    assert set(parts_of(objects).values()) == {first} and report.moved == {"a": (second, first)}
    assert f"moved a: from {second} to {first}" in str(report)


@pytest.mark.parametrize("force", [False, True])
def test_an_official_test_set_stays_exact_and_its_relatives_are_withheld(warehouse, things, force):
    had = {"official": {"film": "x", "part": "test"}, "trained": {"film": "x", "part": "train"}}
    with_parts(warehouse, things, had | {"new": {"film": "x"}})
    objects = things(range(10))
    with pytest.raises(hr.Invalid, match=r"holds 'test'.*share of 0"):
        objects.split("part", SHARES, by="film", force=force)
    report = objects.split("part", SHARES | {"test": 0}, by="film", force=force)
    assert report.parts == {"train": 8, "val": 2, "test": 1} and not report.warnings
    assert (report.withheld, report.moved) == (2, {"trained": ("train", None)})
    assert [objects[id]["part"] for id in ("official", "trained", "new")] == ["test", None, None]


def test_two_parts_of_the_users_own_in_one_group_are_failures(warehouse, things):
    objects = with_parts(warehouse, things, {id: {"film": "x", "part": id} for id in ("a", "b")})
    assert list(objects.split("part", {"a": 0, "b": 0, "c": 1}, by="film").errors) == ["a", "b"]
    assert parts_of(objects) == {"a": "a", "b": "b"}


def test_strata_are_combinations_and_a_list_counts_for_each_item(things):
    tags = [["a"], ["b", "a", "a"], []]
    objects = things({str(n): {"label": "xy"[n % 2], "tags": tags[n % 3]} for n in range(30)})
    objects.split("part", SHARES, stratify=["label", "tags"])
    chosen = Counter((each["label"], len(each["tags"])) for each in objects.scan(where="part = 'val'"))
    assert len(chosen) == 6 and set(chosen.values()) == {1}


def test_parts_that_are_empty_or_far_off_are_reported(things, capsys):
    objects = things({str(n): {"film": "x"} for n in range(10)})
    warning = "val is empty, though its share is 20.0%: the largest group has 10 of the 10 objects"
    assert warning in str(objects.split("part", SHARES, by="film")) and warning in capsys.readouterr().err
    report = objects.split("part", {"train": 0.5, "val": 0.5})
    assert report.kept == 10 and "unless the split is forced" in report.warnings[0]
    report = objects.split("part", {"train": 0.5, "val": 0.5}, force=True)
    assert len(report.moved) == 5 and not report.warnings


def test_force_leaves_what_is_outside_where(things):
    (objects := things(FILMS)).split("part", SHARES, by="film")
    assert not objects.split("part", SHARES, by="film", seed=3, force=True, where="name >= '010'").moved


@pytest.mark.slow
@pytest.mark.parametrize("force", [False, True])
def test_no_group_straddles_after_a_kill(warehouse, things, monkeypatch, force):
    monkeypatch.setattr(splitting, "GROUP_OBJECTS", 7)
    objects, step = things(FILMS), 0

    def split(objects, seed=1):
        return objects.split("part", {"train": 0.5, "val": 0.5}, by="film", seed=seed, force=force)

    while step < 100:
        split(objects, seed=0)
        if not force:
            warehouse.execute("UPDATE things SET part = NULL")
        if not killed_at(step := step + 2, lambda: split(hr.open(warehouse.path)["things"])):
            break
        assert not straddling(objects)
        assert split(objects).parts == {"train": 20, "val": 20} and not straddling(objects)
    assert 4 < step < 100


def test_runs_at_once_give_the_result_of_one(warehouse, things):
    objects = things(FILMS)

    def split(seed):
        with hr.open(warehouse.path) as own:
            return own["things"].split("part", SHARES, by="film", seed=seed)

    with ThreadPoolExecutor(3) as pool:
        assert sorted(report.assigned for report in pool.map(split, range(3))) == [0, 0, 40]
    assert Counter(parts_of(objects).values()) == {"train": 32, "val": 8} and not straddling(objects)


def test_a_part_that_is_put_meanwhile_stays_and_a_deleted_object_stays_deleted(things, monkeypatch):
    objects, write = things(FILMS), splitting._PartWriter.write

    def meddle_and_write(writer, old, parts, progress):
        monkeypatch.undo()
        objects.put({"name": "000", "part": wanted.setdefault("part", "train" if parts[0] else "val")})
        objects.delete("001")
        return write(writer, old, parts, progress)

    wanted = {}
    monkeypatch.setattr(splitting._PartWriter, "write", meddle_and_write)
    objects.split("part", SHARES, by="film")
    assert objects["000"]["part"] == wanted["part"] and len(objects) == 39 and not straddling(objects)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"shares": {"a": 90, "b": 10}}, "from 0 to 1, not 90"),
        ({"shares": {"a": 0.5, "b": 0.4}}, "add up to 0.9"),
        ({"shares": {"a": np.nan}}, "from 0 to 1"),
        ({"shares": {"a": "1"}}, "from 0 to 1"),
        ({"shares": {"a/b": 1}}, "cannot name a part"),
        ({"shares": {1: 1}}, "cannot name a part"),
        ({"shares": [0.9, 0.1]}, "a dict"),
        ({"shares": {}}, "a dict"),
        ({"seed": -1}, "seed must"),
        ({"seed": None}, "seed must"),
        ({"by": "flim"}, "flim"),
        ({"by": "extra"}, "several values"),
        ({"stratify": "part"}, "takes the parts"),
        ({"feature": "score"}, "of type Double"),
        ({"feature": "name"}, "key"),
        ({"feature": "label", "force": True}, "holds 'cat'"),
    ],
)
def test_bad_input_changes_nothing(things, arguments, cause):
    objects = things({"a": {"label": "cat"}, "b": {}})
    with pytest.raises(hr.HybridRayError, match=cause):
        objects.split(**{"feature": "part", "shares": SHARES} | arguments)
    assert "part" not in objects.features and objects["b"]["label"] is None


def test_the_features_of_a_file_take_no_parts(stored):
    with pytest.raises(hr.Invalid, match="every File"):
        stored({"a": b""}).split("source", SHARES)


def test_no_objects(things):
    assert things({}).split("part", SHARES, by="copy_of", stratify="tags").parts == {"train": 0, "val": 0}


def test_the_command(things, run):  # noqa: F811
    things(FILMS)
    command = ["split", "warehouse", "things", "part"]
    ran = run(*command, "train=0.8", "val=0.2", "--by", "film,copy_of", "--stratify", "label")
    assert ran == (0, "train 32 (80.0%), val 8 (20.0%) in 10 groups; 40 assigned, 0 kept\n", "")
    assert json.loads(run(*command, "train=.8,val=.2", "--json").out)["kept"] == 40
    assert run(*command, "train=0.8", "val=0.2", "--seed", "1", "--force").out.startswith("moved ")
    for shares in ["train"], ["train=80%"], ["a=0.5", "a=0.5"]:
        assert run(*command, *shares).status == 2
