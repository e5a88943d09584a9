"""The new folder, kills and the command."""

import json
import os
from itertools import count
from pathlib import Path

import pytest

import hybridray as hr
from hybridray.upkeep.recovery import findings
from tests.disks.mounts import on_mount
from tests.kills import killed_at
from tests.upkeep.recovery.damage import contents, last_leaf, zero_page


def test_it_takes_only_a_new_folder_outside_the_damaged_one(copy, tmp_path):
    (tmp_path / "used/files").mkdir(parents=True)
    for into, message in (copy, "outside it"), (copy / "new", "outside it"), (tmp_path / "used", "not empty"):
        with pytest.raises(hr.Invalid, match=message):
            hr.recover(copy, into)
    with pytest.raises(hr.NotFound, match="no warehouse"):
        hr.recover(tmp_path / "absent", tmp_path / "new")
    hr.recover(copy, tmp_path / "new")
    with pytest.raises(hr.Invalid, match="not empty"):
        hr.recover(copy, tmp_path / "new")


def test_the_new_warehouse_is_no_more_open_than_the_old(copy, tmp_path):
    copy.chmod(0o700)
    hr.recover(copy, tmp_path / "new")
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o700


def recover_from_read_only_media(folder, into):
    assert not os.access(folder, os.W_OK)
    assert hr.recover(folder, into).failed == 0


@pytest.mark.slow
def test_the_damaged_warehouse_can_be_on_read_only_media(copy, truth, tmp_path):
    zero_page(copy, 1)
    mount = 'mount --bind "$1" "$1" && mount -o remount,bind,ro "$1"'
    on_mount(mount, recover_from_read_only_media, copy, tmp_path / "new")
    assert contents(tmp_path / "new") == truth


@pytest.mark.slow
def test_a_kill_leaves_no_half_warehouse_and_a_rerun_finishes(warehouse, tmp_path):
    warehouse.execute("CREATE DataType T (scan Blob)")
    warehouse["T"].put({"scan": bytes(6000)}, id="x")
    warehouse.close()
    for step in count(1):
        into = tmp_path / str(step)
        steps = (Path, "rename"), (os, "replace")
        if not killed_at(step, lambda into=into: hr.recover(warehouse.path, into), *steps):
            break
        if not (into / "metastore.sqlite").exists():
            with pytest.raises(hr.HybridRayError):
                hr.open(into)
        assert hr.recover(warehouse.path, into).objects == 1
        assert not list(into.glob(".recovering*"))
        assert contents(into) == {"T/scan/x": [(None, bytes(6000))]}
    assert step > 8


def test_the_listing_has_the_names_that_the_report_has_no_room_for(copy, tmp_path, monkeypatch):
    monkeypatch.setattr(findings, "MOST_NAMES", 2)
    zero_page(copy, last_leaf(copy, "/files/modified"))
    report = hr.recover(copy, tmp_path / "new")
    lines = [json.loads(line) for line in (tmp_path / "new/recovery.jsonl").read_text().splitlines()]
    assert len(lines) == report.failed + report.omitted > report.failed == 2
    assert [line["lost"] for line in lines[:2]] == list(report.errors)


def test_the_command(copy, run):
    ran = run("recover", copy, "whole")
    assert (ran.status, ran.out[:29]) == (0, "saved 296 objects, 592 blobs,")
    zero_page(copy, last_leaf(copy, "/files/modified"))
    ran = run("recover", copy, "partial")
    assert (ran.status, ran.out[:20]) == (3, "lost files/modified/")
    ran = run("recover", copy, "again", "--json")
    assert (ran.status, json.loads(ran.out)["objects"]) == (3, 296)
