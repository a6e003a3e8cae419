"""Draws to which the model gives no density at all, beyond what rounding explains."""

import numpy as np

from truedraw.models import Model
from truedraw.models.aliases import Array, Values

from ..draws.censoring import Censoring
from ..draws.fits import Fit
from . import extremes
from .extremes import Extreme

MOST_VALUES = 2e6  # rows times the elements of the model's terms
FEWEST_ROWS = 300
SHAKES = 6  # tries at undoing the rounding


def on_constraints(model: Model, values: Values) -> Values:
    """Rows with any simplex or matrix put back on its constraint, which rounding breaks."""
    from truedraw.models.graph.coordinates import Coordinates

    values = dict(values)
    for name in model.graph.free:
        if not (coordinates := Coordinates(model.graph, name)).elementwise:
            restored = coordinates.at(coordinates.of(values), values, [])[1]
            values[name] = np.where(np.isfinite(restored), restored, values[name])
    return values


def impossible(model: Model, fit: Fit, lost: Censoring) -> list[Extreme]:
    """The first term that rules out some draw, among those whose variables the draws all hold."""
    graph, layout = model.graph, fit.draws.layout
    stretches = extremes.after_start(fit.draws, fit.warmup, fit.searched)
    flat = np.concatenate([x.reshape(len(x), -1) for x in stretches], axis=1)
    places = layout.split(np.arange(layout.size))
    for name in layout.integers & set(graph.free) & set(places):
        if (broken := flat[places[name].ravel()] % 1 != 0).any():
            element, draw = np.unravel_index(broken.argmax(), broken.shape)
            row = int(places[name].ravel()[element])
            return [extremes.outside_support(row, int(broken[element].sum()), flat[row, draw])]

    # Where all the rows would take long, each parameter's extremes are the ones that matter most.
    width = layout.size + sum(x.size for x in model.data.values())
    count = min(flat.shape[1], int(max(FEWEST_ROWS, MOST_VALUES / width)))
    ends = np.append(flat.argmin(axis=1), flat.argmax(axis=1))[: 10 * count]
    rows = flat[:, np.union1d(np.linspace(0, flat.shape[1] - 1, count).astype(int), ends)]
    typical = np.median(rows, axis=1, keepdims=True)
    rounded = ~layout.join(
        {x: np.full(s, x in layout.integers) for x, s in layout.shapes.items()}
    ).astype(bool)
    rng, start = (
        np.random.default_rng(0),
        dict(zip(graph.free, graph.initial_values(False), strict=True)),
    )

    def ruled_out(term: str, rows: Array) -> Array:
        given = layout.split(rows.T)
        values = {
            x: given[x] if x in given else np.repeat(start[x][None], rows.shape[1], 0)
            for x in start
        }
        values = dict(on_constraints(model, values))
        found = graph.evaluate(values, [term])[term].reshape(rows.shape[1], -1)
        return np.asarray(~(found > -np.inf))

    for term in graph.terms.values():
        if not term.variables or not term.variables <= set(places):
            continue
        suspects = rows[:, ruled_out(term.name, rows).any(axis=1)]
        for shake in range(SHAKES):
            if suspects.size:
                signs = (
                    rng.choice([-1, 1], suspects.shape) if shake else np.sign(typical - suspects)
                )
                step = np.maximum(lost.half_step(suspects), 8 * lost.noise * np.abs(suspects))
                outside = ruled_out(term.name, suspects + signs * step * rounded[:, None])
                suspects, outside = suspects[:, (still := outside.any(axis=1))], outside[still]
        if suspects.size:
            own = term.name if term.role == "prior" else min(term.variables, key=list(places).index)
            elements = places[own].ravel()
            distance = np.abs(suspects - typical)[elements, 0]
            aligned = term.role == "prior" and outside.shape[1] == len(elements)
            row = int(elements[outside[0].argmax() if aligned else distance.argmax()])
            share = suspects.shape[1] / rows.shape[1]
            count = (
                suspects.shape[1]
                if rows.shape[1] == flat.shape[1]
                else max(1, int(share * flat.shape[1]))
            )
            return [extremes.outside_support(row, count, suspects[row, 0])]
    return []
