"""Users' everyday functions, wrapped to fit the engines' flat vectors."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from truedraw.models import Layout, checks
from truedraw.models.checks import Array

from .compiled import Function, adapter, all_jitted
from .interfaces import Conditionals, Target

type Shapes = tuple[tuple[str, tuple[int, ...]], ...]

# Wrappers are remembered so that a second call with the same jitted function compiles nothing.
_remember = lru_cache(maxsize=32)


def _record(shapes: Shapes) -> np.dtype[Any]:
    """Jitted code cannot take a dict, but reads `state["mu"]` from a record just as well."""
    return np.dtype([(name, float, shape) for name, shape in shapes])


def _as_dict(layout: Layout, state: Array) -> dict[str, Any]:
    values = layout.split(state.copy())
    for name in layout.integers:
        if (values[name] == np.rint(values[name])).all():
            values[name] = values[name].astype(np.int64)
    return {name: value[()] for name, value in values.items()}


def _layout(values: Mapping[str, Any]) -> Layout:
    return Layout({name: checks.finite_array(name, value).shape for name, value in values.items()})


def conditionals(updates: Mapping[Any, Function], init: Mapping[str, Any]) -> Conditionals:
    """A sweep that calls `update(rng, state)` for each name, or tuple of names, in turn."""
    if not updates or not all(map(callable, updates.values())):
        raise TypeError("conditionals must be a dict from names to functions of (rng, state)")
    names = [name for key in updates for name in (key if isinstance(key, tuple) else [key])]
    if extra := [name for name in init if name not in names]:
        raise ValueError(f"init names {extra[0]!r}, which has no conditional")

    def update_all(rng: np.random.Generator, values: dict[str, Any]) -> dict[str, Any]:
        for key, update in updates.items():
            result = getattr(update, "py_func", update)(rng, values)
            values.update(
                zip(key, result, strict=True) if isinstance(key, tuple) else {key: result}
            )
        return values

    try:  # one trial sweep shows each variable's shape and type
        trial = update_all(np.random.default_rng(0), {k: np.array(v)[()] for k, v in init.items()})
    except KeyError as error:
        raise ValueError(
            f"a conditional reads {error} before it is drawn; give it in init"
        ) from None
    shapes = _layout({name: trial[name] for name in names}).shapes
    integers = frozenset(name for name in names if np.asarray(trial[name]).dtype.kind in "iub")
    layout = Layout(shapes, integers=integers)

    def sweep(rng: np.random.Generator, state: Array, _: Array) -> None:
        state[:] = layout.join(update_all(rng, _as_dict(layout, state)))

    if all_jitted(*updates.values()) and names == list(updates):
        compiled = _compiled_sweep(tuple(updates.values()), tuple(shapes.items()))
        return Conditionals(compiled, layout, lambda _: layout.join(trial))
    return Conditionals(sweep, layout, lambda _: layout.join(trial))


@numba.njit(cache=True)
def _nothing(rng: np.random.Generator, state: Array, data: Array) -> None:
    pass


@_remember
def _compiled_sweep(updates: tuple[Function, ...], shapes: Shapes) -> Function:
    record = _record(shapes)

    def then(earlier: Function, update: Function, name: str) -> Function:
        def sweep(rng: np.random.Generator, state: Array, data: Array) -> None:
            earlier(rng, state, data)
            values = state.view(record)[0]
            values[name] = update(rng, values)

        return adapter(sweep, update)

    sweep: Function = _nothing
    for update, (name, _) in zip(updates, shapes, strict=True):
        sweep = then(sweep, update, name)
    return sweep


def target(log_density: Function, init: Mapping[str, Any], named: bool) -> Target:
    """A target for a function of one argument, which has the form of `init`."""
    layout = _layout(init or {"x": 0.0})
    wrapped = _log_density(log_density, tuple(layout.shapes.items()), named)
    if init:
        return Target(wrapped, layout, lambda _: layout.join(init))
    return Target(wrapped, layout, lambda rng: rng.uniform(-2, 2, 1))


@_remember
def _log_density(function: Function, shapes: Shapes, named: bool) -> Function:
    if named and all_jitted(function):
        record = _record(shapes)
        return adapter(lambda state, _: function(state.view(record)[0]), function)
    if named:
        layout = Layout(dict(shapes))
        return lambda state, _: _one_number(function(_as_dict(layout, state)))
    if not all_jitted(function):
        shape = shapes[0][1]
        return lambda state, _: _one_number(function(state.reshape(shape).copy()[()]))
    if shapes[0][1]:
        return adapter(lambda state, _: function(state), function)
    return adapter(lambda state, _: function(state[0]), function)


def _one_number(value: Any) -> float:
    if value is None or np.size(value) != 1:
        raise TypeError(f"the log density must return one number (sum its terms); got {value!r}")
    return float(np.asarray(value).item())


@_remember
def proposal(propose: Function, scalar: bool) -> Function:
    """An engine's proposal from `propose(rng, x) -> (new x, log Hastings ratio)`."""

    def for_scalar(rng: Any, state: Array, proposed: Array, _: Array) -> tuple[float, int]:
        proposed[0], log_hastings = propose(rng, state[0])
        return float(log_hastings), 0

    def for_vector(rng: Any, state: Array, proposed: Array, _: Array) -> tuple[float, int]:
        new, log_hastings = propose(rng, state.copy())
        for i in range(len(proposed)):  # assigning the slice takes seconds longer to compile
            proposed[i] = new[i]
        return float(log_hastings), 0

    return adapter(for_scalar if scalar else for_vector, propose)


def check_proposal(propose: Function, state: Array, scalar: bool) -> None:
    """Catch a proposal that returns only the new point: a pair of coordinates would unpack."""
    x = state[0] if scalar else state.copy()
    result = getattr(propose, "py_func", propose)(np.random.default_rng(0), x)
    if not (isinstance(result, tuple) and len(result) == 2 and np.shape(result[0]) == np.shape(x)):
        raise TypeError(
            "proposal(rng, x) must return (new x, log q(x | new) - log q(new | x)), with 0.0 as "
            f"the second item if it is symmetric; got {result!r}"
        )
