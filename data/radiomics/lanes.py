"""Sixteen numbers that a kernel treats as one, with a lane for each direction of a texture.

A formula is written as for one direction, and the CPU's vector instructions compute it for all.
Each lane adds in the order written, so this needs no fast-math. Lanes take `+ - * /` and `< >`,
with other lanes or with numbers. A comparison gives 1 or 0. They exist only inside kernels.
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
    pass


LANES = LanesType("Lanes")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, VECTOR)


def _vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Give lanes as they are, and repeat a number in every lane."""
    if kind == LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(ZEROS, number, cgutils.int32_t(0))
    everywhere = ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None)
    return builder.shuffle_vector(first, first, everywhere)


def _lane_by_lane(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make Numba's code generator from a function of LLVM's builder and vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_vector(context, builder, *pair) for pair in pairs))

    return generate


def _add_operators(emit: Callable[..., Any], *operators: Any) -> None:
    def result(first: Any, second: Any) -> LanesType | None:
        return LANES if LANES in (first, second) else None

    for function in operators:
        type_callable(function)(lambda _: result)
        for kinds in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
            lower_builtin(function, *kinds)(_lane_by_lane(emit))


def _below(builder: Any, first: Any, second: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered("<", first, second), VECTOR)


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
        return row if array.dtype == types.float64 else builder.sitofp(row, VECTOR)

    return LANES(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Lanes) -> Any:
    """Write a row of a contiguous array of (rows, WIDTH) floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = _vector(context, builder, arguments[2], lanes)
        builder.store(row, _row(context, builder, signature, arguments), align=8)

    return types.void(array, index, lanes), generate


@intrinsic
def where(_: Any, condition: Lanes, chosen: Lanes, other: Lanes) -> Lanes:
    """Take `chosen` in the lanes whose condition is not 0, and `other` in the rest."""

    def emit(builder: Any, condition: Any, chosen: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", condition, ZEROS), chosen, other)

    return LANES(condition, chosen, other), _lane_by_lane(emit)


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
