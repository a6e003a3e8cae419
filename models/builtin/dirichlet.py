"""Rows of counts, with one probability vector for each label."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special, stats

from .. import checks
from ..aliases import Array, PymcModel, Size, Values
from ..exact import Exact
from ..graph.aids import Aids, Tensors, arguments
from ..layout import Layout
from ..protocol import Model
from .distributions import log_gamma_draws, logit_beta

type Rule = Literal["mean", "predictive"]


def _count_table(counts: Any) -> Array:
    table = np.asarray(counts)
    # Integer tables, the usual case, need no test for fractions or missing values.
    if table.dtype.kind not in "iu" or table.size == 0 or np.ma.is_masked(counts):
        table = checks.finite_array("counts", counts)
        checks.require_each("counts", table, table == np.rint(table), "whole numbers")
    if table.ndim not in (1, 2) or table.shape[-1] < 2:
        raise ValueError(f"counts must be rows of at least two cells; got shape {table.shape}")
    if table.min() < 0:
        checks.require_each("counts", table, table >= 0, "zero or more")
    table = np.array(table, dtype=float, ndmin=2)
    table.flags.writeable = False
    return table


@dataclass(frozen=True, eq=False, repr=False)
class DirichletMultinomial(Model):
    """Each row of `counts` is Multinomial(pi[label]), and each pi[label] ~ Dirichlet.

    `pi` has the dimensions (group, cell), with the labels as the groups, or (cell,) without them.
    `concentration` is one
    number or one a cell. `cells` names the cells; a DataFrame's columns do so by default.

    >>> model = DirichletMultinomial([[9, 1], [8, 2], [1, 9]], labels=["a", "a", "b"])
    >>> model.predict([[7, 3], [2, 8]]).tolist()
    ['a', 'b']
    """

    counts: Any
    labels: Any = None
    concentration: Any = 1
    cells: Any = field(default=None, kw_only=True, repr=False)

    observed_name = "counts"
    derived = frozenset()

    def __post_init__(self) -> None:
        names = getattr(self.counts, "columns", None) if self.cells is None else self.cells
        counts = _count_table(self.counts)
        rows, width = counts.shape
        if names is not None and len(set(names := tuple(map(str, names)))) != width:
            raise ValueError(f"the {width} cells need {width} different names; got {names}")
        concentration = checks.vector("concentration", self.concentration)
        checks.require_each("concentration", concentration, concentration >= 1e-8, "at least 1e-8")
        if concentration.size not in (1, width):
            raise ValueError(
                f"concentration must be one number or {width}; got {concentration.size}"
            )
        self._store(
            counts=counts,
            cells=names,
            concentration=concentration if concentration.size > 1 else float(concentration[0]),
        )
        if self.labels is not None:
            labels = np.array(self.labels)
            if labels.shape != (rows,):
                raise ValueError(f"labels must be one a row ({rows}); got shape {labels.shape}")
            checks.require_each("labels", labels, ~pd.isna(labels), "present in every row")
            labels = labels.astype(str) if labels.dtype == object else labels
            labels.flags.writeable = False
            self._store(labels=labels)

    @staticmethod
    def example() -> tuple[pd.DataFrame, list[str]]:
        """Made-up counts and labels: two groups of three cells, one of them empty."""
        counts = pd.DataFrame([[6, 3, 1], [5, 4, 1], [0, 3, 7]], columns=["low", "mid", "high"])
        return counts, ["a", "a", "b"]

    @cached_property
    def _groups(self) -> tuple[Array, Array]:
        labels = np.zeros(len(self.counts), int) if self.labels is None else self.labels
        return np.unique(labels, return_inverse=True)

    @property
    def classes(self) -> Array:
        """The distinct labels, sorted."""
        return self._groups[0]

    @property
    def rows(self) -> Array:
        """The number of rows with each label."""
        return np.bincount(self._groups[1])

    @cached_property
    def totals(self) -> Array:
        """The counts summed within each label, shaped like `pi`."""
        from scipy.sparse import csc_array

        n = len(self.counts)
        membership = csc_array((np.ones(n), self._groups[1], np.arange(n + 1)))
        totals: Array = membership @ self.counts
        totals.flags.writeable = False
        return totals[0] if self.labels is None else totals

    @property
    def layout(self) -> Layout:
        coords: dict[str, Any] = {} if self.cells is None else {"cell": list(self.cells)}
        if self.labels is None:
            return Layout({"pi": self.totals.shape}, {"pi": ("cell",)}, coords)
        coords["group"] = self.classes
        return Layout({"pi": self.totals.shape}, {"pi": ("group", "cell")}, coords)

    @property
    def prior(self) -> str:
        values = np.array2string(np.asarray(self.concentration), threshold=8, separator=", ")
        each = "" if self.labels is None else " for each label"
        return f"pi ~ Dirichlet(concentration {values.rstrip('.')}){each}"

    def pymc(self) -> PymcModel:
        import pymc as pm

        axes, counts = self.layout.axes("pi"), self.counts.astype(np.int64)
        with pm.Model(coords=axes) as model:
            pi = pm.Dirichlet(
                "pi", np.full(self.totals.shape, self.concentration), dims=tuple(axes)
            )
            by_row = pi if self.labels is None else pi[self._groups[1]]
            pm.Multinomial("counts", counts.sum(axis=1), by_row, observed=counts)
        return model

    def aids(self) -> Aids:
        """Each cell's log-odds against all later cells; and each label's totals.

        PyMC's own simplex transform ties every cell to the emptiest, and NUTS then needs hundreds
        of steps a draw.
        """
        import pytensor.tensor as pt

        *labels, cells = self.totals.shape
        (totals,), even = arguments(self.totals), -np.log(np.arange(cells - 1, 0, -1))

        def place(state: Any) -> tuple[Tensors, Any]:
            sticks, zero = state.reshape((*labels, cells - 1)) + even, pt.zeros((*labels, 1))
            left = pt.concatenate([zero, -pt.cumsum(pt.softplus(sticks), axis=-1)], axis=-1)
            log_pi = left + pt.concatenate([-pt.softplus(-sticks), zero], axis=-1)
            return {"pi": pt.exp(log_pi)}, log_pi.sum()

        size = self.totals.size // cells * (cells - 1)
        return Aids(size, place, lambda values: {"counts": totals * pt.log(values["pi"])})

    def exact(self) -> Exact:
        prior = np.full(self.totals.shape, self.concentration)
        alpha = prior + self.totals
        later, earlier = _later_sums(alpha), _later_sums(alpha[..., ::-1])[..., ::-1]
        log_evidence = (
            _log_arrangements(self.counts).sum() + (_log_beta(alpha) - _log_beta(prior)).sum()
        )
        name = "pi against later cells"

        def to_pivots(values: Values) -> Values:
            pi = values["pi"]
            return {name: np.log(pi[..., :-1] / _later_sums(pi)[..., :-1])}

        return Exact(
            self.layout,
            {"pi": stats.beta(alpha, earlier + later)},
            lambda size, rng: _dirichlet_draws(alpha, size, rng),
            float(log_evidence),
            {name: logit_beta(alpha[..., :-1], later[..., :-1])},
            to_pivots,
        )

    def predict(self, counts: Any, rule: Rule = "mean") -> Array:
        """The most probable label of each row of counts."""
        return np.asarray(self.classes[self._log_scores(counts, rule).argmax(axis=1)])

    def predict_proba(self, counts: Any, rule: Rule = "mean") -> Array:
        """Each row's probability of each of `classes`.

        The rule "mean" plugs in the posterior mean of pi, and "predictive" integrates over pi.
        A label's prior probability is its share of the rows.
        """
        return np.asarray(special.softmax(self._log_scores(counts, rule), axis=1))

    def _log_scores(self, counts: Any, rule: Rule) -> Array:
        if self.labels is None:
            raise ValueError("predicting labels needs a model made with labels")
        if rule not in ("mean", "predictive"):
            raise ValueError(f"rule must be 'mean' or 'predictive'; got {rule!r}")
        table = _count_table(self.aligned(counts))
        if table.shape[1] != self.counts.shape[1]:
            raise ValueError(f"counts must have {self.counts.shape[1]} cells; got {table.shape[1]}")
        alpha = self.totals + self.concentration
        if rule == "mean":
            scores = table @ np.log(alpha / alpha.sum(axis=1, keepdims=True)).T
        else:
            scores = np.stack([_log_beta(row + table) - _log_beta(row) for row in alpha], axis=1)
        return np.asarray(scores + np.log(self.rows))

    def aligned(self, counts: Any) -> Any:
        """A DataFrame with its columns in the order of `cells`; anything else unchanged."""
        if self.cells is None or not isinstance(counts, pd.DataFrame):
            return counts
        names = tuple(map(str, counts.columns.tolist()))
        if unmatched := sorted(set(names) ^ set(self.cells)):
            raise ValueError(f"these columns are in only one of the tables: {', '.join(unmatched)}")
        return counts if names == self.cells else counts.set_axis(names, axis=1)[list(self.cells)]

    def _sample_prior(self, size: Size, rng: np.random.Generator) -> Values:
        return _dirichlet_draws(np.full(self.totals.shape, self.concentration), size, rng)

    def _by_row(self, values: Values) -> Array:
        pi = values["pi"][..., None, :] if self.labels is None else values["pi"]
        return pi[..., self._groups[1], :]

    def _sample_data(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.multinomial(self.counts.sum(axis=1).astype(np.int64), self._by_row(values))

    def log_likelihood(self, values: Values) -> Array:
        """One term a row."""
        terms = special.xlogy(self.counts, self._by_row(values)).sum(axis=-1)
        return np.asarray(terms + _log_arrangements(self.counts))


def _later_sums(cells: Array) -> Array:
    """The sum of all later cells, by addition alone: a subtraction would lose the tiny ones."""
    sums = np.zeros_like(cells)
    sums[..., :-1] = np.cumsum(cells[..., :0:-1], axis=-1)[..., ::-1]
    return sums


def _log_beta(alpha: Array) -> Any:
    return special.gammaln(alpha).sum(axis=-1) - special.gammaln(alpha.sum(axis=-1))


def _log_arrangements(counts: Array) -> Any:
    return special.gammaln(counts.sum(axis=-1) + 1) - special.gammaln(counts + 1).sum(axis=-1)


def _dirichlet_draws(alpha: Array, size: Size, rng: np.random.Generator) -> Values:
    return {"pi": special.softmax(log_gamma_draws(alpha, size + alpha.shape, rng), axis=-1)}
