"""What each split and each commit costs the driver and the metastore, whatever the function does."""

import time
from collections.abc import Iterator
from pathlib import Path

import hybridray as hr
from bench.clusters import numbers
from bench.harness import Harness
from bench.process import call
from bench.stores.layouts import Layout, Urls
from bench.stores.servers import RealServers
from bench.table import Row

SMALL_SPLITS, OBJECTS = 300, 20_000
LAYOUTS = [
    Layout("SQLite", (), ""),
    Layout("PostgreSQL", ("postgresql",), 'metastore = "{postgresql}?prefix={name}"'),
    Layout("MariaDB", ("mariadb",), 'metastore = "{mariadb}?prefix={name}"'),
    Layout("HBase", ("hbase",), 'metastore = "{hbase}-{name}"'),
]


def run(harness: Harness) -> Iterator[Row]:
    if not harness.wants("hybridray"):
        return
    yield from call(f"{__name__}:of_driver", harness.kept / "coordination")
    for layout in LAYOUTS:
        with RealServers() as servers:
            if servers.start(layout.servers, layout.label):
                yield from call(f"{__name__}:of_metastore", layout, servers.urls, harness.kept)


def of_driver(folder: Path) -> list[Row]:
    from bench.cluster import start_ray

    start_ray()
    with hr.open(folder, create=True) as warehouse:
        objects = numbers.fill(warehouse, count := 5 * SMALL_SPLITS)
        objects.extract("warm", numbers.number, progress=False)
        earlier = time.process_time()
        report = objects.extract("n", numbers.number, splits=count, progress=False)
        seconds = time.process_time() - earlier
        numbers.check(objects, "n", report.computed, count)
    return [Row("the driver's CPU time for each split", 1e3 * seconds / count, "ms")]


def of_metastore(layout: Layout, urls: Urls, kept: Path) -> list[Row]:
    """As one client waits for it. Blobs are in packs, so they cost it nothing."""
    layout = Layout(layout.label, layout.servers, f"{layout.settings}\nstores.tiny.below = 0")
    with layout.opened(urls, kept) as warehouse:
        objects = numbers.fill(warehouse, OBJECTS)

        def times(name: str, count: int, splits: int) -> tuple[float, float]:
            report = objects.extract(
                name, numbers.number, limit=count, splits=splits, in_process=True, progress=False
            )
            numbers.check(objects, name, report.computed, count)
            whole, commits = (sum(vars(s)[part] for s in report.splits) for part in ("seconds", "committing"))
            return (whole - commits) / count, commits / count

        times("warm", OBJECTS, SMALL_SPLITS)
        split, commit = times("few", SMALL_SPLITS, SMALL_SPLITS)
        each = sum(times("many", OBJECTS, 1))
    return [
        Row(f"{layout.label}: each split, without its commit", 1e3 * split, "ms"),
        Row(f"{layout.label}: each commit of one result", 1e3 * commit, "ms"),
        Row(f"{layout.label}: each object of a large split, read and committed", each, "s"),
    ]
