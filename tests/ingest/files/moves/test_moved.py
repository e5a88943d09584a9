"""A file that is renamed or moved keeps its features."""

import json
import os
import shutil
from datetime import UTC, datetime

import pytest

import hybridray as hr
from hybridray.ingest.files.listings import CopiedFolder
from hybridray.objects.read.pages import Pages
from tests.cli.conftest import run  # noqa: F401
from tests.ingest.files.moves.conftest import copy_feature, every_way, letters, with_few_and_many_edits

ABC = {"1": b"one", "2": b"two", "3": b"three"}


def counts(report):
    return report.added, report.updated, report.unchanged


@every_way
def test_a_renamed_file_and_a_renamed_folder_keep_their_features(dump):
    dump.fill({"a": b"a", "in/b": b"b", "in/c": b"c", "same": b"s"}).computed()
    dump.move("a", "z", "in", "out/in")
    report = dump.prune()
    assert report.moved == {"a": "z", "in/b": "out/in/b", "in/c": "out/in/c"}
    assert (counts(report), report.pruned, report.vanished, report.spared) == ((0, 0, 1), [], [], {})
    assert dump.labels() == {"z": "a", "out/in/b": "in/b", "out/in/c": "in/c", "same": "same"}
    assert (dump.computed(), dump.prune().moved) == (0, {})


@pytest.mark.parametrize("dump", ["copy", "reference"], indirect=True)
def test_only_what_depends_on_the_path_is_computed_again(dump):
    def computed():
        jobs = [
            ("twice", lambda blob: {"blob": blob.read() * 2}, "data"),
            ("long", lambda b: b.size, "twice.blob"),
        ]
        jobs += [
            ("both", lambda blob, label: label, ["data", "label"]),
            ("name", lambda p, _: p, ["path", "data"]),
        ]
        return [
            dump.files.extract(name, f, inputs=inputs, in_process=True).computed for name, f, inputs in jobs
        ]

    dump.fill({"a": b"a"})
    assert computed() == [1, 1, 1, 1]
    dump.move("a", "b")
    dump.prune()
    assert (computed(), dump.files["b"]["name"], dump.files["b"]["long"]) == ([0, 0, 0, 1], "b", 2)


def test_versions_maps_times_and_blobs_outlast_a_move_a_compact_and_a_backup(dump, warehouse, tmp_path):
    for feature in "mask Blob VERSIONS 3", "views Map<Integer> TTL 7 DAYS", "crops Map<Blob>":
        warehouse.execute(f"ALTER DataType files ADD {feature}")
    dump.fill(ABC).files.put({"mask": b"old" * 3000, "views": {"x": 1, "y": 2}, "crops": {"l": b"left"}}, "1")
    then = datetime.now(UTC)
    dump.files.put({"mask": b"new" * 3000}, "1")

    def history(files, id):
        masks = [(each.value.read(), each.time) for each in files.cells("mask", id, all_versions=True)]
        views = [(each.column, each.value, each.time) for each in files.cells("views", id)]
        return masks, views, files[id]["crops"]["l"].read(), files.get(id, as_of=then)["mask"].read()

    before = history(dump.files, "1")
    dump.move("1", "x", "2", "1", "x", "2")
    dump.prune()
    dump.move("2", "4")
    dump.prune()
    warehouse.close()
    with hr.open(warehouse.path) as again:
        assert not again.compact(grace=0, waste=0).errors and not again.backup(tmp_path / "backup").errors
        assert history(again["files"], "4") == before and not again["files"].verify().errors
    with hr.open(tmp_path / "backup") as backup:
        assert history(backup["files"], "4") == before


