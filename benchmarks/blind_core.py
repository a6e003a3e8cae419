"""The case record, and helpers shared by the samplers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

CHAINS = 4


@dataclass(frozen=True)
class Case:
    model: Callable
    sample: Callable
    culprits: tuple
    faults: tuple
    description: str


def family(name, model, chain, bugs, draws=1000, thin=1, burn=300, columns=None):
    """Return one right case and one wrong case for each (bug, culprits, faults, description).

    `chain(rng, bug)` yields the state after each sweep; `bug` is None for the right sampler.
    """

    def sampler(bug):
        def sample(rng):
            rows = []
            for _ in range(CHAINS):
                states = chain(rng, bug)
                for _ in range(burn):
                    next(states)
                for _ in range(draws):
                    for _ in range(thin):
                        state = next(states)
                    rows.append({key: np.array(value) for key, value in state.items()})
            return {
                key: np.array([row[key] for row in rows]).reshape(
                    CHAINS, draws, *rows[0][key].shape
                )
                for key in columns or rows[0]
            }

        return sample

    cases = {name: Case(model, sampler(None), (), (), f"A correct sampler for the {name} model.")}
    for bug, culprits, faults, description in bugs:
        cases[f"{name}/{bug}"] = Case(
            model, sampler(bug), tuple(culprits.split()), tuple(faults.split()), description
        )
    return cases


def accept(rng, log_ratio):
    return -rng.standard_exponential() < log_ratio


def inv_gamma(rng, shape, scale):
    return scale / rng.gamma(shape)


def truncated_normal(rng, mean, sd, lower, upper):
    u = rng.uniform(ndtr((lower - mean) / sd), ndtr((upper - mean) / sd))
    return mean + sd * ndtri(u)


def normal_above(rng, mean, sd, lower):
    """Draw an array of normals truncated from below."""
    return mean - sd * ndtri((1 - rng.random(mean.shape)) * ndtr((mean - lower) / sd))
