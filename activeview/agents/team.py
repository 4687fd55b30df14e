"""The processes that train one agent together under torchrun. Without it, a team of one."""

import atexit
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, distributed

from activeview import ranks
from activeview.errors import RunError
from activeview.run_files import Tensors, serialised

# For another machine's encoding. A process that has died is noticed at once, by its closed socket.
_PATIENCE = timedelta(days=2)


class Team:
    """Every member has to make the same calls in the same order. This one is alone."""

    rank, size = 0, 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, tensors: Tensors) -> Tensors:
        """The leader's tensors."""
        return tensors

    def average(self, values: Tensor) -> None:
        """Replace each member's `values` with their mean."""


@contextmanager
def joined(device: torch.device) -> Iterator[Team]:
    if ranks.size() == 1:
        yield Team()
        return
    team = _distributed_team(device)
    try:
        yield team
    except BaseException:  # closing the sockets is what tells the others
        _distributed_team.cache_clear()
        team.leave()
        raise


@cache  # torchrun's store does not serve a second meeting
def _distributed_team(device: torch.device) -> "_Distributed":
    return _Distributed(device)


class _Distributed(Team):
    _patient: Any  # process groups
    _quick: Any

    def __init__(self, device: torch.device) -> None:
        self.rank, self.size = ranks.rank(), ranks.size()
        if device.type == "cuda":
            torch.cuda.set_device(device.index or 0)
        with _together():
            if not distributed.is_initialized():
                distributed.init_process_group("gloo")
                atexit.register(self.leave)
            self._patient = distributed.new_group(timeout=_PATIENCE, backend="gloo")
            # NCCL needs a GPU for each process, on every machine.
            own_gpu = device.type == "cuda" and ranks.local_size() <= torch.cuda.device_count()
            lacking = torch.tensor(int(not own_gpu))
            distributed.all_reduce(lacking, group=self._patient)
            self._quick = distributed.new_group(backend="gloo" if lacking else "nccl")

    def share(self, tensors: Tensors) -> Tensors:
        # As safetensors, since torch's own way to send objects is pickle.
        content = bytearray(serialised(tensors))
        length = torch.tensor(len(content))
        with _together():
            distributed.broadcast(length, 0, self._patient)
            content = content if self.leads else bytearray(int(length))
            distributed.broadcast(torch.frombuffer(content, dtype=torch.uint8), 0, self._patient)
            distributed.barrier(self._patient)
        return safetensors.torch.load(bytes(content))

    def average(self, values: Tensor) -> None:
        with _together():
            distributed.all_reduce(values, group=self._quick)
        values /= self.size

    def leave(self) -> None:
        self._patient = self._quick = None
        if distributed.is_initialized():
            distributed.destroy_process_group()


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise RunError(
            f"rank {ranks.rank()} lost the other processes ({str(error).splitlines()[0][:200]}): "
            "put right what they report, then repeat the torchrun command to resume"
        ) from error
