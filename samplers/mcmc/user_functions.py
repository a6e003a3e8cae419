"""Users' everyday functions, wrapped to fit the engines' flat vectors."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numba
import numpy as np

from truedraw.models import Layout, checks
from truedraw.models.aliases import Array

from ..interfaces import Conditionals, Target, names_in
from ..runtime.compiled import Function, adapter, all_jitted
from ..runtime.plain import value_or_nan

type Shapes = tuple[tuple[str, tuple[int, ...]], ...]

_REHEARSALS = 30  # trial calls, enough to reach a branch that is only sometimes taken

# Wrappers are remembered so that a second call with the same jitted function compiles nothing.
_remember = lru_cache(maxsize=32)


def _record(shapes: Shapes) -> np.dtype[Any]:
    """Jitted code cannot take a dict, but reads `state["mu"]` from a record just as well."""
    return np.dtype([(name, float, shape) for name, shape in shapes])


class _Views:
    """A flat state as the dict that plain functions take.

    `types` has the variables that are whole numbers or booleans, which may serve as indices.
    """

    def __init__(self, layout: Layout, types: Mapping[str, Any]) -> None:
        self.places, self.types = layout.split(np.arange(layout.size)), types

    def read(self, state: Array) -> dict[str, Any]:
        values = {name: state[place] for name, place in self.places.items()}
        for name, kind in self.types.items():
            if ((typed := values[name].astype(kind)) == values[name]).all():
                values[name] = typed
        return values

    def write(self, state: Array, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            state[self.places[name]] = np.asarray(value).reshape(self.places[name].shape)


def _layout(values: Mapping[str, Any]) -> Layout:
    return Layout({name: checks.finite_array(name, value).shape for name, value in values.items()})


def conditionals(updates: Mapping[Any, Function], init: Mapping[str, Any]) -> Conditionals:
    """A sweep that calls `update(rng, state)` for each name, or tuple of names, in turn."""
    if not updates or not all(map(callable, updates.values())):
        raise TypeError("conditionals must be a dict from names to functions of (rng, state)")
    names = [name for key in updates for name in names_in(key)]
    if extra := [name for name in init if name not in names]:
        raise ValueError(f"init names {extra[0]!r}, which has no conditional")

    def apply(key: Any, rng: np.random.Generator, values: dict[str, Any]) -> dict[str, Any]:
        result = getattr(updates[key], "py_func", updates[key])(rng, values)
        return dict(zip(key, result, strict=True)) if isinstance(key, tuple) else {key: result}

    def rehearse(floats: set[str], sweeps: int) -> dict[str, Any]:
        values = {x: np.array(v, float if x in floats else None)[()] for x, v in init.items()}
        rng = np.random.default_rng(0)
        for key in [*updates] * sweeps:
            values |= apply(key, rng, values)
        return values

    # An update that writes into an array of integers truncates. So a start in whole numbers is
    # taken for floats, unless the updates refuse that, as they would for an index.
    written_whole = {name for name, value in init.items() if np.asarray(value).dtype.kind in "iu"}
    floats: set[str] = set()
    for name in sorted(written_whole):
        with suppress(Exception):
            rehearse(floats | {name}, _REHEARSALS)
            floats.add(name)
    try:  # one trial sweep shows each variable's shape and type
        trial = rehearse(floats, 1)
    except KeyError as error:
        raise ValueError(
            f"a conditional reads {error} before it is drawn; give it in init"
        ) from None
    shapes = _layout({name: trial[name] for name in names}).shapes
    types = {name: kind for name in names if (kind := np.asarray(trial[name]).dtype).kind in "iub"}
    layout = Layout(shapes, integers=frozenset(types) | written_whole)  # if the draws are whole

    views = _Views(layout, types)

    def plain(key: Any, rng: np.random.Generator, state: Array, _: Array) -> None:
        views.write(state, apply(key, rng, views.read(state)))

    if all_jitted(*updates.values()) and names == list(updates):
        sweep = {x: _compiled_update(f, x, tuple(shapes.items())) for x, f in updates.items()}
    else:
        sweep = {key: partial(plain, key) for key in updates}
    return Conditionals(sweep, layout, lambda _: layout.join(trial))


@_remember
def _compiled_update(update: Function, name: str, shapes: Shapes) -> Function:
    record = _record(shapes)

    def in_place(rng: np.random.Generator, state: Array, data: Array) -> None:
        values = state.view(record)[0]
        values[name] = update(rng, values)

    return adapter(in_place, update)


def keeps_whole(propose: Function | None, init: Any) -> bool:
    """Whether the state is discrete: it starts on whole numbers, and the proposal returns such."""
    start = np.array(init)
    if propose is None or start.dtype.kind not in "iu":
        return False
    x = (start[0] if start.ndim > 1 else start)[()]
    with suppress(Exception):  # a proposal that writes into a copy of x has x's type either way
        plain, rng = getattr(propose, "py_func", propose), np.random.default_rng(0)
        if any(np.any(plain(rng, x.astype(float))[0] % 1) for _ in range(_REHEARSALS)):
            return False
    return np.asarray(_trial(propose, x)[0]).dtype.kind in "iu"


def _reader(shape: tuple[int, ...], whole: bool, jitted: bool) -> Function:
    """From a flat state to the argument that the user's function expects."""
    kind = np.int64 if whole else np.float64
    read = (lambda x: x.astype(kind).reshape(shape)) if shape else (lambda x: kind(x[0]))
    return numba.njit(read) if jitted else read


