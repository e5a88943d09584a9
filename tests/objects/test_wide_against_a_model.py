"""Random writes and reads of columns, versions and ranges, against plain lists."""

import random
from collections import defaultdict

import pytest

from hybridray.model import cells, values
from hybridray.objects.read import columns
from hybridray.query.evaluation.kernels import matches
from hybridray.query.language.filters import parse_filter

VERSIONS, TTL = 3, 60
COLUMNS = ["a", "a\1", "a ", "ab", "b", "é"]


class Model:
    def __init__(self):
        self.now = cells.now()
        self.made = {}
        self.versions = defaultdict(list)  # of [value, written, replaced], the newest first

    def put(self, id, column, value):
        self.made.setdefault(id, self.now)
        versions = self.versions[id, column]
        if versions and not versions[0][2]:
            versions[0][2] = self.now
        if value is not None:
            versions.insert(0, [value, self.now, None])

    def delete(self, id):
        self.made.pop(id, None)
        for column in COLUMNS:
            self.versions.pop((id, column), None)

    def kept(self):
        for (id, column), versions in sorted(self.versions.items()):
            is_cleared = bool(versions and versions[0][2])
            for value, written, replaced in versions[: VERSIONS - is_cleared]:
                if written > self.now - TTL * 10**6:
                    yield id, column, value, written, replaced

    def as_of(self, time):
        return [row[:3] for row in self.kept() if row[3] <= time < (row[4] or time + 1)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_map_with_versions_and_expiry(warehouse, monkeypatch, seed):
    rng, model = random.Random(seed), Model()
    monkeypatch.setattr(cells, "now", lambda: model.now)
    monkeypatch.setattr(columns, "FIRST_CELLS", 2)
    warehouse.execute(f"CREATE DataType t (m Map<Integer> VERSIONS {VERSIONS} TTL {TTL})")
    t = warehouse["t"]
    for step in range(200):
        model.now += 500_000
        id, column, dice = rng.choice(["x", "x\1", "y"]), rng.choice(COLUMNS), rng.random()
        if dice < 0.03:
            t.delete(id)
            model.delete(id)
        elif dice < 0.06:
            t.put({"m": None}, id)
            for each in COLUMNS:
                model.put(id, each, None)
        elif dice < 0.4:
            old = {row[:2]: row[2] for row in model.as_of(model.now)}.get((id, column), 0)
            assert t.increment(id, "m", 2, column=column) == old + 2
            model.put(id, column, old + 2)
        else:
            t.put({"m": {column: (value := step if dice < 0.9 else None)}}, id)
            model.put(id, column, value)
        assert [cell[:3] for cell in t.cells("m", all_versions=True)] == [row[:3] for row in model.kept()]
        time = model.now - rng.randrange(30) * 10**6
        then, as_of = model.as_of(time), values.moment(time)
        assert {each.id: each["m"] or {} for each in t.scan(as_of=as_of)} == {
            id: {row[1]: row[2] for row in then if row[0] == id}
            for id, made in model.made.items()
            if made <= time
        }
        found = t.cells("m", where="column = ?", params=[column], as_of=as_of)
        assert [cell[:3] for cell in found] == [row for row in then if row[1] == column]


@pytest.mark.parametrize("seed", range(3))
def test_no_change_of_ttl_or_versions_brings_back_what_was_gone(warehouse, monkeypatch, seed):
    rng, now, kept, versions, ttl = random.Random(seed), cells.now(), [], 2, 5
    monkeypatch.setattr(cells, "now", lambda: now)
    warehouse.execute(f"CREATE DataType t (n Integer VERSIONS {versions} TTL {ttl})")
    t = warehouse["t"]
    for step in range(150):
        now += 10**6
        kept = [each for each in kept if not ttl or each[1] > now - ttl * 10**6]
        if (dice := rng.random()) < 0.2:
            warehouse.execute(f"ALTER DataType t SET n VERSIONS {(versions := rng.randint(1, 8))}")
        elif dice < 0.4:
            warehouse.execute(f"ALTER DataType t SET n TTL {(ttl := rng.choice([None, 2, 5, 30])) or 'NONE'}")
        elif dice < 0.8:
            t.put({"n": step}, "x")
            kept.insert(0, (step, now))
        kept = [each for each in kept[:versions] if not ttl or each[1] > now - ttl * 10**6]
        assert [cell.value for cell in t.cells("n", all_versions=True)] == [value for value, _ in kept]
        assert [each["n"] for each in t if each["n"] is not None] == [value for value, _ in kept[:1]]


POOLS = {
    "Integer": [-(2**63), -10, -9, 0, 9, 10, 2**63 - 1],
    "Double": [-1e300, -1.5, 0.0, 1, 2.0**53, 1e300],
    "String": ["a", "a b", "a%", "ab", "b", "é", "\udcff", "\U0001f600"],
    "DateTime": ["0999-01-01", "1969-12-31", "2013-09-12", "2013-09-12 00:00:00.000001"],
    "Boolean": [False, True],
}


@pytest.mark.parametrize("key", [["String"], ["String", "Integer"], ["DateTime", "Boolean", "Double"]])
def test_narrowing_a_scan_to_a_range_of_ids_loses_no_object(warehouse, key):
    rng = random.Random(0)
    warehouse.execute(f"CREATE DataType t ({', '.join(f'{k} {k}' for k in key)}) KEY ({', '.join(key)})")
    t = warehouse["t"]
    ids = sorted({t.put({name: rng.choice(POOLS[name]) for name in key}) for _ in range(50)})
    everything = list(t)
    table = {"id": [each.id for each in everything]} | {k: [each[k] for each in everything] for k in key}
    for _ in range(200):
        tests, params = [], []
        for name in rng.choices([*key, "id"], k=rng.randint(1, 3)):
            test = rng.choice(["= ?", "= ?", "< ?", "<= ?", "> ?", ">= ?", "!= ?", "IN (?, ?)"])
            params += rng.choices(POOLS.get(name, ids), k=test.count("?"))
            if name in ("id", "String") and test == "!= ?":
                test, params[-1] = "LIKE ?", params[-1][: rng.randint(0, 3)] + "%"
            tests.append(f"{name} {test}")
        where = " AND ".join(tests)
        truths = matches(parse_filter(where, params, t._type()), len(table["id"]), table.get)
        expected = [id for id, truth in zip(table["id"], truths, strict=True) if truth]
        assert [each.id for each in t.scan([], where=where, params=params)] == expected, (where, params)


def test_a_condition_on_the_key_or_id_reads_only_its_range(warehouse, monkeypatch):
    rows = ", ".join(f"('{a}', {b})" for a in "abc" for b in range(10))
    warehouse.execute(
        f"CREATE DataType t (a String, b Integer) KEY (a, b); INSERT INTO t (a, b) VALUES {rows}"
    )
    t, read = warehouse["t"], []
    scan = t._storage.metastore.scan
    monkeypatch.setattr(
        t._storage.metastore, "scan", lambda *given: read.extend((page := scan(*given))[0]) or page
    )
    assert warehouse.execute("COUNT t WHERE a = 'b' AND b BETWEEN 3 AND 5").rows == [(3,)]
    assert warehouse.execute("COUNT t WHERE id = ?", [t["c", 1].id]).rows == [(1,)]
    assert len(read) == 3
