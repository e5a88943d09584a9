from functools import partial

import pytest


@pytest.fixture
def numbers(stored):
    return stored({f"{n:03}": b"%d" % n for n in range(40)})


@pytest.fixture
def one(stored):
    """For jobs whose mapper makes up its own output."""
    return stored({"only": b""})


@pytest.fixture
def spill(tmp_path):
    """A spill folder, which every test must leave empty."""
    (folder := tmp_path / "spill").mkdir()
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def job(spill):
    """Runs a job in this process."""

    def run(collection, *functions, **options):
        return collection.map_reduce(*functions, **options)

    return partial(run, in_process=True, progress=False, spill=f"local:{spill}")
