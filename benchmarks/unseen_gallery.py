"""Twenty models in the manner of PyMC's example gallery, on simulated data."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.interpolate import BSpline
from scipy.special import expit


def robust_regression():
    """Student-t regression of house prices on unscaled area and age, with outliers."""
    rng = np.random.default_rng(101)
    area, age = rng.normal(140, 35, 150), rng.uniform(0, 80, 150)
    price = 60 + 1.9 * area - 0.7 * age + rng.normal(0, 25, 150)
    price[:6] += rng.normal(150, 60, 6)
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 200)
        b_area = pm.Normal("b_area", 0, 10)
        b_age = pm.Normal("b_age", 0, 10)
        sigma = pm.HalfCauchy("sigma", 25)
        nu = pm.Gamma("nu", 2, 0.1)
        mu = intercept + b_area * pm.Data("area", area) + b_age * pm.Data("age", age)
        pm.StudentT("price", nu=nu, mu=mu, sigma=sigma, observed=price)
    return model


def correlated_slopes():
    """Non-centred county intercepts and slopes with an LKJ covariance and uneven groups."""
    rng = np.random.default_rng(102)
    county = rng.choice(50, 600, p=rng.dirichlet(np.full(50, 1.5)))
    floor = rng.binomial(1, 0.25, 600)
    truth = rng.multivariate_normal([1.5, -0.6], [[0.12, -0.04], [-0.04, 0.1]], 50)
    y = rng.normal(truth[county, 0] + truth[county, 1] * floor, 0.7)
    with pm.Model(coords={"county": range(50), "term": ["intercept", "slope"]}) as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        mean = pm.Normal("mean", 0, 5, dims="term")
        z = pm.Normal("z", 0, 1, dims=("term", "county"))
        effect = pm.Deterministic("effect", mean + (chol @ z).T, dims=("county", "term"))
        sigma = pm.Exponential("sigma", 1)
        pm.Normal("y", effect[county, 0] + effect[county, 1] * floor, sigma, observed=y)
    return model


def league_scores():
    """Poisson goals with zero-sum attack and defence strengths for a double round robin."""
    rng = np.random.default_rng(103)
    host, guest = np.nonzero(1 - np.eye(16))
    att, dfn = rng.normal(0, 0.3, 16), rng.normal(0, 0.25, 16)
    host_goals = rng.poisson(np.exp(0.45 + att[host] - dfn[guest]))
    guest_goals = rng.poisson(np.exp(0.15 + att[guest] - dfn[host]))
    with pm.Model(coords={"team": range(16)}) as model:
        base = pm.Normal("base", 0, 1)
        home = pm.Normal("home", 0, 1)
        sd_attack = pm.HalfNormal("sd_attack", 1)
        sd_defence = pm.HalfNormal("sd_defence", 1)
        attack = pm.ZeroSumNormal("attack", sd_attack, dims="team")
        defence = pm.ZeroSumNormal("defence", sd_defence, dims="team")
        host_rate = pm.math.exp(base + home + attack[host] - defence[guest])
        guest_rate = pm.math.exp(base + attack[guest] - defence[host])
        pm.Poisson("host_goals", host_rate, observed=host_goals)
        pm.Poisson("guest_goals", guest_rate, observed=guest_goals)
    return model


def _returns():
    rng = np.random.default_rng(104)
    return np.exp(-4.5 + rng.normal(0, 0.12, 300).cumsum()) * rng.standard_t(9, 300)


def stochastic_volatility():
    """Student-t daily returns whose log scale follows a Gaussian random walk."""
    with pm.Model() as model:
        step = pm.Exponential("step", 10)
        log_scale = pm.GaussianRandomWalk(
            "log_scale", sigma=step, init_dist=pm.Normal.dist(0, 10), shape=300
        )
        nu = pm.Exponential("nu", 0.1)
        pm.StudentT("returns", nu=nu, sigma=pm.math.exp(log_scale), observed=_returns())
    return model


def _accidents():
    years = np.arange(100)
    return years, np.random.default_rng(105).poisson(np.where(years < 38, 3.0, 1.1))


def switchpoint():
    """Yearly Poisson counts whose rate changes once, in an unknown discrete year."""
    years, counts = _accidents()
    with pm.Model() as model:
        change = pm.DiscreteUniform("change", 0, 99)
        early = pm.Exponential("early", 1)
        late = pm.Exponential("late", 1)
        pm.Poisson("counts", pm.math.switch(years < change, early, late), observed=counts)
    return model


def switchpoint_twin():
    """The switchpoint model with the year of change summed out."""
    years, counts = _accidents()
    with pm.Model() as model:
        early = pm.Exponential("early", 1)
        late = pm.Exponential("late", 1)
        before = (years < years[:, None]).astype(float)
        joint = before @ pm.logp(pm.Poisson.dist(early), counts)
        joint += (1 - before) @ pm.logp(pm.Poisson.dist(late), counts)
        pm.Potential("counts", pt.logsumexp(joint))
        pm.Deterministic("change_log_weights", joint)
    return model


def normal_mixture():
    """Three normal components with ordered means and the labels summed out."""
    rng = np.random.default_rng(106)
    label = rng.choice(3, 400, p=[0.3, 0.5, 0.2])
    y = rng.normal(np.array([-4, 0, 4.5])[label], np.array([0.9, 1.2, 0.8])[label])
    with pm.Model(coords={"cluster": range(3)}) as model:
        weights = pm.Dirichlet("weights", np.ones(3), dims="cluster")
        mu = pm.Normal(
            "mu",
            0,
            5,
            dims="cluster",
            transform=pm.distributions.transforms.ordered,
            initval=np.array([-4.0, 0.0, 4.0]),
        )
        sigma = pm.HalfNormal("sigma", 2, dims="cluster")
        pm.NormalMixture("y", w=weights, mu=mu, sigma=sigma, observed=y)
    return model


def marginal_gp():
    """Gaussian-process regression with a Matern kernel and the function integrated out."""
    rng = np.random.default_rng(107)
    x = np.sort(rng.uniform(0, 10, 60))
    y = 2 * np.sin(1.2 * x) + 0.3 * x + rng.normal(0, 0.6, 60)
    with pm.Model() as model:
        length = pm.Gamma("length", 2, 1)
        amplitude = pm.HalfCauchy("amplitude", 3)
        sigma = pm.HalfCauchy("sigma", 2)
        gp = pm.gp.Marginal(cov_func=amplitude**2 * pm.gp.cov.Matern52(1, length))
        gp.marginal_likelihood("y", X=x[:, None], y=y, sigma=sigma)
    return model


def latent_gp():
    """Binary outcomes classified by a latent Gaussian process."""
    rng = np.random.default_rng(108)
    x = np.linspace(0, 6, 45)
    y = rng.binomial(1, expit(2.5 * np.sin(1.3 * x)))
    with pm.Model() as model:
        length = pm.InverseGamma("length", mu=1.2, sigma=0.5)
        amplitude = pm.HalfNormal("amplitude", 2)
        gp = pm.gp.Latent(cov_func=amplitude**2 * pm.gp.cov.ExpQuad(1, length))
        f = gp.prior("f", X=x[:, None])
        pm.Bernoulli("y", p=pm.math.invlogit(f), observed=y)
    return model


def flowering_spline():
    """Day of first flowering as an intercept plus a full cubic B-spline basis in the year."""
    rng = np.random.default_rng(109)
    year = np.sort(rng.choice(np.arange(1200, 2020), 400, replace=False)).astype(float)
    day = rng.normal(104 + 3 * np.sin(year / 70) - 6 * expit((year - 1950) / 25), 6).round()
    knots = np.pad(np.quantile(year, np.linspace(0, 1, 13)), 3, mode="edge")
    basis = BSpline.design_matrix(year, knots, 3).toarray()
    with pm.Model() as model:
        level = pm.Normal("level", 100, 10)
        weights = pm.Normal("weights", 0, 5, shape=basis.shape[1])
        sigma = pm.Exponential("sigma", 0.5)
        mu = pm.Deterministic("mu", level + pm.math.dot(basis, weights))
        pm.Normal("day", mu, sigma, observed=day)
    return model


def piecewise_hazard():
    """Proportional hazards with a piecewise-constant baseline, written as Poisson counts."""
    rng = np.random.default_rng(110)
    treated = rng.binomial(1, 0.5, 90)
    event = rng.weibull(1.3, 90) * 40 * np.exp(0.5 * treated)
    time = np.minimum(event, rng.uniform(20, 72, 90))
    starts = np.arange(0, 72, 6)
    exposure = np.clip(time[:, None] - starts, 0, 6)
    died = (event == time)[:, None] & (time[:, None] // 6 == np.arange(12))
    person, interval = np.nonzero(exposure)
    with pm.Model(coords={"interval": starts}) as model:
        baseline = pm.Gamma("baseline", 0.5, 0.5, dims="interval")
        beta = pm.Normal("beta", 0, 10)
        hazard = baseline[interval] * pm.math.exp(beta * treated[person])
        deaths = died[person, interval].astype(int)
        pm.Poisson("died", exposure[person, interval] * hazard, observed=deaths)
    return model


def censored_assay():
    """Linear regression of readings clipped at both ends of an instrument's range."""
    rng = np.random.default_rng(111)
    dose = rng.uniform(0, 20, 200)
    reading = np.clip(rng.normal(1 + 0.8 * dose, 2.2), 4, 14)
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 10)
        slope = pm.Normal("slope", 0, 2)
        sigma = pm.HalfNormal("sigma", 5)
        latent = pm.Normal.dist(intercept + slope * dose, sigma)
        pm.Censored("reading", latent, lower=4, upper=14, observed=reading)
    return model