@pytest.mark.parametrize("dump", ["copy", "reference"], indirect=True)
def test_children_and_grandchildren_come_along(dump, warehouse):
    def computed():
        jobs = [("files", "letters"), ("letters", "halves")]
        return [warehouse[parents].expand(name, letters, in_process=True).computed for parents, name in jobs]

    dump.fill({"a": b"ab", "b": b"cd"})
    assert computed() == [2, 4]
    warehouse.execute("ALTER DataType halves ADD seen String")
    copy_feature(warehouse["halves"], "seen", of="id")
    before = {each.id: (each["seen"], each["code"], each["data"].read()) for each in warehouse["halves"]}
    dump.move("a", "c", "b", "a")
    assert dump.prune().moved == {"a": "c", "b": "a"}
    after = {each.id: (each["seen"], each["code"], each["data"].read()) for each in warehouse["halves"]}
    assert after == {{"a": "c", "b": "a"}[id[0]] + id[1:]: values for id, values in before.items()}
    assert [each["parent"] for each in warehouse["letters"]] == ["files/a"] * 2 + ["files/c"] * 2
    assert computed() == [0, 0]
    dump.remove("c")
    assert (dump.prune().pruned, len(warehouse["letters"]), len(warehouse["halves"])) == (["c"], 2, 4)


def test_labels_reach_the_children_of_a_copy_that_was_expanded_itself(dump, warehouse):
    dump.fill({"a": b"ab"}).write({"b": b"ab"})
    dump.ingest()
    dump.files.expand("letters", letters, in_process=True)
    warehouse.execute(
        "ALTER DataType letters ADD seen Integer; UPDATE letters SET seen = 1 WHERE id LIKE 'a/%'"
    )
    dump.remove("a")
    assert dump.prune().moved == {"a": "b"}
    assert [(each.id[0], each["seen"]) for each in warehouse["letters"]] == [("b", 1)] * 2


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize(("old", "new"), [("img.jpg", "IMG.JPG"), ("caf\u00e9", "cafe\u0301")])
def test_a_change_of_case_or_of_unicode_form_is_a_move(dump, monkeypatch, old, new, blind):
    dump.fill({old: b"same", "other": b"same"})
    dump.move(old, new, "other", "another")
    if blind:  # as on a Mac, where the old name still opens the file
        monkeypatch.setattr(CopiedFolder, "is_gone", lambda _, path: path == b"other")
    assert dump.prune().moved == {old: new, "other": "another"}
    assert dump.labels() == {new: old, "another": "other"}


@every_way
@pytest.mark.parametrize("prune", [False, True])
def test_files_that_swap_names_swap_features(dump, prune):
    dump.fill(ABC).computed()
    dump.move("1", "x", "2", "1", "x", "2")
    report = dump.ingest(prune=prune)
    assert (report.moved, report.vanished, report.pruned) == ({"1": "2", "2": "1"}, [], [])
    assert (dump.labels(), dump.computed()) == ({"1": "2", "2": "1", "3": "3"}, 0)
    assert dump.files["1"]["data"].read() == b"two"


@with_few_and_many_edits
@pytest.mark.parametrize("prune", [False, True])
def test_labels_follow_a_renumbering_and_stay_on_what_may_be_an_edit(dump, prune):
    dump.fill(ABC).move("3", "4", "2", "3", "1", "2")
    dump.write({"1": b"new"})
    report = dump.ingest(prune=prune)
    assert (report.moved, report.inherited, report.vanished) == ({"2": "3", "3": "4"}, {"2": "1"}, [])
    assert dump.labels() == {"1": "1", "2": "1", "3": "2", "4": "3"}


@with_few_and_many_edits
def test_an_edited_file_keeps_its_labels_and_its_original_gets_them_too(dump, warehouse):
    dump.fill(ABC).computed()
    dump.files.expand("letters", letters, in_process=True)
    warehouse.execute("ALTER DataType letters ADD seen Integer; CREATE DataType notes (about Link)")
    copy_feature(warehouse["letters"], "seen", of="code")
    warehouse["notes"].put({"about": "files/1"}, "n")
    shutil.copy2(dump.root / "1", dump.root / "0")
    dump.move("1", "1_original")
    dump.write({"1": b"edited"})
    report = dump.ingest()
    assert (counts(report), report.moved, report.spared) == ((2, 1, 2), {}, {})
    assert report.inherited == {"0": "1", "1_original": "1"}
    assert dump.labels() == {"0": "1", "1": "1", "1_original": "1", "2": "2", "3": "3"}
    assert [each["seen"] for each in warehouse["letters"] if each["parent"] == "files/0"] == list(b"on")
    assert dump.computed() == dump.files.expand("letters", letters, in_process=True).computed == 1
    assert warehouse["notes"]["n"]["about"] == "files/1" and not dump.prune().inherited


