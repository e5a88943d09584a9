"""Damage to the SQLite file."""

import os
import random
import shutil
from contextlib import closing

import apsw
import pytest

import hybridray as hr
from tests.upkeep.recovery.damage import (
    DELETED,
    FILES,
    PAGE,
    QUIET,
    assert_honest,
    cells_on,
    contents,
    damage_at_random,
    flip,
    last_leaf,
    overwrite,
    page_bytes,
    parts,
    recovered,
    root_page,
    zero_page,
)


@pytest.mark.slow
def test_a_sound_warehouse_comes_out_the_same_and_recomputes_nothing(copy, truth):
    report, found = recovered(copy)
    assert found == truth
    assert (report.errors, report.from_labels, report.guessed, report.mended) == ({}, [], {}, 0)
    assert report.objects == len(FILES) - len(DELETED) + 2
    with hr.open(copy.with_name("recovered")) as warehouse:
        assert warehouse["files"].extract("parts", parts, **QUIET).computed == 0
        assert not warehouse.compact(grace=0).errors
        assert not warehouse.backup(copy.with_name("backup")).errors


@pytest.mark.parametrize("table", ["/files/_head", "/_inline/tiny", "/_catalogue/json"])
@pytest.mark.parametrize("offset", [0, 1, 4, 6, 7, 9, 11, PAGE - 30, PAGE - 1])
def test_a_flipped_bit_is_mended(copy, truth, table, offset):
    flip(copy / "metastore.sqlite", (root_page(copy, table) - 1) * PAGE + offset, 3)
    report, found = recovered(copy)
    assert (report.errors, found) == ({}, truth)


def test_a_zeroed_leaf_costs_its_own_cells_and_names_them(copy, truth):
    count = cells_on(copy, leaf := last_leaf(copy, "/files/modified"))
    zero_page(copy, leaf)
    report, found = recovered(copy)
    lost = {f"files/modified/{id}" for id in list(FILES)[-count:] if id not in DELETED}
    assert set(report.errors) == lost
    assert found == {name: values for name, values in truth.items() if name not in lost}


def test_a_zeroed_interior_page_costs_its_own_cells(copy, truth):
    count = cells_on(copy, root := root_page(copy, "/files/modified"))
    zero_page(copy, root)
    report, found = recovered(copy)
    assert truth.keys() - found.keys() == set(report.errors)
    assert 0 < report.failed <= count


@pytest.mark.parametrize("pages", [[1], [2], [1, 2]])
def test_the_schema_and_the_pointer_map_are_not_needed(copy, truth, pages):
    for number in pages:
        zero_page(copy, number)
    report, found = recovered(copy)
    assert found == truth
    assert len(pages) == 2 or not report.errors


@pytest.mark.parametrize("feature", ["path", "size", "mime"])
def test_what_follows_from_an_id_or_a_blob_is_worked_out(copy, truth, feature):
    zero_page(copy, last_leaf(copy, f"/files/{feature}"))
    report, found = recovered(copy)
    assert (report.errors, found) == ({}, truth)


def test_lost_cells_of_blobs_come_back_from_labels_but_deleted_objects_do_not(copy, truth):
    leaf = last_leaf(copy, "/files/data")
    zero_page(copy, root_page(copy, "/files/data"))
    zero_page(copy, leaf)
    report, found = recovered(copy)
    assert report.from_labels
    assert all(found[name] == truth[name] for name in report.from_labels)
    assert found.keys() <= truth.keys()
    assert all(len(FILES[name.split("/")[2]]) < 100 for name in report.errors if "/data/" in name)


def test_a_result_that_has_lost_a_field_is_computed_again(copy, truth):
    zero_page(copy, last_leaf(copy, "/files/parts.length"))
    report, _ = recovered(copy)
    with hr.open(copy.with_name("recovered")) as warehouse:
        assert warehouse["files"].extract("parts", parts, **QUIET).computed == report.failed > 0
    assert contents(warehouse.path) == truth


