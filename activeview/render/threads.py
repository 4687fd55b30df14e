"""Share work that releases the GIL among the cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import numba

Space = TypeVar("Space")


def cores() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def on_all_cores(work: Callable[[int], None], items: Sequence[int]) -> None:
    # Threads that end with the call survive a fork, which Numba's own pool does not.
    waiting = iter(items)

    def work_through() -> None:
        for item in waiting:
            work(item)

    helpers = min(len(items), cores()) - 1
    with ThreadPoolExecutor(max(helpers, 1)) as pool:
        jobs = [pool.submit(work_through) for _ in range(helpers)]
        work_through()
        for job in jobs:
            job.result()


@lru_cache(maxsize=8)
def _spares(make: Callable[..., Any], *shape: int) -> SimpleQueue[Any]:
    return SimpleQueue()


@contextmanager
def borrowed(make: Callable[..., Space], *shape: int) -> Iterator[Space]:
    """One thread's working memory, `make(*shape)`, kept for the next call unless this one fails."""
    spares = _spares(make, *shape)
    try:
        space = spares.get_nowait()
    except Empty:
        space = make(*shape)
    yield space
    spares.put(space)
