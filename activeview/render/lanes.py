"""Sixteen numbers that a kernel treats as one, so that scalar code runs on a tile of pixels.

Arithmetic, comparisons, `min` and `max` work lane by lane, and a plain number is repeated in every
lane. `where`, `bits`, `floor`, `sqrt`, `exponent` and the casts take plain numbers too. LLVM splits
the vectors to fit the processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Lanes = Any  # what annotations call a value of `Vector`'s type
BIT, WORD, LONG = ir.IntType(1), ir.IntType(32), ir.IntType(64)


def _has_cpu_feature(name: str) -> bool:
    """Return whether Numba's target has an LLVM feature. Its cache key includes the features."""
    override = config.CPU_FEATURES  # type: ignore[attr-defined]
    features = get_host_cpu_features() if override is None else override
    return f"+{name}" in features.split(",")


# Without mask registers, LLVM packs a <16 x i1> into bytes for every `&` and unpacks it for every
# select. A mask is then stored as the comparison instructions return it: 0 or -1 in 32 bits.
_HAS_MASK_REGISTERS = _has_cpu_feature("avx512f")
_MASK_ELEMENT = BIT if _HAS_MASK_REGISTERS else WORD


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        is_mask = kind.dtype == types.boolean
        element = _MASK_ELEMENT if is_mask else manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


MASK, INTS, SINGLES = Vector(types.boolean), Vector(types.int32), Vector(types.float32)


def is_lanes(kind: Any) -> bool:
    return isinstance(kind, Vector)


def is_tuple(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple)


