"""Twenty models in the manner of Bayesian textbooks, on classic or simulated data."""

import itertools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import expit

COACHING = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
COACHING_ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
EXAM_SCORES = np.array([21, 17, 21, 18, 22, 31, 31, 34, 34, 35, 35, 36, 39, 36, 35])


def eight_schools():
    """The normal hierarchy for eight coaching experiments, centred as in BDA3."""
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        tau = pm.HalfCauchy("tau", 5)
        theta = pm.Normal("theta", mu, tau, shape=8)
        pm.Normal("y", theta, COACHING_ERRORS, observed=COACHING)
    return model


def eight_schools_twin():
    """The eight schools, non-centred."""
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        tau = pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", 0, 1, shape=8))
        pm.Normal("y", theta, COACHING_ERRORS, observed=COACHING)
    return model


def tumour_rates():
    """Beta-binomial hierarchy with BDA3's improper hyperprior written as a potential."""
    rng = np.random.default_rng(302)
    rats = rng.integers(14, 52, 70)
    tumours = rng.binomial(rats, rng.beta(2.3, 14, 70))
    with pm.Model() as model:
        shapes = pm.HalfFlat("shapes", shape=2)
        pm.Potential("hyperprior", -2.5 * pt.log(shapes.sum()))
        theta = pm.Beta("theta", shapes[0], shapes[1], shape=70)
        pm.Binomial("tumours", rats, theta, observed=tumours)
    return model


def bioassay():
    """BDA3's four-dose logistic bioassay with flat priors."""
    dose = np.array([-0.86, -0.3, -0.05, 0.73])
    with pm.Model() as model:
        alpha = pm.Flat("alpha")
        beta = pm.Flat("beta")
        pm.Binomial("deaths", 5, pm.math.invlogit(alpha + beta * dose), observed=[0, 1, 3, 5])
    return model