def autoregression():
    """An observed second-order autoregression with a constant."""
    rng = np.random.default_rng(112)
    y = np.full(250, 20.0)
    for t in range(2, 250):
        y[t] = 3 + 1.15 * y[t - 1] - 0.3 * y[t - 2] + rng.normal(0, 0.8)
    with pm.Model() as model:
        rho = pm.Normal("rho", 0, [10, 1, 1], shape=3)
        sigma = pm.HalfNormal("sigma", 3)
        start = pm.Normal.dist(20, 10, shape=2)
        pm.AR("y", rho=rho, sigma=sigma, constant=True, init_dist=start, observed=y)
    return model


def exponential_smoothing():
    """Holt's damped-trend smoother of monthly demand, with the recursion in a scan."""
    rng = np.random.default_rng(113)
    y, now, slope = np.empty(120), 50.0, 0.5
    for t, shock in enumerate(rng.normal(0, 2, 120)):
        y[t] = now + 0.9 * slope + shock
        now, slope = now + 0.9 * slope + 0.5 * shock, 0.9 * slope + 0.12 * shock

    def advance(value, level, trend, alpha, beta, phi):
        forecast = level + phi * trend
        error = value - forecast
        return forecast + alpha * error, phi * trend + alpha * beta * error, forecast

    with pm.Model() as model:
        alpha = pm.Beta("alpha", 2, 2)
        beta = pm.Beta("beta", 2, 4)
        phi = pm.Beta("phi", 8, 2)
        level = pm.Normal("level", 50, 10)
        trend = pm.Normal("trend", 0, 2)
        sigma = pm.HalfNormal("sigma", 5)
        _, _, forecast = pytensor.scan(
            advance,
            sequences=[pt.as_tensor(y)],
            outputs_info=[level, trend, None],
            non_sequences=[alpha, beta, phi],
            return_updates=False,
        )
        pm.Normal("y", forecast, sigma, observed=y)
    return model


