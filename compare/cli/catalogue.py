"""The built-in models as the command line names and builds them.

Nothing heavy is imported until a model is built, as `truedraw --help` reads this table.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..reports.output import printable

if TYPE_CHECKING:
    from truedraw.models import Model


@dataclass(frozen=True)
class CatalogueItem:
    """`data(class, path, options)` turns options into the class's arguments, reading any file."""

    class_name: str
    options: tuple[str, ...]
    data: Callable[[Any, str | None, dict[str, Any]], dict[str, Any]]
    example: str | None
    defaults: Mapping[str, Any] = field(default_factory=dict)


def _observations(model_class: Any, path: str | None, options: dict[str, Any]) -> dict[str, Any]:
    from ..files import read_data

    column = options.pop("column", None)
    return options | {
        model_class.observed_name: read_data(path, column) if path else model_class.example()
    }


def _counts(model_class: Any, path: str | None, options: dict[str, Any]) -> dict[str, Any]:
    from ..files import read_counts

    label = options.pop("label", None)
    if path is None:
        return options | dict(zip(("counts", "labels"), model_class.example(), strict=True))
    table = read_counts(path, label)
    return options | {"counts": table.counts, "labels": table.labels}


def _outcomes(_: Any, path: str | None, options: dict[str, Any]) -> dict[str, Any]:
    from truedraw.models import checks

    from ..files import read_data

    column = options.pop("column", None)
    if path and options:
        raise ValueError("give either a file of outcomes or --successes and --trials, not both")
    if path:
        outcomes = read_data(path, column)
        checks.require_each("outcomes", outcomes, (outcomes == 0) | (outcomes == 1), "0 or 1")
        return {"successes": int(outcomes.sum()), "trials": outcomes.size}
    if len(options) == 1:
        raise ValueError("give --successes and --trials together")
    return options or {"successes": 7, "trials": 10}


def _no_data(_: Any, path: str | None, options: dict[str, Any]) -> dict[str, Any]:
    if path:
        raise ValueError("rayleigh is a bare distribution and takes no data; set --sigma")
    return options


CATALOGUE = {
    "normal": CatalogueItem(
        "Normal", ("mu0", "a0", "b0", "column"), _observations, "100 draws from N(5, sd 2)"
    ),
    "g2": CatalogueItem(
        "G2", ("a", "a0", "theta0", "column"), _observations, "y = 0.5, 1, 1.5, 2, 2.5"
    ),
    "dirichlet-multinomial": CatalogueItem(
        "DirichletMultinomial", ("concentration", "label"), _counts, "two groups of three cells"
    ),
    "log-odds": CatalogueItem(
        "LogOdds",
        ("successes", "trials", "column"),
        _outcomes,
        "7 successes in 10 trials",
    ),
    "rayleigh": CatalogueItem("Rayleigh", ("sigma",), _no_data, None, {"sigma": 4}),
    "smoother": CatalogueItem(
        "Smoother",
        ("lam", "sigma", "column"),
        _observations,
        "a damped cosine with noise, at 1,000 points",
        defaults={"lam": 100},
    ),
}


def build(name: str, path: str | None, options: Mapping[str, Any]) -> tuple["Model", list[str]]:
    """The model, and a note of where its data came from. `options` are those given."""
    from truedraw import models

    item = CATALOGUE[name]
    if stray := [option for option in options if option not in item.options]:
        own = ", ".join(f"--{option}" for option in item.options)
        raise ValueError(f"--{stray[0]} is not an option of {name}, which takes {own}")
    if not path and (stray := [option for option in ("column", "label") if option in options]):
        raise ValueError(f"--{stray[0]} picks a column of a data file, and none was given")
    model_class = getattr(models, item.class_name)
    model = model_class(**item.data(model_class, path, {**item.defaults, **options}))
    if path:
        return model, [f"Data: {printable(path)}"]
    if item.example and "trials" not in options:
        return model, [f"No data were given, so this is the built-in example: {item.example}."]
    return model, []