def pump_failures():
    """The gamma-Poisson hierarchy for ten power-plant pumps, from the BUGS examples."""
    hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
    with pm.Model() as model:
        alpha = pm.Exponential("alpha", 1)
        beta = pm.Gamma("beta", 0.1, 1)
        rate = pm.Gamma("rate", alpha, beta, shape=10)
        pm.Poisson("failures", rate * hours, observed=[5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
    return model


def asymptotic_growth():
    """Length approaching an asymptote with age, with vague priors as in the BUGS book."""
    rng = np.random.default_rng(305)
    age = np.sort(rng.gamma(1.8, 6, 27)).round() + 1
    length = rng.normal(2.65 - 0.97 * 0.87**age, 0.09)
    with pm.Model() as model:
        alpha = pm.Uniform("alpha", 0, 100)
        beta = pm.Uniform("beta", 0, 100)
        gamma = pm.Uniform("gamma", 0.5, 1)
        tau = pm.Gamma("tau", 0.001, 0.001)
        pm.Normal("length", alpha - beta * gamma**age, tau=tau, observed=length)
    return model


def weight_gain():
    """Straight-line growth of 30 animals with vague conjugate priors on precisions."""
    rng = np.random.default_rng(306)
    day = np.array([8, 15, 22, 29, 36]) - 22
    weight = rng.normal(rng.normal(242, 14, (30, 1)) + rng.normal(6.2, 0.55, (30, 1)) * day, 6)
    with pm.Model() as model:
        level_mean = pm.Normal("level_mean", 0, tau=1e-6)
        slope_mean = pm.Normal("slope_mean", 0, tau=1e-6)
        level_tau = pm.Gamma("level_tau", 0.001, 0.001)
        slope_tau = pm.Gamma("slope_tau", 0.001, 0.001)
        tau = pm.Gamma("tau", 0.001, 0.001)
        level = pm.Normal("level", level_mean, tau=level_tau, shape=30)
        slope = pm.Normal("slope", slope_mean, tau=slope_tau, shape=30)
        pm.Normal("weight", level[:, None] + slope[:, None] * day, tau=tau, observed=weight)
    return model


def _occupancy_parts():
    rng = np.random.default_rng(307)
    forest, wind = rng.uniform(-1, 1, 120), rng.uniform(-1, 1, (120, 3))
    present = rng.binomial(1, expit(0.3 + 1.8 * forest))
    seen = rng.binomial(1, present[:, None] * expit(0.1 - 1.5 * wind))
    beta = pm.Normal("beta", 0, 2, shape=2)
    alpha = pm.Normal("alpha", 0, 2, shape=2)
    return pt.sigmoid(beta[0] + beta[1] * forest), pt.sigmoid(alpha[0] + alpha[1] * wind), seen


def site_occupancy():
    """Kery's occupancy model with latent presence and covariates on both levels."""
    with pm.Model() as model:
        psi, detection, seen = _occupancy_parts()
        present = pm.Bernoulli("present", psi, initval=seen.max(axis=1))
        pm.Bernoulli("seen", present[:, None] * detection, observed=seen)
    return model


def _sum_out(name, joint):
    pm.Potential(f"{name}_summed", pt.logsumexp(joint, axis=-1).sum())
    pm.Deterministic(f"{name}_log_weights", joint)


def site_occupancy_twin():
    """The occupancy model with presence summed out."""
    with pm.Model() as model:
        psi, detection, seen = _occupancy_parts()
        absent = pt.log1p(-psi) + np.where(seen.any(axis=1), -1e6, 0)
        present = pt.log(psi) + pm.logp(pm.Bernoulli.dist(detection), seen).sum(axis=1)
        _sum_out("present", pt.stack([absent, present], axis=1))
    return model


def _abundance_parts():
    rng = np.random.default_rng(308)
    cover = rng.uniform(-1, 1, 60)
    counts = rng.binomial(rng.poisson(np.exp(1.1 + 0.7 * cover))[:, None], 0.55, (60, 3))
    beta = pm.Normal("beta", 0, 2, shape=2)
    return pt.exp(beta[0] + beta[1] * cover), pm.Beta("detection", 1, 1), counts


def repeated_counts():
    """Royle's N-mixture model with a latent Poisson abundance at each site."""
    with pm.Model() as model:
        mean, detection, counts = _abundance_parts()
        abundance = pm.Poisson("abundance", mean, initval=counts.max(axis=1) + 1)
        pm.Binomial("counts", abundance[:, None], detection, observed=counts)
    return model


def repeated_counts_twin():
    """The N-mixture model with abundance summed over 0 to 49."""
    with pm.Model() as model:
        mean, detection, counts = _abundance_parts()
        n, total = np.arange(50), counts.sum(axis=1, keepdims=True)
        ways = np.log(np.maximum(n[:, None, None] - np.arange(counts.max()), 1e-300))
        taken = np.arange(counts.max()) < counts[..., None]
        falling = np.einsum("nk,ijk->in", ways[:, 0], taken)
        joint = pm.logp(pm.Poisson.dist(mean[:, None]), n) + falling
        joint += total * pt.log(detection) + (3 * n - total) * pt.log1p(-detection)
        _sum_out("abundance", joint)
    return model


def exam_guessers():
    """Lee and Wagenmakers' latent groups of guessers and students who prepared."""
    with pm.Model() as model:
        skill = pm.Uniform("skill", 0.5, 1)
        prepared = pm.Bernoulli("prepared", 0.5, shape=15)
        pm.Binomial("score", 40, pt.where(prepared, skill, 0.5), observed=EXAM_SCORES)
    return model


def exam_guessers_twin():
    """The exam model with group membership summed out."""
    with pm.Model() as model:
        skill = pm.Uniform("skill", 0.5, 1)
        groups = pm.Binomial.dist(40, pt.stack([0.5, skill]))
        _sum_out("prepared", pm.logp(groups, EXAM_SCORES[:, None]))
    return model


def _selection_data():
    rng = np.random.default_rng(310)
    x = rng.normal(size=(70, 6)) + 0.5 * rng.normal(size=(70, 1))
    return x, x @ [0.9, 0, -0.35, 0, 0.22, 0] + rng.normal(size=70)


def variable_selection():
    """Regression with an inclusion indicator multiplying each coefficient, as in Hoff."""
    x, y = _selection_data()
    with pm.Model() as model:
        included = pm.Bernoulli("included", 0.5, shape=6)
        beta = pm.Normal("beta", 0, 1, shape=6)
        variance = pm.InverseGamma("variance", 1, 1)
        pm.Normal("y", pt.dot(x, included * beta), pt.sqrt(variance), observed=y)
    return model


def variable_selection_twin():
    """The selection model with the 64 subsets and the coefficients integrated out."""
    x, y = _selection_data()
    subsets = np.array(list(itertools.product([0, 1], repeat=6)))
    designs = x * subsets[:, None, :]
    spectrum, axes = np.linalg.eigh(designs.mT @ designs)
    projected = np.einsum("sij,si->sj", axes, designs.mT @ y)
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 1, 1)
        total = spectrum + variance
        residual = (y @ y - (projected**2 / total).sum(axis=1)) / variance
        joint = -0.5 * (64 * pt.log(variance) + pt.log(total).sum(axis=1) + residual)
        pm.Potential("y", pt.logsumexp(joint))
        # Independent noise, transformed, draws the subset and coefficients given the variance.
        uniform = pm.Normal("subset_noise", 0, 1)
        below = pt.cumsum(pt.special.softmax(joint, axis=0))[:-1] < pm.math.invprobit(uniform)
        chosen = below.sum()
        pm.Deterministic("included", pt.as_tensor(subsets)[chosen])
        noise = pm.Normal("beta_noise", 0, 1, shape=6)
        rotated = (projected / total + noise * pt.sqrt(variance / total))[chosen]
        pm.Deterministic("beta", pt.as_tensor(axes)[chosen] @ rotated)
    return model


def _peak_parts():
    rng = np.random.default_rng(311)
    y = rng.normal(np.where(rng.random(60) < 0.4, 549.0, 536.5), 3.5)
    weights = pm.Dirichlet("weights", np.ones(2))
    lower = pm.Normal("lower", 540, 10)
    gap = pm.TruncatedNormal("gap", 10, 5, lower=0)
    return weights, pt.stack([lower, lower + gap]), pm.HalfNormal("sigma", 5), y


def two_peaks():
    """A BUGS-style normal mixture with explicit labels and a positive gap between the means."""
    with pm.Model() as model:
        weights, means, sigma, y = _peak_parts()
        label = pm.Categorical("label", weights, shape=60)
        pm.Normal("y", means[label], sigma, observed=y)
    return model


def two_peaks_twin():
    """The two-peak mixture with the labels summed out."""
    with pm.Model() as model:
        weights, means, sigma, y = _peak_parts()
        _sum_out("label", pt.log(weights) + pm.logp(pm.Normal.dist(means, sigma), y[:, None]))
    return model


def noisy_rates():
    """Regression with known errors on the outcome and a predictor, after McElreath."""
    rng = np.random.default_rng(312)
    age = rng.normal(size=50)
    marriage = rng.normal(-0.6 * age, 0.7)
    divorce = rng.normal(-0.55 * age + 0.2 * marriage, 0.6)
    marriage_se, divorce_se = rng.uniform(0.1, 0.7, 50), rng.uniform(0.12, 0.9, 50)
    marriage, divorce = rng.normal(marriage, marriage_se), rng.normal(divorce, divorce_se)
    with pm.Model() as model:
        a = pm.Normal("a", 0, 0.2)
        b_age = pm.Normal("b_age", 0, 0.5)
        b_marriage = pm.Normal("b_marriage", 0, 0.5)
        sigma = pm.Exponential("sigma", 1)
        true_marriage = pm.Normal("true_marriage", 0, 1, shape=50)
        mu = a + b_age * age + b_marriage * true_marriage
        true_divorce = pm.Normal("true_divorce", mu, sigma)
        pm.Normal("marriage", true_marriage, marriage_se, observed=marriage)
        pm.Normal("divorce", true_divorce, divorce_se, observed=divorce)
    return model


def island_tools():
    """Poisson counts with a power law in population and spatially correlated island effects."""
    rng = np.random.default_rng(313)
    place = rng.uniform(0, 5, (12, 2))
    squared = ((place - place[:, None]) ** 2).sum(axis=-1)
    population = np.exp(rng.uniform(7, 12.5, 12))
    shift = rng.multivariate_normal(np.zeros(12), 0.12 * np.exp(-0.6 * squared))
    tools = rng.poisson(3 * population**0.26 * np.exp(shift))
    with pm.Model() as model:
        a = pm.Exponential("a", 0.5)
        b = pm.Exponential("b", 1)
        eta2 = pm.Exponential("eta2", 2)
        rho2 = pm.Exponential("rho2", 0.5)
        covariance = eta2 * pt.exp(-rho2 * squared) + 0.01 * np.eye(12)
        island = pm.MvNormal("island", np.zeros(12), covariance)
        pm.Poisson("tools", a * population**b * pt.exp(island), observed=tools)
    return model


def incomplete_measurements():
    """Mean and covariance of four clinical measurements with entries missing, as in Hoff."""
    rng = np.random.default_rng(314)
    centre, spread = np.array([120.0, 70, 29, 32]), np.array([30.0, 11, 11, 6])
    correlation = np.full((4, 4), 0.25) + 0.75 * np.eye(4)
    correlation[2, 3] = correlation[3, 2] = 0.65
    y = rng.multivariate_normal(centre, correlation * np.outer(spread, spread), 70)
    y[rng.random(y.shape) < 0.08] = np.nan
    with pm.Model() as model:
        mean = pm.Normal("mean", centre, centre / 2)
        chol, _, _ = pm.LKJCholeskyCov("chol", n=4, eta=1, sd_dist=pm.HalfNormal.dist(30))
        pm.MvNormal("y", mean, chol=chol, observed=y)
    return model


def two_way_anova():
    """Kruschke's two-factor hierarchical ANOVA of salaries with unconstrained deflections."""
    rng = np.random.default_rng(315)
    rank, unit = rng.choice(4, 300, p=[0.4, 0.3, 0.2, 0.1]), rng.integers(0, 8, 300)
    cells = 70 + np.array([0, 12, 38, 65])[:, None] + rng.normal(0, 18, 8)
    y = rng.normal((cells + rng.normal(0, 9, (4, 8)))[rank, unit], 13)
    with pm.Model() as model:
        base = pm.Normal("base", y.mean(), 5 * y.std())
        spreads = pm.Gamma("spreads", 1.28, 0.56 / y.std(), shape=3)
        by_rank = pm.Normal("by_rank", 0, spreads[0], shape=4)
        by_unit = pm.Normal("by_unit", 0, spreads[1], shape=8)
        by_cell = pm.Normal("by_cell", 0, spreads[2], shape=(4, 8))
        sigma = pm.Uniform("sigma", y.std() / 100, 10 * y.std())
        mu = base + by_rank[rank] + by_unit[unit] + by_cell[rank, unit]
        pm.Normal("salary", mu, sigma, observed=y)
    return model


def signal_detection():
    """Hierarchical equal-variance signal detection, as in Lee and Wagenmakers."""
    rng = np.random.default_rng(316)
    ability, caution = rng.normal(1.5, 0.6, 25), rng.normal(0.1, 0.35, 25)
    hits = (rng.normal(ability / 2, 1, (40, 25)) > caution).sum(axis=0)
    alarms = (rng.normal(-ability / 2, 1, (40, 25)) > caution).sum(axis=0)
    with pm.Model() as model:
        means = pm.Normal("means", 0, tau=0.001, shape=2)
        precisions = pm.Gamma("precisions", 0.001, 0.001, shape=2)
        d = pm.Normal("d", means[0], tau=precisions[0], shape=25)
        c = pm.Normal("c", means[1], tau=precisions[1], shape=25)
        pm.Binomial("hits", 40, pm.math.invprobit(d / 2 - c), observed=hits)
        pm.Binomial("alarms", 40, pm.math.invprobit(-d / 2 - c), observed=alarms)
    return model


def population_trend():
    """Kery and Schaub's state-space model of log population size with yearly growth rates."""
    rng = np.random.default_rng(317)
    log_counts = rng.normal(5.6 + rng.normal(-0.02, 0.12, 40).cumsum(), 0.18)
    with pm.Model() as model:
        first = pm.Normal("first", 5.6, 10)
        mean_growth = pm.Normal("mean_growth", 0, 1)
        process_sd = pm.Uniform("process_sd", 0, 1)
        count_sd = pm.Uniform("count_sd", 0, 1)
        growth = pm.Normal("growth", mean_growth, process_sd, shape=39)
        log_size = first + pt.concatenate([pt.zeros(1), pt.cumsum(growth)])
        pm.Normal("log_counts", log_size, count_sd, observed=log_counts)
    return model


def item_response():
    """A two-parameter logistic item-response model for 120 pupils and 12 questions."""
    rng = np.random.default_rng(318)
    eta = rng.lognormal(0.1, 0.3, 12) * (rng.normal(size=(120, 1)) - rng.normal(size=12))
    right = rng.binomial(1, expit(eta))
    with pm.Model() as model:
        ability = pm.Normal("ability", 0, 1, shape=120)
        difficulty = pm.Normal("difficulty", 0, 2, shape=12)
        sharpness = pm.LogNormal("sharpness", 0, 0.5, shape=12)
        pm.Bernoulli("right", logit_p=sharpness * (ability[:, None] - difficulty), observed=right)
    return model


def oral_dose():
    """Population pharmacokinetics: one compartment with first-order absorption."""
    rng = np.random.default_rng(319)
    hours = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])

    def concentration(logs, exp):
        absorption, clearance, volume = (exp(logs[:, [k]]) for k in range(3))
        elimination = clearance / volume
        decay = exp(-elimination * hours) - exp(-absorption * hours)
        return 320 * absorption * decay / (volume * (absorption - elimination))

    truth = rng.normal(np.log([1.5, 2.8, 32]), [0.5, 0.28, 0.18], (12, 3))
    measured = rng.lognormal(np.log(concentration(truth, np.exp)), 0.13)
    with pm.Model() as model:
        typical = pm.Normal("typical", np.log([1.2, 3, 35]), 0.3)
        spread = pm.HalfNormal("spread", 0.4, shape=3)
        person = pm.Normal("person", typical, spread, shape=(12, 3))
        sigma = pm.HalfNormal("sigma", 0.5)
        pm.LogNormal("measured", pt.log(concentration(person, pt.exp)), sigma, observed=measured)
    return model


