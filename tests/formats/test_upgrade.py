"""From format version 1 to 2."""

import json
from contextlib import closing
from itertools import count

import apsw
import pytest

import hybridray as hr
from hybridray.model import cells, checksums
from hybridray.objects import upgrade
from hybridray.objects.change_log.reading import ChangeLog
from hybridray.objects.own_collections import CATALOGUE, Span, log_features, object_features, own_features
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from tests.formats import sample
from tests.formats.archives import unpack
from tests.formats.sample import FILES, QUIET, parts
from tests.kills import killed_at


def rows(folder):
    with closing(apsw.Connection(str(folder / "metastore.sqlite"))) as db:
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE name GLOB '/*/*'")]
        return {name: db.execute(f'SELECT * FROM "{name}"').fetchall() for name in names}


def catalogue(folder):
    return json.loads(rows(folder)["/_catalogue/json"][0][2])


def unchecked(folder):
    """The cells that have no checksum."""
    return [
        (table, id)
        for table, found in rows(folder).items()
        for id, column, value in found
        if table != "/_catalogue/json"
        if checksums.opened(checksums.seed_of(*table.replace("^", "").split("/")[1:]), id, column, value)
        is None
    ]


def write(folder):
    with hr.open(folder) as warehouse:
        warehouse["Person"].put({"name": "Grace"})


def is_whole(folder):
    with hr.open(folder) as warehouse:
        files = warehouse["files"]
        found = {each.id: each["data"].read() for each in files}
        return (found, files["a/small"]["parts.inverse"], files.verify().errors) == (FILES, 0.002, {})


def test_reading_and_backing_up_change_nothing(tmp_path):
    before = rows(old := unpack(tmp_path / "old"))
    assert is_whole(old)
    with hr.open(old) as warehouse:
        assert warehouse.execute("SELECT name FROM Person").rows == [("Ada",)]
        warehouse["files"].export(tmp_path / "out", prefix="a/")
        warehouse.compact(dry_run=True)
        with pytest.raises(hr.Unavailable, match="referenced folder"):  # that of the last collection
            warehouse.backup(tmp_path / "copy")
    assert (rows(old), catalogue(old)["format"]) == (before, 1)
    assert is_whole(tmp_path / "copy")


def test_the_first_write_upgrades_every_cell_and_recomputes_nothing(tmp_path):
    write(unpack(tmp_path))
    for folder in tmp_path, tmp_path / "metastores/annex":
        assert (catalogue(folder)["format"], "upgrading" in catalogue(folder), unchecked(folder)) == (
            2,
            False,
            [],
        )
    with hr.open(tmp_path) as warehouse:
        assert warehouse["files"].extract("parts", parts, **QUIET).computed == 0
    assert is_whole(tmp_path)


def test_a_plug_in_that_cannot_list_its_features_is_upgraded_too(tmp_path, monkeypatch):
    monkeypatch.delattr(SQLiteMetastore, "features")
    write(unpack(tmp_path))
    assert unchecked(tmp_path) == unchecked(tmp_path / "metastores/annex") == []


def test_version_1_has_no_change_log_until_it_is_upgraded(tmp_path):
    def position():
        with hr.open(tmp_path) as warehouse:
            return ChangeLog(warehouse._storage.metastore, warehouse._storage.data_type("files")).position()

    unpack(tmp_path)
    assert position() is None
    write(tmp_path)  # to another collection
    assert position()


@pytest.mark.slow
def test_every_feature_that_a_warehouse_writes_is_listed(tmp_path):
    sample.write(tmp_path)
    with hr.open(tmp_path / "warehouse") as warehouse:
        storage = warehouse._storage
        listed = own_features(storage.catalogue()) | object_features(storage.catalogue())
        listed |= log_features(storage.catalogue())
        unlisted = (
            storage.metastore.features(()) - listed - {CATALOGUE[:2]}
        )  # `compact` leaves the tables that it has emptied
        assert [each for each in unlisted if any(Span(*each).pages(storage.metastore))] == []


@pytest.mark.slow
def test_it_can_be_killed_after_any_step(tmp_path):
    for step in count(1, 3):
        folder = unpack(tmp_path / str(step))
        if not killed_at(step, lambda folder=folder: write(folder)):
            break
        assert is_whole(folder)
        write(folder)
        assert unchecked(folder) == [] and is_whole(folder)
    assert step > 30


def test_a_reader_carries_on_while_another_process_upgrades(tmp_path):
    with hr.open(unpack(tmp_path)) as reader:
        assert reader["Person"]["Ada"]["name"] == "Ada"
        write(tmp_path)
        assert [each["name"] for each in reader["Person"]] == ["Ada", "Grace"]
        with closing(SQLiteMetastore(tmp_path / "metastores/annex")) as bare:
            bare.write("Person", {"name": [(b"Ada", b"", bytes(16) + b"sEve")]})
        with pytest.raises(hr.Corrupt):
            reader["Person"]["Ada"]["name"]


def test_a_writer_of_version_1_loses_its_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(upgrade, "SETTLE_SECONDS", 0)
    lease = {"expires": [(b"running!", b"", cells.timestamp(cells.now() + 10**8))]}
    with closing(SQLiteMetastore(unpack(tmp_path))) as bare:
        bare.write("_leases", lease)
        write(tmp_path)
        assert bare.read_one("_leases", ["expires"], b"running!")[0] is None
        bare.write("_leases", lease | {"issued": [(b"running!", b"", b"w")]})  # as its next try does
    assert is_whole(tmp_path)
