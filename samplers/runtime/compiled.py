"""How kernels are compiled, and the accept rule that they share."""

import logging
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from truedraw.models.caches import jit

type Function = Callable[..., Any]

RNG = numba.typeof(np.random.default_rng(0))
VECTOR = types.float64[::1]
MATRIX = types.float64[:, ::1]
_steps: set[Any] = set()


class _FirstCompile(event.Listener):
    """Says, once, why the first run is slow."""

    said = False

    def on_start(self, event: Any) -> None:
        module = str(event.data["dispatcher"].py_func.__module__)  # None for generated code
        if not self.said and module.startswith("truedraw."):
            self.said = True
            logging.getLogger("truedraw").info(
                "Compiling the samplers, which are then kept on disk"
            )

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _FirstCompile())


def kernel[F: Function](function: F) -> F:
    """Compile on first use and keep on disk. Division by zero gives inf or NaN, as in NumPy."""
    return jit(function, nogil=True)


def step[F: Function](function: F) -> F:
    """A kernel for an inner loop. It may not allocate, and so skips numba's reference counting,
    which costs as much as the rest of a Gibbs sweep.
    """
    _steps.add(compiled := jit(function, nogil=True, _nrt=False))
    return compiled


def generated(function: Function) -> Function:
    """A `step` whose source was written for one model."""
    return jit(function, nogil=True, _nrt=False)


def adapter(function: Function, *wrapped: Function) -> Function:
    """Compile a closure around users' functions if they are all jitted; else leave it be."""
    return numba.njit(error_model="numpy")(function) if all_jitted(*wrapped) else function


class _Named:
    """A kernel that numba calls as usual, and that its cache knows by name and source.

    A closure over the kernel itself would miss the cache, as each process gives that a new id.
    """

    def __init__(self, function: Any, name: str) -> None:
        self._numba_type_, self.name = numba.typeof(function), name

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self.name,)


@lru_cache(maxsize=64)
def in_turn(first: Function, *later: Function) -> Function:
    """One function of (rng, state, data) that calls each of these, compiled if they all are."""
    if not later:
        return first
    a: Any = first
    b: Any = in_turn(*later)
    if ours := all(each in _steps for each in (first, *later)):
        a, b = _Named(a, _identity(first)), _Named(b, " ".join(map(_identity, later)))

    def both(rng: np.random.Generator, state: Any, data: Any) -> None:
        a(rng, state, data)
        b(rng, state, data)

    return step(both) if ours else adapter(both, first, *later)


def _identity(function: Any) -> str:
    source = Path(function.py_func.__code__.co_filename)
    return f"{source}:{function.__qualname__}:{source.stat().st_mtime_ns}"


def all_jitted(*functions: Function) -> bool:
    return all(map(is_jitted, functions))


def bind(loop: Function, signature: Any, *functions: Function) -> Function:
    """`loop` with its leading arguments set to `functions`.

    If they are all jitted the loop is compiled, and otherwise the same source runs as Python.
    Declaring the functions by signature lets one cached machine-code loop serve them all.
    """
    if not all_jitted(*functions):
        plain = [getattr(function, "py_func", function) for function in functions]
        return lambda *arguments: loop(*plain, *arguments)
    try:
        for function, declared in zip(functions, signature.args, strict=False):
            cast(Any, function).compile(declared.signature)
    except NumbaError as error:
        raise TypeError(
            "numba cannot compile the jitted function given (named variables reach it as floats, "
            f"so an index needs int()): {error}"
        ) from None
    compiled = _compile(loop, signature)
    return lambda *arguments: compiled(*functions, *arguments)


@cache
def _compile(loop: Function, signature: Any) -> Function:
    compiled: Any = step(loop)
    compiled.compile(signature)
    compiled.disable_compile()  # so that arguments are converted to the declared types
    return cast(Function, compiled)


@kernel
def accepts(log_density_ratio: float, log_hastings: float, exponential: float) -> bool:
    """The Metropolis–Hastings rule, for a move from x to x'.

    It accepts with probability min(1, p(x') q(x | x') / (p(x) q(x' | x))), as an Exp(1) draw is
    minus the log of a uniform. `log_hastings` is log q(x | x') - log q(x' | x). NaN rejects.
    """
    return log_density_ratio + log_hastings > -exponential
