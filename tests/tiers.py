"""Which tests `make quick` leaves out, and which of the runs of `make test` takes a test."""

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--first-cases", action="store_true", help="of a test that writes files, run only the first case"
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in filter(_uses_ray, items):
        item.add_marker(pytest.mark.ray)
        item.add_marker(pytest.mark.slow)
    yield  # `-m` chooses here
    if config.getoption("--first-cases"):
        first = {}
        for item in items:
            writes_files = "tmp_path_factory" in item.fixturenames
            first.setdefault((item.parent, item.originalname) if writes_files else item, item)
        kept = set(first.values())
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = first.values()


def _uses_ray(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    has_rays_workers = "workers" in item.fixturenames and parameters.get("workers", "ray") == "ray"
    return has_rays_workers or "ray_head" in item.fixturenames or item.get_closest_marker("ray")
