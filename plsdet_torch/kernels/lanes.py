"""A vector of sixteen numbers for Numba kernels.

LLVM will not vectorise a loop that exits early or keeps its sums in registers across an inner
loop, so the kernels say it outright. The vector is LLVM's portable one: a single AVX-512 register,
two of AVX2 or four of NEON. Floats have arithmetic and comparison, between vectors and with
numbers. Integers only add and subtract, and wrap around.

Indices neither wrap nor are checked, and an array's last axis must be dense. Numba's cache does
not watch this file: delete `__pycache__` after changing it.
"""

import operator
from collections.abc import Callable, Sequence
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
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
# Vectors that a kernel should sum at once: eight registers keep a processor's multipliers busy, and
# without AVX-512 a vector takes two.
SUMS = 8 if _HAS_AVX512 else 4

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


def _extreme(comparison: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        flags = ["nnan", "nsz"]  # With these it is one instruction.
        return builder.select(
            builder.fcmp_ordered(comparison, a, b, flags=flags), a, b, flags=flags
        )

    return _lowering(emit)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The greater in each lane, of floats that are not NaN."""
    return _floats(a, b), _extreme(">")


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The lesser in each lane, of floats that are not NaN."""
    return _floats(a, b), _extreme("<")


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


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """The address of `array[index]`, these being the first two `values`."""
    array_type, index_type = kinds[:2]
    if isinstance(index_type, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        parts = [(values[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    array = context.make_array(array_type)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _first_lanes(builder: Any, count: Any) -> Any:
    limit = _repeat(builder, builder.trunc(count, _INT32))
    return builder.icmp_signed("<", _INTEGERS(list(range(LANES))), limit)


def _copy_part(builder: Any, source: Any, target: Any, count: Any) -> None:
    """Copy fewer than `LANES` elements between two vectors in memory, in runs of 8, 4, 2 and 1.

    Without AVX-512, that is several times as fast as a masked store, or a masked load of bytes.
    """
    kind = source.type.pointee.element
    ends = [builder.bitcast(end, kind.as_pointer()) for end in (source, target)]
    count = builder.select(builder.icmp_signed(">", count, count.type(0)), count, count.type(0))
    for size in 8, 4, 2, 1:
        with builder.if_then(cgutils.is_true(builder, builder.and_(count, count.type(size)))):
            done = builder.and_(count, count.type(-2 * size))
            run = ir.VectorType(kind, size).as_pointer()
            start, end = (builder.bitcast(builder.gep(end, [done]), run) for end in ends)
            builder.store(builder.load(start, align=1), end, align=1)


def _if_whole(builder: Any, count: Any) -> Any:
    return builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True)


@intrinsic
def element(_: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the cost of allowing for negative indices."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args, values))

    return array.dtype(array, index), lower


@intrinsic
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Up to `count` elements from `array[index]` on; other lanes are zero. Unsigned ones become floats."""
    stored, name = _STORED[array.dtype]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, signature.args, values), stored.as_pointer()
        )
        slot = cgutils.alloca_once(builder, stored)
        with _if_whole(builder, values[2]) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=1), slot)
            with part:
                if _HAS_AVX512 or stored in (_FLOATS, _INTEGERS):
                    rest = _INT32(1), _first_lanes(builder, values[2]), stored(None)
                    masked = _call(
                        builder, f"llvm.masked.load.v16{name}.p0", stored, address, *rest
                    )
                    builder.store(masked, slot)
                else:
                    room = cgutils.alloca_once(builder, stored)
                    builder.store(stored(None), room)
                    _copy_part(builder, address, room, values[2])
                    builder.store(builder.load(room), slot)
        loaded = builder.load(slot)
        return loaded if stored in (_FLOATS, _INTEGERS) else builder.uitofp(loaded, _FLOATS)

    return (_integers if stored == _INTEGERS else _floats)(array, index, types.intp), lower


@intrinsic
def store(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write up to `count` lanes from `array[index]` on. Floats become bytes by rounding down."""
    stored, name = _STORED[array.dtype]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, signature.args, values), stored.as_pointer()
        )
        lanes = values[3]
        if stored == _BYTES:
            lanes = builder.trunc(builder.fptosi(lanes, _INTEGERS), _BYTES)
        with _if_whole(builder, values[2]) as (whole, part):
            with whole:
                builder.store(lanes, address, align=1)
            with part:
                if _HAS_AVX512:
                    rest = address, _INT32(1), _first_lanes(builder, values[2])
                    _call(builder, f"llvm.masked.store.v16{name}.p0", ir.VoidType(), lanes, *rest)
                else:
                    room = cgutils.alloca_once_value(builder, lanes)
                    _copy_part(builder, room, address, values[2])
        return context.get_dummy_value()

    return types.none(array, index, types.intp, vector), lower


@intrinsic
def four_columns(_: Any, square: Any, first: Any) -> Any:
    """Those from `first` on of a dense float32 `(16, 16)` array. More would not fit AVX2's registers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(square)(context, builder, values[0]).data
        corner = builder.gep(data, [values[1]])

        def shuffled(a: Any, b: Any, picks: Sequence[int]) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(picks))(list(picks)))

        def stacked(rows: range) -> Any:
            if len(rows) == 1:
                start = builder.gep(corner, [_INT32(rows[0] * LANES)])
                four = ir.VectorType(ir.FloatType(), 4).as_pointer()
                return builder.load(builder.bitcast(start, four), align=1)
            half = len(rows) // 2
            return shuffled(stacked(rows[:half]), stacked(rows[half:]), range(4 * len(rows)))

        def zipped(a: Any, b: Any) -> list[Any]:
            picks = [at + lane for at in range(0, LANES, 4) for lane in (0, LANES, 1, LANES + 1)]
            return [shuffled(a, b, [pick + shift for pick in picks]) for shift in (0, 2)]

        # Interleaving twice transposes each 4×4 square.
        a, b, c, d = (stacked(range(row, LANES, 4)) for row in range(4))
        pairs = zip(zipped(a, c), zipped(b, d), strict=True)
        return cgutils.pack_array(builder, [column for pair in pairs for column in zipped(*pair)])

    return types.UniTuple(_floats, 4)(square, types.intp), lower


@cpu_inline
def aligned_zeros(shape: tuple[int, ...]) -> NDArray:
    """Float32 zeros that start on a cache line, so that a whole vector touches only one."""
    size = 1
    for side in shape:
        size *= side
    room = np.zeros(size + LANES, np.float32)
    start = -(np.int64(room.ctypes.data) // room.itemsize) % LANES
    return room[start : start + size].reshape(shape)


@intrinsic(prefer_literal=True)
def look_up(_: Any, table: Any, array: Any, index: Any, count: Any) -> Any:
    """A dense float32 table's entries at the positions from `array[index]` on.

    `count` must be a constant, and the lanes past it are zero.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(table)(context, builder, values[0]).data
        first = _address(context, builder, signature.args[1:], values[1:])
        result = _FLOATS(None)
        for lane in map(_INT32, range(count.literal_value)):
            # LLVM would otherwise pick the position out of a vector, which is slower than a load.
            stored = builder.load_atomic(
                builder.gep(first, [lane]), "monotonic", array.dtype.bitwidth // 8
            )
            position = builder.zext(stored, ir.IntType(64))
            result = builder.insert_element(
                result, builder.load(builder.gep(data, [position])), lane
            )
        return result

    return _floats(table, array, index, count), lower


@intrinsic
def accumulate(_: Any, target: Any, at: Any, source: Any, index: Any) -> Any:
    """Add a vector of integers from `source[index]` on to that from `target[at]` on, in their own type."""
    pointer = _STORED[target.dtype][0].as_pointer()

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        into, other = (
            builder.bitcast(_address(context, builder, signature.args[k:], values[k:]), pointer)
            for k in (0, 2)
        )
        total = builder.add(builder.load(into, align=1), builder.load(other, align=1))
        builder.store(total, into, align=1)
        return context.get_dummy_value()

    return types.none(target, at, source, index), lower
