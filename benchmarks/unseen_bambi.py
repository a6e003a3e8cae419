"""Twenty models built from Bambi formulas, on simulated data."""

import bambi as bmb
import numpy as np
import pandas as pd
from scipy.special import expit, softmax


def _built(formula, columns, **options):
    m = bmb.Model(formula, pd.DataFrame(columns), **options)
    m.build()
    return m.backend.model


def wage_equation():
    """Log wages on schooling, a raw quadratic in experience, sector and an interaction."""
    rng = np.random.default_rng(201)
    school, years = rng.integers(8, 21, 800), rng.uniform(0, 40, 800)
    female, sector = rng.binomial(1, 0.5, 800), rng.integers(0, 4, 800)
    mean = 1 + 0.08 * school + 0.04 * years - 0.0007 * years**2 - 0.15 * female + 0.05 * sector
    data = {"school": school, "years": years, "female": female, "sector": sector}
    data["log_wage"] = rng.normal(mean, 0.4)
    return _built("log_wage ~ school * female + years + I(years ** 2) + C(sector)", data)


def reaction_times():
    """A linear mixed model with an intercept and a slope over days for each subject."""
    rng = np.random.default_rng(202)
    subject, day = np.divmod(np.arange(200), 10)
    mean = rng.normal(250, 25, 20)[subject] + rng.normal(10, 6, 20)[subject] * day
    data = {"reaction": rng.normal(mean, 26), "day": day, "subject": subject}
    return _built("reaction ~ day + (day | subject)", data, categorical="subject")


def loan_default():
    """Logistic regression of a rare outcome on balances and incomes in currency units."""
    rng = np.random.default_rng(203)
    student = rng.binomial(1, 0.3, 2000)
    balance = rng.gamma(3.5, 230 + 40 * student)
    income = rng.normal(42000 - 22000 * student, 8000)
    default = rng.binomial(1, expit(-7 + 0.0035 * balance - 0.5 * student))
    data = {"default": default, "balance": balance, "income": income, "student": student}
    return _built("default ~ balance + income + student", data, family="bernoulli")


def survey_cells():
    """Binomial survey cells with intercepts for state, age and education, as in MRP."""
    rng = np.random.default_rng(204)
    state, age, school = np.indices((25, 4, 4)).reshape(3, -1)
    lean, asked = rng.normal(size=25), 1 + rng.poisson(rng.gamma(2, 4, 25)[state])
    eta = 0.4 * lean[state] + rng.normal(0, 0.3, 25)[state] + 0.2 * age - 0.25 * school
    data = {"state": state, "age": age, "school": school, "lean": lean[state], "asked": asked}
    data["yes"] = rng.binomial(asked, expit(eta))
    formula = "p(yes, asked) ~ lean + (1 | state) + (1 | age) + (1 | school)"
    return _built(formula, data, family="binomial", categorical=["state", "age", "school"])


def insurance_claims():
    """Poisson claim counts with an exposure offset and an intercept for each district."""
    rng = np.random.default_rng(205)
    district, car = rng.integers(0, 15, 400), rng.integers(0, 4, 400)
    age, exposure = rng.uniform(18, 80, 400), rng.gamma(2, 20, 400)
    rate = np.exp(-1.6 - 0.012 * age + 0.15 * car + rng.normal(0, 0.25, 15)[district])
    data = {"district": district, "car": car, "age": age, "exposure": exposure}
    data["claims"] = rng.poisson(exposure * rate)
    formula = "claims ~ age + car + offset(log(exposure)) + (1 | district)"
    return _built(formula, data, family="poisson", categorical=["district", "car"])


def school_absence():
    """Negative-binomial days absent with a programme-by-score interaction."""
    rng = np.random.default_rng(206)
    track, score = rng.integers(0, 3, 320), rng.uniform(1, 99, 320)
    mean = np.exp(2.6 - 0.55 * track - 0.006 * score)
    data = {"track": track, "score": score, "days": rng.negative_binomial(1.1, 1.1 / (1.1 + mean))}
    return _built("days ~ C(track) * scale(score)", data, family="negativebinomial")


def hospital_costs():
    """Gamma regression of costs with a log link."""
    rng = np.random.default_rng(207)
    age, stay = rng.normal(62, 14, 400), 1 + rng.poisson(4, 400)
    surgery = rng.binomial(1, 0.35, 400)
    mean = np.exp(6.8 + 0.008 * age + 0.7 * np.log(stay) + 0.6 * surgery)
    data = {"cost": rng.gamma(2.5, mean / 2.5), "age": age, "stay": stay, "surgery": surgery}
    return _built("cost ~ age + log(stay) + surgery", data, family="gamma", link="log")


