"""Draws tested against the model's own density, one variable at a time, with no reference."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from truedraw.models import Model
from truedraw.models.aliases import Array, Values

from ..draws import censoring
from ..draws.fits import Fit
from ..draws.forms import Draws
from . import support
from .binning import seed_from
from .conditionals import Conditional
from .extremes import Extreme
from .lattices import Lattice
from .uniformity import Uniformity, examine_levels

log = logging.getLogger("truedraw")

FEWEST_ROWS, MOST_ROWS = 200, 8000
MOST_CELLS = 150_000  # rows times elements, for one variable
WORK_BUDGET = 2e9  # array elements computed for one variable: a second or two
LEAST_SLACK = 5e-4  # on a mean score; no real fault is this small, and arithmetic may be
MOST_LOST = 0.05  # share of rows that underflow or rounding may put on a bound
MOST_SLACK = 0.25  # past this, rounding leaves nothing to test


def lacking(model: Model, draws: Draws) -> list[str]:
    """The free variables that the draws would need to hold as well."""
    return [
        x for x in model.layout.shapes if x not in draws.layout.shapes and x not in model.derived
    ]


@dataclass(frozen=True)
class Variable:
    """One variable's conditional, and the rows (chain, draw) on which it is tested."""

    conditional: Conditional
    picked: Array
    rows: Values
    before: Values
    chains: int
    uniforms: Array

    @cached_property
    def lattice(self) -> Lattice:
        """Given the rest of its own row."""
        return self.conditional.lattice(self.rows)

    def examine(self, lattice: Lattice, slack: float, tilt: Array | float = 0.0) -> Uniformity:
        uniforms = np.resize(self.uniforms, lattice.own.shape)
        with np.errstate(all="ignore"):
            return examine_levels(lattice, uniforms, tilt, self.chains, slack)


class DensityEvidence:
    """Whether each free variable follows its full conditional given the rest of its row.

    That holds under the posterior for any sampler and any thinning, and within any one mode. The
    test can be of `only` some variables, and `before` has the rows from which these each came.
    """

    def __init__(
        self, model: Model, fit: Fit, only: Sequence[str] = (), before: Values | None = None
    ) -> None:
        self.model, self.fit, self.only, self.before = model, fit, only, before
        self.draws = fit.independent
        self.lost = censoring.detect(self.draws.values)
        self.impossible: list[Extreme] = support.impossible(model, fit, self.lost)
        self.lacking = lacking(model, self.draws)
        self.rng = np.random.default_rng(seed_from(self.draws.values))

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """Empty if the density cannot be evaluated on these draws."""
        if self.lacking or self.impossible:
            return {}
        from truedraw.models.graph.coordinates import Coordinates

        graph = self.model.graph
        typical = self._rows(self._picked(MOST_ROWS)[0])
        log.info("Testing each variable against its full conditional")
        found = {}
        for name in self.only or graph.free:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                conditional = Conditional(Coordinates(graph, name), typical)
            count = min(WORK_BUDGET / conditional.cost, MOST_CELLS / conditional.size)
            picked, chains = self._picked(int(np.clip(count, FEWEST_ROWS, MOST_ROWS)))
            uniforms = self.rng.random((picked.shape[1], conditional.size))
            rows, before = self._rows(picked), self._rows(picked - [[0], [1]])
            if self.before:
                before = {x: values[picked[1]] for x, values in self.before.items()}
            if labelling := self.fit.labelling:  # sorted rows follow a density that was cut
                orders = self.rng.permuted(
                    np.tile(np.arange(labelling.count), (picked.shape[1], 1)), axis=1
                )
                rows, before = labelling.permuted(rows, orders), labelling.permuted(before, orders)
            found[name] = Variable(conditional, picked, rows, before, chains, uniforms)
        return found

    def _picked(self, count: int) -> tuple[Array, int]:
        """Evenly spaced (chain, draw) pairs, and the chains that they make up."""
        _, chains, length = self.draws.values.shape
        first = min(20, length // 10) + 1  # a start too mild to count as warm-up is left out
        each = min(length - first, max(1, count // chains))
        draws = first + np.arange(each) * ((length - first) // each)
        picked = np.array([np.repeat(np.arange(chains), each), np.tile(draws, chains)])
        return picked, chains if each >= 16 else 1

    def _rows(self, picked: Array) -> Values:
        values = self.draws.variables()
        return support.on_constraints(
            self.model, {x: values[x][*picked] for x in self.model.graph.free}
        )

    @cached_property
    def slack(self) -> dict[str, float]:
        """The bias in each variable's scores that rounding or underflow could account for."""
        own = {}
        for name, variable in self.variables.items():
            own[name] = self._blur(variable) ** 2
        return {
            name: LEAST_SLACK
            + 4 * max(own.get(x, 0) for x in {name} | self.model.graph.neighbours(name))
            + 4 * float(1 - variable.lattice.usable.mean())
            for name, variable in self.variables.items()
        }

    def _blur(self, variable: Variable) -> float:
        """The error of rounding, in the conditional's sds."""
        lattice, conditional = variable.lattice, variable.conditional
        if conditional.discrete:
            return 0.0
        chosen = self.draws.values[:, *variable.picked]
        steps = self.draws.layout.split(self.lost.half_step(chosen).T)[lattice.name]
        for row, points in self.lost.lattices.items():  # rounded, and then transformed
            if row in (rows := self.draws.layout.split(np.arange(len(chosen)))[lattice.name]):
                steps[:, rows == row] = np.median(np.diff(points)) / 2
        shaken = variable.rows[lattice.name] + steps * self.rng.uniform(-1, 1, steps.shape)
        moved = conditional.flat({**variable.rows, lattice.name: shaken}) - conditional.flat(
            variable.rows
        )
        errors = np.nan_to_num(np.abs(moved[:, lattice.elements]) / lattice.scale, nan=0.0)
        return float(np.sqrt(np.square(np.minimum(errors, 3)).mean(axis=0).max()))

    @cached_property
    def tests(self) -> dict[str, Uniformity]:
        """Of the variables that can be tested."""
        return {
            name: variable.examine(variable.lattice, self.slack[name])
            for name, variable in self.variables.items()
            if self.slack[name] < MOST_SLACK
            and variable.lattice.usable.mean() > 1 - MOST_LOST
            and ((variable.lattice.log_weights > -np.inf).sum(axis=0) > 1).any()
        }

    def p(self, name: str) -> float:
        """Corrected for all the variables."""
        return self.tests[name].p * len(self.tests)

    @property
    def least_p(self) -> float:
        return 0.0 if self.impossible else min(map(self.p, self.tests), default=1.0)

    def label(self, name: str, element: int) -> str:
        """An element by its label, where a coordinate is one."""
        if element < 0 or self.variables[name].lattice.x is None:
            return name
        return self.draws.layout.only([name]).labels()[element]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each variable's least p-value for each symptom, as rows of a report's evidence."""
        labels = self.draws.layout.labels()
        rows = [{"subject": labels[x.row], "symptom": x.symptom, "p": 0.0} for x in self.impossible]
        for name, found in self.tests.items():
            best = found.tests.sort_values("p").drop_duplicates("symptom")
            rows += [
                {
                    "subject": f"{self.label(name, test.element)} given the rest",
                    "symptom": test.symptom,
                    "difference": test.difference,
                    "error": test.error,
                    "p": test.p * len(self.tests),
                }
                for test in best.itertuples()
            ]
        return pd.DataFrame(rows, columns=["subject", "symptom", "difference", "error", "p"])
