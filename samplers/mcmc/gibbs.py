"""The Gibbs engine."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from truedraw.models import as_model, checks
from truedraw.models.aliases import Array, Seed

from .. import registry
from ..interfaces import Conditionals, Course, Request, names_in, update_label
from ..runtime import starts
from ..runtime.chains import check_size, posterior_values, run_chains, usable_cores
from ..runtime.compiled import all_jitted
from ..runtime.mixing import assess, warn_of
from ..sweeping import SweepChain, whole_sweep
from . import user_functions


def conditionals(model: Any) -> Conditionals:
    """The named updates that `gibbs` runs on a model, each of which can be run alone.

    >>> from truedraw.models import Normal
    >>> sampler, rng = conditionals(Normal([1, 2, 6])), np.random.default_rng(1)
    >>> list(sampler.updates), float(sampler.run("mu", rng, {"mu": 0, "sigma2": 4})["sigma2"])
    (['mu', 'sigma2'], 4.0)
    """
    sampler: Conditionals = registry.algebra(as_model(model), "gibbs")
    return sampler


def gibbs(
    model: Any,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    thin: int | None = None,
    init: starts.Init = None,
    rng: Seed = None,
    cores: int | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """Draw each variable in turn from its full conditional.

    `model` is a `pm.Model`, whose updates are worked out as `derive` shows them; a built-in model;
    or a dict from each variable's name to a function
    `conditional(rng, state)` that returns its new value given the others in `state`. A tuple of
    names updates a block. The dict form needs `init`, and runs compiled if every function is
    jitted. `tune` draws (1000, or the model's own: 400 for a `pm.Model`) go to `warmup_posterior`.
    `thin` sweeps make a draw; for a `pm.Model`, by default, as many as it needs to mix. A
    `ConvergenceWarning` says when R-hat or ESS shows that the draws are not to be used.

    >>> rho, sd = 0.6, 0.8
    >>> fit = gibbs(
    ...     {"a": lambda rng, s: rng.normal(rho * s["b"], sd),
    ...      "b": lambda rng, s: rng.normal(rho * s["a"], sd)},
    ...     init={"b": 0.0}, draws=500, rng=1)
    >>> fit.posterior["a"].shape
    (4, 500)
    """
    if isinstance(model, Mapping):
        sampler = user_functions.conditionals(model, starts.per_chain(init, chains)[0])
    elif isinstance(model, Conditionals):
        sampler = model
    else:
        model = registry.model_for("gibbs", model, "a dict of conditionals")
        sampler = conditionals(model)
    layout, given = sampler.layout, starts.per_chain(init, chains, sampler.layout)
    if thin is None and sampler.thin > 1:
        thin = sampler.thin
    rng = secrets.randbits(128) if rng is None else rng  # one seed serves every stage of the run
    request = Request(
        checks.generator(rng),
        given,
        checks.whole("draws", draws),
        sampler.tune if tune is None else checks.whole("tune", tune, 0),
        None if thin is None else checks.whole("thin", thin),
        usable_cores(cores if cores is not None or all_jitted(whole_sweep(sampler)) else 1),
    )
    check_size(len(given), request.tune + request.draws, layout)
    guide = sampler.guide if sampler.whole else None  # without that, its updates may be a user's
    course = guide(request) if guide else Course(sampler, request, request.thin or 1)
    # A user's own update may hold a variable fixed on purpose, and a derived one never does.
    must_move = {name for key in sampler.updates for name in names_in(key) if guide}
    while True:
        fit, data = _run(course, rng, model, progressbar)
        values = posterior_values(fit, layout)
        mixing = assess(values, must_move - layout.integers)
        course.seconds = fit["posterior"].attrs["sampling_time"]
        if (better := course.revised(values, data, mixing)) is None:
            break
        course = better
    if course.doubts:  # unlike poor mixing, these cannot be read from the draws
        fit["posterior"].attrs["doubts"] = "; ".join(course.doubts)
    warn_of([*course.doubts, *mixing.problems(layout)])
    if sampler.proposed and course.thin == 1 and draws > 1:
        moves = values[sampler.proposed]
        fit["posterior"].attrs["acceptance_rate"] = float(np.mean(moves[:, 1:] != moves[:, :-1]))
    return fit


def _run(
    course: Course, rng: Seed, model: object, progressbar: bool
) -> tuple[xr.DataTree, list[Array]]:
    """The draws, and each chain's data as it left them."""
    sampler, request, data = course.sampler, course.request, list[Array]()

    def summarise(members: Sequence[SweepChain]) -> dict[str, Any]:
        data.extend(chain.data for chain in members)
        return {"thin": course.thin, "updates": ", ".join(map(update_label, sampler.updates))}

    with course.context():
        fit = run_chains(
            lambda rng, index: SweepChain(sampler, course.launch(rng, index), rng, course.thin),
            sampler.layout,
            name="gibbs",
            draws=request.draws,
            tune=request.tune,
            chains=len(request.given),
            rng=rng,
            cores=request.cores,
            progressbar=progressbar,
            model=model,
            summarise=summarise,
        )
    fit["posterior"].attrs["sampling_time"] += course.seconds
    return fit, data
