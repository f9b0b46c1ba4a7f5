"""A vector of sixteen floats for Numba kernels.

LLVM will not vectorise a loop that exits early or keeps its sums in registers across an inner
loop, so the kernels say it outright. The vector is LLVM's portable one: a single AVX-512 register,
two of AVX2 or four of NEON. Arithmetic and comparison work between vectors and with numbers.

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
    """Numba's view of a vector of floats, or of the mask that comparing two gives."""


_floats, _mask = Vector("float32x16"), Vector("maskx16")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _floats else _BITS)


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


def _binary(function: Any, returns: Vector, emit: Callable[..., Any]) -> None:
    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda a, b: returns if isinstance(a, Vector) or isinstance(b, Vector) else None

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(_lowering(emit))


_FUSE = ["contract"]  # Allows a fused multiply-add, and no other change to the arithmetic.
for _function in operator.add, operator.iadd:
    _binary(_function, _floats, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_binary(operator.sub, _floats, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_binary(operator.mul, _floats, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_binary(operator.truediv, _floats, lambda builder, a, b: builder.fdiv(a, b))
_binary(operator.lt, _mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_binary(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_binary(operator.and_, _mask, lambda builder, a, b: builder.and_(a, b))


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
    """Up to `count` float32 or uint8 elements from `array[index]` on; other lanes are zero."""
    is_float = array.dtype == types.float32
    stored = _FLOATS if is_float else ir.VectorType(ir.IntType(8), LANES)
    masked_load = f"llvm.masked.load.v16{'f32' if is_float else 'i8'}.p0"

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, values), stored.as_pointer())
        slot = cgutils.alloca_once(builder, stored)
        _whole_or_part(
            builder,
            values[2],
            lambda: builder.store(builder.load(address, align=1), slot),
            lambda mask: builder.store(
                _call(builder, masked_load, stored, address, _INT32(1), mask, stored(None)), slot
            ),
        )
        return builder.load(slot) if is_float else builder.uitofp(builder.load(slot), _FLOATS)

    return _floats(array, index, types.intp), lower


@intrinsic
def store(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write up to `count` lanes to a float32 array, from `array[index]` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, values), _FLOATS.as_pointer())
        name = "llvm.masked.store.v16f32.p0"
        _whole_or_part(
            builder,
            values[2],
            lambda: builder.store(values[3], address, align=1),
            lambda mask: _call(builder, name, ir.VoidType(), values[3], address, _INT32(1), mask),
        )
        return context.get_dummy_value()

    return types.none(array, index, types.intp, vector), lower


@intrinsic
def look_up(_: Any, table: Any, positions: Any) -> Any:
    """`table[int(position)]` for each lane, from a dense float32 table."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(table)(context, builder, values[0]).data
        indices, result = builder.fptosi(values[1], _INTEGERS), _FLOATS(ir.Undefined)
        for lane in map(_INT32, range(LANES)):
            entry = builder.load(builder.gep(data, [builder.extract_element(indices, lane)]))
            result = builder.insert_element(result, entry, lane)
        return result

    return _floats(table, positions), lower
