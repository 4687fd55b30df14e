"""Where torch computes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from activeview import ranks
from activeview.errors import SettingError


def choose_device(name: str) -> torch.device:
    """`auto` takes a CUDA GPU if there is one. Under torchrun, each process takes its own."""
    if name in ("auto", "cuda") and torch.cuda.is_available():
        return torch.device("cuda", ranks.local_rank() % torch.cuda.device_count())
    try:
        return torch.empty(0, device="cpu" if name == "auto" else name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SettingError(f"device {name!r} is not available here: use auto or cpu") from error


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """The number of threads that an operation gets, here and in threads that start meanwhile."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def in_streams(
    work: Callable[[Tensor], Tensor], batches: Sequence[Tensor], one_thread_each: bool = False
) -> Tensor:
    """The batches' results, joined. A core takes whole batches, so that none waits for another."""
    work, threads = torch.no_grad()(work), torch.get_num_threads()
    streams = min(threads, len(batches)) if batches[0].is_cpu else 1
    each = 1 if one_thread_each else threads // streams
    with torch_threads(each) if each != threads else nullcontext():
        if streams == 1:
            return torch.cat([work(batch) for batch in batches])
        with ThreadPoolExecutor(streams, "", torch.set_num_threads, (each,)) as pool:
            return torch.cat(list(pool.map(work, batches)))


def download(tensor: Tensor) -> Callable[[], np.ndarray]:
    """Queue a copy to the host. The function that is returned waits for it, in any thread."""
    if not tensor.is_cuda:
        return tensor.cpu().numpy
    copy = tensor.to("cpu", non_blocking=True)
    arrival = torch.cuda.Event(blocking=True)  # to sleep, not spin
    arrival.record(torch.cuda.current_stream(tensor.device))

    def wait() -> np.ndarray:
        arrival.synchronize()
        return copy.numpy()

    return wait
