"""The floor for a job: `multiprocessing.Pool` over the loose files, with nothing checked or kept."""

from functools import partial
from multiprocessing.pool import Pool

from bench import functions
from bench.datasets import read
from bench.functions import Function
from bench.trial import Answer, Candidates, Trial


def crc32() -> Candidates:
    pool = Pool()
    return {f"chunksize={n}": partial(_map, pool, functions.crc32, n) for n in (256, 1024)}


def cedd() -> Candidates:
    return {"chunksize=32": partial(_map, Pool(), functions.cedd, 32)}


def _map(pool: Pool, function: Function, chunksize: int, trial: Trial) -> Answer:
    paths = trial.files.paths()
    with trial.timed():
        values = pool.map(partial(_of_path, function), paths, chunksize)
    return trial.files.by_id(paths, values)


def _of_path(function: Function, path: str) -> object:
    return function(read(path))
