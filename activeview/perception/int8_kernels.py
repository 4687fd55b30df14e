"""Quantization before an int8 matrix product and dequantization after it, row by row."""

import numpy as np
from numba import njit

ZERO_POINT = 128
HADAMARD_GAIN = 16  # four calls of `_hadamard_step` multiply a row's norm by this
CHUNK_SIZE = 64  # inputs that the AVX2 product accumulates in two int16 lanes
_MAX_LEVEL = np.float32(127)
# sqrt(2**15 - 1), less the most that rounding adds to the norm of a lane's 32 values.
_MAX_LANE_NORM = np.float32(178)
# `vpmaddubsw` saturates above 255 * 128, and rounding adds at most 1 to a pair of weights.
_MAX_PAIR_SUM = np.float32(127)
_FIRST_LANE_MASK = np.tile(np.array([1, 1, 0, 0], np.float32), CHUNK_SIZE // 4)
_ONE = np.float32(1)
_TINY = np.float32(1e-30)
_QUICK_GELU_SLOPE = np.float32(1.702)
_MAX_EXPONENT = np.float32(16)
_TAYLOR_FACTORS = tuple(np.float32(1 / 32 / order) for order in (4, 3, 2, 1))

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
# A call would reach differently optimized code in the process that compiles than in those that load
# from Numba's cache, and with fastmath the two round differently.
inlined_function = njit(forceinline=True, fastmath=True, error_model="numpy")


@kernel
def quantize_rows(
    rows: np.ndarray, mean: np.ndarray, gains: np.ndarray, limit_lanes: bool, limit_pairs: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Quantize the Hadamard transform of `(rows - mean) * gains` to uint8 around ZERO_POINT.

    Args:
        limit_lanes: Bound each int16 lane's norm, as the AVX2 product requires of both operands.
        limit_pairs: Bound each sum of two adjacent values, as it requires of the weights.

    Returns:
        The quantized rows, and each row's dequantization scale.
    """
    row_count, width = rows.shape
    quantized = np.empty((row_count, width), np.uint8)
    scales = np.empty(row_count, np.float32)
    values = np.empty(width, np.float32)
    scratch = np.empty(width, np.float32)
    for row in range(row_count):
        for index in range(width):
            values[index] = (rows[row, index] - mean[index]) * gains[index]
        for _ in range(2):
            _hadamard_step(values, scratch)
            _hadamard_step(scratch, values)
        scale = _get_max_magnitude(values, width) / _MAX_LEVEL
        if limit_lanes:
            scale = max(scale, _get_max_lane_norm(values) / _MAX_LANE_NORM)
        if limit_pairs:
            for pair in range(width // 2):
                scratch[pair] = values[2 * pair] + values[2 * pair + 1]
            scale = max(scale, _get_max_magnitude(scratch, width // 2) / _MAX_PAIR_SUM)
        scales[row] = scale
        factor = _ONE / max(scale, _TINY)
        for index in range(width):
            quantized[row, index] = np.int32(values[index] * factor + np.float32(ZERO_POINT + 0.5))
    return quantized, scales


@inlined_function
def _get_max_magnitude(values: np.ndarray, count: int) -> np.float32:
    # Magnitudes are ordered as their bits are, and LLVM vectorizes a maximum of integers.
    max_bits = np.int32(0)
    for index in range(count):
        bits = np.float32(values[index]).view(np.int32)
        max_bits = max(max_bits, np.int32(bits & 0x7FFFFFFF))
    return np.int32(max_bits).view(np.float32)


@inlined_function
def _get_max_lane_norm(values: np.ndarray) -> np.float32:
    max_square = np.float32(0)
    for start in range(0, len(values), CHUNK_SIZE):
        chunk = values[start : start + CHUNK_SIZE]
        both_lanes = np.float32(0)
        first_lane = np.float32(0)
        for index in range(len(chunk)):
            square = chunk[index] * chunk[index]
            both_lanes += square
            first_lane += square * _FIRST_LANE_MASK[index]
        max_square = max(max_square, first_lane, both_lanes - first_lane)
    return np.sqrt(max_square)


@inlined_function
def _hadamard_step(source: np.ndarray, target: np.ndarray) -> None:
    """Apply a radix-4 butterfly, which sends each four consecutive values to the four quarters."""
    quarter = len(source) // 4
    first, second = target[:quarter], target[quarter:]
    third, fourth = target[2 * quarter :], target[3 * quarter :]
    for i in range(quarter):
        a, b, c, d = source[4 * i], source[4 * i + 1], source[4 * i + 2], source[4 * i + 3]
        first[i], second[i] = (a + b) + (c + d), (a + b) - (c + d)
        third[i], fourth[i] = (a - b) + (c - d), (a - b) - (c - d)


@kernel
def dequantize_rows(
    rows: np.ndarray, scales: np.ndarray, bias: np.ndarray, quick_gelu: bool
) -> None:
    """In place, multiply each row by its scale, add `bias`, and apply QuickGELU if requested."""
    for row in range(len(rows)):
        values = rows[row]
        scale = scales[row]
        for index in range(len(values)):
            value = values[index] * scale + bias[index]
            if quick_gelu:
                value = max(value, -_MAX_EXPONENT) / (_ONE + _exp(-_QUICK_GELU_SLOPE * value))
            values[index] = value


@njit(inline="always")
def _exp(power: np.float32) -> np.float32:
    """Approximate exp well enough for a sigmoid within 1e-5. Unlike libm's, it vectorizes."""
    power = min(max(power, -_MAX_EXPONENT), _MAX_EXPONENT)
    root = _ONE + power * _TAYLOR_FACTORS[0]
    root = _ONE + power * _TAYLOR_FACTORS[1] * root
    root = _ONE + power * _TAYLOR_FACTORS[2] * root
    root = _ONE + power * _TAYLOR_FACTORS[3] * root
    for _ in range(5):
        root *= root
    return root
