"""A vector of sixteen numbers for Numba kernels.

LLVM will not vectorise a loop that exits early or keeps its sums in registers across an inner
loop, so the kernels say it outright. The vector is LLVM's portable one: a single AVX-512 register,
two of AVX2 or four of NEON. Floats have arithmetic and comparison, between vectors and with
numbers. Integers only add and subtract, and wrap around.

Indices neither wrap nor are checked, and an array's last axis must be dense. Numba's cache does
not watch this file: delete `__pycache__` after changing it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from ..backend.dispatch import cpu_inline

LANES = 16
# Vectors that a kernel should sum at once: eight registers keep a processor's multipliers busy, and
# without AVX-512 a vector takes two.
SUMS = 8 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 4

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
    types.uint16: (ir.VectorType(ir.IntType(16), LANES), "i16"),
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
def _exponent_and_rest(_: Any, a: Any) -> Any:
    """`e` and `m` with `a = 2**e * m`, and `m` from 2/3 to 4/3."""

    def emit(builder: Any, a: Any) -> Any:
        bits = builder.bitcast(a, _INTEGERS)
        places = _INTEGERS([23] * LANES)
        two_thirds = _INTEGERS([int(np.float32(2 / 3).view(np.int32))] * LANES)
        exponent = builder.ashr(builder.sub(bits, two_thirds), places)
        rest = builder.bitcast(builder.sub(bits, builder.shl(exponent, places)), _FLOATS)
        return cgutils.pack_array(builder, [builder.sitofp(exponent, _FLOATS), rest])

    return types.UniTuple(_floats, 2)(a), _lowering(emit)


# The series of ln(1 + t) / t for |t| ≤ 1/3, highest power first. It is good to 2e-7.
_near = np.cos(np.linspace(0, np.pi, 64)) / 3
_LOG_SERIES = tuple(np.polyfit(_near, np.log1p(_near) / _near, 7).tolist())


@cpu_inline
def log(a: Any) -> Any:
    """Each lane's natural logarithm. That of zero is finite."""
    exponent, rest = _exponent_and_rest(a)
    t = rest - 1
    series = repeat(_LOG_SERIES[0])
    for coefficient in _LOG_SERIES[1:]:
        series = series * t + coefficient
    return series * t + exponent * math.log(2)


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


@intrinsic
def transposed(_: Any, square: Any) -> Any:
    """The columns of a dense float32 `(16, 16)` array, as a tuple of vectors."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(square)(context, builder, values[0]).data
        first = builder.bitcast(data, _FLOATS.as_pointer())
        rows = [builder.load(builder.gep(first, [_INT32(row)]), align=1) for row in range(LANES)]
        for size in 1, 2, 4, 8:  # In each square of twice this side, two corners change places.
            picks = [lane + (LANES - size if lane & size else 0) for lane in range(LANES)]
            for upper in (row for row in range(LANES) if not row & size):
                pair = rows[upper], rows[upper + size]
                for shift in 0, size:
                    order = _INTEGERS([pick + shift for pick in picks])
                    rows[upper + shift] = builder.shuffle_vector(*pair, order)
        return cgutils.pack_array(builder, rows)

    return types.UniTuple(_floats, LANES)(square), lower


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
    """Up to `count` elements from `array[index]` on; other lanes are zero. Unsigned ones become floats."""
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
        loaded = builder.load(slot)
        return loaded if stored in (_FLOATS, _INTEGERS) else builder.uitofp(loaded, _FLOATS)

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


@cpu_inline
def aligned_zeros(shape: tuple[int, ...]) -> NDArray:
    """Float32 zeros that start on a cache line, so that a whole vector touches only one."""
    size = 1
    for side in shape:
        size *= side
    room = np.zeros(size + LANES, np.float32)
    start = -(np.int64(room.ctypes.data) // room.itemsize) % LANES
    return room[start : start + size].reshape(shape)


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