def test_the_labels_of_a_file_that_another_was_moved_over_stay_aside_until_prune(dump):
    dump.fill(ABC).move("3", "2")
    report = dump.ingest()
    (aside,) = set(report.vanished) - {"3"}
    assert aside.startswith("2~former-") and dump.files[aside]["data"].read() == b"two"
    assert dump.labels() == {"1": "1", "2": "3", "3": "3", aside: "2"}
    assert (dump.prune().pruned, dump.labels()) == (["2"], {"1": "1", "2": "3"})


def test_an_edit_keeps_its_labels_though_an_identical_file_stays_or_an_empty_one_comes(dump):
    dump.fill({"a": b"same", "b": b"same", "log": b""}).write({"a": b"edited", "log": b"line", "new": b""})
    assert (dump.prune().moved, dump.labels()) == ({}, {"a": "a", "b": "b", "log": "log", "new": None})


def test_identical_files_are_paired_by_name_and_folder(dump):
    same = dict.fromkeys(["a/x", "b/x", "c/y", "d/old", "stays"], b"")
    dump.fill(same | {"a/1": b"1", "b/2": b"2"}).move("a", "q", "b", "p", "c/y", "e/y", "d/old", "d/new")
    dump.prune()
    assert dump.labels() == {"q/x": "a/x", "p/x": "b/x", "e/y": "c/y", "d/new": "d/old", "stays": "stays"} | {
        "q/1": "a/1",
        "p/2": "b/2",
    }


def test_identical_files_that_cannot_be_told_apart_are_kept_and_named(dump):
    dump.fill({"a": b"same", "b": b"same"}).move("a", "x", "b", "y")
    for _ in range(2):
        report = dump.prune()
        assert (report.moved, report.pruned, list(report.spared)) == ({}, [], ["a", "b"])
        assert "unclear where its labels belong" in report.spared["a"]
    assert dump.labels() == {"a": "a", "b": "b", "x": None, "y": None}
    dump.label("y", "a")
    dump.label("x", "b")
    assert (dump.prune().moved, dump.labels()) == ({"a": "y", "b": "x"}, {"x": "b", "y": "a"})


def test_duplicates_with_one_label_can_be_deleted(dump):
    dump.fill(dict.fromkeys("abcd", b"same")).warehouse.execute("UPDATE files SET label = 'cat'")
    dump.remove("a", "b")
    assert (dump.prune().spared, dump.labels()) == ({}, {"c": "cat", "d": "cat"})


@every_way
def test_a_copy_from_an_earlier_run_takes_over_when_the_original_goes(dump):
    dump.fill(ABC).computed()
    for name in "12":
        shutil.copy2(dump.root / name, dump.root / f"copy{name}")
    assert dump.prune().moved == {}
    dump.label("copy2", "its own")
    dump.remove("1", "2")
    report = dump.prune()
    assert report.moved == {"1": "copy1"} and "copy2, which has other labels" in report.spared["2"]
    assert dump.labels() == {"copy1": "1", "2": "2", "copy2": "its own", "3": "3"}
    assert dump.files["copy1"]["crc"] is not None


