"""A vision transformer whose matrix products are in int8, for processors with VNNI or AVX2.

Plain rounding costs CLIP a cosine of 0.004, since a few channels are outliers. So a layer's input
is centered, its channels are balanced against the weights' (SmoothQuant), both are rotated by a
Hadamard transform (QuaRot), and every token has its own scale. All else stays in fp32. Integer
sums are exact, so a feature does not depend on the rest of its batch.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from open_clip.transformer import QuickGELU
from torch import Tensor, nn
from torch.nn import functional

from activeview.perception.cpu_features import Int8Isa
from activeview.perception.int8_avx2 import Avx2Product
from activeview.perception.int8_kernels import (
    HADAMARD_GAIN,
    ZERO_POINT,
    dequantize_rows,
    quantize_rows,
)
from activeview.perception.token_merging import find_background_patches

_TYPICAL_ROW_COUNT = 400  # oneDNN chooses the weights' layout for about this many rows

Product = Callable[[np.ndarray], np.ndarray]


def quantize_vit(vit: Any, mean: Tensor, std: Tensor, pixels: Tensor, isa: Int8Isa) -> nn.Module:
    """Return a copy of a `ClassTokenViT` that reads uint8 pixels, calibrated on `pixels`."""
    network = copy.deepcopy(vit, {id(weight): weight for weight in vit.parameters()})
    embedding_type = _VnniPatchEmbedding if isa == "vnni" else _FloatPatchEmbedding
    network.embed = embedding_type(*_fold_normalization(vit.embed, mean, std))
    network.project = _RowwiseLinear(vit.project)
    for block in network.blocks:
        is_quick_gelu = isinstance(block.activation, QuickGELU)
        block.qkv = Int8Linear(block.qkv, isa)
        block.out_proj = Int8Linear(block.out_proj, isa)
        block.fc1 = Int8Linear(block.fc1, isa, quick_gelu=is_quick_gelu)
        block.fc2 = Int8Linear(block.fc2, isa)
        if is_quick_gelu:
            block.activation = nn.Identity()
    network(pixels)
    return network


class _VnniProduct:
    """The same product as `Avx2Product`, by oneDNN, for operands of the full 8-bit range."""

    def __init__(self, weights: np.ndarray, scales: np.ndarray, zero_point: int) -> None:
        input_shape = [_TYPICAL_ROW_COUNT, weights.shape[1]]
        self._operands = (
            torch.ops.onednn.qlinear_prepack(torch.from_numpy(weights), input_shape),
            torch.from_numpy(scales).float(),
            torch.zeros(len(scales), dtype=torch.int64),
            # oneDNN is slower with a zero point than with the equivalent bias.
            torch.from_numpy(-zero_point * weights.sum(axis=1, dtype=np.int32) * scales).float(),
        )

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        identity = (1.0, 0)  # scale and zero point
        return torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(inputs),
            *identity,
            *self._operands,
            *identity,
            torch.float32,
            "none",
            [],
            "",
        ).numpy()


class Int8Linear(nn.Module):
    """A linear layer in int8, which calibrates itself on its first input."""

    def __init__(self, layer: nn.Linear, isa: Int8Isa, quick_gelu: bool = False) -> None:
        super().__init__()
        self._weight = layer.weight.detach().numpy()
        self._bias = np.zeros(len(self._weight), np.float32)
        if layer.bias is not None:
            self._bias += layer.bias.detach().numpy()
        self._is_avx2 = isa == "avx2"
        self._quick_gelu = quick_gelu
        self._product: Product | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).contiguous().numpy()
        if self._product is None:
            self._product = self._calibrate(rows)
        quantized, scales = quantize_rows(rows, self._mean, self._gains, self._is_avx2, False)
        outputs = self._product(quantized)
        dequantize_rows(outputs, scales, self._bias, self._quick_gelu)
        return torch.from_numpy(outputs).unflatten(0, inputs.shape[:-1])

    def _calibrate(self, rows: np.ndarray) -> Product:
        # einsum, since BLAS rounding depends on the thread count.
        weight = self._weight
        input_std = rows.std(axis=0)
        input_std += np.median(input_std) / 2 + 1e-6  # a channel may vary more on other images
        weight_norms = np.sqrt(np.einsum("oi,oi->i", weight, weight)) + 1e-6
        self._mean = rows.mean(axis=0)
        self._gains = np.sqrt(weight_norms / input_std)
        self._bias += np.einsum("oi,i->o", weight, self._mean)
        quantized, scales = quantize_rows(
            weight, np.zeros_like(input_std), 1 / self._gains, self._is_avx2, self._is_avx2
        )
        product_type = Avx2Product if self._is_avx2 else _VnniProduct
        signed = (quantized - ZERO_POINT).view(np.int8)
        return product_type(signed, scales / HADAMARD_GAIN**2, ZERO_POINT)


def _fold_normalization(layer: nn.Linear, mean: Tensor, std: Tensor) -> tuple[np.ndarray, Tensor]:
    """Return the float64 weight and the bias that apply `layer` to unnormalized pixels."""
    weight = layer.weight.detach().numpy().reshape(layer.out_features, -1, 3)
    weight = weight / std.double().flatten().numpy()
    bias = -(weight * mean.flatten().numpy()).sum(axis=(1, 2))
    return weight.reshape(len(weight), -1), torch.from_numpy(bias).float()


class _VnniPatchEmbedding(nn.Module):
    """8 bits are too few for this layer, so pixels stay exact and each weight takes two bytes."""

    def __init__(self, weight: np.ndarray, bias: Tensor) -> None:
        super().__init__()
        self._bias = bias
        scales = np.abs(weight).max(axis=1).clip(1e-30) / 127
        coarse = np.rint(weight / scales[:, None])
        fine = np.rint((weight / scales[:, None] - coarse) * 254)
        weights = np.r_[coarse, fine].astype(np.int8)
        self._product = _VnniProduct(weights, np.r_[scales, scales / 254], zero_point=0)

    def forward(self, patches: Tensor) -> Tensor:
        outputs = self._product(patches.flatten(0, -2).contiguous().numpy())
        coarse, fine = torch.from_numpy(outputs).chunk(2, dim=1)
        return (coarse + fine).add_(self._bias).unflatten(0, patches.shape[:-1])


class _FloatPatchEmbedding(nn.Module):
    """In fp32 and one image at a time, since BLAS rounding depends on the row count.

    The background patches are all equal, so one of them is computed.
    """

    def __init__(self, weight: np.ndarray, bias: Tensor) -> None:
        super().__init__()
        self._weight = torch.from_numpy(weight).float()
        self._bias = bias

    def forward(self, patches: Tensor) -> Tensor:
        return torch.stack([self._embed_image(image_patches) for image_patches in patches])

    def _embed_image(self, patches: Tensor) -> Tensor:
        is_foreground = torch.from_numpy(~find_background_patches(patches.numpy()))
        distinct_patches = torch.cat([patches[:1], patches[is_foreground]])
        tokens = functional.linear(distinct_patches.float(), self._weight, self._bias)
        return tokens[is_foreground.cumsum(0) * is_foreground]


class _RowwiseLinear(nn.Module):
    """An fp32 product whose rounding, unlike that of BLAS, does not depend on the batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = layer.weight.detach().numpy().copy()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.from_numpy(np.einsum("ni,oi->no", inputs.numpy(), self._weight))
