"""The variational families: what each expects of its statistics, and its optimum given theirs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from truedraw.models.aliases import Array, Distribution

from ..steps.base import NoFormError
from ..steps.conjugate import Conjugate, statistic
from ..steps.discrete import option_count
from ..symbolic.algebra import monomial
from ..symbolic.nodes import Node, Read, Variable, evaluate, variable_of, walk
from .distributions import Categorical, Stacked

type Settings = dict[str, Any]  # one factor's parameters
type Weighted = Sequence[tuple[Any, Array]]  # statistics, each with its coefficient in every row

MOST_COUPLED = 3000  # elements of a Normal factor with a full covariance
FIRST_WEIGHT = 10.0  # a start is as sure of itself as this many observations would make it


class Factor(ABC):
    def __init__(self, x: Variable) -> None:
        self.x = x

    @abstractmethod
    def statistic(self, factors: dict[Node, float]) -> Any:
        """What `expected` and `optimum` need to know of these factors of a piece."""

    @abstractmethod
    def expected(self, q: Settings, statistic: Any) -> Array: ...

    @abstractmethod
    def optimum(self, terms: Weighted) -> Settings: ...

    @abstractmethod
    def near(self, value: Array) -> Settings: ...

    @abstractmethod
    def law(self, q: Settings) -> Distribution: ...

    @abstractmethod
    def entropy(self, q: Settings) -> float: ...

    def _added(self, index: Array, column: Array, size: int | None = None) -> Array:
        return np.bincount(np.broadcast_to(index, column.shape), column, size or self.x.size)


class NormalFactor(Factor):
    """Its statistics are those of x - `origin`, so that data far from 0 lose no digits."""

    def __init__(self, x: Variable, coupled: bool, origin: Array) -> None:
        if coupled and x.size > MOST_COUPLED:
            raise NoFormError("its Normal factor's covariance would be too large")
        super().__init__(x)
        self.coupled, self.origin = coupled, origin

    def statistic(self, factors: dict[Node, float]) -> list[Array]:
        reads = [x for x, p in factors.items() for _ in range(int(p))]
        if not all(map(variable_of, reads)) or len(reads) != sum(factors.values()):
            raise NoFormError("it is in a product that cannot be multiplied out")
        return [x.index for x in reads if isinstance(x, Read)]

    def expected(self, q: Settings, statistic: list[Array]) -> Array:
        mean = np.ravel(q["mean"]) - self.origin
        if len(statistic) == 1:
            return np.asarray(mean[statistic[0]])
        i, j = statistic
        spread = q["covariance"][i, j] if self.coupled else np.ravel(q["variance"])[i] * (i == j)
        return np.asarray(mean[i] * mean[j] + spread)

    def optimum(self, terms: Weighted) -> Settings:
        size = self.x.size
        linear, square = np.zeros(size), np.zeros(size * size if self.coupled else size)
        for (i, *j), column in terms:
            if not j:
                linear += self._added(i, column)
            elif self.coupled:
                square += self._added(i * size + j[0], column, size * size)
            else:
                square += self._added(i, column * (i == j[0]))
        if not self.coupled:
            return {"mean": self.origin - linear / square / 2, "variance": -0.5 / square}
        half = square.reshape(size, size)
        covariance = np.linalg.inv(-half - half.T)
        return {"mean": self.origin + covariance @ linear, "covariance": covariance}

    def near(self, value: Array) -> Settings:
        if self.coupled:
            return {"mean": value, "covariance": np.zeros((value.size, value.size))}
        return {"mean": value, "variance": np.zeros(value.size)}

    def law(self, q: Settings) -> Distribution:
        shape = self.x.shape
        if not self.coupled:
            return stats.norm(q["mean"].reshape(shape), np.sqrt(q["variance"]).reshape(shape))
        root = stats.Covariance.from_cholesky(np.linalg.cholesky(q["covariance"]))
        law = stats.multivariate_normal(q["mean"], root)
        return law if len(shape) == 1 else Stacked((law,), shape)

    def entropy(self, q: Settings) -> float:
        logs = np.linalg.slogdet(q["covariance"])[1] if self.coupled else np.log(q["variance"])
        return float(np.sum(logs) + self.x.size * math.log(math.tau * math.e)) / 2


class CategoricalFactor(Factor):
    def __init__(self, x: Variable) -> None:
        super().__init__(x)
        self.values = x.low.min() + np.arange(option_count(x))
        self.possible = (x.low[:, None] <= self.values) & (self.values <= x.high[:, None])

    def statistic(self, factors: dict[Node, float]) -> tuple[Array, Array]:
        """The element in each row, and the factors at each of its values."""
        node, x = monomial(factors), self.x
        (read,) = (each for each in walk(node) if isinstance(each, Read) and each.variables)
        columns = [evaluate(node, {x.name: np.clip(k, x.low, x.high)}) for k in self.values]
        return read.index, np.column_stack(columns)

    def expected(self, q: Settings, statistic: tuple[Array, Array]) -> Array:
        return np.asarray(product(q["probabilities"][statistic[0]], statistic[1]).sum(axis=1))

    def optimum(self, terms: Weighted) -> Settings:
        return {"probabilities": special.softmax(self.log_weights(terms), axis=1)}

    def log_weights(self, terms: Weighted) -> Array:
        logs = np.where(self.possible, 0.0, -np.inf)
        for (index, table), column in terms:
            for k, values in enumerate(table.T):
                logs[:, k] += self._added(index, product(values, column))
        return logs

    def near(self, value: Array) -> Settings:
        return {"probabilities": 1.0 * (value[:, None] == self.values)}

    def law(self, q: Settings) -> Distribution:
        probabilities = q["probabilities"].reshape(*self.x.shape, -1)
        if self.values.tolist() == [0, 1]:
            return stats.bernoulli(probabilities[..., 1])
        return Categorical(probabilities, int(self.values[0]))

    def entropy(self, q: Settings) -> float:
        return float(special.entr(q["probabilities"]).sum())


class _ConjugateFactor(Factor):
    def __init__(self, step: Conjugate) -> None:
        super().__init__(step.x)
        self.kinds = step.statistics

    def statistic(self, factors: dict[Node, float]) -> tuple[int, Array]:
        found = statistic(factors)
        if found is None or found[0] not in self.kinds:
            raise NoFormError("it is in a product that cannot be multiplied out")
        return self.kinds.index(found[0]), found[1]

    def expected(self, q: Settings, statistic: tuple[int, Array]) -> Array:
        return np.ravel(self._moments(q)[statistic[0]])[statistic[1]]

    def optimum(self, terms: Weighted) -> Settings:
        sums = np.zeros((len(self.kinds), self.x.size))
        for (kind, index), column in terms:
            sums[kind] += self._added(index, column)
        return self._settings(*(each.reshape(self.x.shape) for each in sums))

    def entropy(self, q: Settings) -> float:
        return float(np.sum(self.law(q).entropy()))

    @abstractmethod
    def _moments(self, q: Settings) -> Sequence[Any]: ...

    @abstractmethod
    def _settings(self, *natural: Array) -> Settings: ...


class GammaFactor(_ConjugateFactor):
    """Some power of x is Gamma(shape, rate)."""

    @property
    def power(self) -> float:
        return float(self.kinds[1])

    def _moments(self, q: Settings) -> Sequence[Any]:
        logs = special.digamma(q["shape"]) - np.log(q["rate"])
        return logs / self.power, q["shape"] / q["rate"]

    def _settings(self, *natural: Array) -> Settings:
        return {"shape": (natural[0] + 1) / self.power, "rate": -natural[1]}

    def near(self, value: Array) -> Settings:
        return {
            "shape": np.full(value.size, FIRST_WEIGHT),
            "rate": FIRST_WEIGHT / value**self.power,
        }

    def law(self, q: Settings) -> Distribution:
        scale = q["rate"] ** (-1 / self.power)
        if abs(self.power) != 1:
            return stats.gengamma(q["shape"], self.power, scale=scale)
        return (stats.gamma if self.power > 0 else stats.invgamma)(q["shape"], scale=scale)

    def entropy(self, q: Settings) -> float:
        a, b, p = q["shape"], q["rate"], self.power
        of_power = a - np.log(b) + special.gammaln(a) + (1 - a) * special.digamma(a)
        return float(np.sum(of_power - math.log(abs(p)) + (1 - p) * self._moments(q)[0]))


class BetaFactor(_ConjugateFactor):
    def _moments(self, q: Settings) -> Sequence[Any]:
        whole = special.digamma(q["alpha"] + q["beta"])
        return special.digamma(q["alpha"]) - whole, special.digamma(q["beta"]) - whole

    def _settings(self, *natural: Array) -> Settings:
        return {"alpha": natural[0] + 1, "beta": natural[1] + 1}

    def near(self, value: Array) -> Settings:
        return {"alpha": FIRST_WEIGHT * value, "beta": FIRST_WEIGHT * (1 - value)}

    def law(self, q: Settings) -> Distribution:
        return stats.beta(q["alpha"], q["beta"])


class DirichletFactor(_ConjugateFactor):
    def _moments(self, q: Settings) -> Sequence[Any]:
        a = q["concentration"]
        return [special.digamma(a) - special.digamma(a.sum(axis=-1, keepdims=True))]

    def _settings(self, *natural: Array) -> Settings:
        return {"concentration": natural[0] + 1}

    def near(self, value: Array) -> Settings:
        return {"concentration": FIRST_WEIGHT * self.x.shape[-1] * value.reshape(self.x.shape)}

    def law(self, q: Settings) -> Distribution:
        laws = tuple(map(stats.dirichlet, q["concentration"].reshape(-1, self.x.shape[-1])))
        return laws[0] if len(self.x.shape) == 1 else Stacked(laws, self.x.shape)

    def entropy(self, q: Settings) -> float:
        a = q["concentration"]
        log_beta = special.gammaln(a).sum() - special.gammaln(a.sum(axis=-1)).sum()
        return float(log_beta - np.sum((a - 1) * self._moments(q)[0]))


class WishartFactor(_ConjugateFactor):
    def _moments(self, q: Settings) -> Sequence[Any]:
        halves = (q["degrees"] - np.arange(len(q["scale"]))) / 2
        log_determinant = special.digamma(halves).sum() + np.linalg.slogdet(2 * q["scale"])[1]
        return log_determinant, q["degrees"] * q["scale"]

    def _settings(self, *natural: Array) -> Settings:
        a, b = natural
        return {"degrees": 2 * a[0, 0] + len(b) + 1, "scale": np.linalg.inv(-b - b.T)}

    def near(self, value: Array) -> Settings:
        degrees = FIRST_WEIGHT + self.x.shape[0]
        return {"degrees": degrees, "scale": value.reshape(self.x.shape) / degrees}

    def law(self, q: Settings) -> Distribution:
        return stats.wishart(q["degrees"], q["scale"])


FAMILIES: dict[str, Callable[[Conjugate], Factor]] = {
    "Gamma": GammaFactor,
    "Beta": BetaFactor,
    "Dirichlet": DirichletFactor,
    "Wishart": WishartFactor,
}


def product(a: Array, b: Array) -> Array:
    """In which what has no chance counts for nothing, even if it is impossible."""
    with np.errstate(invalid="ignore"):
        return np.where((a == 0) | (b == 0), 0.0, a * b)
