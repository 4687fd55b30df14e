"""An update's random numbers."""

import numpy as np
import torch
from torch import Tensor


class Draws:
    """From NumPy, on the CPU."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def uniform(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.rng.random(shape)).float()

    def normal(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.rng.standard_normal(shape, np.float32))

    def permutation(self, count: int) -> Tensor:
        return torch.from_numpy(self.rng.permutation(count))

    def gumbel(self, *shape: int) -> Tensor:
        """Never plus infinity, which could choose a masked action."""
        return (1 - self.uniform(*shape)).log_().neg_().clamp_(min=1e-10).log_().neg_()


class DeviceDraws(Draws):
    """From a GPU's own generator, since NumPy could not keep up with it."""

    def __init__(self, rng: np.random.Generator, device: torch.device) -> None:
        super().__init__(rng)
        self._generator = torch.Generator(device).manual_seed(int(rng.integers(1 << 62)))
        self._device = device

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self._device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self._device)

    def permutation(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self._generator, device=self._device)
