import io
import multiprocessing
import os
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from blake3 import blake3

import hybridray as hr

EVERY_KIND = """CREATE DataType things (n Integer, x Double, flag Boolean, text String, url URL,
    time DateTime, vector Vector, matrix Matrix, blob Blob, link Link)"""
VALUES = {
    "n": -(2**63),
    "x": 0.1,
    "flag": False,
    "text": "",
    "url": "https://example.org/",
    "time": datetime(2013, 9, 12, tzinfo=UTC),
    "vector": [1.5, 2.5],
    "matrix": [[1, 2], [3, 4]],
    "blob": b"",
    "link": "things/other",
}


@pytest.fixture
def things(warehouse):
    warehouse.execute(EVERY_KIND)
    return warehouse["things"]


def test_a_missing_warehouse_is_an_error_and_is_not_made(tmp_path):
    with pytest.raises(hr.NotFound, match="no warehouse"):
        hr.open(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_unknown_names_suggest_near_ones(stored, warehouse):
    files = stored({"a": b""})
    with pytest.raises(KeyError, match="did you mean 'files'"):
        warehouse["file"]
    with pytest.raises(KeyError, match="did you mean 'size'"):
        files.scan(["sise"])
    with pytest.raises(KeyError, match="no object 'b'"):
        files["b"]
    assert (files.get("b"), "b" in files, "a" in files, len(files), list(warehouse)) == (
        None,
        False,
        True,
        1,
        ["files"],
    )


@pytest.mark.parametrize("name", ["rating", "sise", "my-rating", "3d", "order"])
def test_putting_an_unknown_feature_says_how_to_add_it(stored, warehouse, name):
    files = stored({"a": b"1"})
    with pytest.raises(hr.NotFound, match="ALTER DataType files ADD"):
        warehouse.execute(f"UPDATE files SET `{name}` = 5 WHERE id = 'a'")
    with pytest.raises(hr.NotFound) as refusal:
        files.put({name: 5}, id="a")
    warehouse.execute(str(refusal.value).split('"')[1].replace("TYPE", "Integer"))
    files.put({name: 5}, id="a")
    assert files["a"][name] == 5


def test_every_kind_reaches_arrow(things):
    full, bare = things.put(VALUES, "full"), things.put({}, "bare")
    table = things.to_arrow(["id", *VALUES])
    assert table.to_pylist() == [{"id": bare, **dict.fromkeys(VALUES)}, {"id": full, **VALUES}]
    assert table.schema.field("blob").type == pa.large_binary()
    assert "blob" not in things.to_arrow().column_names
    assert things.to_arrow(["n"], where="n > 0").schema == pa.schema({"n": pa.int64()})


def test_put_merges_and_none_clears(things):
    id = things.put({"n": 1, "text": "a"})
    things.put({"x": 2, "text": None}, id)
    assert [things[id][name] for name in ("n", "x", "text")] == [1, 2.0, None]


def test_a_wrong_value_changes_nothing(things):
    id = things.put({"n": 1})
    with pytest.raises(TypeError, match="'x' is of type Double"):
        things.put({"n": 2, "blob": b"x", "x": "three"}, id)
    with pytest.raises(hr.WrongType, match="'blob'"):
        things.put({"blob": "/etc/passwd"}, id)
    assert (things[id]["n"], things[id]["blob"]) == (1, None)


def test_keys_make_ids_that_sort_as_their_values(warehouse):
    warehouse.execute("CREATE DataType pages (book String, page Integer, text String) KEY (book, page)")
    pages = warehouse["pages"]
    ids = [pages.put({"book": "a", "page": page}) for page in (10, -1, 9)]
    assert [each["page"] for each in pages] == [-1, 9, 10]
    pages.put({"text": "nine"}, ("a", 9))
    assert pages[ids[2]]["text"] == pages["a", 9]["text"] == "nine"
    with pytest.raises(hr.Invalid, match="key feature 'page'"):
        pages.put({"book": "a"})
    with pytest.raises(hr.Invalid, match="cannot change"):
        pages.put({"book": "b", "page": 9}, ids[2])
    with pytest.raises(hr.NotFound):
        pages.put({"text": "orphan"}, "unknown")


def test_definitions_apply_together_or_not_at_all(warehouse):
    with pytest.raises(hr.NotFound, match="Strng"):
        warehouse.execute("CREATE DataType a (n Integer); CREATE DataType b (text Strng)")
    assert list(warehouse) == []


def test_a_feature_type_can_name_its_store(warehouse):
    warehouse.execute(
        "CREATE FeatureType Scan Blob STORE large; CREATE DataType pages (scan Scan, note Blob)"
    )
    page = warehouse["pages"][warehouse["pages"].put({"scan": b"x", "note": b"x"})]
    assert (page["scan"].store, page["note"].store) == ("large", "tiny")


@pytest.mark.parametrize("store", ["tiny", "small", "large"])
def test_empty_is_not_absent_in_any_store(warehouse, store):
    warehouse.execute(f"CREATE FeatureType Kept Blob STORE {store}; CREATE DataType things (blob Kept)")
    things, blobs = warehouse["things"], {"a": b"x", "b": b"", "c": None, "d": b"", "e": b"y"}
    for id, blob in blobs.items():
        things.put({"blob": blob}, id)
    assert things.to_arrow(["blob"])["blob"].to_pylist() == list(blobs.values())
    report = things.extract("length", lambda blob: len(blob.read()), in_process=True)
    assert (report.not_applicable, [each["length"] for each in things]) == (1, [1, 0, None, 0, 1])


@pytest.mark.parametrize("size", [0, 100, 100_000, 11 << 20])
def test_a_blob_is_given_and_taken_in_several_ways(things, tmp_path, size):
    (path := tmp_path / "blob").write_bytes(data := os.urandom(size))
    pipe = subprocess.Popen(["cat", path], stdout=subprocess.PIPE)
    with pipe:
        ids = [things.put({"blob": given}) for given in (data, path, io.BytesIO(data), pipe.stdout)]
    ids.append(things.put({"blob": things[ids[0]]["blob"]}))
    for blob in (things[id]["blob"] for id in ids):
        assert (blob.size, blob.digest) == (size, "blake3:" + blake3(data).hexdigest())
        assert blob.read() == data
    with blob.open() as file, blob.as_path() as copy:
        file.seek(size // 2)
        assert (file.read(), copy.read_bytes()) == (data[size // 2 :], data)


def test_size_and_mime_follow_a_files_data(stored):
    files = stored({"a.txt": b"text"})
    files.put({"data": b"%PDF-1.7"}, "a.txt")
    assert [files["a.txt"][name] for name in ("size", "mime")] == [8, "application/pdf"]
    for wrong in ({"size": 3}, {"data": b"x", "size": 3}):
        with pytest.raises(hr.Invalid, match="follows"):
            files.put(wrong, "a.txt")
    files.put({"data": None}, "a.txt")
    assert [files["a.txt"][name] for name in ("size", "mime")] == [None, None]


def test_scan_by_prefix_filter_and_limit(stored):
    files = stored({f"{year}/{n:03}": bytes(n) for year in (2018, 2019, 2020) for n in range(300)})
    found = list(
        files.scan(["size"], prefix="2019/", where="size > ? AND path LIKE '%5'", params=[270], limit=2)
    )
    assert [(each.id, dict(each)) for each in found] == [
        ("2019/275", {"size": 275}),
        ("2019/285", {"size": 285}),
    ]
    assert (len(list(files.scan(limit=700))), list(files.scan(limit=0))) == (700, [])


def test_stats_has_a_histogram_for_each_store(stored):
    stats = stored({"a": b"x", "b": bytes(2000), "c": bytes(6000), "d": bytes(7000)}).stats()
    bands = {
        name: [(band.at_least, band.blobs, band.bytes) for band in store.histogram]
        for name, store in stats.stores.items()
    }
    assert bands == {"tiny": [(0, 1, 1), (1024, 1, 2000)], "small": [(1024, 2, 13000)]}
    assert (stats.objects, stats.features["data"].present) == (4, 4)


def test_a_flipped_bit_and_a_cut_pack_cost_only_their_objects(stored, warehouse):
    contents = {name: os.urandom(10_000) for name in "abcde"}
    files = stored(contents)
    (pack,) = warehouse.path.rglob("*.pack")
    damaged = bytearray(pack.read_bytes()[:-5000])
    damaged[damaged.index(contents["b"]) + 77] ^= 1
    pack.write_bytes(damaged)
    assert list(files.verify().errors) == ["b", "e"]
    assert list(files.extract("n", lambda blob: len(blob.read()), in_process=True).errors) == ["b", "e"]
    with pytest.raises(hr.Corrupt, match="'b'"):
        files["b"]["data"].read()
    for name in "be":
        files.put({"path": name, "data": contents[name]})
    assert {each.id: each["data"].read() for each in files} == contents


def _write_and_read(path, writer):
    with hr.open(path, create=True) as warehouse:
        for n in range(40):
            id = warehouse["things"].put({"blob": bytes([writer]) * 300 * n, "n": n}, f"{writer}/{n}")
            warehouse["things"].put({"n": writer, "x": writer}, "shared")
            shared = warehouse["things"]["shared"]
            assert (warehouse["things"][id]["blob"].size, shared["n"]) == (300 * n, shared["x"])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_several_processes_write_at_once(things, warehouse):
    fork = multiprocessing.get_context("fork")
    writers = [fork.Process(target=_write_and_read, args=(warehouse.path, n)) for n in range(4)]
    for step in ("start", "join"):
        for writer in writers:
            getattr(writer, step)()
    assert [writer.exitcode for writer in writers] == [0] * 4
    assert (len(things), things.verify().errors) == (161, {})


@pytest.mark.slow
def test_only_jobs_import_ray(tmp_path, folder):
    script = """if True:
        import sys, hybridray as hr
        warehouse = hr.open(sys.argv[1], create=True)
        warehouse.ingest("files", sys.argv[2])
        files = warehouse["files"]
        files.put({"path": "b", "data": b""}), files.get("a"), files.delete("b"), list(files), files.stats()
        files.verify(), files.export(sys.argv[3]), files.to_arrow(), files.plan()
        assert files.extract("cedd", hr.features.cedd).not_applicable == 1
        assert "ray" not in sys.modules"""
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "w", folder({"a": b"x"}), tmp_path / "out"], check=True
    )


@pytest.mark.slow
def test_a_column_of_over_2_gib(warehouse, folder):
    source = folder({str(n): b"%d" % n for n in range(9)})
    for path in source.iterdir():
        os.truncate(path, 240 << 20)
    warehouse.ingest("files", source)
    column = warehouse["files"].to_arrow(["data"])["data"]
    assert column.nbytes > 2**31
    assert np.frombuffer(column[8].as_buffer(), np.uint8)[0] == ord("8")


def test_a_file_that_was_just_saved_into_is_put_whole(stored):
    files, file = stored({}), io.BytesIO()
    file.write(b"whole")
    assert files[files.put({"path": "a", "data": file})]["data"].read() == b"whole"