def _repeated(builder: Any, value: Any) -> Any:
    vector = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(vector, value, WORD(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(WORD, LANES)(None))


def convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if not is_lanes(target):
        return context.cast(builder, value, source, target)
    if not is_lanes(source):
        return _repeated(builder, context.cast(builder, value, source, target.dtype))
    if source == target:
        return value
    if INTS in (source, target):
        change = builder.sitofp if source == INTS else builder.fptosi
    else:
        change = builder.fpext if source == SINGLES else builder.fptrunc
    return change(value, context.get_value_type(target))


def _encode_mask(builder: Any, predicate: Any) -> Any:
    """Convert a <16 x i1> comparison result to the representation of `MASK`."""
    if _HAS_MASK_REGISTERS:
        return predicate
    words = builder.sext(predicate, ir.VectorType(WORD, LANES))
    floats = builder.bitcast(words, ir.VectorType(ir.FloatType(), LANES))
    # The fence emits no instruction. It stops LLVM from narrowing the mask back to <16 x i1>.
    fenced = call(builder, f"llvm.arithmetic.fence.v{LANES}f32", floats.type, floats)
    return builder.bitcast(fenced, words.type)


def _decode_mask(builder: Any, mask: Any) -> Any:
    """Convert a `MASK` to <16 x i1>. A scalar condition is returned unchanged."""
    if mask.type != ir.VectorType(WORD, LANES):
        return mask
    return builder.icmp_signed("<", mask, mask.type(None))


def _common(*kinds: Any) -> Vector:
    """Lanes set the precision, so a bare literal does not widen them."""
    dtypes = [kind.dtype for kind in kinds if is_lanes(kind)]
    floats = [dtype for dtype in dtypes or kinds if isinstance(dtype, types.Float)]
    if floats:
        return Vector(max(floats))
    if any(isinstance(kind, types.Float) for kind in kinds):
        return SINGLES
    return MASK if types.boolean in dtypes else INTS


def _binary(function: Any, emit: Callable[..., Any], result: Vector | None = None) -> None:
    @type_callable(function)
    def typing(context: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            return (result or _common(a, b)) if is_lanes(a) or is_lanes(b) else None

        return typer

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _common(*signature.args)
        pairs = zip(arguments, signature.args, strict=True)
        a, b = (convert(context, builder, value, source, kind) for value, source in pairs)
        value = emit(builder, isinstance(kind.dtype, types.Float), a, b)
        return _encode_mask(builder, value) if result == MASK else value

    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *pair)(build)


def _instruction(for_ints: str, for_floats: str = "") -> Callable[..., Any]:
    return lambda builder, real, a, b: getattr(builder, for_floats if real else for_ints)(a, b)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, real, a, b: (builder.fcmp_ordered if real else builder.icmp_signed)(
        sign, a, b
    )


def _extreme(sign: str) -> Callable[..., Any]:
    """As in Python, the first wins against NaN."""
    return lambda builder, real, a, b: builder.select(_comparison(sign)(builder, real, b, a), b, a)


_binary(operator.add, _instruction("add", "fadd"))
_binary(operator.sub, _instruction("sub", "fsub"))
_binary(operator.mul, _instruction("mul", "fmul"))
_binary(operator.truediv, _instruction("", "fdiv"))
_binary(operator.and_, _instruction("and_"))
_binary(operator.or_, _instruction("or_"))
_binary(operator.xor, _instruction("xor"))
_binary(operator.lshift, _instruction("shl"))
_binary(operator.rshift, _instruction("ashr"))
_binary(operator.lt, _comparison("<"), MASK)
_binary(operator.le, _comparison("<="), MASK)
_binary(operator.gt, _comparison(">"), MASK)
_binary(operator.ge, _comparison(">="), MASK)
_binary(operator.eq, _comparison("=="), MASK)
_binary(operator.ne, _comparison("!="), MASK)
_binary(min, _extreme("<"))
_binary(max, _extreme(">"))


def primitive(define: Callable[..., Any], prefer_literal: bool = False) -> Callable[..., Any]:
    """Kernels call the result without `typing`."""
    return intrinsic(prefer_literal=prefer_literal)(define)


def _cast(for_lanes: Any, for_scalar: Any) -> Callable[..., Any]:
    def cast(typing: Any, value: Any) -> Any:
        target = Vector(for_lanes) if is_lanes(value) else for_scalar

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return convert(context, builder, arguments[0], value, target)

        return target(value), build

    return primitive(cast)


as_single = _cast(types.float32, types.float32)
as_double = _cast(types.float64, types.float64)
as_int = _cast(types.int32, types.int64)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _of_singles(name: str) -> Callable[..., Any]:
    def function(typing: Any, value: Any) -> Any:
        kind, suffix = (SINGLES, f"v{LANES}f32") if is_lanes(value) else (types.float32, "f32")

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return call(builder, f"llvm.{name}.{suffix}", arguments[0].type, *arguments)

        return kind(kind), build

    return primitive(function)


floor, sqrt = _of_singles("floor"), _of_singles("sqrt")


@primitive
def where(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other`, lane by lane, and field by field of tuples."""

    def merged(a: Any, b: Any) -> Any:
        if is_tuple(a):
            return types.BaseTuple.from_types([merged(*pair) for pair in zip(a, b, strict=True)])
        return _common(a, b) if is_lanes(condition) else typing.unify_types(a, b)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        predicate = _decode_mask(builder, arguments[0])

        def select(kind: Any, a: Any, a_kind: Any, b: Any, b_kind: Any) -> Any:
            if is_tuple(kind):
                a, b = cgutils.unpack_tuple(builder, a), cgutils.unpack_tuple(builder, b)
                return context.make_tuple(builder, kind, [*map(select, kind, a, a_kind, b, b_kind)])
            a = convert(context, builder, a, a_kind, kind)
            return builder.select(predicate, a, convert(context, builder, b, b_kind, kind))

        return select(signature.return_type, arguments[1], chosen, arguments[2], other)

    return merged(chosen, other)(condition, chosen, other), build


@primitive
def bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 lowest."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        packed = ir.IntType(LANES if is_lanes(mask) else 1)
        return builder.zext(builder.bitcast(_decode_mask(builder, arguments[0]), packed), LONG)

    return types.int64(MASK if is_lanes(mask) else types.boolean), build


@primitive
def mask_of(typing: Any, number: Any) -> Any:
    """The inverse of `bits`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        short = builder.trunc(arguments[0], ir.IntType(LANES))
        predicate = builder.bitcast(short, ir.VectorType(BIT, LANES))
        return builder.sext(predicate, context.get_value_type(MASK))

    return MASK(types.int64), build


@primitive
def first_lane(typing: Any, number: Any) -> Any:
    """The place of the lowest bit, of which there must be one."""
    signature = types.int64(types.int64)
    return signature, lambda _, builder, __, given: builder.cttz(given[0], BIT(1))


@primitive
def count_bits(typing: Any, number: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@primitive
def exponent(typing: Any, value: Any) -> Any:
    """log2 of positive float32, rounded down."""
    signature = INTS(SINGLES) if is_lanes(value) else types.int32(types.float32)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = context.get_value_type(signature.return_type)
        biased = builder.lshr(builder.bitcast(arguments[0], words), words(23))
        return builder.sub(biased, words(127))

    return signature, build


@primitive
def least(typing: Any, value: Any) -> Any:
    """The lowest of float32 lanes that are not negative, and so are ordered as their bits are."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.bitcast(arguments[0], ir.VectorType(WORD, LANES))
        lowest = call(builder, f"llvm.vector.reduce.smin.v{LANES}i32", WORD, words)
        return builder.bitcast(lowest, ir.FloatType())

    return types.float32(SINGLES), build


@primitive
def lane(typing: Any, value: Any, index: Any) -> Any:
    return value.dtype(value, types.int64), lambda _, builder, __, given: builder.extract_element(
        *given
    )


@primitive
def shuffled(typing: Any, value: Any, order: Any) -> Any:
    """Lane i takes lane `order[i]`, modulo 16. It is one instruction if the order is constant."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result, places = arguments[0], builder.and_(arguments[1], arguments[1].type(LANES - 1))
        for at in map(WORD, range(LANES)):
            taken = builder.extract_element(arguments[0], builder.extract_element(places, at))
            result = builder.insert_element(result, taken, at)
        return result

    return value(value, INTS), build


@primitive
def lane_numbers(typing: Any) -> Any:
    """0 to 15."""
    return INTS(), lambda *_: ir.VectorType(WORD, LANES)(list(range(LANES)))
