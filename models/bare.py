"""A bare log density as a model: flat variables, and one potential that calls the function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .aliases import Array, PymcModel, Values
from .layout import Layout
from .protocol import Model

type Form = Literal["value", "dict", "vector"]

WIDEST_COUNT = 10**9


@dataclass(frozen=True, eq=False, repr=False)
class BareDensity(Model):
    """`function` takes the variables in some `form`, and `start` is a point where it is finite."""

    function: Callable[[Any], Any]
    variables: Layout
    form: Form
    start: Array

    @classmethod
    def fitting(cls, function: Callable[[Any], Any], layout: Layout, rows: Array) -> "BareDensity":
        """The form that works on some of these rows: a lone variable, a dict, or one vector."""
        forms: list[Form] = ["value", "dict"] if len(layout.shapes) == 1 else ["dict", "vector"]
        errors = []
        for form in forms:
            model = cls(function, layout, form, rows[0])
            try:
                start = next((row for row in rows if math.isfinite(model.height(row))), None)
            except Exception as error:
                errors.append(f"as a {form}, {type(error).__name__}: {error}")
                continue
            if start is None:
                raise ValueError(
                    f"the log density is not finite at any of {len(rows)} of the draws"
                )
            return cls(function, layout, form, start)
        raise TypeError(f"the log density cannot take the draws ({'; '.join(errors)})")

    @property
    def layout(self) -> Layout:
        return self.variables

    def argument(self, flat: Array) -> Any:
        whole = self.variables.integers
        if self.form == "vector":
            return flat.astype(int if whole == set(self.variables.shapes) else float)
        values = {
            x: flat[at].astype(int if x in whole else float) for x, at in self._places.items()
        }
        return values if self.form == "dict" else next(iter(values.values()))

    @cached_property
    def _places(self) -> Values:
        return self.variables.split(np.arange(self.variables.size))

    def height(self, flat: Array) -> float:
        """The log density. Where the formula is undefined, the density is taken to be zero."""
        try:
            with np.errstate(all="ignore"):
                value = self.function(self.argument(flat))
        except (ArithmeticError, ValueError, IndexError):
            if np.array_equal(flat, self.start):
                raise
            return -math.inf
        if value is None or np.size(value) != 1:
            raise TypeError(f"it must return one number; got {value!r:.80}")
        return float(np.fmax(np.asarray(value).item(), -math.inf))

    def pymc(self) -> PymcModel:
        import pymc as pm
        import pytensor.tensor as pt
        from pytensor.compile.ops import wrap_py

        call = wrap_py([pt.dvector], [pt.dscalar])(lambda flat: np.asarray(self.height(flat)))
        with pm.Model() as model:
            parts = [
                pm.DiscreteUniform(
                    name, -WIDEST_COUNT, WIDEST_COUNT, shape=x.shape, initval=x.astype(int)
                )
                if name in self.variables.integers
                else pm.Flat(name, shape=x.shape, initval=x)
                for name, x in self.variables.split(self.start).items()
            ]
            pm.Potential("given", call(pt.concatenate([x.ravel().astype(float) for x in parts])))
        return model

    def __repr__(self) -> str:
        return "a log density"
