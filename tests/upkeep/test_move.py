"""Moves between SQLite files, one of which passes for a server. tests/servers/ has moves to real ones."""

import json
import os
import shutil
from contextlib import closing
from itertools import count
from pathlib import Path

import apsw
import pytest

import hybridray as hr
from hybridray.model import cells
from hybridray.objects.checked import Checked
from hybridray.objects.guards import identity
from hybridray.objects.guards.fence import Fenced
from hybridray.progress import Progress
from hybridray.stores.backends import METASTORES
from hybridray.stores.metastore import Metastore
from hybridray.stores.sqlite.metastore import SQLiteMetastore
from hybridray.upkeep import mirror
from hybridray.upkeep import move as moving
from tests.formats.test_upgrade import rows
from tests.kills import killed_at

FILES = {"empty": b"", "tiny": b"t" * 10, "Small": b"s" * 6000, "large": b"l" * 20_000}
SETTINGS = '# Ours.\n[stores.small]\nbelow = "10KiB"  # measured\n'


class Elsewhere(SQLiteMetastore):
    def __init__(self, address):
        Path("/", address.path).mkdir(exist_ok=True)
        super().__init__(Path("/", address.path))


@pytest.fixture(autouse=True)
def scheme(monkeypatch):
    monkeypatch.setattr(METASTORES, "check", lambda name: None)
    monkeypatch.setattr(METASTORES, "load", lambda name: Elsewhere)


@pytest.fixture
def url(tmp_path):
    return f"elsewhere://{tmp_path}/server"


@pytest.fixture
def archive(tmp_path, folder):
    (path := tmp_path / "archive").mkdir()
    (path / "hybridray.toml").write_text(SETTINGS)
    with hr.open(path, create=True) as warehouse:
        warehouse.ingest("files", folder(FILES))
    return path


def move(archive, url):
    return moving.move(archive, url, Progress("move", "cells", shown=False))


def contents(archive):
    with hr.open(archive) as warehouse:
        return {found.id: found["data"].read() for found in warehouse["files"].scan(["data"])}


def put(archive, path, data):
    with hr.open(archive) as warehouse:
        warehouse["files"].put({"path": path, "data": data})


def tables(folder):
    """Every cell that a move leaves unchanged, by a route that bypasses the metastore."""
    with closing(apsw.Connection(str(folder / "metastore.sqlite"))) as db:
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_schema")]
        found = {name: db.execute(f'SELECT * FROM "{name}"').fetchall() for name in names}
    changed = ("/_catalogue/json", "/_inline/_marker")
    return {name: rows for name, rows in found.items() if rows and name not in changed}


def generations(archive):
    with hr.open(archive) as warehouse:
        storage = warehouse._storage
        return {
            generation
            for number, entry in storage.catalogue().stores.items()
            for generation in (
                entry.generation,
                json.loads(storage.store(number).read_marker())["generation"],
            )
        }


def is_copying(metastore, collection, *_):
    return isinstance(metastore, Elsewhere) and collection == "files"


def test_every_cell_arrives(archive, url, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "PAGE_CELLS", 3)
    (archive / "hybridray.toml").write_text('stores.small.below = "7KiB"\nstores.tiny.below = 5')
    with hr.open(archive) as warehouse:
        files = warehouse["files"]
        files.extract("parts", lambda blob: {"n": 1 / blob.size, "copy": blob.read()}, in_process=True)
        files.delete("large")
        warehouse.rebalance()
        warehouse._storage.metastore.write("files", {"size": [(b"tiny", b"%d" % n, b"") for n in range(9)]})
    earlier = tables(archive)
    assert {"/_costs/fit", "/_leases/issued", "/_inline/tiny", "/files/parts.copy"} < earlier.keys()
    report = move(archive, url)
    assert tables(tmp_path / "server") == earlier
    assert report.cells == sum(map(len, earlier.values())) + 1  # and the inline store's marker
    assert contents(archive) == {id: data for id, data in FILES.items() if id != "large"}
    assert generations(archive) == {2}


