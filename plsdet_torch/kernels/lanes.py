"""A vector of sixteen numbers for Numba kernels.

LLVM will not vectorise a loop that exits early or keeps its sums in registers across an inner
loop, so the kernels say it outright. The vector is LLVM's portable one: a single AVX-512 register,
two of AVX2 or four of NEON. Floats have arithmetic and comparison, between vectors and with
numbers. Integers only add and subtract, and wrap around.

Indices neither wrap nor are checked, and an array's last axis must be dense. Numba's cache does
not watch this file: delete `__pycache__` after changing it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(_INT32, LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)


class Vector(types.Type):
    """Numba's view of a vector of floats or integers, or of the mask that comparing two gives."""


_floats = Vector("float32x16")
_integers = Vector("int32x16")
_mask = Vector("maskx16")
_BYTES = ir.VectorType(ir.IntType(8), LANES)
# How each type of array is stored, and what LLVM calls that.
_STORED = {
    types.float32: (_FLOATS, "f32"),
    types.int32: (_INTEGERS, "i32"),
    types.uint8: (_BYTES, "i8"),
}


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(
            manager, kind, {_floats: _FLOATS, _integers: _INTEGERS, _mask: _BITS}[kind]
        )


def _repeat(builder: Any, scalar: Any) -> Any:
    vector = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = builder.insert_element(vector, scalar, _INT32(0))
    return builder.shuffle_vector(first, vector, _INTEGERS([0] * LANES))


def _call(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    signature = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's lowering for `emit(builder, *vectors)`, with numbers repeated across the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, Vector)
            else _repeat(builder, context.cast(builder, value, kind, types.float32))
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *vectors)

    return lower


def _binary(function: Any, returns: Vector | None, emit: Callable[..., Any]) -> None:
    """Give vectors an operator, whose result has the type `returns` or else the operands' type."""

    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda a, b: next(
            (returns or kind for kind in (a, b) if isinstance(kind, Vector)), None
        )

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(_lowering(emit))


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if a.type == _INTEGERS:
            return getattr(builder, name)(a, b)
        # The flag allows a fused multiply-add, and no other change to the arithmetic.
        return getattr(builder, f"f{name}")(a, b, flags=["contract"])

    return emit


_binary(operator.add, None, _arithmetic("add"))
_binary(operator.iadd, None, _arithmetic("add"))
_binary(operator.sub, None, _arithmetic("sub"))
_binary(operator.mul, None, _arithmetic("mul"))
_binary(operator.truediv, None, _arithmetic("div"))
_binary(operator.lt, _mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_binary(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_binary(operator.and_, _mask, lambda builder, a, b: builder.and_(a, b))


@intrinsic
def to_integers(_: Any, a: Any) -> Any:
    """Floats rounded towards zero."""
    return _integers(a), _lowering(lambda builder, a: builder.fptosi(a, _INTEGERS))


@intrinsic
def to_floats(_: Any, a: Any) -> Any:
    """Integers as floats."""
    return _floats(a), _lowering(lambda builder, a: builder.sitofp(a, _FLOATS))


@intrinsic
def total(_: Any, a: Any) -> Any:
    """The sum of all lanes, in every lane."""

    def emit(builder: Any, a: Any) -> Any:
        for distance in 8, 4, 2, 1:
            partners = _INTEGERS([lane ^ distance for lane in range(LANES)])
            a = builder.fadd(a, builder.shuffle_vector(a, a, partners))
        return a

    return _floats(a), _lowering(emit)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on, as floats."""
    return _floats(), _lowering(lambda builder: _FLOATS([float(lane) for lane in range(LANES)]))


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _floats(number), _lowering(lambda builder, vector: vector)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Lanes of `a` where the mask is set, else of `b`."""
    return _floats(mask, a, b), _lowering(lambda builder, *values: builder.select(*values))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    """Each lane's square root."""
    return _floats(a), _lowering(lambda builder, a: _call(builder, "llvm.sqrt.v16f32", _FLOATS, a))


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    """Each lane's absolute value."""
    return _floats(a), _lowering(lambda builder, a: _call(builder, "llvm.fabs.v16f32", _FLOATS, a))


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether the mask has a lane set."""
    word = ir.IntType(LANES)
    return types.boolean(mask), _lowering(
        lambda builder, bits: builder.icmp_unsigned("!=", builder.bitcast(bits, word), word(0))
    )


@intrinsic
def unzip(_: Any, a: Any, b: Any) -> Any:
    """The even-numbered and the odd-numbered elements of `a` followed by `b`."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        picks = [_INTEGERS(list(range(parity, 2 * LANES, 2))) for parity in (0, 1)]
        return cgutils.pack_array(builder, [builder.shuffle_vector(a, b, pick) for pick in picks])

    return types.UniTuple(_floats, 2)(a, b), _lowering(emit)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of `array[index]`, these being the call's first two arguments."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        parts = [(values[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    array = context.make_array(array_type)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _whole_or_part(
    builder: Any, count: Any, whole: Callable[[], Any], part: Callable[[Any], Any]
) -> None:
    """Emit `whole()` for a full vector, else `part(mask)`, which is slow on some processors."""
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as branches:
        with branches[0]:
            whole()
        with branches[1]:
            limit = _repeat(builder, builder.trunc(count, _INT32))
            part(builder.icmp_signed("<", _INTEGERS(list(range(LANES))), limit))


@intrinsic
def element(_: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the cost of allowing for negative indices."""
    return array.dtype(array, index), lambda *call: call[1].load(_address(*call))


@intrinsic
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Up to `count` elements from `array[index]` on; other lanes are zero. Bytes become floats."""
    stored, name = _STORED[array.dtype]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, signature, values), stored.as_pointer()
        )
        slot = cgutils.alloca_once(builder, stored)
        masked = f"llvm.masked.load.v16{name}.p0"
        _whole_or_part(
            builder,
            values[2],
            lambda: builder.store(builder.load(address, align=1), slot),
            lambda mask: builder.store(
                _call(builder, masked, stored, address, _INT32(1), mask, stored(None)), slot
            ),
        )
        return (
            builder.uitofp(builder.load(slot), _FLOATS) if stored == _BYTES else builder.load(slot)
        )

    return (_integers if stored == _INTEGERS else _floats)(array, index, types.intp), lower


@intrinsic
def store(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write up to `count` lanes from `array[index]` on. Floats become bytes by rounding down."""
    stored, name = _STORED[array.dtype]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, signature, values), stored.as_pointer()
        )
        lanes = values[3]
        masked = f"llvm.masked.store.v16{name}.p0"
        if stored == _BYTES:
            lanes = builder.trunc(builder.fptosi(lanes, _INTEGERS), _BYTES)
        _whole_or_part(
            builder,
            values[2],
            lambda: builder.store(lanes, address, align=1),
            lambda mask: _call(builder, masked, ir.VoidType(), lanes, address, _INT32(1), mask),
        )
        return context.get_dummy_value()

    return types.none(array, index, types.intp, vector), lower


@intrinsic
def look_up(_: Any, table: Any, positions: Any) -> Any:
    """`table[int(position)]` for each lane, from a dense float32 table."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(table)(context, builder, values[0]).data
        indices = builder.fptosi(values[1], _INTEGERS)
        result = _FLOATS(ir.Undefined)
        for lane in map(_INT32, range(LANES)):
            entry = builder.load(builder.gep(data, [builder.extract_element(indices, lane)]))
            result = builder.insert_element(result, entry, lane)
        return result

    return _floats(table, positions), lower
