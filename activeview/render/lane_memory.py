"""Lanes to and from contiguous arrays, which are indexed as if they were flat.

As elsewhere in Numba, an index is checked only under NUMBA_BOUNDSCHECK=1.
"""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from activeview.render.lanes import (
    BIT,
    INTS,
    LANES,
    LONG,
    WORD,
    Vector,
    call,
    convert,
    is_lanes,
    is_tuple,
    primitive,
)

_BYTE = ir.IntType(8)


def on_cache_lines(count: int, dtype: type) -> np.ndarray:
    """Zeros of four bytes each, aligned so that a load touches one line."""
    spacious: np.ndarray = np.zeros(count + LANES, dtype)
    return spacious[-spacious.ctypes.data % 64 // 4 :][:count]


def _size(kind: Any) -> int:
    if isinstance(kind, ir.VectorType):
        return kind.count * _size(kind.element)
    return 4 if isinstance(kind, ir.FloatType) else kind.width // 8


def _pointers(context: Any, builder: Any, kind: Any, value: Any, unit: Any = None) -> Any:
    """A function from an index, in the array's elements or in `unit`s, to a typed pointer."""
    assert kind.layout == "C", "lanes need a contiguous array"
    array = context.make_array(kind)(context, builder, value)
    unit = unit or context.get_data_type(kind.dtype)
    data = builder.bitcast(array.data, unit.as_pointer())

    def pointer(index: Any, to: Any) -> Any:
        if context.enable_boundscheck:
            room = builder.sub(builder.mul(array.nitems, array.itemsize), LONG(_size(to) - 1))
            cgutils.do_boundscheck(context, builder, builder.mul(index, LONG(_size(unit))), room)
        return builder.bitcast(builder.gep(data, [index]), to.as_pointer())

    return pointer


def _each_lane(builder: Any, indices: Any) -> list[Any]:
    return [builder.zext(builder.extract_element(indices, WORD(at)), LONG) for at in range(LANES)]


def _picked(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(WORD, len(places))(list(places)))


@primitive
def load(typing: Any, array: Any, start: Any) -> Any:
    """Sixteen elements in a row."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointers(context, builder, array, arguments[0])
        return builder.load(
            pointer(arguments[1], context.get_value_type(signature.return_type)), align=4
        )

    return Vector(array.dtype)(array, types.int64), build


@primitive
def prefetch(typing: Any, array: Any, start: Any) -> Any:
    """Prefetch the cache line of 32-bit word `start`. It cannot fault, so any index is valid."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        word = builder.gep(builder.bitcast(data, WORD.as_pointer()), [arguments[1]])
        pointer = builder.bitcast(word, _BYTE.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, WORD(0), WORD(3), WORD(1))

    return types.void(array, types.int64), build


@primitive
def store(typing: Any, array: Any, start: Any, values: Any) -> Any:
    """The inverse of `load`. The fields of a tuple go one after another."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def flat(value: Any, kind: Any) -> list[Any]:
            if not is_tuple(kind):
                return [convert(context, builder, value, kind, Vector(array.dtype))]
            return [*chain(*map(flat, cgutils.unpack_tuple(builder, value), kind))]

        pointer = _pointers(context, builder, array, arguments[0])
        for at, vector in enumerate(flat(arguments[2], values)):
            builder.store(
                vector, pointer(builder.add(arguments[1], LONG(at * LANES)), vector.type), align=4
            )

    return types.void(array, types.int64, values), build


@primitive
def fetch(typing: Any, array: Any, index: Any) -> Any:
    """int32 from an index, or from one in each lane. uint8 is read in fours, as RGBA."""
    element = {types.uint16: ir.IntType(16), types.boolean: _BYTE}.get(array.dtype, WORD)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointers(context, builder, array, arguments[0], element)

        def read(at: Any) -> Any:
            return builder.zext(builder.load(pointer(at, element)), WORD)

        if not is_lanes(index):
            return read(arguments[1])
        result = ir.VectorType(WORD, LANES)(None)
        for at, place in enumerate(_each_lane(builder, arguments[1])):
            result = builder.insert_element(result, read(place), WORD(at))
        return result

    return (INTS(array, INTS) if is_lanes(index) else types.int32(array, types.int64)), build


@partial(primitive, prefer_literal=True)
def gather(typing: Any, array: Any, index: Any, width: Any) -> Any:
    """A tuple of the constant `width` float32 or int32 in a row, or in one row for each lane.

    uint8 is read in fours, as RGBA.
    """
    return _define_gather(array, index, width, index_counts_rows=True)


@partial(primitive, prefer_literal=True)
def gather_from_offsets(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """As `gather`, but `offset` counts elements rather than rows of `width` elements."""
    return _define_gather(array, offset, width, index_counts_rows=False)


def _define_gather(array: Any, index: Any, width: Any, index_counts_rows: bool) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    count: Any = width.literal_value
    stride = count if index_counts_rows else 1
    dtype = types.int32 if array.dtype == types.uint8 else array.dtype
    assert dtype in (types.int32, types.float32)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_value_type(dtype)
        pointer = _pointers(context, builder, array, arguments[0], element)

        def field(row: Any, column: int, kind: Any) -> Any:
            return pointer(builder.add(builder.mul(row, LONG(stride)), LONG(column)), kind)

        if not is_lanes(index):
            fields = [builder.load(field(arguments[1], at, element)) for at in range(count)]
            return context.make_tuple(builder, signature.return_type, fields)
        rows = _each_lane(builder, arguments[1])
        columns: dict[int, Any] = {}
        part = ir.VectorType(element, min(count, 4))
        for first in (min(start, count - part.count) for start in range(0, count, 4)):
            fours = [_load_four(builder, field(row, first, part), part) for row in rows]
            columns |= dict(enumerate(_transposed(builder, fours), first))
        return context.make_tuple(
            builder, signature.return_type, [columns[at] for at in range(count)]
        )

    if is_lanes(index):
        return types.UniTuple(Vector(dtype), count)(array, INTS, width), build
    return types.UniTuple(dtype, count)(array, types.int64, width), build


def _load_four(builder: Any, pointer: Any, part: Any) -> Any:
    four = ir.VectorType(part.element, 4)
    pointer = builder.bitcast(pointer, four.as_pointer())
    if part.count == 4:
        return builder.load(pointer, align=4)
    mask = ir.VectorType(BIT, 4)([at < part.count for at in range(4)])
    name = f"llvm.masked.load.v4{part.element.intrinsic_name}.p0"
    return call(builder, name, four, pointer, WORD(4), mask, four(None))


def _transposed(builder: Any, fours: list[Any]) -> list[Any]:
    """Sixteen rows of four as four columns, by shuffles that stay within 128 bits."""

    def joined(parts: list[Any]) -> Any:
        low, high = (_picked(builder, parts[at], parts[at + 1], range(8)) for at in (0, 2))
        return _picked(builder, low, high, range(LANES))

    def mixed(first: Any, second: Any, *pattern: int) -> Any:
        return _picked(builder, first, second, [n + p for n in range(0, LANES, 4) for p in pattern])

    a, b, c, d = (joined(fours[at::4]) for at in range(4))
    halves = [
        [mixed(*pair, at, at + LANES, at + 1, at + LANES + 1) for pair in ((a, b), (c, d))]
        for at in (0, 2)
    ]
    return [
        mixed(*half, at, at + 1, at + LANES, at + LANES + 1) for half in halves for at in (0, 2)
    ]


@primitive
def store_tile(typing: Any, image: Any, pixel: Any, width: Any, value: Any) -> Any:
    """Write 4 x 4 pixels from an index on: each lane's low bytes, three of them for RGB."""
    size = 3 if image.dtype == types.uint8 else image.dtype.bitwidth // 8

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, start, stride, vector = arguments
        pointer = _pointers(context, builder, image, array, _BYTE)
        raw = builder.bitcast(vector, ir.VectorType(_BYTE, 4 * LANES))
        for row in range(4):
            picks = [16 * row + 4 * x + byte for x in range(4) for byte in range(size)]
            part = _picked(builder, raw, raw, picks)
            index = builder.mul(builder.add(start, builder.mul(stride, LONG(row))), LONG(size))
            builder.store(part, pointer(index, part.type), 1)

    return types.void(image, types.int64, types.int64, value), build
