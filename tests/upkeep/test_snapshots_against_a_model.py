"""Random writes, snapshots and upkeep, against dicts."""

from copy import deepcopy
from random import Random

import pytest

import hybridray as hr
from hybridray.objects.read.inventory import live_blobs
from tests.upkeep.test_compact import on_disk

TYPE = "CREATE DataType t (data Blob VERSIONS 2, pages Map<Blob>)"
ODDS = {"put": 12, "delete": 3, "snapshot": 4, "drop": 2, "extract": 2, "rename": 1, "truncate": 0.3}
ODDS |= {"compact": 3, "rebalance": 2, "backup": 2, "remake": 0.3, "compact_the_backup": 0.5}


def half(blob):
    return blob.read()[::2]


def read(warehouse):
    found = {}
    for name in ["t", *(each.name for each in warehouse.snapshots())]:
        pages = next(each for each in warehouse[name].features if each.startswith("pages"))
        found[name] = {
            each.id: (
                each["data"].read(),
                {column: blob.read() for column, blob in (each[pages] or {}).items()},
            )
            for each in warehouse[name]
        }
        for each in warehouse[name] if "half" in warehouse[name].features else ():
            assert each["half"] is None or each["half"].read() == half(each["data"])
    return found


def copies_of_each_value(warehouse):
    """By id and digest. No collection may name a blob twice."""
    storage, blobs = warehouse._storage, {}
    for name in storage.catalogue().data_types:
        found = list(live_blobs(storage, name))
        assert len({ref.locator for _, _, ref in found}) == len(found)
        for cell, _, ref in found:
            blobs.setdefault((cell.id, ref.digest), set()).add(ref.locator)
    return blobs


class Trial:
    def __init__(self, folder, seed):
        self.folder, self.chance, self.model, self.pages = folder, Random(seed), {"t": {}}, "pages"
        self.may_repeat = seed % 2  # the same bytes are written again, so they may be held twice
        self.warehouse = hr.open(folder / "archive", create=True)
        self.warehouse.execute(TYPE)

    def blob(self):
        chance = Random(self.chance.randrange(3)) if self.may_repeat else self.chance
        return chance.randbytes(chance.choice([20, 3000, 8000, 20_000]))

    def put(self):
        id, data, pages = self.chance.choice("abcde"), self.blob(), {self.chance.choice("xy"): self.blob()}
        self.warehouse["t"].put({"data": data, self.pages: pages}, id)
        self.model["t"][id] = data, self.model["t"].get(id, (b"", {}))[1] | pages

    def delete(self):
        self.warehouse["t"].delete(id := self.chance.choice("abcde"))
        self.model["t"].pop(id, None)

    def snapshot(self):
        if (name := f"t@{self.chance.randrange(4)}") not in self.model:
            source = self.chance.choice(["t", *self.model])
            self.warehouse[source].snapshot(name)
            self.model[name] = deepcopy(self.model[source])

    def drop(self):
        if self.model.pop(name := f"t@{self.chance.randrange(4)}", None) is not None:
            self.warehouse.drop_snapshot(name)

    def extract(self):
        self.warehouse["t"].extract(
            "half", half, inputs="data", returns="Blob", in_process=True, progress=False
        )

    def rename(self):
        self.warehouse.execute(f"ALTER DataType t RENAME {self.pages} TO {self.pages}x")
        self.pages += "x"

    def truncate(self):
        self.warehouse.execute("TRUNCATE t")
        self.model["t"] = {}

    def remake(self):
        self.warehouse.execute(f"DROP DataType t; {TYPE}")
        self.model["t"], self.pages = {}, "pages"

    def compact_the_backup(self):
        self.backup()
        with hr.open(self.folder / "copy") as copy:
            assert not copy.compact(grace=0, waste=0).errors
            self.check(copy)

    def compact(self):
        assert not self.warehouse.compact(grace=0, waste=self.chance.choice([0, 10])).errors

    def rebalance(self):
        self.warehouse.close()
        limit = self.chance.choice([2000, 5000, 10_000, 50_000])
        (self.folder / "archive/hybridray.toml").write_text(
            f"stores.tiny.below = 100\nstores.small.below = {limit}"
        )
        self.warehouse = hr.open(self.folder / "archive")
        assert (
            self.warehouse.rebalance(dry_run=True).moved == self.warehouse.rebalance().moved
            or self.may_repeat
        )
        assert self.warehouse.rebalance().moved == 0

    def backup(self):
        assert not self.warehouse.backup(self.folder / "copy").errors
        with hr.open(self.folder / "copy") as copy:
            self.check(copy)

    def check(self, warehouse):
        assert read(warehouse) == self.model
        blobs = copies_of_each_value(warehouse)
        assert self.may_repeat or all(len(refs) == 1 for refs in blobs.values())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_snapshots_read_the_same_and_stay_shared(tmp_path, seed):
    trial = Trial(tmp_path, seed)
    for step in trial.chance.choices(list(ODDS), list(ODDS.values()), k=60):
        getattr(trial, step)()
        if step in ("compact", "rebalance"):
            trial.check(trial.warehouse)
    trial.warehouse.close()
    assert not hr.recover(tmp_path / "archive", tmp_path / "saved").errors
    with hr.open(tmp_path / "saved") as saved:
        trial.check(saved)

    with hr.open(tmp_path / "archive") as warehouse:
        for each in warehouse.snapshots():
            warehouse.drop_snapshot(each.name)
        warehouse.execute("TRUNCATE t")
        warehouse.compact(grace=0, waste=0)
        warehouse.backup(tmp_path / "copy")
    assert on_disk(tmp_path) == on_disk(tmp_path / "saved")
