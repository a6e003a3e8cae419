"""Models with discrete unknowns: a mixture, a change point and site occupancy."""

import numpy as np
import pymc as pm
from blind_core import family, inv_gamma

# Two normal components with their own variances.
_rng = np.random.default_rng(301)
MIX_Y = np.concatenate([_rng.normal(-1, 0.6, 15), _rng.normal(2, 1.5, 7)])
MIX_ALPHA, MIX_MEAN, MIX_SCALE = np.array([5.0, 2.0]), np.array([-1.2, 2.2]), np.array([1.5, 7.0])


def mixture_model():
    with pm.Model() as model:
        w = pm.Dirichlet("w", MIX_ALPHA)
        mu = pm.Normal("mu", MIX_MEAN, 0.6)
        s2 = pm.InverseGamma("s2", alpha=4, beta=MIX_SCALE)
        z = pm.Categorical("z", w, shape=len(MIX_Y))
        pm.Normal("y", mu[z], pm.math.sqrt(s2[z]), observed=MIX_Y)
    return model


def mixture_chain(rng, bug):
    y, w, mu, s2 = MIX_Y, np.full(2, 0.5), MIX_MEAN, np.ones(2)
    while True:
        log_p = np.log(w) - (y[:, None] - mu) ** 2 / (2 * s2)
        if bug != "normaliser-dropped":
            log_p -= 0.5 * np.log(s2)
        z = (log_p + rng.gumbel(size=log_p.shape)).argmax(1)
        counts = np.bincount(z, minlength=2)
        w = rng.dirichlet(MIX_ALPHA + counts)
        precision = counts / s2 + 0.6**-2
        centre = (np.bincount(z, y, 2) / s2 + MIX_MEAN / 0.6**2) / precision
        noise = rng.normal() if bug == "shared-noise" else rng.normal(size=2)
        mu = centre + noise / np.sqrt(precision)
        n = np.full(2, len(y)) if bug == "total-count-in-shape" else counts
        s2 = inv_gamma(rng, 4 + n / 2, MIX_SCALE + np.bincount(z, (y - mu[z]) ** 2, 2) / 2)
        yield {"z": z, "w": w, "mu": mu, "s2": np.sqrt(s2) if bug == "sd-saved" else s2}


MIXTURE_BUGS = [
    (
        "normaliser-dropped",
        "z",
        "conditional",
        "The allocation probabilities lack each component's factor 1 / sd.",
    ),
    (
        "total-count-in-shape",
        "s2",
        "shape",
        "Each variance's shape counts all the observations instead of its component's.",
    ),
    ("shared-noise", "mu", "", "A single normal deviate is broadcast over both means."),
    (
        "sd-saved",
        "s2",
        "wrong-column variance-sd",
        "The variance columns hold standard deviations.",
    ),
]

# Poisson counts whose rate changes at index k.
_rng = np.random.default_rng(302)
COUNTS = np.concatenate([_rng.poisson(4.5, 9), _rng.poisson(2.0, 15)])


def changepoint_model():
    with pm.Model() as model:
        early = pm.Gamma("early", 6, 1.5)
        late = pm.Gamma("late", 3, 2)
        k = pm.DiscreteUniform("k", 1, len(COUNTS) - 1)
        pm.Poisson("y", pm.math.where(np.arange(len(COUNTS)) < k, early, late), observed=COUNTS)
    return model


def changepoint_chain(rng, bug):
    n, k = len(COUNTS), 12
    grid, before = np.arange(1, n), np.cumsum(COUNTS)[:-1]
    while True:
        early = rng.gamma(6 + COUNTS[:k].sum()) / (1.5 + k)
        start = k - 1 if bug == "boundary-count-twice" else k
        late = rng.gamma(3 + COUNTS[start:].sum()) / (2 + n - k)
        log_p = before * np.log(early / late) - grid * (early - late)
        if bug == "gumbel-subtracted":
            index = (log_p - rng.gumbel(size=n - 1)).argmax()
        else:
            index = (log_p + rng.gumbel(size=n - 1)).argmax()
        k = index if bug == "index-as-value" else grid[index]
        yield {"early": early, "late": late, "k": k}


CHANGEPOINT_BUGS = [
    (
        "boundary-count-twice",
        "late",
        "observation off-by-one",
        "The late rate's sum also takes in the last count before the change.",
    ),
    (
        "index-as-value",
        "k",
        "off-by-one",
        "The position drawn in the grid 1, ..., n - 1 is used as the change point itself.",
    ),
    (
        "gumbel-subtracted",
        "k",
        "conditional",
        "The Gumbel-max draw of the change point subtracts its noise instead of adding it.",
    ),
]

# Occupancy of sites with imperfect detection.
_rng = np.random.default_rng(303)
VISITS = 3
DETECTIONS = _rng.binomial(VISITS, 0.35 * _rng.binomial(1, 0.6, 20))


def occupancy_model():
    with pm.Model() as model:
        psi = pm.Beta("psi", 4, 3)
        p = pm.Beta("p", 2, 5)
        z = pm.Bernoulli("z", psi, shape=20, initval=np.ones(20, dtype=int))
        pm.Binomial("y", VISITS, z * p, observed=DETECTIONS)
    return model


def occupancy_chain(rng, bug):
    psi, p, hits = 0.5, 0.5, DETECTIONS.sum()
    while True:
        missed = psi * (1 - p) ** VISITS
        chance = missed if bug == "unnormalised-chance" else missed / (missed + 1 - psi)
        z = ((DETECTIONS > 0) | (rng.random(20) < chance)).astype(int)
        occupied = z.sum()
        psi = rng.beta(4 + occupied, 3 + (20 if bug == "trials-as-failures" else 20 - occupied))
        sites = 20 if bug == "empty-sites-counted" else occupied
        p = rng.beta(2 + hits, 5 + VISITS * sites - hits)
        yield {"z": z, "psi": psi, "p": p}


OCCUPANCY_BUGS = [
    (
        "unnormalised-chance",
        "z",
        "conditional",
        "The chance that a silent site is occupied is not divided by the total of both cases.",
    ),
    (
        "trials-as-failures",
        "psi",
        "shape conditional",
        "The second beta parameter adds all sites instead of the empty ones.",
    ),
    (
        "empty-sites-counted",
        "p",
        "conditional shape",
        "Visits to unoccupied sites are counted as failed detections.",
    ),
]

CASES = {
    **family(
        "mixture",
        mixture_model,
        mixture_chain,
        MIXTURE_BUGS,
        draws=1100,
        thin=2,
        columns=("mu", "s2", "w", "z"),
    ),
    **family("changepoint", changepoint_model, changepoint_chain, CHANGEPOINT_BUGS, draws=1600),
    **family(
        "occupancy",
        occupancy_model,
        occupancy_chain,
        OCCUPANCY_BUGS,
        draws=1400,
        thin=4,
        columns=("psi", "p", "z"),
    ),
}
