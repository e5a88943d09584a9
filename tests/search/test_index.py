"""`index`, and `nearest` with one. The exact search is the model."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hybridray as hr
from hybridray.model import cells
from hybridray.query.evaluation import memory
from hybridray.search import nearest
from hybridray.search.approximate import filtering, state, updating
from tests.cli.conftest import run  # noqa: F401
from tests.upkeep.test_move import move, scheme, url  # noqa: F401

WIDTH = 200


def clustered(count, seed=0):
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(0).normal(size=(8, WIDTH))
    return (1 + centres[np.arange(count) % 8] + random.normal(size=(count, WIDTH))).astype("f4")


@pytest.fixture
def holding(warehouse, tmp_path):
    def make(vectors, retention=""):
        warehouse.execute(f"CREATE DataType items (name String, n Integer, v Vector {retention}) KEY (name)")
        lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        rows = {"name": [f"{n:04}" for n in range(len(lists))], "n": range(len(lists)), "v": lists}
        pq.write_table(pa.table(rows), tmp_path / "rows.parquet")
        warehouse.load("items", tmp_path / "rows.parquet")
        return warehouse["items"]

    return make


@pytest.fixture
def items(holding):
    (items := holding(clustered(400))).index("v")
    return items


@pytest.fixture
def checked(monkeypatch):
    """Searches by the index alone, and compares with the exact answer."""

    def search(items, query, k=5, feature="v", least=1.0, **options):
        right = items.nearest(feature, query, 10**6, exact=True, **options)
        with monkeypatch.context() as patch:
            patch.delattr(nearest, "matching_blocks")
            found = items.nearest(feature, query, k, **options)
        assert found == [each for each in right if each in found] and len(found) == len(right[:k])
        assert len(set(found) & set(right[:k])) >= least * len(found)
        return [id for id, _ in found], len(set(found) & set(right[:k]))

    return search


@pytest.fixture
def other(warehouse, tmp_path):
    """A new opening, which knows only the files."""
    opened = []

    def items(**options):
        opened.append(hr.open(tmp_path / "warehouse", **options))
        return opened[-1]["items"]

    yield items
    for each in opened:
        each.close()


@pytest.fixture
def index_files(tmp_path):
    return lambda: sorted(
        path for path in tmp_path.glob("warehouse/cache/*.index-*/*") if path.name != "lock"
    )


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "tanimoto", "hamming"])
def test_every_metric_has_the_recall_and_the_exact_distances(metric, holding, checked, monkeypatch):
    if metric == "euclidean":  # as in a large collection
        monkeypatch.setattr(updating, "ORIGINALS_BYTES", 0)
    vectors = clustered(1020)
    vectors = {"hamming": np.packbits(vectors > 1, axis=1), "tanimoto": (vectors > 1).astype("u1")}.get(
        metric, vectors
    )
    vectors[3] = 0
    items = holding(vectors[:1000])
    assert items.index("v", metric=metric).objects == 1000
    assert sum(checked(items, query, 10, least=0, metric=metric)[1] for query in vectors[1000:]) >= 190


def test_vectors_that_are_much_alike_are_not_lost_together(holding, checked):
    """As the frames of one scene are. Their signs are the same, and so is the error of their estimates."""
    random = np.random.default_rng(0)
    scenes = random.normal(size=(2, WIDTH)).repeat(200, axis=0)
    items = holding((scenes + 0.02 * random.normal(size=scenes.shape)).astype("f4"))
    items.index("v")
    for query in random.normal(size=(60, WIDTH)):
        checked(items, query, least=0.8, where="n < 200")


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_few_dimensions_at_any_scale_with_an_outlier(scale, holding, checked):
    vectors = np.random.default_rng(0).random((300, 2)) + 1000
    vectors[7] = 1e40
    items = holding(vectors * scale)
    assert items.index("v", metric="euclidean").unsuited == 1
    checked(items, vectors[0] * scale, metric="euclidean")
    assert checked(items, vectors[0] * scale, 300, metric="euclidean")[0][-1] == "0007"


@pytest.mark.parametrize(
    ("where", "params"),
    [
        ("n < ?", [200]),
        ("n % 8 = ?", [5]),
        ("n IN (3, 4)", []),
        ("n < 0", []),
        ("id IN ('0001', 'x')", []),
        ("name LIKE '01%' AND v IS NOT NULL", []),
        ("1 = 1", []),
    ],
)
def test_a_filter_holds_even_where_it_leaves_only_far_vectors(where, params, items, checked):
    passing = {each.id for each in items.scan([], where=where, params=params)}
    for _ in range(2):  # the second search keeps the columns
        found, _ = checked(items, clustered(1, 1)[0], 10, least=0.9, where=where, params=params)
        assert passing >= set(found) and len(found) == min(10, len(passing))


def test_a_filter_streams_columns_that_are_large(items, checked, monkeypatch):
    monkeypatch.setattr(filtering, "MOST_BYTES", 100_000)
    monkeypatch.delattr(filtering, "aligned")
    for _ in range(2):
        checked(items, clustered(1)[0], where="v IS NOT NULL")


def test_a_filter_through_a_link_sees_the_other_collection_change(items, warehouse, checked):
    warehouse.execute(
        "CREATE DataType owners (name String, ok Boolean) KEY (name); ALTER DataType items ADD owner Link"
    )
    items.put({"owner": "owners/a"}, "0009")
    for ok in True, False:
        warehouse["owners"].put({"name": "a", "ok": ok})
        assert checked(items, clustered(1)[0], where="owner->ok")[0] == ["0009"] * ok


def test_random_changes_by_another_opening_never_make_it_wrong(items, other, checked, monkeypatch, warehouse):
    monkeypatch.setattr(state, "LEAST_RECENT", 0)
    monkeypatch.setattr(state, "isqrt", lambda rows: 1)
    monkeypatch.setattr(updating, "MOST_UNSAVED", 20)
    random, writer = np.random.default_rng(0), other()
    for step, query in enumerate(clustered(14, 1)):
        ids, _ = checked(other() if step % 7 == 6 else items, query, least=0.8)
        writer.delete(ids[0])
        writer.put({"v": -query}, ids[1])
        writer.put({"v": [None, [], query * np.nan][step % 3]}, ids[2])
        writer.put({"n": -1}, ids[3])
        writer.put({"name": (new := f"{random.integers(400):04}+{step}"), "v": query, "n": step})
        if step == 9:
            warehouse.compact(grace=0)
        assert checked(items, query, least=0.8)[0][0] == new
        for _ in range(1 + step % 2):
            assert ids[3] in checked(items, query, 50, where="n < 0")[0]


def test_changes_that_pile_up_are_saved_for_the_next_process(items, other, monkeypatch):
    for n, vector in enumerate(clustered(150, 2)):
        items.put({"v": vector}, f"{n:04}")
    monkeypatch.setattr(updating, "MOST_UNSAVED", 100)
    items.nearest("v", vector)
    monkeypatch.delattr(updating.Codes, "of")
    assert other().nearest("v", vector, 1) == [("0149", 0)]


def test_stale_vectors_are_left_out_and_a_new_function_has_a_new_index(items, checked, index_files):
    items.drop_index("v")
    items.extract("w", lambda v: v + 1, inputs="v", in_process=True)
    items.index("w")
    query, before = items["0000"]["w"], index_files()
    items.put({"v": clustered(1, 5)[0]}, "0000")
    assert "0000" not in checked(items, query, feature="w")[0]
    items.extract("w", lambda v: -v, inputs="v", in_process=True, if_changed="recompute")
    assert checked(items, items["0001"]["w"], feature="w")[0][0] == "0001"
    assert index_files() and not set(before) & set(index_files())


def test_expired_vectors_are_left_out(holding, checked, monkeypatch):
    items, now = holding(clustered(300), "TTL 100"), cells.now()
    monkeypatch.setattr(cells, "now", lambda: now + 60 * 10**6)
    for n in range(0, 300, 30):
        items.put({"v": clustered(1, n + 1)[0]}, f"{n:04}")
    items.index("v")
    monkeypatch.setattr(cells, "now", lambda: now + 120 * 10**6)
    assert all(int(id) % 30 == 0 for id in checked(items, clustered(1)[0])[0])
    assert len(checked(items, clustered(1)[0], 20)[0]) == 10


def test_compact_erases_expired_vectors_from_it(holding, monkeypatch, warehouse, index_files):
    holding(clustered(30), "TTL 100").index("v")
    later = cells.now() + 120 * 10**6
    monkeypatch.setattr(cells, "now", lambda: later)
    warehouse.compact(grace=0)
    assert not index_files()


@pytest.mark.slow
def test_a_damaged_file_is_made_again(items, other, checked, index_files):
    damages = cycle([lambda b: b[: len(b) // 2], lambda b: b[:-1] + bytes([b[-1] ^ 1]), None])
    for path, damage in zip(files := index_files(), damages, strict=False):
        content = path.read_bytes()
        path.write_bytes(damage(content)) if damage else path.unlink()
        checked(other(), clustered(1)[0])
        assert index_files() == files and path.read_bytes() == content


def test_compact_erases_the_files_and_the_feature_stays_indexed(
    items, warehouse, other, checked, index_files, tmp_path
):
    items.put({"name": "secret", "v": (query := clustered(1, 9)[0])})
    items.index("v")
    assert any(b"secret" in path.read_bytes() for path in index_files())
    items.delete("secret")
    warehouse.compact(grace=0)
    assert not index_files()
    checked(items, query)
    assert index_files() and not any(b"secret" in path.read_bytes() for path in index_files())
    warehouse.backup(tmp_path / "copy")
    with hr.open(tmp_path / "copy") as copy:
        checked(copy["items"], query)


@pytest.mark.parametrize("is_saved", [False, True])
def test_compact_spares_it_until_a_vector_is_replaced(is_saved, items, warehouse, index_files):
    files = index_files()
    items.put({"name": "new", "v": clustered(1, 9)[0]})
    items.put({"n": 7}, "0001")
    (files[0].parent / "left.draft").write_bytes(b"of a killed writer")
    warehouse.compact(grace=0)
    assert index_files() == files
    items.put({"v": clustered(1, 8)[0]}, "0001")
    if is_saved:
        items.index("v")
    warehouse.compact(grace=0)
    assert not index_files()


def test_read_only_pickled_and_frozen_collections_use_it(items, other, checked, index_files):
    query, frozen = items["0001"]["v"], items.snapshot("v1")
    items.delete("0001")
    assert checked(frozen, query)[0][0] == "0001" != checked(pickle.loads(pickle.dumps(items)), query)[0][0]
    frozen.drop_index("v")
    assert frozen.index("v").objects == 400
    for path in index_files():
        path.unlink()
    checked(reader := other(read_only=True), query)
    assert not index_files()
    with pytest.raises(hr.HybridRayError, match="read-only"):
        reader.index("v")


def test_an_index_that_memory_cannot_hold_is_neither_loaded_nor_built(items, other, monkeypatch):
    monkeypatch.setattr(memory, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "free_bytes", lambda: 300_000)
    small, query = other(), items["0001"]["v"]
    for refused in lambda: small.nearest("v", query), lambda: small.index("v"):
        with pytest.raises(hr.Invalid, match=r"the index of 'v' needs more .* exact=True"):
            refused()
    assert small.nearest("v", query, 1, exact=True) == [("0001", 0)]


def test_it_is_right_after_a_move_and_a_recovery(items, warehouse, other, checked, url, tmp_path):  # noqa: F811
    query = items["0001"]["v"]
    items.delete("0001")
    warehouse.close()
    hr.recover(tmp_path / "warehouse", tmp_path / "saved", progress=False)
    with hr.open(tmp_path / "saved") as saved:
        assert "0001" not in checked(saved["items"], query)[0]
    move(tmp_path / "warehouse", url)
    (moved := other()).put({"name": "new", "v": query})
    found, _ = checked(moved, query)
    assert found[0] == "new" and "0001" not in found


def test_threads_search_while_one_writes(items):
    def work(n):
        items.put({"name": f"new{n}", "n": 1000, "v": (query := clustered(1, n + 1)[0])})
        return items.nearest("v", query, 1, where="n > 5") == [(f"new{n}", 0)]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(24)))


def test_it_follows_a_rename_and_a_truncate_and_goes_with_its_feature(items, warehouse, checked, index_files):
    warehouse.execute("ALTER DataType items RENAME v TO w")
    checked(items, query := clustered(1)[0], feature="w")
    assert items.indexes() == ["w"]
    warehouse.execute("TRUNCATE items")
    assert items.nearest("w", query) == [] and items.index("w").objects == 0
    items.put({"name": "a", "w": query})
    assert checked(items, query, feature="w")[0] == ["a"]
    warehouse.execute("ALTER DataType items DROP w; ALTER DataType items ADD w Vector")
    assert items.indexes() == [] and not index_files()


def test_an_index_changes_no_refusal(items):
    with pytest.raises(hr.Invalid, match="no direction"):
        items.nearest("v", np.zeros(WIDTH))
    with pytest.raises(hr.Invalid, match="has 2 elements"):
        items.nearest("v", [1, 2])
    items.put({"name": "short", "v": [1.0]})
    with pytest.raises(hr.Invalid, match="that of 'short' has 1"):
        items.nearest("v", np.ones(WIDTH))


def test_signed_hashes_are_compared_exactly_and_the_report_says_so(holding, checked):
    items = holding(np.array([[-128, 0], [3, 0], [0, 1]]))
    assert "reads 1 of them" in str(items.index("v", metric="hamming"))
    assert checked(items, np.int8([0, 0]), metric="hamming")[0] == ["0000", "0002", "0001"]


def test_the_command_makes_lists_and_drops(holding, run, index_files):  # noqa: F811
    holding(clustered(20))

    def index(*arguments):
        return run("index", "warehouse", "items", *arguments)

    assert index("v").out.startswith("v: 20 indexed by cosine")
    assert index("name").out.startswith("name: 20 indexed by words")
    assert index().out.split() == ["v", "name"]
    for arguments, message in [
        (["n"], "only a Vector or text"),
        (["v", "--metric", "hamming"], "bits or bytes"),
        (["name", "--metric", "cosine"], "only a Vector has"),
        (["n", "--drop"], "has no index"),
        (["--drop"], "name the feature"),
    ]:
        assert message in index(*arguments).err
    assert index("v", "--drop").status == index("name", "--drop").status == 0
    assert index("--json").out.strip() == "[]" and not index_files()