def test_without_prune_the_old_object_stays_and_the_counts_are_the_same(dump):
    dump.fill(ABC).computed()
    dump.move("1", "4")
    report = dump.ingest()
    assert (counts(report), report.moved, report.vanished) == ((1, 0, 2), {"1": "4"}, ["1"])
    assert (dump.labels(), dump.computed()) == ({"1": "1", "2": "2", "3": "3", "4": "1"}, 0)
    dump.move("4", "5")
    assert dump.ingest().moved == {"4": "5"}
    dump.write({"1": b"another file"})
    dump.ingest()
    assert dump.labels() == {"1": None, "2": "2", "3": "3", "4": "1", "5": "1"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"new": "old"}),
        ({"old": "late"}, {"new": "late"}),
        ({"new": "mended"}, {"new": "mended"}),
        ({"new": None}, {"new": None}),
        ({"old": "one", "new": "other"}, {"old": "one", "new": "other"}),
    ],
)
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_later_prune_keeps_what_was_changed_on_either_object(dump, changes, expected, is_edited):
    dump.fill({"old": b"content"}).move("old", "new")
    dump.ingest()
    for id, label in changes.items():
        dump.label(id, label)
    dump.write({"new": b"edited"} if is_edited else {})
    dump.ingest()
    assert (list(dump.prune().spared), dump.labels()) == (["old"] * ("old" in expected), expected)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_new_file_gets_no_labels_from_an_object_that_stayed_under_its_name(dump, is_deleted):
    dump.fill(ABC).move("1", "4")
    dump.ingest()
    dump.move("4", "x", "2", "4", "x", "2")
    dump.ingest()
    dump.label("2", None)
    if is_deleted:
        dump.remove("2")
    dump.write({"1": b"new"})
    dump.prune()
    assert dump.labels() == {"1": None, "3": "3", "4": "2"} | ({} if is_deleted else {"2": None})


def test_a_file_that_is_renamed_back_brings_its_newer_label(dump):
    dump.fill({"a": b"content"}).move("a", "b")
    dump.ingest()
    dump.label("b", "newer")
    dump.move("b", "a")
    dump.prune()
    assert dump.labels() == {"a": "newer"}


def test_a_file_that_moved_to_another_source_keeps_its_features(dump, warehouse, folder):
    dump.fill(ABC)
    warehouse.ingest("files", other := folder({"x": b"x"}, "other"), prefix="other")
    (dump.root / "1").rename(other / "moved")
    assert f"ingest {other} first" in dump.prune().spared["1"]
    warehouse.ingest("files", other, prefix="other", prune=True)
    assert dump.prune().moved == {"1": "other/moved"}
    assert dump.labels() == {"2": "2", "3": "3", "other/moved": "1", "other/x": None}


@pytest.mark.parametrize("dump", ["large reference"], indirect=True)
def test_a_large_referenced_file_with_a_new_time_is_not_guessed_at(dump):
    dump.fill(ABC).move("1", "4")
    os.utime(dump.root / "4", (99, 99))
    report = dump.prune()
    assert report.moved == {} and "may have become 4" in report.spared["1"]


def test_annotations_follow_the_place_and_corrections_the_file(dump):
    def seen():
        report = dump.prune(sidecars="txt", folder_as="kind")
        assert not (report.errors or report.spared)
        return {each.id: (each["txt"], each["kind"], each["label"]) for each in dump.files}

    pictures = {"cat/a.jpg": b"a", "cat/b.jpg": b"b", "cat/c.jpg": b"c", "cat/d.jpg": b"d"}
    dump.write(pictures | {f"{path[:-3]}txt": content.upper() for path, content in pictures.items()})
    seen()
    for path in pictures:
        dump.label(path, path[4])
    dump.files.put({"txt": "mended"}, "cat/d.jpg")
    dump.move("cat/a.jpg", "dog/a.jpg", "cat/d.jpg", "dog/d.jpg", "cat/d.txt", "dog/d.txt")
    dump.move("cat/b.jpg", "x", "cat/c.jpg", "cat/b.jpg", "x", "cat/c.jpg")
    dump.remove("cat/a.txt")
    expected = {"cat/b.jpg": ("B", "cat", "c"), "cat/c.jpg": ("C", "cat", "b")}
    assert (
        seen() == seen() == expected | {"dog/a.jpg": (None, "dog", "a"), "dog/d.jpg": ("mended", "dog", "d")}
    )