def test_cells_that_the_catalogue_does_not_know_arrive_too(archive, url, tmp_path):
    with closing(Checked(SQLiteMetastore(archive))) as source:
        source.write("_Later", {"a/^b": [(b"\0", b"column", b"")]})
        source.write("files", {"size@old": [(b"tiny", b"\xff", b"1")]})
    move(archive, url)
    assert tables(tmp_path / "server") == tables(archive)
    assert {"/_^Later/a/^^b", "/files/size@old"} < tables(archive).keys()


def test_a_target_with_cells_and_no_catalogue_is_not_erased(archive, url, tmp_path):
    (server := tmp_path / "server").mkdir()
    with closing(SQLiteMetastore(server)) as target:
        target.write("theirs", {"a": [(b"1", b"", b"precious")]})
    with pytest.raises(hr.Invalid, match="has cells but no catalogue"):
        move(archive, url)
    assert tables(server) == {"/theirs/a": [(b"1", b"", b"precious")]}


@pytest.mark.parametrize("front", [Checked, Fenced])
def test_what_stands_in_front_passes_on_every_method_of_the_contract(front):
    methods = [name for name in vars(Metastore) if name[0].islower()]
    assert [name for name in methods if getattr(front, name) is getattr(Metastore, name)] == []


def test_the_way_back_replaces_what_was_left(archive, url, tmp_path):
    move(archive, url)
    with hr.open(archive) as warehouse:
        warehouse["files"].put({"path": "tiny", "mime": None, "data": None})
        warehouse["files"].put({"path": "new", "data": b"n"})
    move(archive, "sqlite")
    assert tables(archive) == tables(tmp_path / "server")
    with hr.open(archive) as warehouse:
        assert (warehouse["files"]["tiny"]["data"], warehouse["files"]["new"]["data"].read()) == (None, b"n")
    assert generations(archive) == {3}


def test_the_configuration_keeps_its_comments_its_mode_and_its_link(archive, url, tmp_path):
    kept = (archive / "hybridray.toml").rename(tmp_path / "kept.toml")
    kept.write_text('metastore = "sqlite"  # for now\n' + SETTINGS)
    kept.chmod(0o640)
    (archive / "hybridray.toml").symlink_to(kept)
    move(archive, url)
    assert kept.read_text() == f'metastore = "{url}"  # for now\n' + SETTINGS
    assert kept.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("text", ["", SETTINGS, "stores.tiny.below = 5", "# metastore = 1\r\n"])
def test_a_configuration_that_names_no_metastore_gains_a_first_line(archive, url, text):
    (path := archive / "hybridray.toml").unlink()
    if text:
        path.write_bytes(text.encode())
    move(archive, url)
    assert path.read_bytes().decode() == f'metastore = "{url}"\n' + text


def test_the_old_metastore_says_where_the_warehouse_went(archive, url):
    with hr.open(archive) as idle:
        files = idle["files"]
        move(archive, url)
        for use in (lambda: files["tiny"], lambda: files.put({"path": "late", "data": b""})):
            with pytest.raises(hr.Invalid, match=f"has moved to the metastore {url}"):
                use()
    (archive / "hybridray.toml").unlink()
    (archive / identity.NOTE).unlink()
    with pytest.raises(hr.Invalid, match=f"has moved to the metastore {url}"):
        hr.open(archive, create=True)
    for other in ("sqlite", url + "2"):
        with pytest.raises(hr.Invalid, match=f"has moved to the metastore {url} "):
            move(archive, other)
    move(archive, url)
    assert contents(archive) == FILES


def test_a_live_writer_stops_the_move_and_is_not_disturbed(archive, url):
    with hr.open(archive) as writer:
        writer["files"].put({"path": "one", "data": b"1"})
        with pytest.raises(hr.Unavailable, match="has 1 writer"):
            move(archive, url)
        writer["files"].put({"path": "two", "data": b"2"})
    move(archive, url)
    assert contents(archive) == FILES | {"one": b"1", "two": b"2"}