def influenza_outbreak():
    """A daily SIR epidemic stepped forward in a scan, with negative-binomial case counts."""
    rng = np.random.default_rng(320)
    healthy, sick, expected = 4995.0, 5.0, []
    for _ in range(50):
        new = healthy * (1 - np.exp(-0.55 * sick / 5000))
        healthy, sick = healthy - new, sick + new - 0.25 * sick
        expected.append(0.4 * new)
    cases = rng.negative_binomial(15, 15 / (15 + np.array(expected)))

    def day(healthy, sick, contact, recovery):
        new = healthy * (1 - pt.exp(-contact * sick / 5000))
        return healthy - new, sick + new - recovery * sick, new

    with pm.Model() as model:
        contact = pm.LogNormal("contact", np.log(0.5), 0.4)
        recovery = pm.Beta("recovery", 10, 30)
        seeds = pm.LogNormal("seeds", np.log(5), 0.7)
        reported = pm.Beta("reported", 2, 2)
        dispersion = pm.Gamma("dispersion", 2, 0.1)
        _, _, new = pytensor.scan(
            day,
            outputs_info=[5000 - seeds, seeds, None],
            non_sequences=[contact, recovery],
            n_steps=50,
            return_updates=False,
        )
        pm.NegativeBinomial("cases", mu=reported * new, alpha=dispersion, observed=cases)
    return model


MODELS = {
    build.__name__: build
    for build in (
        eight_schools,
        tumour_rates,
        bioassay,
        pump_failures,
        asymptotic_growth,
        weight_gain,
        site_occupancy,
        repeated_counts,
        exam_guessers,
        variable_selection,
        two_peaks,
        noisy_rates,
        island_tools,
        incomplete_measurements,
        two_way_anova,
        signal_detection,
        population_trend,
        item_response,
        oral_dose,
        influenza_outbreak,
    )
}
TWINS = {
    "eight_schools": eight_schools_twin,
    "site_occupancy": site_occupancy_twin,
    "repeated_counts": repeated_counts_twin,
    "exam_guessers": exam_guessers_twin,
    "variable_selection": variable_selection_twin,
    "two_peaks": two_peaks_twin,
}
