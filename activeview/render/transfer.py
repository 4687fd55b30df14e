"""Copies to a device that do not wait for it."""

import numpy as np
import torch


def staging(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Host memory to fill and send. A copy from unpinned memory may wait for the whole stream."""
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")


def to_device(array: np.ndarray, device: torch.device | str) -> torch.Tensor:
    """A tensor of the array. On the CPU the two share their memory."""
    tensor, device = torch.from_numpy(array), torch.device(device)
    if device.type != "cuda":
        return tensor.to(device)
    return staging(array.shape, tensor.dtype, device).copy_(tensor).to(device, non_blocking=True)
