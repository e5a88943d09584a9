"""What `prune` deletes, refuses and spares."""

import os
import shutil

import pytest

from hybridray.errors import NotFound, Unavailable
from hybridray.ingest.files import known, reading
from hybridray.ingest.files.moves.handover import LabelHandover
from hybridray.ingest.files.moves.journal import Journal
from tests.ingest.files.moves.conftest import every_way

FILES = {"a": b"a", "disk/b": b"bb", "disk/c": b"ccc", "solo/d": b"dddd"}
LABELS = {path: path for path in FILES}


def refusing(monkeypatch, module, name, ending):
    real = getattr(module, name)

    def refuse(path, *rest):
        if isinstance(path, bytes) and path.endswith(ending):
            raise PermissionError(13, "Permission denied")
        return real(path, *rest)

    monkeypatch.setattr(module, name, refuse)


@every_way
def test_the_objects_of_deleted_files_are_pruned(dump):
    dump.fill(FILES | {"kept": b"k"}).remove("a", "solo/d")
    shutil.rmtree(dump.root / "disk")
    assert dump.ingest().vanished == sorted(FILES)
    report = dump.prune()
    assert (report.pruned, report.vanished, dump.labels()) == (sorted(FILES), [], {"kept": "kept"})


@pytest.mark.parametrize("left", [[], [".DS_Store", "in/Thumbs.db", "lost+found/#12"]])
def test_an_empty_source_is_refused(dump, left):
    shutil.rmtree(dump.fill(FILES).root)
    with pytest.raises(NotFound):
        dump.prune()
    dump.root.mkdir()
    dump.write(dict.fromkeys(left, b"litter"))
    with pytest.raises(Unavailable, match="not mounted"):
        dump.prune()
    assert dump.labels() == LABELS
    dump.warehouse.execute("DELETE FROM files WHERE size >= 0")
    assert dump.prune().pruned == []


def test_an_empty_source_can_begin_a_collection(warehouse, folder):
    assert (warehouse.ingest("new", folder({}), prune=True).added, len(warehouse["new"])) == (0, 0)


def test_an_empty_mount_point_and_a_dangling_link_are_spared(dump, tmp_path, monkeypatch):
    monkeypatch.setattr(known, "TICK", 0)
    (mount_point := tmp_path / "mount point").mkdir()
    dump.fill(FILES | {"linked/e": b"e"})
    for folder in "disk", "solo", "linked":
        shutil.rmtree(dump.root / folder)
    dump.write({"disk/.DS_Store": b"litter"})
    (dump.root / "solo").symlink_to(mount_point)
    (dump.root / "linked").symlink_to(tmp_path / "nowhere")
    report = dump.prune()
    assert (report.pruned, list(report.spared)) == ([], ["disk/b", "disk/c", "linked/e", "solo/d"])
    assert "folder disk is empty" in report.spared["disk/b"] and "leads nowhere" in report.spared["linked/e"]
    shutil.rmtree(dump.root / "disk")
    assert dump.prune().pruned == ["disk/.DS_Store", "disk/b", "disk/c"]


def test_a_folder_that_cannot_be_listed_may_hold_any_labelled_file(dump, monkeypatch):
    dump.fill(FILES | {"plain": b"p", "kept": b"k"}).label("plain", None)
    dump.move("a", "disk/renamed")
    dump.remove("plain")
    with monkeypatch.context() as patch:
        refusing(patch, os, "scandir", b"disk/")
        report = dump.prune()
    assert (report.pruned, list(report.spared)) == (["plain"], ["a", "disk/b", "disk/c"])
    assert "could not be listed" in report.spared["disk/b"] and "moved to disk/" in report.spared["a"]
    assert dump.prune().moved == {"a": "disk/renamed"}


def test_a_file_that_failed_may_be_one_of_its_size(dump, monkeypatch):
    dump.fill(FILES).move("disk/b", "locked")
    dump.remove("a")
    with monkeypatch.context() as patch:
        refusing(patch, reading, "read", b"locked")
        report = dump.prune()
    assert report.pruned == ["a"] and "locked, which could not be stored" in report.spared["disk/b"]
    assert dump.prune().moved == {"disk/b": "locked"}


