"""An exact int8 matrix product for processors with AVX2 but without VNNI.

`vpmaddubsw` multiplies 32 pairs of bytes and adds adjacent products into 16 int16 lanes. Widening
every result to int32 would halve the throughput, so the lanes accumulate a chunk of CHUNK_SIZE
inputs first. Of each four consecutive inputs, the first two go to one lane and the last two to
another. A lane may wrap around within a chunk. Its final value is exact if the true sum fits in
int16, which `quantize_rows` guarantees by the Cauchy-Schwarz inequality.
"""

from itertools import product
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from activeview.perception.int8_kernels import CHUNK_SIZE

TILE_ROWS, TILE_COLUMNS = 6, 16  # 12 of the 16 vector registers hold a tile's sums
_GROUP_SIZE = 4  # inputs per int32 output lane
_GROUP_COUNT = CHUNK_SIZE // _GROUP_SIZE
_VECTOR_BYTES = 32
_VECTOR_COUNT = TILE_COLUMNS * _GROUP_SIZE // _VECTOR_BYTES
_ROW_BLOCK_BYTES = 192 << 10  # of inputs, which stay in the L2 cache while all weights pass
_CACHE_LINE_BYTES = 64
_PREFETCH_LINES = 2  # per tile and chunk

_INT8, _INT16, _INT32, _INT64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_INT8_VECTOR = ir.VectorType(_INT8, 32)
_INT16_VECTOR = ir.VectorType(_INT16, 16)
_INT32_VECTOR = ir.VectorType(_INT32, 8)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), 8)
_PREFETCH_READ_TO_L2 = (_INT32(0), _INT32(2), _INT32(1))


