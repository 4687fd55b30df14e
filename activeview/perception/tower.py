"""A frozen image network on its device, in the fastest precision that agrees with fp32."""

import copy
import math
import random
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn import functional

from activeview.errors import SettingError
from activeview.perception.cpu_features import Int8Isa, get_int8_isa, has_native_bf16
from activeview.perception.devices import in_streams, torch_threads
from activeview.perception.vit import ClassTokenViT

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
GPU_BATCH = 144
_SOUND_COSINE = 0.998
_CALIBRATIONS, _CHECKS = 8, 2  # probe pictures


class ImageTower:
    """`inputs` has the `size`, `mean` and `std` that the network wants."""

    def __init__(
        self,
        network: nn.Module,
        inputs: Mapping[str, Any],
        precision: str,
        device: torch.device,
        cpu_batch: int,
        layout: torch.memory_format = torch.contiguous_format,
        tries_int8: bool = False,
    ) -> None:
        self._tries_int8 = tries_int8
        self._exact, self._asked, self.device, self._layout = network, precision, device, layout
        self.size, self.batch = inputs["size"], cpu_batch if device.type == "cpu" else GPU_BATCH
        self._mean, self._std = (
            255 * torch.tensor(inputs[key], device=device).view(3, 1, 1) for key in ("mean", "std")
        )

    @property
    def precision(self) -> str:
        return self._chosen[0]

    @property
    def network(self) -> nn.Module:
        return self._chosen[1]

    def encode_images(self, images: np.ndarray) -> np.ndarray:
        return self.encode_frames(torch.from_numpy(np.ascontiguousarray(images))).cpu().numpy()

    def encode_frames(self, frames: Tensor) -> Tensor:
        """uint8 (N, H, W, 3) to float32 (N, dim) on the device. A GPU is not waited for."""
        encode, frames = partial(self._features, *self._chosen), frames.to(self.device)
        if self.precision != "int8":
            return in_streams(encode, frames.split(self.batch))
        # Attention rounds by the number of threads, but nothing here does by the batch.
        batch = min(self.batch, math.ceil(len(frames) / torch.get_num_threads()))
        return in_streams(encode, frames.split(batch), one_thread_each=True)

    def _features(self, precision: str, network: nn.Module, frames: Tensor) -> Tensor:
        pixels = self._resized(frames)
        if precision != "int8":
            pixels = pixels.contiguous(memory_format=self._layout).float()
            pixels = pixels.clamp_(0, 255).sub_(self._mean).div_(self._std).to(DTYPES[precision])
        return network(pixels).float()

    def _resized(self, frames: Tensor) -> Tensor:
        """The whole frame is kept: a centre crop would cut the ends off a long one."""
        pixels = frames.to(self.device).permute(0, 3, 1, 2)
        # Only the CPU resizes bytes, and far faster than floats.
        pixels = pixels if self.device.type == "cpu" else pixels.float()
        return functional.interpolate(pixels, self.size, mode="bicubic", antialias=True)

    @cached_property
    @torch.no_grad()
    def _chosen(self) -> tuple[str, nn.Module]:
        if self._asked == "int8" and not self._int8_isa:
            raise SettingError(
                "int8 needs a plain ViT, and device cpu on a processor with AVX2: "
                "use precision auto"
            )
        if self._asked != "auto":
            return self._asked, self._rounded(self._asked)
        if self._tries_int8 and self._int8_isa and (network := self._if_sound("int8")):
            return "int8", network
        precision = select_float_precision(self.device)
        if precision != "fp32" and (network := self._if_sound(precision)):
            return precision, network
        return "fp32", self._exact

    @property
    def _int8_isa(self) -> Int8Isa | None:
        if isinstance(self._exact, ClassTokenViT) and self.device.type == "cpu":
            return get_int8_isa()
        return None

    def _if_sound(self, precision: str) -> nn.Module | None:
        network = self._rounded(precision)
        return network if self._agrees_with_fp32(precision, network) else None

    def _agrees_with_fp32(self, precision: str, network: nn.Module) -> bool:
        probes = _probes(_CHECKS, seed=1)
        expected = self._features("fp32", self._exact, probes)
        cosines = functional.cosine_similarity(expected, self._features(precision, network, probes))
        return bool(cosines.min() >= _SOUND_COSINE)

    def _rounded(self, precision: str) -> nn.Module:
        if precision == "fp32":
            return self._exact
        if precision != "int8":
            return copy.deepcopy(self._exact).to(DTYPES[precision])
        from activeview.perception.int8 import quantize_vit
        from activeview.perception.token_merging import MergingViT

        assert self._int8_isa is not None
        pixels = self._resized(_probes(_CALIBRATIONS, seed=0))
        with torch_threads(1):
            network = quantize_vit(self._exact, self._mean, self._std, pixels, self._int8_isa)
            # The AVX2 product is slower, so it also merges tokens, if the model tolerates that.
            merging = MergingViT(network)
            if self._int8_isa == "avx2" and self._agrees_with_fp32("int8", merging):
                return merging
        return network


def _probes(count: int, seed: int) -> Tensor:
    """Shapes on plain grounds. No user's data takes part, so every process rounds alike."""
    chance, frames = random.Random(seed).random, []  # the one stream that Python keeps fixed
    for ground in islice(cycle(["black", "black", "grey", "white"]), count):
        frame = Image.new("RGB", (224, 224), ground)
        for _ in range(6):
            corners, shade = [30 + 164 * chance() for _ in range(8)], 40 + 160 * chance()
            ImageDraw.Draw(frame).polygon(corners, tuple(int(shade + 56 * chance()) for _ in "rgb"))
        frames.append(np.asarray(frame))
    return torch.from_numpy(np.stack(frames))


def select_float_precision(device: torch.device) -> str:
    """Return the fastest floating-point precision that `device` supports natively."""
    if device.type != "cpu":
        return "fp16"
    return "bf16" if has_native_bf16() else "fp32"
