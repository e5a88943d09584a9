"""Whatever happens to the objects and to the files, a read by the files equals one by the cells."""

import random
from contextlib import suppress

import numpy as np
import pytest

import hybridray as hr
from hybridray.call_arguments import filter_for
from hybridray.columns import kept
from hybridray.model import cells
from hybridray.model.names import spelled_name
from hybridray.objects.read.pages import Pages
from hybridray.objects.write.changes import id_range
from hybridray.outputs.arrow import to_table
from tests.columns.damage import damage_one

FEATURES = (
    "n Integer, label String, x Double TTL 100, v Vector, tags List<String>, meta Json, "
    "flag Boolean, day DateTime, views Map<Integer> TTL 150, data Blob, link Link, note String"
)
IDS = [*(f"{n:03}" for n in range(90)), "03\udce9", "04\\udce9", "é"]
VALUES = {
    "n": [0, 1, 2, 3, -7, 2**53 + 1],
    "label": ["cat", "cat", "cat", "dog", "dog", "", "caf\udce9", "été"],
    "note": ["cat", "a note"],
    "x": [0.5, -1.0, 3.25],
    "v": [*(np.float32([n, 1]) for n in range(9)), np.uint8([3, 4]), []],
    "tags": [[], ["a"], ["a", None, "b"], ["\udce9"]],
    "meta": [{"a": 1}, [1, "two"], 0],
    "flag": [True, False],
    "day": ["2013-09-12", "0001-01-01"],
    "views": [{"a": 1}, {"a": 2, "b": 3}, {"b": 4}, {"a": None}],
    "data": [b"bytes"],
    "link": ["things/001", "things/04\\udce9"],
}
FUNCTIONS = [
    lambda n: n,
    lambda n: n if n > 1 else n / 2,
    lambda n: None if n == 1 else 6 // int(n),
    lambda n: [n % 5, 2],
    lambda n: {"odd": n % 2 == 1, "text": str(n)},
]
FILTERS = [
    "n > 1",
    "n != 3 OR n IS NULL",
    "label = 'cat'",
    "label LIKE 'caf%' OR flag",
    "x IS NULL",
    "x < 1 AND id >= '030'",
    "views['a'] = 2",
    "views IS NOT NULL",
    "data IS NULL AND v IS NOT NULL",
    "link->n = 1",
    "made IS NOT NULL",
]


class Trial:
    def __init__(self, warehouse, other, seed, monkeypatch):
        self.warehouse, self.other, self.random = warehouse, other, random.Random(seed)
        self.things, self.seconds, now = warehouse["things"], 0, cells.now
        monkeypatch.setattr(cells, "now", lambda: now() + self.seconds * 10**6)

    def put(self, count=None):
        for id in self.random.sample(IDS, count or self.random.choice([1, 1, 2, 5, 20])):
            names = self.random.sample(list(VALUES), self.random.choice([1, 2, 9]))
            self.other["things"].put({name: self.random.choice([*VALUES[name], None]) for name in names}, id)

    def delete(self):
        first = self.random.randrange(len(IDS))
        for id in IDS[first : first + self.random.choice([1, 2, 25])]:
            self.other["things"].delete(id)

    def update(self):
        right = len(self.by_cells(["id"], "n = 1"))
        assert self.warehouse.execute("UPDATE things SET n = 2 WHERE n = 1").changed == right

    def extract(self):
        function, input = self.random.choice(FUNCTIONS), self.random.choice("nx")
        options = {"in_process": True, "progress": False, "limit": self.random.choice([None, 3])}
        with suppress(hr.JobFailed):
            self.other["things"].extract("made", function, inputs=input, if_changed="recompute", **options)

    def redefine(self):
        ttl = self.random.choice(["NONE", 50, 300])
        changes = [
            f"SET x TTL {ttl}",
            "DROP label, ADD label String",
            "RENAME label TO spare, RENAME note TO label, RENAME spare TO note",
        ]
        self.other.execute(f"ALTER DataType things {self.random.choice(changes)}")

    def truncate(self):
        self.other.execute("TRUNCATE things")
        self.put(60)

    def wait(self):
        self.seconds += 40

    def compact(self):
        self.other.compact(grace=0, progress=False)

    def damage(self):
        damage_one(self.warehouse.path.glob("cache/*/*"), self.random)

    def by_cells(self, names, where=None, limit=None, **bounds):
        data_type = self.things._type()
        pages = Pages(self.things._storage, data_type, names, filter_for(data_type, where, ()))
        return to_table(data_type, names, pages.up_to(limit, id_range(data_type, **bounds)))

    def check(self):
        every = ["id", *self.things.features]
        names = self.random.sample(every, self.random.choice([1, 2, 4]))
        filters = [each for each in FILTERS if "made" in every or "made" not in each]
        options = {
            "where": self.random.choice([None, self.random.choice(filters)]),
            "limit": self.random.choice([None, None, None, 0, 1, 30]),
            **self.random.choice([{}, {}, {}, {"prefix": "03"}, {"start": "015", "stop": "070"}]),
        }
        assert outcome(self.things.to_arrow, names, **options) == outcome(self.by_cells, names, **options)
        found = [spelled_name(each.id) for each in self.things.scan([], **options)]
        assert found == self.by_cells(["id"], **options)["id"].to_pylist()
        top = self.warehouse.execute(
            "SELECT id, note FROM things WHERE n IS NOT NULL ORDER BY n DESC LIMIT 5"
        ).rows
        ranked = sorted((each for each in self.things if each["n"] is not None), key=lambda x: -x["n"])
        assert top == [(each.id, each["note"]) for each in ranked[:5]]
        assert len(self.things) == len(self.by_cells(["id"]))
        vectors = {each.id: each["v"] for each in self.things.scan("v") if each["v"] is not None}
        right = {id: pytest.approx(np.hypot(*map(float, v))) for id, v in vectors.items() if len(v)}
        assert dict(self.things.nearest("v", [0, 0], 100, metric="euclidean")) == right


def outcome(read, *arguments, **options):
    try:
        table = read(*arguments, **options)
    except hr.WrongType:
        return "refused"
    table.validate(full=True)
    return table.schema, table.to_pylist()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 7])
def test_files_agree_with_cells(warehouse, monkeypatch, seed):
    monkeypatch.setattr(kept, "UNCHECKED_BYTES", seed % 2 << 30)
    warehouse.execute(f"CREATE DataType things ({FEATURES})")
    with hr.open(warehouse.path) as other:
        trial = Trial(warehouse, other, seed, monkeypatch)
        trial.put(70)
        steps = {
            trial.put: 20,
            trial.delete: 5,
            trial.update: 1,
            trial.extract: 4,
            trial.redefine: 2,
            trial.truncate: 0.5,
            trial.wait: 3,
            trial.compact: 0.5,
            trial.damage: 4,
        }
        for step in trial.random.choices(list(steps), list(steps.values()), k=50):
            step()
            trial.check()
