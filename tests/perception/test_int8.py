"""The int8 layers and kernels, against int64 and floating-point references."""

import numpy as np
import pytest
import torch
from torch import nn

from activeview.perception.int8 import Int8Linear
from activeview.perception.int8_avx2 import Avx2Product
from activeview.perception.int8_kernels import ZERO_POINT, dequantize_rows, quantize_rows
from tests.perception.instruction_sets import INT8_ISAS, needs_avx2


def assert_avx2_product_is_exact(inputs, weights, limit_ranges=True):
    zeros = np.zeros(inputs.shape[1], np.float32)
    inputs, _ = quantize_rows(inputs, zeros, zeros + 1, limit_ranges, False)
    weights, _ = quantize_rows(weights, zeros, zeros + 1, limit_ranges, limit_ranges)
    weights = weights.astype(np.int64) - ZERO_POINT
    scales = 2.0 ** (np.arange(len(weights)) % 5)
    actual = Avx2Product(weights.astype(np.int8), scales, ZERO_POINT)(inputs)
    expected = (inputs.astype(np.int64) - ZERO_POINT) @ weights.T * scales
    assert actual.dtype == np.float32 and np.array_equal(actual, expected)


@needs_avx2
@pytest.mark.parametrize(
    ("row_count", "width", "output_count"),
    [(1, 64, 16), (6, 128, 32), (7, 80, 5), (50, 768, 40), (131, 3072, 17)],
)
def test_avx2_product_any_shape_is_exact(row_count, width, output_count):
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((row_count, width), np.float32)
    assert_avx2_product_is_exact(inputs, rng.standard_normal((output_count, width), np.float32))


@needs_avx2
def test_avx2_product_with_parallel_operands_does_not_overflow():
    """Each row meets itself and its negation, where the Cauchy-Schwarz bound is tight."""
    rng = np.random.default_rng(0)
    spikes = np.eye(256, dtype=np.float32)  # the Hadamard transform makes all magnitudes equal
    rows = np.concatenate([spikes, rng.standard_normal((64, 256), np.float32), spikes[:1] * 0 + 1])
    weights = np.concatenate([rows, -rows])
    assert_avx2_product_is_exact(rows, weights)
    with pytest.raises(AssertionError):
        assert_avx2_product_is_exact(rows, weights, limit_ranges=False)


@pytest.mark.parametrize("isa", INT8_ISAS)
def test_int8_linear_with_outlier_channels_stays_accurate(isa):
    torch.manual_seed(0)
    layer = nn.Linear(768, 64).requires_grad_(False)
    inputs = torch.randn(400, 768)
    inputs[:, 5] = 300 + 60 * inputs[:, 5]
    layer.weight[:, 5] /= 60
    inputs[200:, 9] *= 30  # not seen in calibration
    layer.weight[:, 9] /= 3
    inputs[-1] *= 1000
    quantized = Int8Linear(layer, isa)
    quantized(inputs[:200])
    errors = (quantized(inputs) - layer(inputs))[:-1]
    assert errors.std() < 0.02 * layer(inputs)[:-1].std(dim=0).mean()


def test_dequantize_rows_applies_quick_gelu():
    values = np.r_[np.linspace(-30, 30, 4001), -1e30, 1e30, -1e3].astype(np.float32)
    actual = values[None] / 2
    dequantize_rows(actual, np.float32([2]), np.zeros_like(values), True)
    expected = torch.from_numpy(values).double() * (1.702 * torch.from_numpy(values)).sigmoid()
    assert actual[0] == pytest.approx(expected.numpy(), abs=2e-5, rel=1e-5)