def test_a_writer_that_starts_just_before_the_notice_stops_the_move(archive, url, before):
    with hr.open(archive) as writer:
        before(SQLiteMetastore, "swap", lambda: writer["files"].put({"path": "one", "data": b"1"}))
        with pytest.raises(hr.Unavailable, match="has 1 writer"):
            move(archive, url)
        writer["files"].put({"path": "two", "data": b"2"})


def test_during_the_copy_readers_carry_on_and_writers_are_refused(archive, url, before):
    def meanwhile():
        assert contents(archive) == FILES
        with hr.open(archive) as warehouse:
            with pytest.raises(hr.Unavailable, match="takes no writes"):
                warehouse["files"].delete("tiny")
            with pytest.raises(hr.Unavailable, match="takes no writes"):
                warehouse.execute("CREATE FeatureType Scan Blob")

    before(SQLiteMetastore, "write", meanwhile, is_copying)
    move(archive, url)
    assert contents(archive) == FILES


def test_a_writer_that_slept_through_the_move_is_not_told_that_it_wrote(archive, url, before, monkeypatch):
    def sleep():
        later = cells.now() + 600 * 10**6
        monkeypatch.setattr(cells, "now", lambda: later)
        move(archive, url)

    with hr.open(archive) as writer:
        before(SQLiteMetastore, "write_guarded", sleep)
        with pytest.raises(hr.Invalid, match="has moved"):
            writer["files"].put({"path": "late", "data": b"x"})
    assert contents(archive) == FILES


def test_cells_that_land_during_the_copy_arrive_together(archive, url, tmp_path, before):
    def land():
        with closing(Checked(SQLiteMetastore(archive))) as source:
            source.write("files", {name: [(b"late", b"", b"x")] for name in ("_head", "source")})

    before(SQLiteMetastore, "write", land, is_copying)
    move(archive, url)
    assert tables(tmp_path / "server") == tables(archive)


def test_a_target_in_use_is_refused_and_untouched(archive, url, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "hybridray.toml").write_text(f'metastore = "{url}"')
    hr.open(other, create=True).close()
    theirs = tables(tmp_path / "server")
    with pytest.raises(hr.Invalid, match="holds another warehouse"):
        move(archive, url)
    with pytest.raises(hr.Invalid, match="already holds this warehouse"):
        move(archive, f"elsewhere://{archive}")
    assert tables(tmp_path / "server") == theirs
    put(archive, "still", b"writable")


def test_a_failed_copy_leaves_the_warehouse_as_it_was(archive, url, before):
    def fail():
        raise hr.Unavailable("the disk is full")

    before(SQLiteMetastore, "write", fail, is_copying)
    with pytest.raises(hr.Unavailable, match="disk is full"):
        move(archive, url)
    put(archive, "tiny", b"changed")
    move(archive, url)
    assert contents(archive) == FILES | {"tiny": b"changed"}


def test_a_second_move_takes_over_and_the_first_undoes_none_of_its_writes(archive, url, before):
    def overtake():
        move(archive, url)
        put(archive, "tiny", b"changed")

    before(SQLiteMetastore, "scan_columns", overtake, is_copying)
    with pytest.raises(hr.Unavailable, match="took over"):
        move(archive, url)
    assert contents(archive) == FILES | {"tiny": b"changed"}


@pytest.mark.slow
@pytest.mark.parametrize("back", [False, True])
def test_a_kill_after_any_step_loses_nothing_and_a_rerun_finishes(archive, url, tmp_path, back):
    if back:
        move(archive, url)
        put(archive, "tiny", b"changed")
    expected, target = contents(archive), "sqlite" if back else url
    start = shutil.copytree(tmp_path, tmp_path.with_name(tmp_path.name + "-start"))
    for step in count(1):
        shutil.rmtree(tmp_path)
        shutil.copytree(start, tmp_path)
        was_killed = killed_at(step, lambda: move(archive, target), (os, "replace"), (identity, "forget"))
        try:
            put(archive, "after", b"the kill")
            written = {"after": b"the kill"}
        except hr.HybridRayError as error:
            assert "`hybridray move`" in str(error)
            written = {}
        move(archive, target)
        assert contents(archive) == expected | written
        assert generations(archive) == {3 if back else 2}
        if not was_killed:
            break
    assert step > 10


