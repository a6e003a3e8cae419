"""Bare pointers for compiled code. They compile several times faster than arrays do."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.cgutils import unpack_tuple
from numba.extending import intrinsic

type Pointer = Any  # indexed like an array, with no length and no negative indices
type _Typed = tuple[Any, Callable[..., Any]]

FLOATS, INTEGERS = types.CPointer(types.float64), types.CPointer(types.int64)
LANES = 16  # running sums that are kept side by side
EXTERNAL = types.none(FLOATS, FLOATS, FLOATS)


def _first(_: Any, array: Any) -> _Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return FLOATS(array), generate


def _moved(kind: Any) -> Any:
    def move(_: Any, pointer: Any, offset: Any) -> _Typed:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = builder.gep(arguments[0], [arguments[1]])
            return builder.bitcast(address, context.get_value_type(kind))

        return kind(pointer, types.int64), generate

    return intrinsic(move)


def _select(_: Any, condition: Any, yes: Any, no: Any) -> _Typed:
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda _, builder, __, arguments: builder.select(*arguments)


def _fma(_: Any, a: Any, b: Any, c: Any) -> _Typed:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda _, builder, __, arguments: builder.fma(*arguments)


def _lane_sums(_: Any, blocks: Any, factors: Any) -> _Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(ir.DoubleType(), LANES)
        sums = cgutils.alloca_once(builder, lanes)
        builder.store(ir.Constant(lanes, None), sums)
        starts = [
            builder.bitcast(x, lanes.as_pointer()) for x in unpack_tuple(builder, arguments[1])
        ]
        with cgutils.for_range(builder, arguments[0]) as loop:
            values = (builder.load(builder.gep(x, [loop.index]), align=8) for x in starts)
            builder.store(builder.fadd(builder.load(sums), reduce(builder.fmul, values)), sums)
        every = builder.load(sums)
        parts = [builder.extract_element(every, ir.IntType(32)(k)) for k in range(LANES)]
        while len(parts) > 1:
            parts = list(map(builder.fadd, parts[: len(parts) // 2], parts[len(parts) // 2 :]))
        return parts[0]

    return types.float64(types.int64, factors), generate


def _call_at(builder: Any, address: Any, result: Any, values: list[Any]) -> Any:
    kind = ir.FunctionType(result, [each.type for each in values])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), values)


def _external(_: Any, address: Any, pointers: Any) -> _Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _call_at(builder, arguments[0], ir.VoidType(), unpack_tuple(builder, arguments[1]))
        return context.get_dummy_value()

    return types.none(types.int64, pointers), generate


def _special(_: Any, address: Any, numbers: Any) -> _Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        skip_dispatch = ir.IntType(32)(0)  # which Cython adds to each function's arguments
        values = [*unpack_tuple(builder, arguments[1]), skip_dispatch]
        return _call_at(builder, arguments[0], ir.DoubleType(), values)

    return types.float64(types.int64, types.UniTuple(types.float64, len(numbers))), generate


def _bits_as(source: Any, result: Any) -> Any:
    def cast(_: Any, value: Any) -> _Typed:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(result))

        return result(source), generate

    return intrinsic(cast)


first: Any = intrinsic(_first)  # first(array) points to its first element
floats: Any = _moved(FLOATS)  # floats(pointer, offset)
integers: Any = _moved(INTEGERS)
select: Any = intrinsic(_select)  # select(condition, yes, no), with no branch
# lane_sums(blocks, pointers) adds up their products over that many blocks of LANES
lane_sums: Any = intrinsic(_lane_sums)
fma: Any = intrinsic(_fma)  # fma(a, b, c) is a * b + c, rounded once on any processor
external: Any = intrinsic(_external)  # external(address, pointers) calls a C function
special: Any = intrinsic(_special)  # special(address, numbers) calls one of SciPy's
bits_of: Any = _bits_as(types.float64, types.int64)
from_bits: Any = _bits_as(types.int64, types.float64)
