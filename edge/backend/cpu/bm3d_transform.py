"""The separable transform of an 8x8 block, in vector instructions. Numba vectorises no loop as short as a row."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_SIDE = 8
_ROW = ir.VectorType(ir.FloatType(), _SIDE)


def _typed(_: Any, matrix: Any, source: Any, start: Any, stride: Any, target: Any, place: Any) -> Any:
    """target[place : place + 64] = matrix.T @ block @ matrix. Row y of the block begins at source[start + y * stride].

    The arrays are contiguous float32, and are indexed as if flat.
    """
    return types.void(matrix, source, types.intp, types.intp, target, types.intp), _emit


transform: Any = intrinsic(_typed)


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    matrix, source, target = (
        context.make_array(signature.args[index])(context, builder, arguments[index]).data for index in (0, 1, 4)
    )
    start, stride, place = (arguments[index] for index in (2, 3, 5))
    number = start.type

    def at(data: Any, *offsets: Any) -> Any:
        for offset in offsets:
            data = builder.gep(data, [number(offset) if isinstance(offset, int) else offset])
        return data

    def as_row(address: Any) -> Any:
        return builder.bitcast(address, _ROW.as_pointer())

    def mix(addresses: list[Any], rows: list[Any]) -> Any:
        """The sum of the rows, each times the number at its address."""
        total = None
        for address, row in zip(addresses, rows, strict=True):
            first = builder.insert_element(_ROW(None), builder.load(address), ir.IntType(32)(0))
            spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _SIDE)(None))
            term = builder.fmul(spread, row, flags=["contract"])
            total = term if total is None else builder.fadd(total, term, flags=["contract"])
        return total

    side = range(_SIDE)
    basis = [builder.load(as_row(at(matrix, _SIDE * y)), align=4) for y in side]
    across = [mix([at(source, start, builder.mul(stride, number(y)), x) for x in side], basis) for y in side]
    for y in side:
        row = mix([at(matrix, _SIDE * x + y) for x in side], across)
        builder.store(row, as_row(at(target, place, _SIDE * y)), align=4)
