"""Meshes with their fingerprints, read by worker processes while others are encoded."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from activeview import ranks
from activeview.assets.files import MeshFile, MeshSource
from activeview.assets.loading import get_reader_version, read_mesh
from activeview.assets.mesh import Mesh
from activeview.errors import ActiveViewError
from activeview.perception.cache import Fingerprint

_FEWEST_MESHES = 32  # fewer are read before workers have started
_MOST_WORKERS = 16
_CORES_FED_BY_A_WORKER = 4
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class Loaded(NamedTuple):
    mesh: Mesh
    fingerprint: Fingerprint


def load(file: MeshFile) -> Loaded:
    files = MeshSource(file)
    mesh = read_mesh(files)
    references = sorted(set(files.references))
    added_references = sorted(set(files.added_references))
    fingerprint = Fingerprint(
        references=references,
        stamp=files.stamp(references + added_references),
        digest=files.digest(references),
        reader_version=get_reader_version(file),
        added_references=added_references,
        is_corrected=files.is_corrected,
        full_digest=files.digest(references + added_references),
    )
    return Loaded(mesh, fingerprint)


def worker_count(meshes: int, on_gpu: bool) -> int:
    """Zero where workers would not pay, or in a daemonic process, which may have no children."""
    if meshes < _FEWEST_MESHES or multiprocessing.current_process().daemon:
        return 0
    from joblib import cpu_count

    cores = cpu_count() // ranks.local_size()
    return max(0, min(cores - 1 if on_gpu else cores // _CORES_FED_BY_A_WORKER, _MOST_WORKERS))


@contextmanager
def loading_ahead(
    files: Iterable[MeshFile], workers: int
) -> Iterator[Callable[[MeshFile], Loaded]]:
    """A stand-in for `load`, which is quick for `files` when they are asked for in order."""
    if not workers:
        yield load
        return
    # Unlike multiprocessing's, loky's workers do not run the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    from activeview.render.drawable import drawable

    processes = ProcessPoolExecutor(
        workers, initializer=_follow, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    threads, waiting = ThreadPoolExecutor(2 * workers), iter(files)
    started: dict[MeshFile, Future[Loaded]] = {}

    def fetch(file: MeshFile) -> Loaded:
        loaded = processes.submit(load, file).result()
        drawable(loaded.mesh)  # kept with the mesh, so the renderer does not wait for it
        return loaded

    def take(file: MeshFile) -> Loaded:
        for coming in islice(waiting, 2 * workers - len(started)):
            started[coming] = threads.submit(fetch, coming)
        try:
            return started.pop(file).result() if file in started else load(file)
        except BrokenExecutor as error:
            raise ActiveViewError(
                f"a process died while reading {file} or a mesh after it: free some memory, and "
                "run again to go on"
            ) from error

    try:
        yield take
    finally:
        processes.shutdown(kill_workers=True)
        threads.shutdown(cancel_futures=True)


def _follow(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and ends with it even if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # on Windows a launcher stands between the two
        threading.Thread(target=watch, daemon=True).start()