def disease_map():
    """The BYM2 model of area counts on a lattice, with an intrinsic CAR prior."""
    rng = np.random.default_rng(114)
    row, col = np.divmod(np.arange(64), 8)
    adjacent = (abs(row - row[:, None]) + abs(col - col[:, None]) == 1).astype(int)
    covariance = np.linalg.pinv(np.diag(adjacent.sum(1)) - adjacent, hermitian=True)
    scale = np.exp(np.log(np.diag(covariance)).mean())
    expected, poverty = rng.gamma(4, 5, 64), rng.normal(size=64)
    field = 0.5 * np.sin(row / 2) * np.cos(col / 3) + rng.normal(0, 0.2, 64)
    cases = rng.poisson(expected * np.exp(0.25 * poverty + field))
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 1)
        slope = pm.Normal("slope", 0, 1)
        sigma = pm.HalfNormal("sigma", 1)
        rho = pm.Beta("rho", 1, 1)
        theta = pm.Normal("theta", 0, 1, shape=64)
        phi = pm.ICAR("phi", W=adjacent)
        area = sigma * (pt.sqrt(1 - rho) * theta + pt.sqrt(rho / scale) * phi)
        pm.Poisson("cases", expected * pt.exp(intercept + slope * poverty + area), observed=cases)
    return model


