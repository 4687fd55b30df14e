"""The CUDA rasteriser's host code on CPU tensors, for a process that has no GPU."""

from contextlib import nullcontext
from types import SimpleNamespace

import torch

from activeview.render import cuda_rasteriser, device_meshes


def without_driver(monkeypatch):
    """Replace the four calls that need a driver, and give every device the CUDA rasteriser."""
    stand_in = SimpleNamespace(
        gpus={None: nullcontext()},
        as_cuda_array=lambda tensor, sync: tensor.numpy(),
        external_stream=lambda handle: 0,
    )
    monkeypatch.setattr(cuda_rasteriser, "cuda", stand_in)
    monkeypatch.setattr(cuda_rasteriser, "_compiled", {})
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))
    rasteriser = cuda_rasteriser.CudaRasteriser(torch.device("cpu"))
    monkeypatch.setattr(device_meshes, "device_renderer", lambda _: rasteriser)
