"""A copy that is not small is brought up to date by the change log."""

import random
import shutil
from contextlib import closing
from itertools import count

import apsw
import pytest

import hybridray as hr
from hybridray.model import cells
from hybridray.objects import damage
from hybridray.objects.storage import Storage
from hybridray.stores.packs import PackStore
from hybridray.upkeep import backup, backup_checks, backup_collections
from hybridray.upkeep.copying import Copier
from hybridray.upkeep.whole_objects import drop_outdated, read_page
from tests.kills import killed_at
from tests.objects.test_change_log import THINGS, change_at_random
from tests.upkeep.test_backup import counts
from tests.upkeep.test_damage import flip


@pytest.fixture(autouse=True)
def no_copy_is_small(monkeypatch):
    monkeypatch.setattr(backup, "SMALL_BYTES", 0)


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copy"


@pytest.fixture
def things(warehouse, copy):
    warehouse.execute(THINGS)
    for n in range(20):
        warehouse["things"].put({"n": n, "data": b"content %d." % n}, f"object-{n}")
    warehouse.backup(copy)
    return warehouse["things"]


def held(warehouse):
    """Each object's cells, but for where their blobs lie."""
    storage = warehouse._storage
    page, _ = read_page(storage.metastore, data_type := storage.data_type("things"), b"", None, 999)
    drop_outdated(storage, data_type, page)
    return {
        (id, key): cells.digest_of(cells.value_body(cell))
        for id, whole in page.items()
        for key, cell in whole.items()
    }


def is_mirrored(warehouse, copy):
    with hr.open(copy) as opened:
        return held(opened) == held(warehouse) and not opened["things"].verify().errors