def ordinal_ratings():
    """Ordered-logistic ratings with a monotonic effect of an ordered predictor."""
    rng = np.random.default_rng(115)
    schooling, manager = rng.integers(0, 5, 350), rng.binomial(1, 0.3, 350)
    latent = 1.4 * np.array([0, 0.1, 0.5, 0.8, 1])[schooling] - 0.6 * manager
    rating = np.digitize(latent + rng.logistic(size=350), [-1.5, -0.2, 1.0, 2.4])
    with pm.Model() as model:
        cutpoints = pm.Normal(
            "cutpoints",
            np.linspace(-2, 2, 4),
            2,
            transform=pm.distributions.transforms.ordered,
        )
        b_schooling = pm.Normal("b_schooling", 0, 1)
        b_manager = pm.Normal("b_manager", 0, 1)
        steps = pm.Dirichlet("steps", np.full(4, 2.0))
        share = pt.concatenate([pt.zeros(1), pt.cumsum(steps)])
        eta = b_schooling * share[schooling] + b_manager * manager
        pm.OrderedLogistic("rating", eta, cutpoints, compute_p=False, observed=rating)
    return model


def imputed_covariate():
    """Logistic regression in which a fifth of one covariate is missing and imputed."""
    rng = np.random.default_rng(116)
    age = rng.normal(size=220)
    bmi = rng.normal(27 + 1.5 * age, 4)
    ill = rng.binomial(1, expit(-0.5 + 0.6 * age + 0.18 * (bmi - 27)))
    bmi[rng.random(220) < 0.2] = np.nan
    with pm.Model() as model:
        bmi_mean = pm.Normal("bmi_mean", 25, 10)
        bmi_age = pm.Normal("bmi_age", 0, 5)
        bmi_sd = pm.HalfNormal("bmi_sd", 10)
        filled = pm.Normal("bmi", bmi_mean + bmi_age * age, bmi_sd, observed=bmi)
        beta = pm.Normal("beta", 0, 2, shape=3)
        pm.Bernoulli("ill", logit_p=beta[0] + beta[1] * age + beta[2] * (filled - 27), observed=ill)
    return model


def forest_composition():
    """Overdispersed counts of tree species with an explicit Dirichlet layer for each plot."""
    rng = np.random.default_rng(117)
    counts = rng.multinomial(60, rng.dirichlet(15 * np.array([0.4, 0.25, 0.17, 0.1, 0.08]), 14))
    with pm.Model(coords={"plot": range(14), "species": list("abcde")}) as model:
        overall = pm.Dirichlet("overall", np.ones(5), dims="species")
        concentration = pm.LogNormal("concentration", 2, 1)
        shares = pm.Dirichlet("shares", concentration * overall, dims=("plot", "species"))
        pm.Multinomial("counts", n=60, p=shares, observed=counts, dims=("plot", "species"))
    return model


