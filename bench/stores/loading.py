"""Loading a set of files with several writers at once, and reading it back with one client."""

from collections.abc import Sequence
from functools import partial
from multiprocessing.pool import Pool
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import hybridray as hr
from bench.datasets import FileSet
from bench.stores import layouts
from bench.stores.layouts import Layout, Urls
from bench.trial import Trial

Seconds = dict[str, dict[int, float]]  # by layout, then by writers


def measure(
    among: Sequence[Layout], files: FileSet, writers: Sequence[int], urls: Urls, kept: Path, repeats: int
) -> tuple[Seconds, dict[str, float]]:
    """The seconds to load, and those to read what one writer loaded."""
    checksums, trials = sorted(files.checksums().values()), {}
    with Pool(max(writers)) as pool, TemporaryDirectory(dir=kept) as scratch:
        for count in writers:
            shares = layouts.dealt(files, count, Path(scratch, str(count)))
            for layout in [*among] * repeats:
                trial = Trial(files, Path(scratch), kept)
                trials.setdefault((layout.label, count), []).append(trial.figures)
                with layout.opened(urls, kept) as warehouse:
                    _make_tables(warehouse)
                    with trial.timed("load"):
                        pool.map(partial(_load, warehouse.path), shares, 1)
                    layouts.expect(len(warehouse["files"]), files.count, layout.label, files)
                    if count == 1:
                        with trial.timed("read"):
                            found = layouts.scan(warehouse)
                        layouts.expect(sorted(found), checksums, layout.label, files)

    def middle(layout: Layout, count: int, figure: str) -> float:
        return median(figures[figure] for figures in trials[layout.label, count])

    loads = {layout.label: {count: middle(layout, count, "load") for count in writers} for layout in among}
    return loads, {layout.label: middle(layout, 1, "read") for layout in among}


def _make_tables(warehouse: hr.Warehouse) -> None:
    """HBase takes a second over each, which a load of any real size would not notice."""
    warehouse.execute("CREATE DataType files MIXIN File")
    warehouse["files"].delete(warehouse["files"].put({"path": "first"}))


def _load(archive: Path, share: Path) -> None:
    with hr.open(archive) as warehouse:
        layouts.fill(warehouse, share, f"{share.name}/")
