"""Sixteen numbers that a kernel treats as one: the directions of a texture, or a map's channels.

A formula is written as for one lane, and the CPU's vector instructions compute it for all. Each
lane adds in the order written, so this needs no fast-math. Lanes take `+ - * /` and `< >`, with
other lanes or with numbers. A comparison gives 1 or 0. They exist only inside kernels, and are
float64 unless they were loaded from float32.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
ZEROS = ir.Constant(VECTOR, None)

Lanes = Any
"""For annotations: the type is Numba's, and has no class in Python."""
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
"""It makes a function for kernels, which takes the arguments after the first."""


class LanesType(types.Type):
    def __init__(self, number: types.Float) -> None:
        super().__init__(f"Lanes({number})")
        self.number = number

    @property
    def vector(self) -> ir.VectorType:
        return VECTOR if self.number == types.float64 else ir.VectorType(ir.FloatType(), WIDTH)


LANES = LanesType(types.float64)


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


def _lanes_among(*kinds: Any) -> LanesType | None:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _lanes_in(array: Any) -> LanesType:
    return LanesType(types.float32) if array.dtype == types.float32 else LANES


def _vector(context: Any, builder: Any, value: Any, kind: Any, lanes: LanesType) -> Any:
    """Give lanes as they are, and repeat a number in every lane."""
    if kind == lanes:
        return value
    number = context.cast(builder, value, kind, lanes.number)
    first = builder.insert_element(lanes.vector(None), number, cgutils.int32_t(0))
    everywhere = ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None)
    return builder.shuffle_vector(first, first, everywhere)


def _lane_by_lane(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make Numba's code generator from a function of LLVM's builder and vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _lanes_among(*signature.args) or LANES
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_vector(context, builder, *pair, lanes) for pair in pairs))

    return generate


def _add_operators(emit: Callable[..., Any], *operators: Any) -> None:
    def result(first: Any, second: Any) -> LanesType | None:
        return _lanes_among(first, second)

    for function in operators:
        type_callable(function)(lambda _: result)
        for kinds in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
            lower_builtin(function, *kinds)(_lane_by_lane(emit))


def _below(builder: Any, first: Any, second: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered("<", first, second), first.type)


_add_operators(ir.IRBuilder.fadd, operator.add, operator.iadd)
_add_operators(ir.IRBuilder.fsub, operator.sub, operator.isub)
_add_operators(ir.IRBuilder.fmul, operator.mul)
_add_operators(ir.IRBuilder.fdiv, operator.truediv)
_add_operators(_below, operator.lt)
_add_operators(lambda builder, first, second: _below(builder, second, first), operator.gt)


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point to a row of an array of (rows, WIDTH)."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    rows = ir.VectorType(context.get_data_type(signature.args[0].dtype), WIDTH).as_pointer()
    return builder.gep(builder.bitcast(array.data, rows), [index])


@intrinsic
def filled(_: Any, number: Any) -> Lanes:
    """Repeat a number in every lane."""
    return LANES(number), _lane_by_lane(lambda _, vector: vector)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Lanes:
    """Read a row of a contiguous array of (rows, WIDTH), of floats or of signed counts."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = builder.load(_row(context, builder, signature, arguments), align=4)
        return row if isinstance(array.dtype, types.Float) else builder.sitofp(row, VECTOR)

    return _lanes_in(array)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Lanes) -> Any:
    """Write a row of a contiguous array of (rows, WIDTH) floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = _vector(context, builder, arguments[2], lanes, _lanes_in(array))
        builder.store(row, _row(context, builder, signature, arguments), align=4)

    return types.void(array, index, lanes), generate


@intrinsic
def add_to(_: Any, array: Any, index: Any, lanes: Lanes) -> Any:
    """Add to a row of a contiguous array of (rows, WIDTH) floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = _row(context, builder, signature, arguments)
        builder.store(builder.fadd(builder.load(row, align=4), arguments[2]), row, align=4)

    return types.void(array, index, lanes), generate


@intrinsic
def where(_: Any, condition: Lanes, chosen: Lanes, other: Lanes) -> Lanes:
    """Take `chosen` in the lanes whose condition is not 0, and `other` in the rest."""

    def emit(builder: Any, condition: Any, chosen: Any, other: Any) -> Any:
        is_set = builder.fcmp_ordered("!=", condition, condition.type(None))
        return builder.select(is_set, chosen, other)

    return condition(condition, chosen, other), _lane_by_lane(emit)


@intrinsic
def any_lane(_: Any, lanes: Lanes) -> Any:
    """Tell whether a lane is not 0."""

    def emit(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("!=", vector, ZEROS), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(lanes), _lane_by_lane(emit)


@intrinsic
def square_root(_: Any, lanes: Lanes) -> Lanes:
    def emit(builder: Any, vector: Any) -> Any:
        kind, name = ir.FunctionType(VECTOR, [VECTOR]), f"llvm.sqrt.v{WIDTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])

    return LANES(lanes), _lane_by_lane(emit)


@intrinsic
def look_up(_: Any, table: Any, places: Lanes) -> Lanes:
    """Give `table[place]` in each lane, from a contiguous array of floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(table)(context, builder, arguments[0]).data
        indices = builder.fptosi(arguments[1], ir.VectorType(cgutils.int32_t, WIDTH))
        found = ZEROS
        for lane in map(cgutils.int32_t, range(WIDTH)):
            entry = builder.gep(first, [builder.extract_element(indices, lane)])
            found = builder.insert_element(found, builder.load(entry), lane)
        return found

    return LANES(table, places), generate


@intrinsic
def larger(_: Any, first: Lanes, second: Lanes) -> Lanes:
    """Take the larger in each lane. A NaN wins, so that it is not hidden."""

    def emit(builder: Any, first: Any, second: Any) -> Any:
        is_nan = builder.fcmp_unordered("uno", first, first)
        wins = builder.or_(builder.fcmp_ordered(">", first, second), is_nan)
        return builder.select(wins, first, second)

    return first(first, second), _lane_by_lane(emit)


@intrinsic
def times(_: Any, matrix: Any, array: Any, first: Any, stride: Any) -> Any:
    """Multiply rows of an array, `stride` apart, by a matrix of tuples. It gives a tuple of lanes.

    Every term is written out, so the zeros and ones of a constant matrix cost nothing.
    """
    lanes = _lanes_in(array)
    product = types.UniTuple(lanes, len(matrix))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        weights, source, start, step = arguments
        rows = []
        for k in range(len(matrix.dtype)):
            index = builder.add(start, builder.mul(step, step.type(k)))
            row = _row(context, builder, lanes(array, types.intp), (source, index))
            rows.append(builder.load(row, align=4))
        totals = []
        for own in cgutils.unpack_tuple(builder, weights):
            total = lanes.vector([-0.0] * WIDTH)
            for number, row in zip(cgutils.unpack_tuple(builder, own), rows, strict=True):
                weight = _vector(context, builder, number, matrix.dtype.dtype, lanes)
                term = builder.fmul(weight, row, flags=["contract"])
                is_zero = builder.fcmp_ordered("==", number, number.type(0))
                total = builder.select(
                    is_zero, total, builder.fadd(total, term, flags=["contract"])
                )
            totals.append(total)
        return context.make_tuple(builder, product, totals)

    return product(matrix, array, types.intp, types.intp), generate