def media_mix():
    """Weekly sales from three channels with geometric carry-over and saturation."""
    rng = np.random.default_rng(118)
    spend = rng.gamma(2, 0.25, (136, 3)) * rng.binomial(1, 0.6, (136, 3))
    lagged = np.stack([spend[6 - lag : 136 - lag] for lag in range(6)])
    lags, week = np.arange(6)[:, None, None], np.arange(130)
    season = np.column_stack([np.sin(2 * np.pi * week / 52), np.cos(2 * np.pi * week / 52)])
    stock = (lagged * np.array([0.6, 0.3, 0.15]) ** lags).sum(0)
    sales = 3 + np.tanh(stock * [0.8, 1.5, 1.0]) @ [1.5, 0.9, 0.5] + season @ [0.3, -0.2]
    sales += 0.004 * week + rng.normal(0, 0.2, 130)
    with pm.Model(coords={"channel": ["tv", "search", "social"]}) as model:
        decay = pm.Beta("decay", 1, 3, dims="channel")
        saturation = pm.Gamma("saturation", 3, 1, dims="channel")
        effect = pm.HalfNormal("effect", 2, dims="channel")
        base = pm.Normal("base", 0, 5)
        trend = pm.Normal("trend", 0, 1)
        fourier = pm.Laplace("fourier", 0, 1, shape=2)
        sigma = pm.HalfNormal("sigma", 1)
        carried = (lagged * decay**lags).sum(0)
        response = (1 - pt.exp(-saturation * carried)) / (1 + pt.exp(-saturation * carried))
        mu = base + trend * week / 130 + season @ fourier + response @ effect
        pm.Normal("sales", mu, sigma, observed=sales)
    return model


def confirmatory_factor():
    """One latent trait behind five test scores, with the first loading fixed at one."""
    rng = np.random.default_rng(119)
    signal = np.outer(rng.normal(0, 0.9, 150), [1, 0.8, 1.2, 0.6, 0.9])
    scores = rng.normal(signal + np.array([4, 5, 3.5, 4.5, 4]), [0.6, 0.7, 0.5, 0.8, 0.6])
    with pm.Model() as model:
        free_loadings = pm.LogNormal("free_loadings", 0, 0.5, shape=4)
        loadings = pt.concatenate([pt.ones(1), free_loadings])
        trait_sd = pm.HalfNormal("trait_sd", 2)
        trait = pm.Normal("trait", 0, trait_sd, shape=150)
        intercepts = pm.Normal("intercepts", 4, 3, shape=5)
        noise = pm.InverseGamma("noise", 3, 2, shape=5)
        pm.Normal("scores", intercepts + trait[:, None] * loadings, noise, observed=scores)
    return model


def horseshoe_regression():
    """Sparse regression on 25 correlated predictors under a regularised horseshoe."""
    rng = np.random.default_rng(120)
    x = rng.normal(size=(100, 25)) + 0.5 * rng.normal(size=(100, 1))
    y = 1 + x[:, :4] @ [2, -1.5, 1, 0.5] + rng.normal(size=100)
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma", 2.5)
        tau = pm.HalfStudentT("tau", nu=2, sigma=4 / 21 * sigma / 10)
        local = pm.HalfStudentT("local", nu=5, sigma=1, shape=25)
        slab = pm.InverseGamma("slab", 2, 4)
        z = pm.Normal("z", 0, 1, shape=25)
        shrunk = local * pt.sqrt(slab / (slab + tau**2 * local**2))
        beta = pm.Deterministic("beta", z * tau * shrunk)
        intercept = pm.Normal("intercept", 0, 10)
        pm.Normal("y", intercept + pt.dot(x, beta), sigma, observed=y)
    return model


MODELS = {
    build.__name__: build
    for build in (
        robust_regression,
        correlated_slopes,
        league_scores,
        stochastic_volatility,
        switchpoint,
        normal_mixture,
        marginal_gp,
        latent_gp,
        flowering_spline,
        piecewise_hazard,
        censored_assay,
        autoregression,
        exponential_smoothing,
        disease_map,
        ordinal_ratings,
        imputed_covariate,
        forest_composition,
        media_mix,
        confirmatory_factor,
        horseshoe_regression,
    )
}
TWINS = {"switchpoint": switchpoint_twin}