def test_a_killed_move_can_be_called_off_and_its_target_is_no_warehouse(archive, url, tmp_path):
    assert killed_at(5, lambda: move(archive, url))
    move(archive, "sqlite")
    put(archive, "still", b"writable")
    (other := tmp_path / "other").mkdir()
    (other / "hybridray.toml").write_text(f'metastore = "{url}"')
    with pytest.raises(hr.Unavailable, match="is moving"):
        hr.open(other, create=True)


def test_an_older_copy_cannot_take_the_stores_back(archive, url, tmp_path):
    (archive / "hybridray.toml").write_text(f'stores.large.url = "files+file://{tmp_path}/shared"')
    hr.open(archive).close()
    copy = shutil.copytree(archive, tmp_path / "copy")
    move(archive, url)
    with pytest.raises(hr.Invalid, match="older copy"):
        move(copy, url + "2")


def with_a_shared_store(archive, tmp_path):
    (archive / "hybridray.toml").write_text(f'stores.small.url = "packs+file://{tmp_path}/shared"')
    with hr.open(archive) as warehouse:
        warehouse.rebalance()


def compact(archive, **options):
    with hr.open(archive) as warehouse:
        return warehouse.compact(grace=0, **options)


def test_after_a_move_home_a_copied_folder_is_still_known_for_one(archive, url, tmp_path):
    with_a_shared_store(archive, tmp_path)
    move(archive, url)
    move(archive, "sqlite")
    with pytest.raises(hr.Invalid, match="is a copy"):
        compact(shutil.copytree(archive, tmp_path / "copy"))
    assert not compact(archive).errors


def test_a_cloned_database_frees_nothing_in_the_stores_of_its_original(archive, url, tmp_path):
    with_a_shared_store(archive, tmp_path)
    move(archive, url)
    shutil.copytree(tmp_path / "server", tmp_path / "server2")
    copy = shutil.copytree(archive, tmp_path / "copy")
    settings = (archive / "hybridray.toml").read_text()
    (copy / "hybridray.toml").write_text(settings.replace(url, url + "2"))
    with pytest.raises(hr.Invalid, match="at another address"):
        compact(copy)
    (archive / "hybridray.toml").write_text(settings.replace(url, url + "?timeout=5"))
    assert (compact(archive).errors, contents(archive)) == ({}, FILES)


def test_a_move_gives_a_copy_no_right_to_free_what_its_original_uses(archive, url, tmp_path):
    with_a_shared_store(archive, tmp_path)
    move(copy := shutil.copytree(archive, tmp_path / "copy"), url)
    with pytest.raises(hr.Invalid, match="--take-over"):
        compact(copy)
    assert not compact(copy, take_over=True).errors
    assert not compact(copy).errors


def test_a_missing_store_stops_the_move_unless_it_is_a_former_one(archive, url, tmp_path):
    shutil.rmtree(archive / "files")
    with pytest.raises(hr.Unavailable, match="the store 'large' is not at"):
        move(archive, url)
    (archive / "hybridray.toml").write_text(f'stores.large.url = "files+file://{tmp_path}/new"')
    hr.open(archive).close()
    assert list(move(archive, url).unreached) == ["files"]


def test_the_command(archive, url, run):
    held = sum(map(len, rows(archive).values())) - 1  # all but the catalogue
    assert run("move", archive, url).out == f"copied {held} cells; the warehouse's metastore is {url}\n"
    assert run("move", archive, url).out == f"the warehouse's metastore is {url}\n"
    assert json.loads(run("move", archive, "sqlite", "--json").out)["source"] == url
    assert "no warehouse" in run("move", "missing", url).err
    status, _, err = run("move", archive, "postgresql://user:hunter2@127.0.0.1/db")
    assert (status, "holds a secret" in err, "hunter2" in err) == (1, True, False)
