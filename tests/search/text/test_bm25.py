"""Whatever happens to the objects and to the index's files, `search` equals a plain BM25 of the cells."""

import math
import random
from contextlib import suppress

import pytest

import hybridray as hr
from hybridray.columns import kept, parts
from hybridray.model import cells
from hybridray.model.text import to_bytes
from hybridray.search.text import filtering, passing_rows, postings, segments
from tests.columns.damage import damage_one

FEATURES = "caption String, note String TTL 100, tags List<String>, n Integer, link Link"
IDS = [*(f"{n:02}" for n in range(70)), "3", "03\udce9", "é"]
WORDS = ["a", "a", "a", "red", "red", "blue", "dog", "cat", "on", "7"]
RARE = ["cab", "door", "elk"]
FILTERS = ["n = 1", "n > 0", "n = 9", "id >= '40'", "id IN ('03', '17')", "note IS NULL", "link->n = 1"]
FILTERS += ["'red' IN tags", "caption = 'a' OR n = 2"]


def bm25(texts, query):
    documents = {id: words for id, text in texts.items() if (words := text.split())}
    mean, scores = sum(map(len, documents.values())) / max(1, len(documents)), {}
    for word in set(query.split()):
        counts = {id: words.count(word) for id, words in documents.items() if word in words}
        idf = math.log(1 + (len(documents) - len(counts) + 0.5) / (len(counts) + 0.5))
        for id, count in counts.items():
            norm = 1.2 * (0.25 + 0.75 * len(documents[id]) / mean)
            scores[id] = scores.get(id, 0) + idf * count * 2.2 / (count + norm)
    return sorted(scores.items(), key=lambda each: (-round(each[1], 10), to_bytes(each[0])))


class Trial:
    def __init__(self, warehouse, other, reader, seed, monkeypatch):
        self.warehouses, self.other, self.random = [warehouse, warehouse, reader], other, random.Random(seed)
        self.seconds, now = 0, cells.now
        monkeypatch.setattr(cells, "now", lambda: now() + self.seconds * 10**6)

    def text(self):
        return " ".join(self.random.choices(5 * WORDS + RARE, k=self.random.choice([0, 1, 2, 3, 3, 9])))

    def put(self, count=None):
        for id in self.random.sample(IDS, count or self.random.choice([1, 1, 1, 3, 12])):
            values = {"caption": self.text(), "note": self.text(), "tags": [self.text(), None, self.text()]}
            values |= {"n": self.random.randrange(5), "link": "things/01"}
            names = self.random.sample(list(values), 5 if count else self.random.choice([1, 5]))
            self.other["things"].put(
                {n: values[n] if self.random.random() < 0.9 else None for n in names}, id
            )

    def delete(self):
        first = self.random.randrange(len(IDS))
        for id in IDS[first : first + self.random.choice([1, 2, 15])]:
            self.other["things"].delete(id)

    def extract(self):
        function = self.random.choice(
            [lambda text: text[::-1], lambda text: text + " dog" * (6 // len(text))]
        )
        inputs = self.random.choice(["caption", "note"])
        options = {"in_process": True, "progress": False, "limit": self.random.choice([None, None, 3])}
        with suppress(hr.JobFailed):
            self.other["things"].extract("made", function, inputs=inputs, if_changed="recompute", **options)

    def redefine(self):
        swap = "RENAME caption TO spare, RENAME note TO caption, RENAME spare TO note"
        self.other.execute(f"ALTER DataType things {self.random.choice(['SET note TTL 50', swap])}")

    def truncate(self):
        self.other.execute("TRUNCATE things")
        self.put(30)

    def wait(self):
        self.seconds += 40

    def compact(self):
        self.other.compact(grace=0, progress=False)

    def restart(self):
        kept._kept.clear()

    def damage(self):
        self.restart()
        damage_one(self.other.path.glob("cache/*words/*"), self.random)

    def check(self):
        things = self.random.choice(self.warehouses)["things"]
        name = self.random.choice([each for each in things.features if each not in ("n", "link")])
        values = {each.id: each[name] or "" for each in things.scan([name])}
        texts = {id: " ".join(filter(None, its)) if name == "tags" else its for id, its in values.items()}
        for where in None, *[self.random.choice(FILTERS)] * 2:
            query, k = self.text(), self.random.choice([1, 1, 3, 100])
            passing = {each.id for each in things.scan([], where=where)}
            right = [(id, pytest.approx(score, 1e-12)) for id, score in bm25(texts, query) if id in passing]
            assert things.search(name, query, k, where=where) == right[:k]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_search_equals_a_plain_bm25(seed, warehouse, monkeypatch):
    for module in postings, segments:
        monkeypatch.setattr(module, "MOST_ROWS", 16)
        monkeypatch.setattr(module, "MOST_TERMS", 60)
    monkeypatch.setattr(parts, "WHOLE_OBJECTS", 2)
    monkeypatch.setattr(passing_rows, "ALIGNING_COST", 1)
    monkeypatch.setattr(filtering, "FIRST_TRY", 1)
    monkeypatch.setattr(filtering, "LOOKUP_COST", 10)
    warehouse.execute(f"CREATE DataType things ({FEATURES})")
    with hr.open(warehouse.path) as other, hr.open(warehouse.path, read_only=True) as reader:
        trial = Trial(warehouse, other, reader, seed, monkeypatch)
        trial.put(60)
        steps = {trial.put: 12, trial.delete: 4, trial.extract: 2, trial.wait: 2, trial.damage: 3}
        steps |= {trial.restart: 2, trial.redefine: 0.5, trial.truncate: 0.3, trial.compact: 0.5}
        for step in trial.random.choices(list(steps), list(steps.values()), k=40):
            step()
            trial.check()
