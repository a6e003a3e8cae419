"""A state-space model, survival times and a decay curve."""

import numpy as np
import pymc as pm
from blind_core import accept, family, inv_gamma, truncated_normal

# A latent AR(1) process that starts from zero, observed with unit noise.
_rng = np.random.default_rng(401)
T = 14
_x = np.zeros(T + 1)
for _t in range(T):
    _x[_t + 1] = 0.95 * _x[_t] + _rng.normal(0, 0.9)
SERIES = _x[1:] + _rng.normal(0, 1, T)


def statespace_model():
    with pm.Model() as model:
        phi = pm.TruncatedNormal("phi", 0.9, 0.3, lower=-1, upper=1)
        q = pm.InverseGamma("q", alpha=5, beta=3)
        start = pm.Normal.dist(0, pm.math.sqrt(q))
        x = pm.AR("x", rho=[phi], sigma=pm.math.sqrt(q), init_dist=start, shape=T)
        pm.Normal("y", x, 1, observed=SERIES)
    return model


def statespace_chain(rng, bug):
    # x is padded with a zero at each end.
    x, phi, q = [0.0] * (T + 2), 0.5, 1.0
    y = SERIES.tolist()
    while True:
        source = x.copy() if bug == "simultaneous-states" else x
        noise = rng.normal(size=T).tolist()
        for t in range(1, T + 1):
            has_next = t < T or bug == "last-state-as-interior"
            precision = 1 + (1 + has_next * phi**2) / q
            shift = y[t - 1] + phi * (source[t - 1] + source[t + 1]) / q
            x[t] = shift / precision + noise[t - 1] * precision**-0.5
        now, past = np.array(x[1:-1]), np.array(x[:-2])
        precision = past @ past / q + 0.3**-2
        centre = (past @ now / q + 0.9 / 0.3**2) / precision
        if bug == "phi-clamped":
            phi = min(max(rng.normal(centre, precision**-0.5), -0.999), 0.999)
        else:
            phi = float(truncated_normal(rng, centre, precision**-0.5, -1, 1))
        squares = ((now - phi * past) ** 2).sum()
        q = float(inv_gamma(rng, 5 + T / 2, 3 + squares * (1 if bug == "half-lost" else 0.5)))
        yield {"x": now, "phi": phi, "q": q}


STATESPACE_BUGS = [
    (
        "simultaneous-states",
        "x",
        "stale-values",
        "All the states are drawn given their neighbours' values from the previous sweep.",
    ),
    (
        "last-state-as-interior",
        "x",
        "conditional",
        "The last state's precision includes a transition to a state that does not exist.",
    ),
    (
        "phi-clamped",
        "phi",
        "clipping",
        "The autoregressive coefficient is clamped to the stationary range instead of truncated.",
    ),
    ("half-lost", "q", "factor-two", "The sum of squared innovations is not halved."),
]

# Right-censored Weibull times, by one Metropolis step for each parameter.
_rng = np.random.default_rng(402)
_times, FOLLOW_UP = 2.5 * _rng.weibull(1.5, 14), 2.8
TIMES, DIED = np.minimum(_times, FOLLOW_UP), _times < FOLLOW_UP


def survival_model():
    with pm.Model() as model:
        shape = pm.Gamma("shape", 4, 3)
        scale = pm.LogNormal("scale", 0.6, 0.5)
        pm.Censored("t", pm.Weibull.dist(shape, scale), None, FOLLOW_UP, observed=TIMES)
    return model


