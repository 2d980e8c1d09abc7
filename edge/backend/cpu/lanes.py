"""Vectors of 32 unsigned integers for compiled loops, which LLVM lays onto AVX2 or NEON.

Numba widens small integers to 64 bits, and its loops over a few dozen bytes then run a byte at a time:
semi-global matching is ten times as fast with these. Arithmetic wraps, and nothing is bounds-checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

LANES = 32


class _Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element, self.vector = element, ir.VectorType(ir.IntType(element.bitwidth), LANES)
        super().__init__(f"Lanes({element})")


register_model(_Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.vector))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _Lanes(signature.args[0].dtype).vector.as_pointer())


def _call(builder: Any, name: str, result: Any, values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(
        get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}{values[0].type.element}"), values
    )


def _load(_: Any, array: Any, at: Any) -> Any:
    """From a contiguous array, counting its elements as if it were flat."""
    return _Lanes(array.dtype)(array, types.intp), lambda *given: given[1].load(_address(*given), align=1)


def _store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=1)

    return types.void(array, types.intp, _Lanes(array.dtype)), emit


def _spread(_: Any, value: Any) -> Any:
    """One value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_Lanes(value).vector(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _Lanes(value)(value), emit


def _widen(_: Any, lanes: Any) -> Any:
    wide = _Lanes(types.uint32)
    return wide(lanes), lambda _, builder, __, values: builder.zext(values[0], wide.vector)


def _smallest(_: Any, lanes: Any) -> Any:
    return lanes.element(lanes), lambda _, builder, __, values: _call(
        builder, "vector.reduce.umin", lanes.vector.element, values
    )


def _by_lane(emit: Callable[..., Any]) -> Any:
    def typed(_: Any, one: Any, other: Any) -> Any:
        return one(one, one), lambda _, builder, __, values: emit(builder, *values)

    return intrinsic(typed)


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
spread: Any = intrinsic(_spread)
widen: Any = intrinsic(_widen)
smallest: Any = intrinsic(_smallest)
plus = _by_lane(ir.IRBuilder.add)
minus = _by_lane(ir.IRBuilder.sub)
times = _by_lane(ir.IRBuilder.mul)
lesser = _by_lane(lambda builder, one, other: _call(builder, "umin", one.type, (one, other)))
greater = _by_lane(lambda builder, one, other: _call(builder, "umax", one.type, (one, other)))
differing_bits = _by_lane(lambda builder, one, other: _call(builder, "ctpop", one.type, (builder.xor(one, other),)))
