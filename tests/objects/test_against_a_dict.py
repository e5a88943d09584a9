"""Random operations, some cut off by a kill, compared with a dict."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import hybridray as hr
from hybridray.objects.guards import lease
from hybridray.stores.files import FileStore
from hybridray.stores.packs import PackStore
from tests.kills import killed_at

pytestmark = pytest.mark.slow

IDS = st.sampled_from(["a", "b", "c/d", os.fsdecode(b"\xff")])
BLOBS = st.none() | st.builds(
    lambda byte, size: bytes([byte]) * size, st.integers(0, 1), st.sampled_from([0, 9, 99, 999])
)
CHANGES = st.fixed_dictionaries({}, optional={"blob": BLOBS, "n": st.none() | st.integers(0, 2)})
STORES = '[stores.tiny]\nbelow = "50B"\n[stores.small]\nbelow = "500B"\n'
STEPS = [(store, step) for store in (PackStore, FileStore) for step in ("put", "free", "write_marker")]


def total(blob, n):
    return sum(blob.read()) // n


def stored(found):
    return {"blob": found["blob"] and found["blob"].read(), "n": found["n"]}


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        (self.folder / "hybridray.toml").write_text(STORES)
        self.warehouse = hr.open(self.folder, create=True)
        self.warehouse.execute("CREATE DataType things (blob Blob, n Integer)")
        self.model = {}
        self.computed_from = {}
        self.extract()

    def teardown(self):
        self.warehouse.close()
        shutil.rmtree(self.folder)

    @rule(id=IDS, changes=CHANGES)
    def put(self, id, changes):
        self.warehouse["things"].put(changes, id)
        self.model[id] = self.model.get(id, {"blob": None, "n": None}) | changes

    @rule(id=IDS, changes=CHANGES, step=st.integers(1, 5))
    def kill_a_put(self, id, changes, step):
        """It is made whole or not at all."""
        was_killed = self.killed(step, lambda: self.warehouse["things"].put(changes, id))
        wanted = self.model.get(id, {"blob": None, "n": None}) | changes
        if not was_killed or (
            id in self.warehouse["things"] and stored(self.warehouse["things"][id]) == wanted
        ):
            self.model[id] = wanted

    @rule()
    def compact(self):
        assert not self.warehouse.compact(grace=0).errors

    @rule()
    def back_up(self):
        assert not self.warehouse.backup(self.folder / "backup").errors
        with hr.open(self.folder / "backup") as backup:
            self.check(backup["things"])

    @rule(step=st.integers(3, 16))
    def kill_a_compaction(self, step):
        self.killed(step, self.compact)

    def killed(self, step, action):
        was_killed = killed_at(step, action, *STEPS)
        self.reopen()
        metastore = self.warehouse._storage.metastore  # the child's lease ends, and leaves its blobs orphans
        metastore.write("_leases", {"expires": [(id, b"", None) for id in lease.standing(metastore, False)]})
        return was_killed

    @rule(id=IDS)
    def delete(self, id):
        assert self.warehouse["things"].delete(id) == (self.model.pop(id, None) is not None)
        self.computed_from.pop(id, None)

    @rule()
    def reopen(self):
        self.warehouse.close()
        self.warehouse = hr.open(self.folder)

    @rule()
    def extract(self):
        report = self.warehouse["things"].extract(
            "total", total, inputs=["blob", "n"], in_process=True, progress=False
        )
        ready = {id: dict(values) for id, values in self.model.items() if None not in values.values()}
        assert report.computed == sum(
            values["n"] and self.computed_from.get(id) != values for id, values in ready.items()
        )
        assert set(report.errors) == {id for id, values in ready.items() if not values["n"]}
        assert report.computed + report.up_to_date + report.not_applicable + report.failed == len(self.model)
        self.computed_from |= ready

    @invariant()
    def agrees(self):
        self.check(self.warehouse["things"])

    def check(self, things):
        assert [each.id for each in things] == sorted(self.model, key=os.fsencode)
        for id, values in self.model.items():
            found = things[id]
            assert stored(found) == values
            current = self.computed_from.get(id) == values and values["n"]
            assert found["total"] == (sum(values["blob"]) // values["n"] if current else None)


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=15, stateful_step_count=30)