def survival_chain(rng, bug):
    events = TIMES if bug == "censored-as-deaths" else TIMES[DIED]
    n, log_sum = len(events), np.log(events).sum()

    def log_post(k, s):
        log_s = np.log(s)
        total = n * (np.log(k) - k * log_s) + (k - 1) * log_sum - ((TIMES / s) ** k).sum()
        total += 3 * np.log(k) - 3 * k - 0.5 * ((log_s - 0.6) / 0.5) ** 2
        return total if bug == "lognormal-as-normal-of-log" else total - log_s

    shape, scale = 1.0, 2.0
    current = log_post(shape, scale)
    while True:
        # Independence proposal from Gamma(6, 4).
        proposal = rng.gamma(6, 1 / 4)
        correction = 5 * np.log(shape / proposal) - 4 * (shape - proposal)
        if bug == "independence-uncorrected":
            correction = 0
        proposed = log_post(proposal, scale)
        if accept(rng, proposed - current + correction):
            shape, current = proposal, proposed
        proposal = rng.normal(scale, 1.2)
        if proposal > 0:
            proposed = log_post(shape, proposal)
            if accept(rng, proposed - current):
                scale, current = proposal, proposed
        yield {"shape": shape, "scale": scale}


SURVIVAL_BUGS = [
    (
        "censored-as-deaths",
        "shape scale",
        "likelihood-term",
        "Censored times contribute the density instead of the survival function.",
    ),
    (
        "lognormal-as-normal-of-log",
        "scale",
        "jacobian prior-term",
        "The lognormal prior is coded as a normal density of log scale, without its 1 / scale.",
    ),
    (
        "independence-uncorrected",
        "shape",
        "hastings",
        "An independence proposal for the shape is accepted as if it were symmetric.",
    ),
]

# Exponential decay with known noise, by joint random-walk Metropolis.
_rng = np.random.default_rng(403)
DECAY_T = np.array([0.3, 0.7, 1.2, 2.0, 3.0, 4.5, 6.0, 8.0])
DECAY_Y = 5 * np.exp(-0.45 * DECAY_T) + _rng.normal(0, 0.6, 8)


def decay_model():
    with pm.Model() as model:
        height = pm.Normal("height", 4, 1.2)
        rate = pm.Gamma("rate", 3, 5)
        pm.Normal("y", height * pm.math.exp(-rate * DECAY_T), 0.6, observed=DECAY_Y)
    return model


def decay_chain(rng, bug):
    first = 1 if bug == "first-row-as-header" else 0
    t, y = DECAY_T[first:], DECAY_Y[first:]

    def log_post(point):
        height, rate = point
        if rate <= 0:
            return -np.inf
        residual = (y - height * np.exp(-rate * t)) / 0.6
        prior = -0.5 * ((height - 4) / 1.2) ** 2 + 2 * np.log(rate) - 5 * rate
        return prior - 0.5 * (residual @ residual)

    point, step = np.array([4.0, 0.5]), np.array([1.3, 0.24])
    current = log_post(point)
    while True:
        proposal = point + step * rng.normal(size=2)
        proposed = log_post(proposal)
        if bug == "base-ten-log":
            moved = np.log10(1 - rng.random()) < proposed - current
        else:
            moved = accept(rng, proposed - current)
        if moved:
            point, current = proposal, proposed
        if moved or bug != "only-moves-saved":
            yield {"height": point[0], "rate": point[1]}


DECAY_BUGS = [
    (
        "first-row-as-header",
        "height rate",
        "observation",
        "The first observation is lost, as when a file's first row is read as a header.",
    ),
    (
        "base-ten-log",
        "height rate",
        "",
        "The natural log ratio is compared with a base-ten log of the uniform.",
    ),
    (
        "only-moves-saved",
        "height rate",
        "rejections-dropped",
        "A draw is recorded only when the proposal is accepted.",
    ),
]

CASES = {
    **family("statespace", statespace_model, statespace_chain, STATESPACE_BUGS, 1400, thin=2),
    **family(
        "survival",
        survival_model,
        survival_chain,
        SURVIVAL_BUGS,
        draws=1400,
        thin=4,
        columns=("scale", "shape"),
    ),
    **family("decay", decay_model, decay_chain, DECAY_BUGS, draws=13000),
}
