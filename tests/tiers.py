"""Which tests `make quick` leaves out, and which of the runs of `make test` takes a test."""

from collections import Counter

import pytest

WRITERS_PER_MODULE = 5


def pytest_addoption(parser):
    parser.addoption(
        "--sample",
        action="store_true",
        help="run each test's first case, and only a module's first few of the tests that write files",
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in filter(_uses_ray, items):
        item.add_marker(pytest.mark.ray)
        item.add_marker(pytest.mark.slow)
    yield  # `-m` chooses here
    if config.getoption("--sample"):
        sample = dict.fromkeys(_sample(items))
        config.hook.pytest_deselected(items=[item for item in items if item not in sample])
        items[:] = sample


def _sample(items):
    first_cases, writers = {}, Counter()
    for item in items:
        first_cases.setdefault((item.parent, item.originalname), item)
    for item in first_cases.values():
        writes_files = "tmp_path_factory" in item.fixturenames
        writers[item.path] += writes_files
        if not writes_files or writers[item.path] <= WRITERS_PER_MODULE:
            yield item


def _uses_ray(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    has_rays_workers = "workers" in item.fixturenames and parameters.get("workers", "ray") == "ray"
    return has_rays_workers or "ray_head" in item.fixturenames or item.get_closest_marker("ray")
