"""Bare pointers for compiled code. They compile several times faster than arrays do."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import unpack_tuple
from numba.extending import intrinsic

type Pointer = Any  # indexed like an array, with no length and no negative indices
type _Typed = tuple[Any, Callable[..., Any]]

FLOATS, INTEGERS = types.CPointer(types.float64), types.CPointer(types.int64)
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
fma: Any = intrinsic(_fma)  # fma(a, b, c) is a * b + c, rounded once on any processor
external: Any = intrinsic(_external)  # external(address, pointers) calls a C function
special: Any = intrinsic(_special)  # special(address, numbers) calls one of SciPy's
bits_of: Any = _bits_as(types.float64, types.int64)
from_bits: Any = _bits_as(types.int64, types.float64)
