"""A small ingest into a large collection reads little of it, and reports what a scan of all would."""

import random
import shutil
from contextlib import suppress

import pytest

import hybridray as hr
from hybridray.ingest.files import pairing, source_index
from hybridray.ingest.files.batches import BatchWriter
from hybridray.ingest.files.source_index import SourceIndex
from hybridray.objects.read.pages import Pages

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
OTHERS = {f"m{n:03}": b"%d" % n for n in range(100)}


@pytest.fixture(autouse=True)
def small_index(monkeypatch):
    monkeypatch.setattr(source_index, "LEAST_OBJECTS", 4)
    monkeypatch.setattr(source_index, "MOST_IDS", 12)
    monkeypatch.setattr(source_index, "MOST_WAITING", 8)
    monkeypatch.setattr(pairing, "SEEK_OBJECTS", 1)


@pytest.fixture
def read(monkeypatch):
    """The ids of the objects that were read."""
    ids, real = set(), Pages._page
    monkeypatch.setattr(
        Pages, "_page", lambda pages, some, *rest: ids.update(some) or real(pages, some, *rest)
    )
    return ids


@pytest.mark.parametrize("prefix", ["", "others/"])
def test_a_small_folder_costs_what_it_holds(warehouse, folder, read, prefix):
    warehouse.ingest("files", folder(OTHERS), prefix=prefix)
    warehouse["files"].put({"path": DECOMPOSED})
    small = folder({"a": b"1", "m050x": b"2", "z": b"3", COMPOSED: b"4"}, "small")
    report = warehouse.ingest("files", small)
    assert (report.added, list(report.errors)) == (4, [DECOMPOSED])
    (small / "m050x").unlink()
    report = warehouse.ingest("files", small)
    assert (report.unchanged, report.vanished, list(report.errors)) == (3, ["m050x"], [DECOMPOSED])
    assert len(read) < 15


def test_a_put_by_the_same_process_during_an_ingest_is_not_taken_for_its_own(warehouse, folder, monkeypatch):
    small, real = folder({"a": b"1"}, "small"), BatchWriter.write

    def write(*given):
        warehouse["files"].put({"path": "gone", "data": b"2", "source": str(small)})
        return real(*given)

    with monkeypatch.context() as patch:
        patch.setattr(BatchWriter, "write", write)
        warehouse.ingest("files", folder(OTHERS))
    assert warehouse.ingest("files", small).vanished == ["gone"]


def test_a_deleted_id_leaves_at_a_compact_while_the_index_is_built(warehouse, folder, monkeypatch):
    warehouse.ingest("files", folder({f"{n}": b"%d" % n for n in range(9)} | {"secret": b"x"}))
    shutil.rmtree(warehouse.path / "cache")
    real = SourceIndex._add

    def add(index, pages):
        pages = list(pages)
        warehouse["files"].delete("secret")
        warehouse.compact()
        real(index, pages)
        raise KeyboardInterrupt

    monkeypatch.setattr(SourceIndex, "_add", add)
    with suppress(KeyboardInterrupt):
        warehouse.ingest("files", folder({"a": b"1"}, "small"))
    assert not [path for path in warehouse.path.glob("cache/*/*") if b"secret" in path.read_bytes()]


def test_a_damaged_file_costs_one_scan(warehouse, folder, read):
    warehouse.ingest("files", folder(OTHERS))
    warehouse.ingest("files", small := folder({"a": b"1", "b": b"2"}, "small"))
    (small / "a").unlink()
    for name in sorted(path.name for path in warehouse.path.glob("cache/*/*")):
        next(warehouse.path.glob(f"cache/*/{name}")).write_bytes(b"b")
        assert warehouse.ingest("files", small).vanished == ["a"]
        read.clear()
        assert warehouse.ingest("files", small).vanished == ["a"]
        assert len(read) < 15


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_ingests_agree_with_a_scan_of_all(tmp_path, folder, monkeypatch, seed):
    pick, names = random.Random(seed).choice, [*"abcdefghijklmnopqrst", COMPOSED, DECOMPOSED]
    sources = [folder(dict.fromkeys(names[n::3], b"1"), f"source{n}") for n in range(3)]

    def ingested(warehouse, source, **options):
        report = warehouse.ingest("files", source, progress=False, **options)
        return report.added, report.updated, report.unchanged, report.vanished, report.errors

    with hr.open(tmp_path / "kept", create=True) as kept, hr.open(tmp_path / "plain", create=True) as plain:
        for step in range(80):
            source, name, prefix = pick(sources), pick(names), pick(["", "", "p/"])
            options = pick([{}, {}, {}, {"replace": True}, {"moved_from": pick(sources)}])
            with monkeypatch.context() as patch:
                patch.setattr(SourceIndex, "begin", lambda *_: None)
                expected = ingested(plain, source, prefix=prefix, **options)
            assert ingested(kept, source, prefix=prefix, **options) == expected, step
            path, change = pick(sources) / name, pick(range(7))
            if change < 3:
                path.unlink() if path.exists() else path.write_bytes(b"%d" % step)
            elif change == 3 and step % 4 == 0:
                shutil.rmtree(kept.path / "cache", ignore_errors=True)
            elif change > 3:
                given = pick([{"data": None}, {"data": b"put"}, {"source": str(pick(sources))}])
                for warehouse in kept, plain:
                    warehouse["files"].put({"path": prefix + name, **given})
