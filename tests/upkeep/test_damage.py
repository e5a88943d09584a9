"""Damage to the metastore is named, and nothing is freed or mirrored on its word."""

from contextlib import closing, suppress

import apsw
import pytest

import hybridray as hr
from bench.damage import FAULTS, trials
from tests.upkeep.test_compact import EXPECTED, SIZES, contents, make, on_disk

ID = "kept-6000"


@pytest.fixture
def archive(tmp_path):
    with hr.open(make(tmp_path / "archive")) as warehouse:
        warehouse["things"].extract("size", lambda blob: blob.size, in_process=True, progress=False)
        warehouse.backup(tmp_path / "copy")
    return tmp_path / "archive"


def flip(archive, table, part="value", place=0, id=ID):
    """In the cell with this id, or else in the table's first."""
    with closing(apsw.Connection(str(archive / "metastore.sqlite"))) as db:
        key = id.encode() if id else db.execute(f'SELECT min(id) FROM "{table}"').get
        damaged = bytearray(db.execute(f'SELECT {part} FROM "{table}" WHERE id = ?', (key,)).get)
        damaged[place] ^= 4
        db.execute(f'UPDATE "{table}" SET {part} = ? WHERE id = ?', (bytes(damaged), key))


@pytest.mark.parametrize("part", ["value", "id"])
@pytest.mark.parametrize("feature", ["_head", "data", "size"])
def test_a_flipped_bit_is_named_and_nothing_goes_on_its_word(archive, tmp_path, feature, part):
    flip(archive, f"/things/{feature}", part)
    held = on_disk(archive)
    with hr.open(archive) as warehouse:
        report = warehouse["things"].verify()
        assert list(report.errors) == [ID]
        assert report.blobs == (10 if feature == "size" else 9)
        for refused in lambda: warehouse.compact(grace=0), lambda: warehouse.backup(tmp_path / "copy"):
            with pytest.raises(hr.Corrupt, match=f"'{ID}' in things is damaged.*recover"):
                refused()
        assert warehouse["things"]["kept-3000"]["size"] == 3000
    assert on_disk(archive) == held
    with hr.open(tmp_path / "copy") as copy:
        assert contents(copy) == EXPECTED


@pytest.mark.parametrize(
    "read", [lambda things: things[ID]["size"], list, lambda things: things.to_arrow(["size"])]
)
def test_no_read_gives_a_damaged_value(archive, read):
    flip(archive, "/things/size", place=-9)
    with hr.open(archive) as warehouse, pytest.raises(hr.Corrupt, match=f"size of '{ID}' in things"):
        read(warehouse["things"])


@pytest.mark.parametrize("change", ["value = 7", "value = 'text'", "value = NULL", "id = 7", "col = ''"])
@pytest.mark.parametrize("feature", ["_head", "size"])
def test_a_cell_that_is_no_longer_bytes_is_damage_too(archive, feature, change):
    with closing(apsw.Connection(str(archive / "metastore.sqlite"))) as db:
        db.execute(f'UPDATE "/things/{feature}" SET {change} WHERE id = ?', (ID.encode(),))
    with hr.open(archive) as warehouse:
        with suppress(hr.Corrupt):
            assert {each["size"] for each in warehouse["things"]} <= {None, *SIZES}
        with suppress(hr.Corrupt):
            assert warehouse["things"].verify().errors
        with pytest.raises(hr.Corrupt):
            warehouse.compact(grace=0)


def test_putting_the_value_again_mends_it(archive):
    flip(archive, "/things/data")
    with hr.open(archive) as warehouse:
        warehouse["things"].put({"data": EXPECTED[ID]}, ID)
        assert not warehouse["things"].verify().errors
        assert not warehouse.compact(grace=0).errors
        assert contents(warehouse) == EXPECTED


@pytest.mark.parametrize(
    "table", ["/_leases/issued", "/_leases/count", "/_mapping/collection", "/_catalogue/json"]
)
def test_damage_to_what_the_collections_share_is_an_error(archive, table):
    flip(archive, table, id=None)
    for action in lambda each: each["things"].verify(), lambda each: each.compact(grace=0):
        with pytest.raises(hr.Corrupt, match=r"damaged.*recover"), hr.open(archive) as warehouse:
            action(warehouse)


@pytest.mark.parametrize("table", ["/_costs/fit", "/_runs/summary"])
def test_a_damaged_record_of_past_jobs_stops_none_and_is_erased(archive, table):
    flip(archive, table, id=None)
    with hr.open(archive) as warehouse:
        things = warehouse["things"]
        assert things.extract("again", lambda blob: 1, in_process=True, progress=False).computed == 10
        flip(archive, "/_runs/detail", id=None)
        assert any(name.startswith("_runs/detail/") for name in things.verify().errors)
        warehouse.compact(grace=0)
        assert not things.verify().errors


def test_a_damaged_tiny_blob_is_one_objects_and_goes_with_it(archive):
    with hr.open(archive) as warehouse:
        warehouse.compact(grace=0)
        with closing(apsw.Connection(str(archive / "metastore.sqlite"))) as db:
            db.execute(
                """UPDATE "/_inline/tiny" SET value = zeroblob(length(value)) WHERE length(value) > 8"""
            )
        things = warehouse["things"]
        assert sorted(things.verify().errors) == ["kept-10", "replaced-10"]
        things.delete("kept-10")
        assert warehouse.compact(grace=0).stores[0].removed == 1


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("create", [False, True])
def test_a_lost_metastore_does_not_pass_for_a_new_warehouse(archive, lose, create):
    lose(archive / "metastore.sqlite")
    with pytest.raises(hr.Corrupt, match=r"metastore is gone or empty.*hybridray recover"):
        hr.open(archive, create=create)


def test_the_command_names_a_damaged_cell(archive, run):
    flip(archive, "/things/data", "id")
    status, out, _ = run("verify", archive)
    assert (status, f"damaged {ID}: data of '{ID}' in things is damaged in the metastore" in out) == (3, True)


@pytest.mark.slow
def test_random_damage_is_reported_and_destroys_nothing_sound(tmp_path):
    tally = trials(tmp_path, 12)
    assert [tally[fault] for fault in FAULTS] == [0] * len(FAULTS)
    assert tally["reported by a read"] + tally["reported by verify"] == 12 - tally["harmless"] > 0


def test_damage_to_the_backup_is_not_blamed_on_its_original(archive, tmp_path):
    flip(tmp_path / "copy", "/things/data")
    with hr.open(archive) as warehouse:
        with pytest.raises(hr.Corrupt, match=f"the backup {tmp_path / 'copy'} is damaged.*new folder"):
            warehouse.backup(tmp_path / "copy")
        assert warehouse.backup(tmp_path / "new").errors == {}


def test_a_dropped_feature_named_format_does_not_hide_damage_to_the_catalogue(archive):
    with hr.open(archive) as warehouse:
        for name in "format", "other":
            warehouse.execute(f"ALTER DataType things ADD {name} String; ALTER DataType things DROP {name}")
    flip(archive, "/_catalogue/json", place=-25, id="catalogue")
    with pytest.raises(hr.Corrupt, match="catalogue is damaged"):
        hr.open(archive)
