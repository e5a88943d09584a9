"""Running the same work several times at once."""

import multiprocessing
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")
PATIENCE_SECONDS = 120


def in_threads(work: Callable[[int], T], count: int) -> list[T]:
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def in_forks(work: Callable[[int], T], count: int) -> list[T]:
    """`work(0)` runs in this process, beside forked children that do the rest."""

    def answer(n: int, pipe: Connection) -> None:
        pipe.send(work(n))

    context = multiprocessing.get_context("fork")
    children = []
    try:
        for n in range(1, count):
            ours, theirs = context.Pipe(duplex=False)
            child = context.Process(target=answer, args=(n, theirs))
            with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child.start()  # Python warns of a fork beside threads, which is the very thing to test
            children.append((child, ours))
        results = [work(0)]
        for child, pipe in children:
            if not pipe.poll(PATIENCE_SECONDS):
                raise TimeoutError("a forked child hangs")
            results.append(pipe.recv())  # EOFError if it failed; its traceback is on standard error
            child.join(PATIENCE_SECONDS)
        return results
    finally:
        for child, pipe in children:
            child.kill()
            child.join()
            pipe.close()
