"""Short vectors for the compiled loops, which the compiler turns into any processor's own.

A value of `Lanes` is `WIDTH` numbers of one type, held in registers. Operators work lane by lane,
and a plain number on their right stands for all the lanes. Unlike Numba's integers, lanes never
widen: they wrap round. Nothing here checks bounds, and arrays must be contiguous.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 32  # as many as a word has bits
_BYTE, _INT = ir.IntType(8), ir.IntType(32)
_JOINED = [i & ~12 | (i & 4) << 1 | (i & 8) >> 1 for i in range(WIDTH)]
intrinsic: Callable[..., Any] = extending.intrinsic  # callers leave out the argument `typing`


class Lanes(types.Type):
    """Numba's type for the lanes of one `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Registers(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, WIDTH))


def _shuffle(builder: Any, lanes: Any, places: list[int]) -> Any:
    """The lanes at these places. Place `WIDTH` holds 0."""
    return builder.shuffle_vector(lanes, lanes.type(None), ir.VectorType(_INT, WIDTH)(places))


def _spread(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    if isinstance(kind, Lanes):
        return value
    lanes, value = context.get_value_type(Lanes(dtype)), context.cast(builder, value, kind, dtype)
    return _shuffle(builder, builder.insert_element(lanes(None), value, _INT(0)), [0] * WIDTH)


def _define(symbol: Any, whole: Callable[..., Any], real: Callable[..., Any] | None = None) -> None:
    """Give lanes an operator, from how to build it for whole numbers and for floats."""

    def result(left: Any, right: Any) -> Lanes | None:
        if isinstance(left, Lanes) and (right == left or isinstance(right, types.Number)):
            return Lanes(types.boolean) if symbol in (operator.lt, operator.eq) else left
        return None

    @lower_builtin(symbol, Lanes, types.Any)
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = signature.args[0].dtype
        right = _spread(context, builder, values[1], signature.args[1], dtype)
        return (real if real and dtype in types.real_domain else whole)(builder, values[0], right)

    type_callable(symbol)(lambda context: result)


_B = ir.IRBuilder
_define(operator.add, _B.add, _B.fadd)
_define(operator.sub, _B.sub, _B.fsub)
_define(operator.mul, _B.mul, _B.fmul)
_define(operator.and_, _B.and_)
_define(operator.lshift, _B.shl)
_define(operator.rshift, _B.lshr)  # brings in zeros
_define(operator.eq, lambda builder, left, right: builder.icmp_signed("==", left, right))
_define(
    operator.lt,
    lambda builder, left, right: builder.icmp_signed("<", left, right),
    lambda builder, left, right: builder.fcmp_ordered("<", left, right),
)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of the first argument's item at the second."""
    assert signature.args[0].layout == "C"
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Start bringing the item at this flat place into the cache. Any place is harmless."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [byte.type, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [byte, _INT(0), _INT(2), _INT(1)])  # to read; second level; data

    return types.void(array, types.intp), build


@intrinsic
def load(typing: Any, array: Any, place: Any, count: Any, filler: Any) -> Any:
    """The items from this flat place on. If `count` is less than `WIDTH`, the rest are `filler`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        source, count = _address(context, builder, signature, values), values[2]
        lanes, spare = (cgutils.alloca_once(builder, kind) for _ in range(2))
        few = builder.icmp_signed("<", count, count.type(WIDTH))
        with builder.if_else(few, likely=False) as (short, full):
            with short:  # by way of `spare`, so that `lanes` can stay in registers
                builder.store(_spread(context, builder, values[3], array.dtype, array.dtype), spare)
                with cgutils.for_range(builder, count) as loop:
                    # Atomic, or this would become a call, around which no register is kept.
                    size = array.dtype.bitwidth // 8
                    item = builder.load_atomic(builder.gep(source, [loop.index]), "monotonic", size)
                    builder.store(
                        item, builder.gep(builder.bitcast(spare, source.type), [loop.index])
                    )
                builder.store(builder.load(spare), lanes)
            with full:
                whole = builder.bitcast(source, kind.as_pointer())
                builder.store(builder.load(whole, align=1), lanes)
        return builder.load(lanes)

    return Lanes(array.dtype)(array, types.intp, types.intp, array.dtype), build


@intrinsic
def store(typing: Any, array: Any, place: Any, lanes: Any) -> Any:
    """Write all the lanes, from this flat place on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(target, values[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), build


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """This number in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], value, value)

    return Lanes(value)(value), build


@intrinsic
def where(typing: Any, mask: Any, lanes: Any, other: Any) -> Any:
    """As `np.where`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(*values[:2], _spread(context, builder, values[2], other, lanes.dtype))

    return lanes(mask, lanes, other), build


@intrinsic
def look_up(typing: Any, table: Any, place: Any, lanes: Any) -> Any:
    """Replace each byte of the lanes by one of the table's 16 from this place: its low bits say."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _address(context, builder, signature, values)
        sixteen = builder.bitcast(first, ir.VectorType(_BYTE, 16).as_pointer())
        entries = builder.load(sixteen, align=1)
        kind = ir.VectorType(_BYTE, WIDTH * lanes.dtype.bitwidth // 8)
        places = builder.and_(builder.bitcast(values[2], kind), kind([15] * kind.count))
        found = kind(None)
        for i in map(_INT, range(kind.count)):
            entry = builder.extract_element(entries, builder.extract_element(places, i))
            found = builder.insert_element(found, entry, i)
        return builder.bitcast(found, values[2].type)

    return lanes(table, types.intp, lanes), build


@intrinsic
def convert(typing: Any, lanes: Any, to: Any) -> Any:
    """Floats as whole numbers, or whole numbers as floats."""
    cast = _B.fptosi if lanes.dtype in types.real_domain else _B.sitofp

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cast(builder, values[0], context.get_value_type(signature.return_type))

    return Lanes(to.dtype)(lanes, to), build


def _high_half(extend: Callable[..., Any]) -> Any:
    def product(typing: Any, lanes: Any, other: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            wide = ir.VectorType(_INT, WIDTH)
            right = _spread(context, builder, values[1], other, lanes.dtype)
            whole = builder.mul(extend(builder, values[0], wide), extend(builder, right, wide))
            return builder.trunc(builder.lshr(whole, wide([16] * WIDTH)), right.type)

        return lanes(lanes, other), build

    return intrinsic(product)


# The high half of the product of 16-bit numbers, with signs or without. `*` gives the low half.
high_half, unsigned_high_half = _high_half(_B.sext), _high_half(_B.zext)


@intrinsic
def join(typing: Any, high: Any, low: Any) -> Any:
    """The 32-bit numbers that have these halves, in the order that is quickest: see `in_order`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = ir.VectorType(_INT, 2 * WIDTH)([i + k for i in _JOINED for k in (WIDTH, 0)])
        return builder.bitcast(builder.shuffle_vector(*values, places), ir.VectorType(_INT, WIDTH))

    return Lanes(types.int32)(high, low), build


@intrinsic
def in_order(typing: Any, lanes: Any) -> Any:
    """Put back the lanes that `join` swaps."""
    return lanes(lanes), lambda context, builder, _, values: _shuffle(builder, values[0], _JOINED)


@intrinsic
def reread(typing: Any, lanes: Any, to: Any) -> Any:
    """The same bits as another type of the same size."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return Lanes(to.dtype)(lanes, to), build


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of lanes of floats."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        for step in (16, 8, 4, 2, 1):
            sums = builder.fadd(sums, _shuffle(builder, sums, [i ^ step for i in range(WIDTH)]))
        return builder.extract_element(sums, _INT(0))

    return lanes.dtype(lanes), build


@intrinsic
def running(typing: Any, lanes: Any) -> Any:
    """The cumulative sums of lanes of floats."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        for step in (1, 2, 4, 8, 16):
            earlier = [i // step * step - 1 if i & step else WIDTH for i in range(WIDTH)]
            sums = builder.fadd(sums, _shuffle(builder, sums, earlier))
        return sums

    return lanes(lanes), build


@intrinsic
def flags(typing: Any, mask: Any) -> Any:
    """A whole number with a bit set for each lane that is true, the first lane lowest."""
    return types.uint32(mask), lambda context, builder, _, values: builder.bitcast(*values, _INT)


@intrinsic
def lowest(typing: Any, flags: Any) -> Any:
    """The first lane among `flags`, which must not be 0."""
    return flags(flags), lambda context, builder, _, values: builder.cttz(*values, cgutils.true_bit)