def plant_cover():
    """Beta regression of ground cover with an intercept for each site."""
    rng = np.random.default_rng(208)
    site, grazed = np.repeat(np.arange(12), 15), rng.binomial(1, 0.5, 180)
    rain = rng.normal(650, 120, 180)
    mean = expit(-2 + 0.003 * rain - 0.6 * grazed + rng.normal(0, 0.4, 12)[site])
    data = {"site": site, "grazed": grazed, "rain": rain}
    data["cover"] = rng.beta(14 * mean, 14 * (1 - mean))
    return _built("cover ~ rain + grazed + (1 | site)", data, family="beta", categorical="site")


def nested_classrooms():
    """Student-t test scores of pupils in classes nested within schools."""
    rng = np.random.default_rng(209)
    room = np.repeat(np.arange(45), 10)
    pretest = rng.normal(50, 10, 450)
    mean = 20 + 0.65 * pretest + rng.normal(0, 4, 15)[room // 3] + rng.normal(0, 2.5, 45)[room]
    data = {"school": room // 3, "room": room % 3, "pretest": pretest}
    data["score"] = mean + 6 * rng.standard_t(5, 450)
    formula = "score ~ pretest + (1 | school) + (1 | school:room)"
    return _built(formula, data, family="t", categorical=["school", "room"])


def likert_responses():
    """Cumulative-probit model of a five-point response."""
    rng = np.random.default_rng(210)
    arm, age = rng.integers(0, 3, 300), rng.normal(45, 13, 300)
    level = np.digitize(rng.normal(0.35 * arm - 0.015 * (age - 45)), [-1, -0.2, 0.6, 1.4])
    answer = pd.Categorical.from_codes(level, list("abcde"), ordered=True)
    data = {"answer": answer, "arm": arm, "age": age}
    return _built("answer ~ C(arm) + scale(age)", data, family="cumulative", link="probit")


def travel_mode():
    """Multinomial-logit choice among four ways of getting to work."""
    rng = np.random.default_rng(211)
    distance, income = rng.gamma(2.5, 4, 400), rng.lognormal(3.7, 0.4, 400)
    slopes = np.array([[0, 0, 0], [-0.6, 0.15, -0.005], [-1.8, 0.17, 0.025], [-3, 0.25, 0.01]])
    chance = softmax(np.column_stack([np.ones(400), distance, income]) @ slopes.T, axis=1)
    mode = np.array(["bike", "bus", "car", "train"])[rng.multinomial(1, chance).argmax(1)]
    data = {"mode": mode, "distance": distance, "income": income}
    return _built("mode ~ distance + income", data, family="categorical")


def angler_catch():
    """Zero-inflated Poisson catches with predictors in both parts."""
    rng = np.random.default_rng(212)
    party, children = rng.integers(1, 5, 250), rng.poisson(0.7, 250)
    boat = rng.binomial(1, 0.5, 250)
    fished = rng.binomial(1, expit(1.2 - 1.1 * children))
    data = {"party": party, "children": children, "boat": boat}
    data["catch"] = fished * rng.poisson(np.exp(-0.5 + 0.55 * party + 0.5 * boat))
    formula = bmb.Formula("catch ~ party + boat", "psi ~ children")
    return _built(formula, data, family="zero_inflated_poisson")


def customer_spend():
    """Hurdle-lognormal spending, with many customers who buy nothing."""
    rng = np.random.default_rng(213)
    offer, tenure = rng.binomial(1, 0.5, 500), rng.uniform(0, 60, 500)
    bought = rng.binomial(1, expit(-0.6 + 0.5 * offer + 0.015 * tenure))
    spend = bought * rng.lognormal(3.2 + 0.1 * offer + 0.008 * tenure, 0.8)
    formula = bmb.Formula("spend ~ offer + tenure", "psi ~ offer + tenure")
    data = {"spend": spend, "offer": offer, "tenure": tenure}
    return _built(formula, data, family="hurdle_lognormal")


def growth_chart():
    """Location-scale regression with B-splines for both the mean and the spread."""
    rng = np.random.default_rng(214)
    age = rng.uniform(1, 18, 350)
    weight = rng.normal(8 + 60 * expit((age - 11.5) / 3), 1 + 0.45 * age)
    formula = bmb.Formula("weight ~ bs(age, df=7)", "sigma ~ bs(age, df=4)")
    return _built(formula, {"weight": weight, "age": age})


def daily_admissions():
    """Poisson daily counts with a spline in temperature, yearly harmonics and weekdays."""
    rng = np.random.default_rng(215)
    day = np.arange(730)
    sine, cosine = np.sin(2 * np.pi * day / 365), np.cos(2 * np.pi * day / 365)
    heat = rng.normal(12 - 9 * cosine, 3.5)
    mean = np.exp(3.2 + 0.1 * cosine + 0.0012 * (heat - 16) ** 2 - 0.15 * (day % 7 > 4))
    data = {"admitted": rng.poisson(mean), "heat": heat, "sine": sine, "cosine": cosine}
    data |= {"weekday": day % 7, "year": day / 365}
    formula = "admitted ~ bs(heat, df=5) + sine + cosine + year + C(weekday)"
    return _built(formula, data, family="poisson")


def crossed_accuracy():
    """Binary accuracy with crossed subject and item effects and by-subject slopes."""
    rng = np.random.default_rng(216)
    subject, item = np.divmod(np.arange(30 * 24), 24)
    primed = (subject + item) % 2 - 0.5
    eta = rng.normal(1, 0.8, 30)[subject] + rng.normal(0, 0.6, 24)[item]
    eta += rng.normal(0.6, 0.3, 30)[subject] * primed
    data = {"right": rng.binomial(1, expit(eta)), "primed": primed}
    data |= {"subject": subject, "item": item}
    formula = "right ~ primed + (primed | subject) + (1 | item)"
    return _built(formula, data, family="bernoulli", categorical=["subject", "item"])


def weibull_survival():
    """Accelerated-failure-time Weibull regression with right censoring."""
    rng = np.random.default_rng(217)
    drug, age = rng.binomial(1, 0.5, 220), rng.normal(60, 10, 220)
    event = rng.weibull(1.4, 220) * np.exp(3.2 + 0.45 * drug - 0.02 * (age - 60))
    end = rng.uniform(12, 60, 220)
    data = {"months": np.minimum(event, end), "status": np.where(event > end, "right", "none")}
    data |= {"drug": drug, "age": age}
    return _built("censored(months, status) ~ drug + age", data, family="weibull", link="log")


def upper_quantile():
    """Regression for the 90th percentile through an asymmetric Laplace likelihood."""
    rng = np.random.default_rng(218)
    income = rng.lognormal(6.8, 0.4, 240)
    food = 90 + 0.5 * income + rng.normal(0, 0.09 * income)
    data = {"food": food, "income": income}
    return _built("food ~ income", data, family="asymmetriclaplace", priors={"kappa": 3.0})


def litter_survival():
    """Beta-binomial survival of pups in litters across doses."""
    rng = np.random.default_rng(219)
    dose, born = np.repeat([0, 25, 50, 100, 150], 16), 4 + rng.poisson(7, 80)
    mean = expit(2.2 - 0.018 * dose)
    alive = rng.binomial(born, rng.beta(7 * mean, 7 * (1 - mean)))
    data = {"alive": alive, "born": born, "dose": dose}
    return _built("p(alive, born) ~ dose", data, family="beta_binomial")


def seizure_counts():
    """Repeated negative-binomial counts with centred patient intercepts."""
    rng = np.random.default_rng(220)
    patient, visit = np.divmod(np.arange(240), 4)
    before, drug = 3 + rng.negative_binomial(2, 0.07, 60)[patient], patient % 2
    eta = -1.2 + 0.95 * np.log(before) - 0.3 * drug - 0.05 * visit
    mean = np.exp(eta + rng.normal(0, 0.55, 60)[patient])
    data = {"patient": patient, "visit": visit, "before": before, "drug": drug}
    data["seizures"] = rng.negative_binomial(8, 8 / (8 + mean))
    formula = "seizures ~ log(before) * drug + visit + (1 | patient)"
    return _built(
        formula, data, family="negativebinomial", categorical="patient", noncentered=False
    )


MODELS = {
    build.__name__: build
    for build in (
        wage_equation,
        reaction_times,
        loan_default,
        survey_cells,
        insurance_claims,
        school_absence,
        hospital_costs,
        plant_cover,
        nested_classrooms,
        likert_responses,
        travel_mode,
        angler_catch,
        customer_spend,
        growth_chart,
        daily_admissions,
        crossed_accuracy,
        weibull_survival,
        upper_quantile,
        litter_survival,
        seizure_counts,
    )
}