def lingers(text, folder):
    return any(text in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_only_what_changed_is_read(warehouse, things, copy, monkeypatch):
    pages = []
    monkeypatch.setattr(
        backup_collections, "read_page", lambda *given: pages.append(read_page(*given)) or pages[-1]
    )
    monkeypatch.setattr(damage, "refuse_if_damaged", None)
    assert counts(warehouse.backup(copy)) == (0, 20, 0, 0)
    things.put({"data": b"other"}, "object-3")
    things.put({"n": 1}, "new")
    assert counts(warehouse.backup(copy)) == (2, 19, 0, 1)
    assert counts(warehouse.backup(copy)) == (0, 21, 0, 0)
    assert [sorted(page) for page, _ in pages if page] == [[b"new", b"object-3"]] * 2


def test_empty_collections_cost_no_reads_of_the_catalogue(warehouse, copy, monkeypatch):
    def reads_with(names):
        warehouse.execute(";".join(f"CREATE DataType {name} (n Integer)" for name in names))
        reads.clear()
        warehouse.backup(copy.with_name(names))
        return len(reads)

    reads, catalogue = [], Storage.catalogue
    monkeypatch.setattr(Storage, "catalogue", lambda self: reads.append(1) or catalogue(self))
    assert reads_with("a") == reads_with("bcdefg")


@pytest.mark.slow
def test_random_changes_are_all_mirrored(warehouse, things, copy, monkeypatch):
    monkeypatch.setattr(backup_collections, "FIRST_OBJECTS", 2)
    choices = random.Random(0)
    for _ in range(15):
        for _ in range(choices.randrange(8)):
            change_at_random(warehouse, choices)
        report = warehouse.backup(copy)
        assert report.copied + report.unchanged == len(things)
        assert is_mirrored(warehouse, copy)


def test_what_expires_leaves_the_copy_without_a_write(warehouse, things, copy, monkeypatch):
    warehouse.execute("ALTER DataType things SET n TTL 1000")
    things.extract("next", lambda n: n + 1, inputs="n", in_process=True)
    warehouse.backup(copy)
    things.put({"note": "later"}, "object-0")
    assert warehouse.backup(copy).copied == 1
    with monkeypatch.context() as patch:
        patch.setattr(cells, "now", lambda now=cells.now: now() + 2000 * 10**6)
        assert warehouse.backup(copy).copied == 20
    with hr.open(copy) as opened:
        assert {name for _, (name, _) in held(opened)} == {"_head", "data", "note"}


def test_an_object_that_failed_is_tried_again(warehouse, things, copy, monkeypatch):
    things.put({"data": b"other"}, "object-3")
    with monkeypatch.context() as patch:
        patch.setattr(Copier, "copy", lambda _, originals, store: [hr.Corrupt("unreadable")] * len(originals))
        for _ in range(2):
            assert list(warehouse.backup(copy).errors) == ["things/data/object-3"]
    assert counts(warehouse.backup(copy)) == (1, 19, 0, 1)


@pytest.mark.parametrize("change", ["TRUNCATE things", "ALTER DataType things DROP n", None])
def test_a_copy_that_lost_cells_to_its_own_compaction_is_put_right(
    warehouse, things, copy, change, monkeypatch
):
    if not change:
        warehouse.execute("ALTER DataType things SET n TTL 1000")
        warehouse.backup(copy)
    with hr.open(copy) as opened, monkeypatch.context() as patch:
        if change:
            opened.execute(change)
        else:  # on a machine whose clock is wrong
            patch.setattr(cells, "now", lambda now=cells.now: now() + 2000 * 10**6)
        assert opened.compact(grace=0).cells
    assert warehouse.backup(copy).copied == 20
    assert is_mirrored(warehouse, copy)


@pytest.mark.slow
def test_a_kill_after_any_step_is_made_up_for(warehouse, things, copy):
    for step in count(1):
        things.put({"data": bytes(5000 + step)}, f"new-{step}")
        things.put({"n": -step}, "object-0")
        was_killed = killed_at(step, lambda: warehouse.backup(copy), (PackStore, "put"))
        report = warehouse.backup(copy)
        assert report.copied + report.unchanged == len(things) and is_mirrored(warehouse, copy)
        if not was_killed:
            break
    assert step > 5


@pytest.mark.parametrize("part", ["value", "id"])
@pytest.mark.parametrize("feature", ["_head", "data", "n"])
@pytest.mark.parametrize("is_altered", [False, True])
def test_damage_to_a_changed_object_is_not_mirrored(warehouse, things, copy, feature, part, is_altered):
    sound = held(warehouse)
    things.put({"n": -1}, "object-3")
    if is_altered:
        warehouse.execute("ALTER DataType things ADD more String")
    flip(warehouse.path, f"/things/{feature}", part, id="object-3")
    with pytest.raises(hr.Corrupt, match=r"'object-3' in things is damaged"):
        warehouse.backup(copy)
    with hr.open(copy) as opened:
        assert held(opened) == sound


@pytest.mark.parametrize(
    ("id", "feature"), [("new", "_head"), ("new", "data"), ("object-3", "note"), ("object-3", "tags")]
)
def test_a_new_cell_with_a_damaged_key_is_not_taken_for_absent(warehouse, things, copy, id, feature):
    things.put({"data": b"other", "note": "first", "tags": {"a": 1}}, id)
    flip(warehouse.path, f"/things/{feature}", "id", id=id)
    for _ in range(2):
        with pytest.raises(hr.Corrupt, match=f"'{id}' in things is damaged"):
            warehouse.backup(copy)


@pytest.mark.parametrize("feature", ["tags", "note@"])
def test_a_column_or_version_with_a_damaged_id_is_missed_beside_no_others(
    warehouse, things, copy, monkeypatch, feature
):
    monkeypatch.setattr(backup_checks.Checks, "next_share", lambda *_, **__: None)
    warehouse.execute("ALTER DataType things SET note VERSIONS 5")
    for column in "abc":
        warehouse.backup(copy)
        things.put({"tags": {column: 1}, "note": column}, "object-3")
    with closing(apsw.Connection(str(warehouse.path / "metastore.sqlite"))) as db:
        table, newest = f'"/things/{feature}"', "max" if feature == "tags" else "min"
        db.execute(
            f"UPDATE {table} SET id = ? WHERE col = (SELECT {newest}(col) FROM {table})", (b"kbject-3",)
        )
    with pytest.raises(hr.Corrupt, match="'object-3' in things is damaged"):
        warehouse.backup(copy)


@pytest.mark.parametrize("part", ["value", "id"])
@pytest.mark.parametrize("is_in_copy", [False, True])
def test_damage_to_an_unchanged_cell_is_found_within_a_round(
    warehouse, things, copy, monkeypatch, part, is_in_copy
):
    monkeypatch.setattr(backup_checks, "LEAST_OBJECTS", 3)
    monkeypatch.setattr("hybridray.objects.own_collections.GROWTH", 1)
    warehouse.execute("CREATE DataType empty (n Integer); CREATE DataType unfilled (n Integer)")
    for _ in range(8):  # into the second round
        warehouse.backup(copy)
    flip(copy if is_in_copy else warehouse.path, "/things/n", part, place=-1, id="object-9")
    passed = 0
    with pytest.raises(hr.Corrupt, match="backup .* is damaged" if is_in_copy else "'object-9' in things"):
        for _ in range(9):
            warehouse.backup(copy)
            passed += 1
    assert passed  # each backup checks only its share
    with pytest.raises(hr.Corrupt):
        warehouse.backup(copy)


@pytest.mark.parametrize(
    ("values", "checked"), [({}, []), ({"n": 1, "tags": {"a": 1}}, []), ({"note": None}, ["note"])]
)
def test_a_write_has_no_feature_checked_but_those_it_left_empty(
    warehouse, things, copy, monkeypatch, values, checked
):
    def noted(_, places):
        found.extend(feature for collection, feature in places if collection == "things")
        return ()

    found = []
    monkeypatch.setattr(damage, "damaged_cells", noted)
    things.put(values, "object-3")
    warehouse.backup(copy)
    assert found == checked


def test_an_original_that_went_back_to_the_middle_of_one_writers_work_is_refused(warehouse, things, copy):
    older = shutil.copytree(warehouse.path, copy.with_name("older"))
    things.put({"n": 1}, "new")
    warehouse.backup(copy)
    with hr.open(older) as restored, pytest.raises(hr.Invalid, match="'new' of things"):
        restored.backup(copy)


@pytest.mark.parametrize("then", ["original", "copy", "more"])
def test_a_deleted_object_leaves_the_copys_files_at_a_compact_or_with_many(
    warehouse, things, copy, monkeypatch, then
):
    things.delete("object-13")
    with monkeypatch.context() as patch:
        patch.setattr(backup, "compact_alone", None)
        assert counts(warehouse.backup(copy)) == (0, 19, 1, 0)
    assert is_mirrored(warehouse, copy)
    if then == "more":
        things.delete("object-14")
    else:
        with hr.open(copy if then == "copy" else warehouse.path) as compacted:
            compacted.compact(grace=0)
    warehouse.backup(copy)
    assert not lingers(b"object-13", copy) and not lingers(b"content 13.", copy)
    things.put({"n": 1}, "new")
    assert counts(warehouse.backup(copy)) == (1, len(things) - 1, 0, 0)


@pytest.mark.parametrize("is_backed_up_between", [False, True])
def test_a_replaced_value_leaves_them_when_it_has_left_the_originals(
    warehouse, things, copy, is_backed_up_between
):
    things.put({"data": b"other"}, "object-13")
    if is_backed_up_between:
        warehouse.backup(copy)
    warehouse.compact(grace=0)
    warehouse.backup(copy)
    assert not lingers(b"content 13.", copy)


@pytest.mark.parametrize("wastes", [[0], [0, 10], [10, None, 0]])
def test_a_copy_keeps_no_waste_once_its_original_kept_none(warehouse, things, copy, monkeypatch, wastes):
    monkeypatch.setattr("hybridray.upkeep.holdings.SMALL_BYTES", 0)  # a small pack is rewritten in any case
    for n in range(20):
        things.put({"data": b"packed %d." % n + bytes(20_000)}, f"packed-{n}")
    warehouse.backup(copy)
    things.delete("packed-13")
    for waste in wastes:
        warehouse.backup(copy) if waste is None else warehouse.compact(grace=0, waste=waste)
    assert lingers(b"packed 13.", copy)
    warehouse.backup(copy)
    assert not lingers(b"packed 13.", copy) and is_mirrored(warehouse, copy)
    monkeypatch.setattr(backup, "compact_alone", None)
    for folder in copy, copy.with_name("new"):
        warehouse.backup(folder)
