"""Laying out a variable's lattices, moving at once all elements that share no term."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import sparse

from truedraw.models.aliases import Array, Values

from .lattices import VOLUME, Lattice

if TYPE_CHECKING:
    from truedraw.models.graph.coordinates import Coordinates

POINTS, SPACING = 16, 0.5  # the spacing is in sds at the centre, and widens to reach ±7 sds
MOST_VALUES = 48  # of a discrete variable; over a wider range the lattice skips some
NEWTON_STEPS = 4
PROBED_ROWS = 24
MOST_SINGLES, MOST_ELEMENTS = 48, 1000  # elements tested one at a time, and together
CHUNK = 3e5  # elements of a term in one evaluation, which then stays in the processor's cache
# What an element saw of the others in its vector, when it was drawn.
type Sight = Literal["new", "earlier new", "old"]
type Watch = Sequence[tuple[str, int]]


class TangledError(Exception):
    """Elements that were moved together turned out to share a term."""


@dataclass(frozen=True)
class Group:
    """Elements that share no term, and so can move at once. `owners` maps term elements to them."""

    elements: Array
    stride: int = 0
    owners: dict[str, sparse.csr_array] | None = None


class Conditional:
    """One variable's full conditional. `rows` are typical values of all the free variables.

    Of a very large variable only some elements are taken, unless the `whole` is asked for.
    """

    def __init__(self, coordinates: "Coordinates", rows: Values, whole: bool = False) -> None:
        self.whole = whole
        self.coordinates, self.name, graph = coordinates, coordinates.name, coordinates.graph
        self.terms, self.discrete = graph.holding(self.name), self.name in graph.layout.integers
        t = coordinates.of(rows)
        self.shape, t = t.shape[1:], np.where(np.isfinite(t), t, np.nan).reshape(len(t), -1)
        low, self.start, high = np.nan_to_num(np.nanquantile(t, [0.16, 0.5, 0.84], axis=0))
        self.reach = np.where(high > low, (high - low) / 2, 1e-3 * (1 + np.abs(self.start)))
        if self.discrete:
            self._lay_out_values(np.nan_to_num(t), graph.categories().get(self.name))
        probed = np.linspace(0, len(t) - 1, PROBED_ROWS).astype(int)
        self.probe = {name: x[probed] for name, x in rows.items()}
        self.probe_t = np.where(np.isnan(t[probed]), self.start, t[probed])
        found = self._evaluate(self.probe_t[None], self.probe_t, self.probe)[0]
        self.width = sum(x.shape[2] for x in found.values())
        self.work = graph.work / PROBED_ROWS  # of one evaluation
        self.groups = self._grouped((1, 2, 3, 4, *self.shape[-1:]))

    def _lay_out_values(self, t: Array, categories: int | None) -> None:
        self.lowest, span = t.min(axis=0) - 2, int(np.ptp(t, axis=0).max()) + 5
        if categories and categories <= MOST_VALUES:
            self.lowest, span = np.zeros(t.shape[1]), categories
        self.step = math.ceil(span / MOST_VALUES)
        self.points = math.ceil(span / self.step)

    @property
    def cost(self) -> float:
        """The work of one row's lattice."""
        evaluations = 2 * self.points if self.discrete else POINTS + 3 * NEWTON_STEPS
        return self.work * (evaluations + 1) * len(self.groups)

    @property
    def size(self) -> int:
        return sum(len(group.elements) for group in self.groups)

    @property
    def interacts(self) -> bool:
        """Whether its own elements depend on one another, given the other variables."""
        return len(self.groups) > 1

    def _evaluate(
        self, t: Array, fallback: Array, values: Values
    ) -> tuple[dict[str, Array], Array]:
        """Terms and the variable, shaped (point, row, -1), at coordinates of that shape."""
        values, lead = {name: x[None] for name, x in values.items()}, t.shape[:2]
        at = self.coordinates.at
        if self.discrete:  # a value outside the support may be no valid index
            prior = at(t.reshape(lead + self.shape), values, [self.name])[0][self.name]
            prior = np.fmax(prior.reshape(*lead, -1), -np.inf)
            valid = prior > -np.inf
            valid = valid if valid.shape == t.shape else valid.all(axis=2, keepdims=True)
            safe = np.where(valid, t, fallback).reshape(lead + self.shape)
            terms = at(safe, values, self.terms)[0] | {self.name: prior}
            return {name: x.reshape(*lead, -1) for name, x in terms.items()}, t
        terms, moved = at(t.reshape(lead + self.shape), values, self.terms)
        return {name: x.reshape(*lead, -1) for name, x in terms.items()}, moved.reshape(*lead, -1)

    def _grouped(self, strides: Sequence[int]) -> list[Group]:
        size = self.start.size
        everyone = np.arange(size if self.whole else min(size, MOST_ELEMENTS))
        for stride in dict.fromkeys(x for x in strides if x < size and x <= 2 * MOST_SINGLES):
            try:
                return [self._group(everyone[i::stride], stride) for i in range(stride)]
            except TangledError:
                continue
        picked = np.unique(
            np.linspace(0, size - 1, size if self.whole else MOST_SINGLES).astype(int)
        )
        return [Group(picked[[i]]) for i in range(len(picked))]

    def _group(self, elements: Array, stride: int) -> Group:
        """Moving those whose number has a bit set, and then the rest, spells out each owner."""
        bits = np.arange(max(1, math.ceil(math.log2(len(elements)))))
        chosen = (np.arange(len(elements)) >> bits[:, None]) & 1
        rng = np.random.default_rng(0)
        signs = rng.choice([-1.0, 1.0], (PROBED_ROWS, len(elements)))
        moves = signs if self.discrete else 0.1 * self.reach[elements] * signs
        t = np.repeat(self.probe_t[None], 2 * len(bits) + 1, axis=0)
        t[1:, :, elements] += np.vstack([chosen, 1 - chosen])[:, None] * moves
        owners = {}
        for name, term in self._evaluate(t, self.probe_t, self.probe)[0].items():
            changed = ((term[1:] != term[:1]) & np.isfinite(term[:1])).any(axis=1)
            having, lacking = np.split(changed, 2)
            if (having & lacking).any():
                raise TangledError
            owner = np.where(changed.any(axis=0), (1 << bits) @ having, len(elements))
            ones = np.ones(len(owner)), (np.minimum(owner, len(elements)), np.arange(len(owner)))
            owners[name] = sparse.csr_array(ones, shape=(len(elements) + 1, len(owner)))
        return Group(elements, stride, owners)

    def lattice(
        self,
        values: Values,
        *,
        before: Values | None = None,
        sight: Sight = "new",
        adapt: bool = True,
        watch: Watch = (),
    ) -> Lattice:
        """For rows of values. `before` has the variable in the row before, for other sights.

        With `adapt`, a lattice moves to where the draws are if that is far from their conditional.
        `watch` names single elements of terms, to be kept apart.
        """
        new = self.flat(values)
        old = new if before is None or sight == "new" else self.flat({**values, **before})
        groups = self.groups
        if sight != "new" and groups[0].stride > 1:  # so that none needs another's old value
            groups = self._grouped([2 * groups[0].stride - 1])
        with np.errstate(all="ignore"):
            try:
                parts = [
                    self._lattice(x, _seen(x, new, old, sight), values, adapt, watch)
                    for x in groups
                ]
            except TangledError:
                self.groups = self._grouped(())
                return self.lattice(values, before=before, sight=sight, adapt=adapt, watch=watch)
        return _side_by_side(parts)

    def redrawn(self, values: Values, rng: np.random.Generator) -> Array:
        """The variable after each element is drawn from its lattice, and its lattice is shifted."""
        base = self.flat(values)
        with np.errstate(all="ignore"):
            for group in self.groups:
                try:
                    found = self._lattice(group, base, values, False, ())
                    picked = (
                        found.probabilities().cumsum(axis=0) < rng.random(found.own.shape)
                    ).sum(axis=0)
                    chosen = np.take_along_axis(
                        found.t, np.minimum(picked, len(found.t) - 1)[None], 0
                    )[0]
                    base[:, group.elements] = np.where(
                        found.usable, chosen, base[:, group.elements]
                    )
                    if (
                        not self.discrete
                    ):  # a Metropolis step, or the draws would keep to one lattice
                        moved = base[:, group.elements] + found.scale * rng.standard_normal(
                            chosen.shape
                        )
                        gain = np.sum(
                            [*self._sums(group, moved[None], base, values)[0].values()], axis=(0, 1)
                        )
                        accepted = gain > -rng.standard_exponential(gain.shape)
                        base[:, group.elements] = np.where(accepted, moved, base[:, group.elements])
                except TangledError:
                    self.groups = self._grouped(())
                    return self.redrawn(values, rng)
        return self.coordinates.at(base.reshape(-1, *self.shape), values, [])[1]

    def flat(self, values: Values) -> Array:
        return np.array(self.coordinates.of(values)).reshape(len(values[self.name]), -1)

    def changes(
        self, group: Group, points: Array, base: Array, values: Values
    ) -> Iterator[tuple[slice, dict[str, Array], Array]]:
        """For a few rows at a time: each term's change at the points, and the variable."""
        step = max(8, int(CHUNK / (len(points) + 1) / self.width))
        for start in range(0, len(base), step):
            rows = slice(start, start + step)
            t = np.repeat(base[None, rows], len(points) + 1, axis=0)
            t[1:, :, group.elements] = points[:, rows]
            terms, moved = self._evaluate(t, t[0], {name: x[rows] for name, x in values.items()})
            yield rows, {name: x[1:] - x[0] for name, x in terms.items()}, moved[1:]

    def _sums(
        self, group: Group, points: Array, base: Array, values: Values, watch: Watch = ()
    ) -> tuple[dict[str, Array], dict[tuple[str, int], Array], Array]:
        """Each term's change, credited to the element that caused it."""
        sums: dict[str, Array] = {}
        watched, x = {key: np.empty_like(points) for key in watch}, np.empty_like(points)
        for rows, changes, moved in self.changes(group, points, base, values):
            for name, change in changes.items():
                sums.setdefault(name, np.empty_like(points))[:, rows] = _credited(
                    group, name, change
                )
            for name, i in watch:
                share = 1 if group.owners is None else group.owners[name][:-1, [i]].toarray()[:, 0]
                watched[name, i][:, rows] = np.where(share, changes[name][..., [i]], 0)
            if self.coordinates.elementwise:
                x[:, rows] = moved[..., group.elements]
            else:
                x[:, rows] = self._log_volume(moved)[..., None] if group.owners is None else np.nan
        return sums, watched, x

    def _log_volume(self, moved: Array) -> Array:
        """The log of a matrix's determinant, or of the product of a vector's elements."""
        shape = self.coordinates.graph.layout.shapes[self.name]
        if len(shape) == 2 and shape[0] == shape[1]:
            return np.asarray(np.linalg.slogdet(moved.reshape(*moved.shape[:2], *shape))[1])
        return np.asarray(np.log(moved).sum(axis=2))

    def precision(self, values: Values, lattice: Lattice) -> Array:
        """Minus the Hessian (row, element, element) of a log density that is quadratic in them."""
        size, base, pairs = len(self.start), self.flat(values), np.triu_indices(len(self.start))
        steps = np.eye(size)[:, None] * lattice.scale[:, np.argsort(lattice.elements)]
        moves = np.concatenate([steps, steps[pairs[0]] + steps[pairs[1]]])
        heights = np.empty(moves.shape[:2])
        for rows, changes, _ in self.changes(Group(np.arange(size)), base + moves, base, values):
            heights[:, rows] = sum(change.sum(axis=2) for change in changes.values())
        bends = heights[pairs[0]] + heights[pairs[1]] - heights[size:]
        found, units = np.empty((len(base), size, size)), steps.sum(axis=0)
        found[:, *pairs] = found[:, *pairs[::-1]] = bends.T
        found /= units[:, None] * units[..., None]
        return np.asarray(found[:, lattice.elements][:, :, lattice.elements])

    def _centred(self, group: Group, base: Array, values: Values) -> tuple[Array, Array]:
        """A mode and sd by Newton's method, from a start that owes nothing to the row's draw."""
        ones = np.ones((len(base), 1))
        centre, scale = ones * self.start[group.elements], ones * self.reach[group.elements]
        for _ in range(NEWTON_STEPS):
            points = centre + np.array([-1, 0, 1])[:, None, None] * scale
            sums = self._sums(group, points, base, values)[0]
            left, middle, right = np.fmax(sum(sums.values()), -np.inf)
            bend, uphill = (
                2 * middle - left - right,
                np.sign(np.nan_to_num(right - left).clip(-1, 1).round(6)),
            )
            peaked, flat = (
                np.isfinite(bend) & (bend > 1e-6),
                np.isfinite(bend) | (middle == -np.inf),
            )
            newton = np.clip((right - left) / (2 * bend), -4, 4)
            centre = centre + scale * np.select([peaked, flat], [newton, 2 * uphill], uphill / 2)
            scale = scale * np.select([peaked, flat], [np.clip(bend**-0.5, 1e-3, 4), 2], 0.5)
        return centre, np.maximum(scale, 64 * np.spacing(np.abs(centre)))

    def _lattice(
        self, group: Group, base: Array, values: Values, adapt: bool, watch: Watch
    ) -> Lattice:
        drawn = base[:, group.elements]
        usable = np.isfinite(base).all(axis=1, keepdims=True) & np.isfinite(drawn)
        base = np.where(np.isfinite(base), base, self.start)
        drawn = base[:, group.elements]
        if self.discrete:
            index = (drawn - self.lowest[group.elements]) // self.step
            own = (index % self.points).astype(int)
            t = drawn + self.step * (np.arange(self.points)[:, None, None] - own)
            centre, scale, measure = drawn, drawn, np.zeros_like(t)
        else:
            centre, scale = self._centred(group, base, values)
            middle, unit = _followed(drawn, centre, scale) if adapt else (centre, scale)
            w = 2 * np.arcsinh((drawn - middle) / (2 * unit))
            own = ((np.floor(w / SPACING) + POINTS // 2) % POINTS).astype(int)
            w = w + SPACING * (np.arange(POINTS)[:, None, None] - own)
            t, measure = middle + 2 * unit * np.sinh(w / 2), np.log(SPACING * unit * np.cosh(w / 2))
            np.put_along_axis(t, own[None], drawn[None], axis=0)
        terms, watched, x = self._sums(group, t, base, values, watch)
        at_own = np.take_along_axis(sum(terms.values()), own[None], axis=0)[0]
        if group.owners is not None:  # an element at its own draw must not feel the others move
            possible = (
                np.sum([*self._sums(group, drawn[None], base, values)[0].values()], axis=(0, 1))
                == 0
            )
            if (possible & ~(np.abs(at_own) < 1e-6)).any():
                raise TangledError
        usable &= np.abs(at_own) < 1e-6
        watched |= {} if self.coordinates.elementwise else {VOLUME: x}
        natural = x if self.coordinates.elementwise else None
        found = Lattice(
            self.name,
            group.elements,
            own,
            centre,
            scale,
            t,
            natural,
            measure,
            terms,
            watched,
            usable,
            self.discrete,
        )
        if self.discrete:
            p = found.probabilities()
            centre = (p * t).sum(axis=0)
            return replace(
                found, centre=centre, scale=np.sqrt((p * (t - centre) ** 2).sum(axis=0) + 1e-4)
            )
        return found


def _credited(group: Group, name: str, change: Array) -> Array:
    if group.owners is None:
        return np.asarray(change.sum(axis=2, keepdims=True))
    sums = (group.owners[name] @ change.reshape(-1, change.shape[2]).T).T
    if (np.abs(sums[:, -1]) > 1e-6).any():  # a part of the term that seemed to hold none of them
        raise TangledError
    return np.asarray(sums[:, :-1].reshape(*change.shape[:2], -1))


def _seen(group: Group, new: Array, old: Array, sight: Sight) -> Array:
    """The vector as the group's elements saw it, with their own new values."""
    ahead = np.arange(new.shape[1]) - group.elements[0]
    if group.stride:
        ahead = (ahead + group.stride // 2) % group.stride - group.stride // 2
    return np.where(ahead != 0 if sight == "old" else ahead > 0, old, new)


def _followed(drawn: Array, centre: Array, scale: Array) -> tuple[Array, Array]:
    low, middle, high = np.quantile((drawn - centre) / scale, [0.16, 0.5, 0.84], axis=0)
    ratio = np.maximum((high - low) / 2, 0.01)
    astray = (np.abs(middle) > 1.5) | (np.abs(np.log(ratio)) > np.log(2))
    return centre + scale * middle * astray, scale * np.where(astray, ratio, 1)


def _side_by_side(parts: list[Lattice]) -> Lattice:
    def joined(arrays: list[Array]) -> Array:
        return np.concatenate(arrays, axis=-1)

    first = parts[0]
    fields = "elements", "own", "centre", "scale", "t", "measure", "usable"
    return replace(
        first,
        **{name: joined([getattr(x, name) for x in parts]) for name in fields},  # type: ignore[arg-type]
        x=None if first.x is None else joined([x.x for x in parts if x.x is not None]),
        terms={name: joined([x.terms[name] for x in parts]) for name in first.terms},
        watched={key: joined([x.watched[key] for x in parts]) for key in first.watched},
    )