@pytest.mark.parametrize("at_the_move", [{"sidecars": "txt", "folder_as": "kind"}, {}])
@pytest.mark.parametrize("prune", [True, False])
def test_a_cleared_annotation_stays_cleared_until_its_origin_changes(dump, at_the_move, prune):
    def seen():
        assert not dump.prune(sidecars="txt", folder_as="kind").errors
        return {each.id: (each["txt"], each["kind"]) for each in dump.files}

    dump.write({"cat/a.jpg": b"a", "cat/a.txt": b"wrong", "cat/b.jpg": b"b", "cat/b.txt": b"bad"})
    for id in seen():
        dump.files.put({"txt": None, "kind": None}, id)
    dump.move("cat/a.jpg", "cat/c.jpg", "cat/a.txt", "cat/c.txt", "cat/b.jpg", "dog/b.jpg")
    dump.remove("cat/b.txt")
    dump.write({"dog/b.txt": b"better"})
    dump.ingest(prune=prune, include="*.jpg", **at_the_move)
    assert seen() == {"cat/c.jpg": (None, None), "dog/b.jpg": ("better", "dog")}
    dump.write({"cat/c.txt": b"right"})
    assert seen()["cat/c.jpg"] == ("right", None)


def test_links_follow(dump, warehouse):
    dump.fill(ABC).files.expand("letters", letters, in_process=True)
    child = next(iter(warehouse["letters"])).id
    warehouse.execute("""
        ALTER DataType files ADD twin Link;
        CREATE DataType notes (one Link VERSIONS 2, many List<Link>, named Map<Link>);
        CREATE DataType votes (file Link, voter String, stars Integer) KEY (file, voter)
    """)
    dump.files.put({"twin": "files/2"}, "1")
    links = {"one": "files/1", "many": ["files/2", None, f"letters/{child}"], "named": {"n": "files/3"}}
    warehouse["notes"].put(links, "n")
    for stars in 1, 2:
        warehouse["votes"].put({"file": f"files/{stars}", "voter": "v", "stars": stars})
    dump.move("1", "x", "2", "1", "x", "2", "3", "4")
    assert not dump.prune().spared
    assert dict(warehouse["notes"]["n"]) == {
        "one": "files/2",
        "many": ["files/1", None, f"letters/2{child[1:]}"],
        "named": {"n": "files/4"},
    }
    assert [(each["file"], each["stars"]) for each in warehouse["votes"]] == [("files/1", 2), ("files/2", 1)]
    assert dump.files["2"]["twin"] == "files/1"


def test_a_run_in_which_nothing_went_scans_the_collection_once(dump, monkeypatch):
    dump.fill(ABC).write({"1": b"edited", "4": b"new"})
    scans, scan = [], Pages.scan
    monkeypatch.setattr(Pages, "scan", lambda pages, *given: scans.append(pages) or scan(pages, *given))
    assert counts(dump.prune()) == (1, 1, 2)
    assert len(scans) <= 2  # for the index of sources, and for the pairing


def test_the_command_says_what_moved_what_was_pruned_and_what_was_spared(dump, run):  # noqa: F811
    dump.fill(ABC | {"in/4": b"four", "5": b"five"}).move("1", "one")
    dump.remove("2")
    ran = run("ingest", "warehouse", "files", "source", "--prune", "--exclude", "in/")
    assert ran.out.splitlines()[:3] == [
        "moved 1: to one",
        "pruned 2: it is gone from the source, or is now a sidecar or unpacked",
        "spared in/4: a filter leaves it out",
    ]
    assert "1 moved, 1 pruned, 1 spared" in ran.out and ran.status == 0
    dump.move("3", "three", "5", "5_original")
    dump.write({"5": b"edited"})
    report = json.loads(run("ingest", "warehouse", "files", "source", "--json").out)
    assert (report["moved"], report["inherited"]) == ({"3": "three"}, {"5_original": "5"})