def test_a_swap_with_a_file_that_failed_puts_no_label_on_the_wrong_file(dump, monkeypatch):
    dump.fill(FILES).move("a", "x", "disk/b", "a", "x", "disk/b")
    with monkeypatch.context() as patch:
        refusing(patch, reading, "read", b"disk/b")
        assert len(dump.prune().spared) == 1 and dump.files["a"]["label"] is None
    dump.prune()
    assert dump.labels() == LABELS | {"a": "disk/b", "disk/b": "a"}


@pytest.mark.parametrize("dump", ["copy", "large reference"], indirect=True)
def test_what_a_filter_leaves_out_is_spared_and_so_is_what_moved_there(dump):
    dump.fill(FILES | {"kept": b"k", "gone": b"g"}).move("a", "disk/renamed", "disk/c", "out")
    dump.remove("disk/b", "gone")
    report = dump.prune(exclude="disk/")
    assert (report.pruned, report.moved) == (["gone"], {"disk/c": "out"})
    assert report.spared == dict.fromkeys(["disk/b", "disk/c"], "a filter leaves it out") | {
        "a": "it may have moved to disk/renamed, which is left out"
    }


def test_a_file_that_was_moved_and_edited_keeps_its_labels_in_its_old_object(dump):
    dump.fill(FILES).move("disk", "renamed")
    dump.write({"renamed/b": b"edited"})
    for _ in range(2):
        assert "may have become renamed/b" in dump.prune().spared["disk/b"]
    dump.label("renamed/b", "disk/b")
    assert dump.prune().pruned == ["disk/b"]


def test_objects_of_other_sources_and_prefixes_and_those_that_were_put_stay(dump, warehouse, folder):
    dump.write({"card": b"first card"})
    dump.ingest(prefix="first")
    dump.remove("card")
    warehouse.ingest("files", folder({"theirs": b"theirs"}, "other"))
    dump.fill(FILES).files.put({"path": "mine", "data": b"mine"})
    dump.files.put({"data": b"retouched"}, "a")
    dump.remove("a")
    report = dump.prune()
    assert (report.pruned, report.spared) == ([], {"first/card": "it was ingested with another prefix"})
    assert dump.labels().keys() == {*FILES, "first/card", "theirs", "mine"}


def forget_prefixes(monkeypatch):
    """As in format 1."""
    key = Journal._key
    monkeypatch.setattr(Journal, "_key", lambda journal, *parts: key(journal, b"anew", *parts))


def test_objects_of_a_prefix_that_is_on_no_record_are_spared(dump, monkeypatch):
    dump.write({"card": b"first card"})
    dump.ingest(prefix="first")
    dump.remove("card")
    dump.fill({"a": b"a", "in/b": b"b", "in/c": b"c", "old/d": b"d", "later/e": b"e"}).ingest(prefix="in")
    forget_prefixes(monkeypatch)
    dump.remove("in/c")
    dump.move("old", "new")
    report = dump.prune()
    assert report.spared.keys() == {
        "first/card",
        "in/a",
        "in/in/b",
        "in/in/c",
        "in/old/d",
        "in/later/e",
        "old/d",
    }
    assert "another prefix" in report.spared["first/card"] and dump.files["new/d"]["label"] == "old/d"
    assert "in/c" not in dump.files
    shutil.rmtree(dump.root / "later")
    assert dump.prune().spared == report.spared and "later/e" not in dump.files


@pytest.mark.parametrize("given", [{"label": "late"}, {"data": b"late"}])
@pytest.mark.parametrize("has_moved", [False, True])
def test_what_another_writer_changes_meanwhile_is_not_lost(dump, monkeypatch, given, has_moved):
    dump.fill(FILES)
    dump.move("a", "b") if has_moved else dump.remove("a")
    real = getattr(LabelHandover, step := "_carried" if has_moved else "valued")

    def and_then_another_writes(handover, some, **options):
        found = real(handover, some, **options)
        if some:
            dump.files.put(given, "a")
        return found

    monkeypatch.setattr(LabelHandover, step, and_then_another_writes)
    report = dump.prune()
    assert report.spared == {"a": "another writer changed it meanwhile"}
    assert "late" in (dump.files["a"]["label"], dump.files["a"]["data"].read().decode())