def test_an_object_outlives_its_head(copy, truth):
    count = cells_on(copy, leaf := last_leaf(copy, "/files/_head"))
    zero_page(copy, leaf)
    report, found = recovered(copy)
    assert list(report.guessed) == [f"files/_head/{id}" for id in list(FILES)[-count:]]
    assert list(report.errors) == [f"files/_head/{list(FILES)[-count - 1]}.."]
    assert truth.items() <= found.items()
    assert f"files/data/{DELETED[0]}" not in found


def test_stale_copies_in_free_pages_are_not_taken(copy, truth):
    table, leaf = '"/files/modified"', last_leaf(copy, "/files/modified")
    stale = page_bytes(copy, leaf)
    with closing(apsw.Connection(str(copy / "metastore.sqlite"))) as db:
        db.execute(f"PRAGMA secure_delete = off; DELETE FROM {table} WHERE id > ?", (b"010",)).fetchall()
    overwrite(copy / "metastore.sqlite", (leaf - 1) * PAGE, stale)
    assert leaf != int.from_bytes(page_bytes(copy, 1)[32:36])
    zero_page(copy, root_page(copy, "/files/modified"))
    for also in None, 2:  # without the pointer map, the list of free pages tells
        also and zero_page(copy, also)
        assert not any("/modified/" in name for name in recovered(copy)[1])


def test_the_tables_of_an_unfinished_rewriting_are_passed_over(copy, truth):
    with closing(apsw.Connection(str(copy / "metastore.sqlite"))) as db:
        db.execute(
            'CREATE TABLE "spare 1" (id, col, value, PRIMARY KEY (id, col)) WITHOUT ROWID;'
            'INSERT INTO "spare 1" SELECT * FROM "/files/modified";'
            'DELETE FROM "/files/modified"'
        )
    report, found = recovered(copy)
    assert (report.errors, found) == ({}, {k: v for k, v in truth.items() if "/modified/" not in k})


def test_a_lost_catalogue_is_worked_out_and_results_stay_current(copy, truth):
    zero_page(copy, root_page(copy, "/_catalogue/json"))
    report, found = recovered(copy)
    assert found["Doc/scan/doc"].pop() == (None, b"0" * 200)  # only the catalogue knew that it was surplus
    assert (list(report.errors), found) == (["the catalogue"], truth)
    with hr.open(copy.with_name("recovered")) as warehouse:
        assert warehouse["Person"]["Ada", -1815]["note"] == "first"
        assert warehouse["files"].extract("parts", parts, if_changed="keep", **QUIET).computed == 0


def test_labels_name_the_tables_when_the_files_start_is_gone(copy, truth):
    overwrite(copy / "metastore.sqlite", 0, bytes(3 * PAGE))
    report, found = recovered(copy)
    assert "the metastore's schema" in report.errors
    assert {k: v for k, v in found.items() if k.startswith("files/")} == {
        k: v for k, v in truth.items() if k.startswith("files/") and "/parts.length/" not in k
    }


def test_a_truncated_file_gives_what_it_has(copy, truth):
    os.truncate(path := copy / "metastore.sqlite", path.stat().st_size * 2 // 3 + 5)
    report, found = recovered(copy)
    assert_honest(truth, report, found)
    assert all(
        f"files/data/{id}" in found for id, data in FILES.items() if len(data) > 100 and id not in DELETED
    )


def test_a_further_metastore_can_be_damaged_or_gone(copy, truth):
    annex = copy / "metastores/annex"
    zero_page(annex, root_page(annex, "/^Person/born"))
    report, found = recovered(copy)
    assert (report.errors, found) == ({}, truth)
    shutil.rmtree(annex)
    report, found = recovered(copy)
    assert list(report.errors) == ["Person/_head/.."]
    assert found == {name: values for name, values in truth.items() if not name.startswith("Person")}


@pytest.mark.parametrize("seed", range(12))
def test_random_damage_gives_no_wrong_value_in_silence(copy, truth, seed):
    rng = random.Random(seed)
    for _ in range(1 + seed % 3):
        damage_at_random(copy, rng)
    assert_honest(truth, *recovered(copy))
