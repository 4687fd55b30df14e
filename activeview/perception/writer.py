"""Writes that wait for the disk in a thread of their own, several to a flush."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Generic, Self, TypeVar

Work = TypeVar("Work")
_GATHERING_SECONDS = 0.25
_LARGEST_GROUP = 32


class GroupWriter(Generic[Work]):
    """Hands groups of finished work to `write`. Its errors come out of a later call.

    At most two groups wait. Leaving the `with` block writes them, even after an error or Ctrl-C.
    """

    def __init__(self, write: Callable[[list[Work]], None]) -> None:
        self._write, self._thread = write, ThreadPoolExecutor(1)
        self._group: list[Work] = []
        self._locks = ExitStack()
        self._writing: Future[None] = self._thread.submit(lambda: None)
        self._due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.flush()
        finally:
            self._thread.shutdown()
            self._locks.close()

    def add(self, work: Work, locks: ExitStack) -> None:
        """It takes over the `locks`, and releases them once the work is on disk."""
        self._group.append(work)
        self._locks.push(locks.pop_all())
        idle = self._writing.done() and time.monotonic() >= self._due
        if idle or len(self._group) >= _LARGEST_GROUP:
            self._hand_over()

    def flush(self) -> None:
        self._hand_over()
        self._writing.result()

    def _hand_over(self) -> None:
        self._writing.result()
        if self._group:
            group, self._group = self._group, []
            self._writing = self._thread.submit(self._write_group, group, self._locks.pop_all())
            self._due = time.monotonic() + _GATHERING_SECONDS

    def _write_group(self, group: list[Work], locks: ExitStack) -> None:
        with locks:
            self._write(group)