class Avx2Product:
    """Computes `(inputs - zero_point) @ weights.T * scales` as float32.

    Args:
        weights: int8 (outputs, width), from `quantize_rows` with `limit_lanes`, like the inputs.
        scales: (outputs,) dequantization scales.
        zero_point: The uint8 input value that stands for zero.
    """

    def __init__(self, weights: np.ndarray, scales: np.ndarray, zero_point: int) -> None:
        self._output_count = len(weights)
        column_padding = (0, -len(weights) % TILE_COLUMNS)
        self._width_padding = (0, -weights.shape[1] % CHUNK_SIZE)
        self._scales = np.pad(scales, column_padding).astype(np.float32)
        weights = np.pad(weights, (column_padding, self._width_padding))
        shape = (len(weights) // TILE_COLUMNS, weights.shape[1] // CHUNK_SIZE, _GROUP_COUNT + 1)
        # torch aligns its allocations to cache lines, unlike NumPy.
        self._packed = torch.empty(*shape, TILE_COLUMNS, _GROUP_SIZE, dtype=torch.int8).numpy()
        _pack_weights(weights, zero_point, self._packed, self._packed.view(np.int16))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Multiply uint8 `inputs` of shape (rows, width)."""
        row_count = len(inputs)
        if row_count < TILE_ROWS or any(self._width_padding):
            inputs = np.pad(inputs, ((0, TILE_ROWS), self._width_padding))
        outputs = _multiply_packed(np.ascontiguousarray(inputs), self._packed, self._scales)
        return np.ascontiguousarray(outputs[:row_count, : self._output_count])


@njit(cache=True, nogil=True)
def _pack_weights(
    weights: np.ndarray, zero_point: int, packed: np.ndarray, packed_lanes: np.ndarray
) -> None:
    """Fill `packed` (panels, chunks, 1 + groups, columns, 4) in the order that a tile reads it.

    A chunk starts with its lanes' initial values, which cancel the zero point. They are written
    through `packed_lanes`, an int16 view of `packed`.
    """
    packed_lanes[:, :, 0] = 0
    for output in range(len(weights)):
        panel, column = divmod(output, TILE_COLUMNS)
        for chunk in range(packed.shape[1]):
            lanes = packed_lanes[panel, chunk, 0, column]
            for group in range(_GROUP_COUNT):
                for index in range(_GROUP_SIZE):
                    weight = weights[output, chunk * CHUNK_SIZE + group * _GROUP_SIZE + index]
                    packed[panel, chunk, 1 + group, column, index] = weight
                    lanes[index // 2] -= zero_point * weight


@njit(cache=True, nogil=True, error_model="numpy")
def _multiply_packed(inputs: np.ndarray, packed: np.ndarray, scales: np.ndarray) -> np.ndarray:
    row_count, width = inputs.shape
    outputs = np.empty((row_count, len(scales)), np.float32)
    block_rows = max(1, _ROW_BLOCK_BYTES // width // TILE_ROWS) * TILE_ROWS
    for block_start in range(0, row_count, block_rows):
        block_end = min(block_start + block_rows, row_count)
        for panel in range(len(packed)):
            column = panel * TILE_COLUMNS
            weights = packed.ctypes.data + panel * packed.strides[0]
            # Each tile prefetches another part of the next panel, which comes from main memory.
            prefetch_address = weights + packed.strides[0]
            for tile_start in range(block_start, block_end, TILE_ROWS):
                row = min(tile_start, row_count - TILE_ROWS)  # the last tile overlaps the previous
                _multiply_tile(  # type: ignore[call-arg]  # Numba supplies typing_context
                    inputs.ctypes.data + row * width,
                    width,
                    weights,
                    prefetch_address,
                    scales.ctypes.data + column * scales.itemsize,
                    outputs.ctypes.data + row * outputs.strides[0] + column * outputs.itemsize,
                    outputs.strides[0],
                )
                prefetch_address += _PREFETCH_LINES * _CACHE_LINE_BYTES
    return outputs


@intrinsic
def _multiply_tile(
    typing_context: Any,
    inputs: Any,
    width: Any,
    weights: Any,
    prefetch_address: Any,
    scales: Any,
    outputs: Any,
    output_stride: Any,
) -> Any:
    """Write TILE_ROWS x TILE_COLUMNS outputs. Arrays are given as addresses, strides in bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _emit_tile(builder, arguments)
        return context.get_dummy_value()

    return types.void(*[types.intp] * 7), generate


def _emit_tile(builder: Any, arguments: Any) -> None:
    inputs, width, weights, prefetch_address, scales, outputs, stride = arguments

    def get_pointer(element_type: Any, address: Any, *terms: tuple[Any, int]) -> Any:
        """Return `address` plus the sum of `value * factor` over `terms`."""
        pointer = builder.inttoptr(address, _INT8.as_pointer())
        for value, factor in terms:
            value = _INT64(value) if isinstance(value, int) else value
            pointer = builder.gep(pointer, [builder.mul(value, _INT64(factor))])
        return builder.bitcast(pointer, element_type.as_pointer())

    def load(element_type: Any, address: Any, *terms: tuple[Any, int]) -> Any:
        return builder.load(get_pointer(element_type, address, *terms), align=1)

    def call_intrinsic(name: str, result_type: Any, *operands: Any) -> Any:
        function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, operands)

    def accumulate(variable: Any, value: Any) -> None:
        builder.store(builder.add(builder.load(variable), value), variable)

    cells = list(product(range(TILE_ROWS), range(_VECTOR_COUNT)))
    group_bytes = _VECTOR_COUNT * _VECTOR_BYTES
    totals = {cell: cgutils.alloca_once_value(builder, _INT32_VECTOR(None)) for cell in cells}
    with cgutils.for_range(builder, builder.udiv(width, _INT64(CHUNK_SIZE))) as chunk:
        chunk_term = (chunk.index, (_GROUP_COUNT + 1) * group_bytes)
        for line in range(_PREFETCH_LINES):
            pointer = get_pointer(_INT8, prefetch_address, chunk_term, (line, _CACHE_LINE_BYTES))
            call_intrinsic("llvm.prefetch.p0", ir.VoidType(), pointer, *_PREFETCH_READ_TO_L2)
        lanes = {
            (row, vector): cgutils.alloca_once_value(
                builder, load(_INT16_VECTOR, weights, chunk_term, (vector, _VECTOR_BYTES))
            )
            for row, vector in cells
        }
        with cgutils.for_range(builder, _INT64(_GROUP_COUNT)) as group:
            input_terms = ((chunk.index, CHUNK_SIZE), (group.index, _GROUP_SIZE))
            weight_terms = (chunk_term, (1, group_bytes), (group.index, group_bytes))
            for row, vector in cells:
                values = load(_INT32, inputs, (width, row), *input_terms)
                values = builder.insert_element(_INT32_VECTOR(None), values, _INT32(0))
                values = builder.shuffle_vector(values, values, _INT32_VECTOR(None))
                pair_sums = call_intrinsic(
                    "llvm.x86.avx2.pmadd.ub.sw",
                    _INT16_VECTOR,
                    builder.bitcast(values, _INT8_VECTOR),
                    load(_INT8_VECTOR, weights, *weight_terms, (vector, _VECTOR_BYTES)),
                )
                accumulate(lanes[row, vector], pair_sums)
        for cell in cells:
            operands = (builder.load(lanes[cell]), _INT16_VECTOR([1] * 16))
            accumulate(
                totals[cell], call_intrinsic("llvm.x86.avx2.pmadd.wd", _INT32_VECTOR, *operands)
            )
    for row, vector in cells:
        total = builder.sitofp(builder.load(totals[row, vector]), _FLOAT_VECTOR)
        scaled = builder.fmul(total, load(_FLOAT_VECTOR, scales, (vector, _VECTOR_BYTES)))
        pointer = get_pointer(_FLOAT_VECTOR, outputs, (stride, row), (vector, _VECTOR_BYTES))
        builder.store(scaled, pointer, align=1)
