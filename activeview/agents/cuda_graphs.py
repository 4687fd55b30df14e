"""Hundreds of small kernels in one launch: a function recorded as a CUDA graph, and replayed."""

import gc
from collections.abc import Callable

import torch

Tensors = dict[str, torch.Tensor]
Function = Callable[[Tensors], Tensors]
_WARM_UPS = 3


def replayed(function: Function, device: torch.device) -> Function:
    """`function`, which must change nothing, never wait for the device, and do the same work
    whenever its inputs have the same shapes. Its results last until the next call."""
    return Replay(function, _Recorder(device)) if device.type == "cuda" else function


class Replay:
    """`record(function, inputs)` gives a call that repeats the work on those very tensors."""

    def __init__(
        self, function: Function, record: Callable[[Function, Tensors], Callable[[], Tensors]]
    ) -> None:
        self._function, self._record = function, record
        self._recordings: dict[tuple[torch.Size, ...], tuple[Tensors, Callable[[], Tensors]]] = {}

    def __call__(self, inputs: Tensors) -> Tensors:
        shapes = tuple(values.shape for values in inputs.values())
        if shapes not in self._recordings:
            fixed = {key: values.clone() for key, values in inputs.items()}
            self._recordings[shapes] = fixed, self._record(self._function, fixed)
        fixed, replay = self._recordings[shapes]
        for key, values in inputs.items():
            fixed[key].copy_(values)
        return replay()


class _Recorder:
    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()  # one function's graphs never run together

    def __call__(self, function: Function, inputs: Tensors) -> Callable[[], Tensors]:
        with torch.cuda.device(self._device):
            # Libraries make their handles and workspaces at first use, which a graph cannot hold.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                for _ in range(_WARM_UPS):
                    function(inputs)
            gc.collect()  # an old graph that was freed during the recording would spoil it
            graph = torch.cuda.CUDAGraph()
            # thread_local lets NCCL's watchdog go on polling meanwhile.
            with torch.cuda.graph(
                graph, self._pool, self._stream, capture_error_mode="thread_local"
            ):
                results = function(inputs)

        def replay() -> Tensors:
            graph.replay()
            return results

        return replay
