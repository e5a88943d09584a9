"""HH-KR, Hybrid-WB and Hybrid-ETB by the number of splits, on a job that only reads, and on CEDD."""

from collections.abc import Iterator

from bench.harness import Harness
from bench.process import call
from bench.stores.layouts import HH, HYBRID
from bench.stores.plots import Panel, draw
from bench.stores.servers import RealServers
from bench.stores.splitting import Contender, Contest, Table
from bench.table import Row

KR, WB, ETB = Contender(HH, "kr"), Contender(HYBRID, "wb"), Contender(HYBRID, "etb")
SPLITS = (2, 4, 8, 32)
PANELS = {
    "seconds": "Job",
    "deviation": "Standard deviation of splits",
    "gap": "First slot's finish to the last's",
}


def run(harness: Harness) -> Iterator[Row]:
    with RealServers() as servers:
        if harness.wants("hybridray") and servers.start(HYBRID.servers, "Hybrid against HH"):
            yield from _compare(harness, servers)


def _compare(harness: Harness, servers: RealServers) -> Iterator[Row]:
    contests = [
        Contest("pictures", harness.files("scan", 4000), [KR, WB, ETB], SPLITS),
        Contest("arts", harness.files("arts", 40), [KR, WB, ETB], SPLITS),
        Contest("CEDD", harness.files("photos", 1000), [KR, ETB], (1, *SPLITS), is_cedd=True),
    ]
    arguments = contests, servers.urls, harness.kept, harness.options.repeat
    *scans, cedd = tables = call("bench.stores.splitting:measure", *arguments)
    for contest, table in zip(contests, tables, strict=True):
        yield from _rows(contest, table)
    pairs = list(zip(contests, scans, strict=False))
    draw(harness, "strategies", [_panel(*pair, figure) for figure in PANELS for pair in pairs])
    draw(harness, "cedd-by-splits", [_panel(contests[-1], cedd, "seconds")])


def _rows(contest: Contest, table: Table) -> Iterator[Row]:
    for splits in contest.splits:
        title, ours = f"{contest.name}, splits={splits}", table[ETB.label][splits].seconds
        for other in contest.contenders[:-1]:
            theirs = table[other.label][splits].seconds
            yield Row(f"{title}: {ETB.label} over {other.label}", theirs / ours, "x", None, ours, theirs)
        for label in () if contest.is_cedd else table:
            yield Row(f"{title}: between slots' finishes, {label}", table[label][splits].gap, "s")


def _panel(contest: Contest, table: Table, figure: str) -> Panel:
    lines = {
        label: {splits: getattr(found, figure) for splits, found in points.items()}
        for label, points in table.items()
    }
    return Panel(f"{PANELS[figure]}: {contest.name}", "splits", "seconds", lines)
