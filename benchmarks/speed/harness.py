"""What every section of the benchmark shares: a row of the table, and how its sides are timed."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ACTIVEVIEW = (sys.executable, str(Path(sys.executable).with_name("activeview")))


class Timing(NamedTuple):
    count: float  # of the row's unit
    seconds: float
    peak_mib: float | None = None

    @property
    def rate(self) -> float:
        return self.count / self.seconds


@dataclass(frozen=True)
class Row:
    """With a `unit` the row shows rates, and without one seconds."""

    work: str
    interface: str
    size: str
    ours: Timing
    unit: str = ""
    peer: str = ""
    peers: Timing | None = None
    note: str = ""


@dataclass(frozen=True)
class Scope:
    """`quick` shrinks every input, to check that the benchmark runs."""

    scratch: Path
    device: str = "cpu"
    quick: bool = False
    meshes: Path | None = None  # the user's own, to time beside the generated ones

    def size(self, full: int, quick: int = 1) -> int:
        return quick if self.quick else full


def repeated(work: Callable[[], object], count: float, seconds: float = 2.0) -> Timing:
    """Call `work`, which does `count` units, once to warm up and then for about `seconds`."""
    work()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or not calls:
        work()
        calls += 1
    return Timing(calls * count, elapsed)


def isolated(measure: Callable[..., Timing | list[Timing]], *arguments: object):
    """Run `measure` in a new process, so that no other work warms it or adds to its memory."""
    return in_new_process(_with_peak, measure, *arguments)


def in_new_process(function: Callable, *arguments: object):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _with_peak(measure, *arguments):
    found = measure(*arguments)
    if isinstance(found, Timing):
        return found._replace(peak_mib=found.peak_mib or peak_mib())
    return [timing._replace(peak_mib=timing.peak_mib or peak_mib()) for timing in found]


def peak_mib() -> float:
    """This process's. Unlike ru_maxrss, it does not start from the parent's."""
    return status_mib("VmHWM")


def status_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def command(*words: object, count: float = 1, **environment: object) -> Timing:
    """A whole command from start to exit, with the peak memory of its largest process."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(map(str, words), stdout=output, stderr=output, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            output.seek(0)
            raise RuntimeError(f"{words} failed:\n{output.read().decode()[-2000:]}")
    return Timing(count, seconds, usage.ru_maxrss / 1024)