def target(
    log_density: Function, init: Mapping[str, Any], named: bool, whole: bool = False
) -> Target:
    """A target for a function of one argument, which has the form of `init`."""
    shapes = _layout(init or {"x": 0.0}).shapes
    layout = Layout(shapes, integers=frozenset(shapes if whole else ()))
    wrapped = _log_density(log_density, tuple(shapes.items()), named, whole)
    return Target(wrapped, layout, lambda rng: layout.join(init or {"x": rng.uniform(-2, 2)}))


@_remember
def _log_density(function: Function, shapes: Shapes, named: bool, whole: bool) -> Function:
    layout, record = Layout(dict(shapes)), _record(shapes)
    if not named:
        read = _reader(shapes[0][1], whole, all_jitted(function))
    elif all_jitted(function):
        return adapter(lambda state, _: function(state.view(record)[0]), function)
    else:
        read = _Views(layout, {}).read
    if all_jitted(function):
        return adapter(lambda state, _: function(read(state)), function)
    return lambda state, _: _one_number(value_or_nan(function, read(state)))


def _one_number(value: Any) -> float:
    if value is None or np.size(value) != 1:
        raise TypeError(
            f"the log density must return one number; got {value!r}. Sum its terms, or for one "
            "start a chain, give init as a list of dicts"
        )
    return float(np.asarray(value).item())


@_remember
def proposal(propose: Function, shape: tuple[int, ...], whole: bool) -> Function:
    """An engine's proposal from `propose(rng, x) -> (new x, log Hastings ratio)`."""
    read = _reader(shape, whole, all_jitted(propose))

    def for_scalar(rng: Any, state: Array, proposed: Array, _: Array) -> tuple[float, int]:
        proposed[0], log_hastings = propose(rng, read(state))
        return float(log_hastings), 0

    def for_vector(rng: Any, state: Array, proposed: Array, _: Array) -> tuple[float, int]:
        new, log_hastings = propose(rng, read(state))
        for i in range(len(proposed)):  # assigning the slice takes seconds longer to compile
            proposed[i] = new[i]
        return float(log_hastings), 0

    return adapter(for_vector if shape else for_scalar, propose)


def check_proposal(propose: Function, state: Array, shape: tuple[int, ...], whole: bool) -> None:
    _trial(propose, _reader(shape, whole, jitted=False)(state))


def _trial(propose: Function, x: Any) -> tuple[Any, ...]:
    """Catch a proposal that returns only the new point: a pair of coordinates would unpack."""
    result = getattr(propose, "py_func", propose)(np.random.default_rng(0), x)
    if not (isinstance(result, tuple) and len(result) == 2 and np.shape(result[0]) == np.shape(x)):
        raise TypeError(
            "proposal(rng, x) must return (new x, log q(x | new) - log q(new | x)), with 0.0 as "
            f"the second item if it is symmetric; got {result!r}"
        )
    return result
