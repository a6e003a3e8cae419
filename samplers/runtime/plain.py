"""Calling users' plain Python functions."""

import math
from collections.abc import Callable
from typing import Any


def value_or_nan(function: Callable[[Any], Any], x: Any) -> Any:
    """`function(x)`, or NaN where the math module raises and NumPy would carry on."""
    try:
        value = function(x)
        return float(value) if isinstance(value, int) else value
    except ArithmeticError:
        return math.nan
    except ValueError as error:
        if str(error).startswith(("math domain", "expected a")):
            return math.nan
        raise
