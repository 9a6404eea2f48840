"""The compiled meaning of `unsigned`, `prefetch`, atomics and lanes. Numba learns it here."""

import operator
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from mdpkit.runtime import lanes, teams
from mdpkit.runtime.compiler import prefetch, unsigned

_ARRAY, _INDEX = types.Array, types.Integer


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, dtype: Any) -> None:
        super().__init__(f"Lanes({width}, {dtype})")
        self.width, self.dtype = width, dtype


def _vector(kind: Lanes) -> Any:
    return ir.VectorType(
        ir.DoubleType() if kind.dtype == types.float64 else ir.FloatType(), kind.width
    )


extending.register_model(Lanes)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _vector(kind))
)


def _define(function: Any, typer: Any, *kinds: Any) -> Callable[[Any], Any]:
    extending.type_callable(function)(lambda context: typer)
    return extending.lower_builtin(function, *kinds)  # type: ignore[no-any-return]


def _address(context: Any, builder: Any, signature: Any, given: Any, lane: int = 0) -> Any:
    """Of an array's element, given the array, an index and, beyond lane 0, a stride."""
    kinds = signature.args
    index = context.cast(builder, given[1], kinds[1], types.intp)
    if lane:
        stride = context.cast(builder, given[2], kinds[2], types.intp)
        index = builder.add(index, builder.mul(stride, stride.type(lane)))
    return builder.gep(context.make_array(kinds[0])(context, builder, given[0]).data, [index])


def _whole(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    first = _address(context, builder, signature, given)
    return builder.bitcast(first, _vector(signature.args[-1]).as_pointer())


def _joined(builder: Any, kind: Lanes, numbers: list[Any]) -> Any:
    joined = _vector(kind)(None)
    for lane, number in enumerate(numbers):
        joined = builder.insert_element(joined, number, cgutils.int32_t(lane))
    return joined


@_define(unsigned, lambda index: types.uint64, _INDEX)
def _unsigned(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return context.cast(builder, given[0], signature.args[0], types.uint64)


@_define(prefetch, lambda array, index: types.none, _ARRAY, _INDEX)
def _prefetch(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    address = builder.bitcast(_address(context, builder, signature, given), cgutils.voidptr_t)
    shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
    function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], shape)
    read, keep_close, is_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
    builder.call(function, [address, read, keep_close, is_data])
    return context.get_dummy_value()


@_define(teams.atomic_load, lambda array, index: types.int64, _ARRAY, _INDEX)
def _atomic_load(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.load_atomic(_address(context, builder, signature, given), "acquire", 8)


def _atomic(name: str, context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.atomic_rmw(
        name, _address(context, builder, signature, given), given[2], "seq_cst"
    )


for _function, _name in (teams.atomic_add, "add"), (teams.atomic_max, "max"):
    _define(_function, lambda array, index, number: types.int64, _ARRAY, _INDEX, types.int64)(
        partial(_atomic, _name)
    )


@_define(teams.give_way, lambda: types.none)
def _give_way(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    name = "SwitchToThread" if os.name == "nt" else "sched_yield"
    shape = ir.FunctionType(cgutils.int32_t, [])
    builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [])
    return context.get_dummy_value()


@_define(lanes.narrow, lambda array: Lanes(lanes.NARROW, array.dtype), _ARRAY)
@_define(lanes.wide, lambda array: Lanes(lanes.WIDE, array.dtype), _ARRAY)
@_define(lanes.widest, lambda array: Lanes(lanes.WIDEST, array.dtype), _ARRAY)
def _zeros(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return _vector(signature.return_type)(None)


@_define(lanes.load, lambda array, start, like: like, _ARRAY, _INDEX, Lanes)
def _load(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.load(_whole(context, builder, signature, given), align=4)


@_define(lanes.store, lambda array, start, lanes: types.none, _ARRAY, _INDEX, Lanes)
def _store(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    builder.store(given[-1], _whole(context, builder, signature, given), align=4)
    return context.get_dummy_value()


@_define(lanes.gather, lambda array, start, stride, like: like, _ARRAY, _INDEX, _INDEX, Lanes)
def _gather(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    kind = signature.args[-1]
    places = (_address(context, builder, signature, given, lane) for lane in range(kind.width))
    return _joined(builder, kind, [*map(builder.load, places)])


@_define(
    lanes.scatter, lambda array, start, stride, lanes: types.none, _ARRAY, _INDEX, _INDEX, Lanes
)
def _scatter(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    for lane in range(signature.args[-1].width):
        number = builder.extract_element(given[-1], cgutils.int32_t(lane))
        builder.store(number, _address(context, builder, signature, given, lane))
    return context.get_dummy_value()


def _of_lanes(first: Any, second: Any) -> Any:
    return first if isinstance(first, Lanes) else None


@_define(operator.add, _of_lanes, Lanes, Lanes)
def _add(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.fadd(*given)


@_define(operator.mul, _of_lanes, Lanes, Lanes)
def _multiply(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.fmul(*given)


@extending.lower_builtin(operator.mul, Lanes, types.Float)  # type: ignore[untyped-decorator]
def _scale(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    kind = signature.return_type
    return builder.fmul(given[0], _joined(builder, kind, [given[1]] * kind.width))
