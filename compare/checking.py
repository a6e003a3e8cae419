"""A verdict on anyone's draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from truedraw import samplers
from truedraw.models import Model, checks
from truedraw.models.aliases import Seed, Values
from truedraw.models.bare import BareDensity
from truedraw.models.wrapping import as_model, is_model
from truedraw.samplers.interfaces import Target
from truedraw.samplers.runtime.mixing import unwarned

from .draws.fits import prepare
from .draws.forms import DrawSource, as_tree, layout_in
from .draws.matching import match
from .draws.renaming import renamed
from .draws.weights import changes_meaning
from .evidence.binning import seed_from
from .judging import Candidate, judge_twice_if_need_be, paths_in
from .references import kinds
from .references.kinds import SampledReference
from .reports.report import Report
from .verdicts.approximations import Limits
from .verdicts.sensitivity import needed_ess
from .verdicts.settings import Settings
from .verdicts.vetting import ReferenceSet

GROSS_SHIFT = 1.0  # in sds: no approximation that is off by more is of any use
MOST_REFERENCE_ESS = 40_000
TARGET_DRAWS = 20_000  # a chain


def check(
    draws: DrawSource,
    reference: Any,
    *,
    alpha: float = 0.001,
    tolerance: float = 0.2,
    prob: float = 0.9,
    warmup: int | None = None,
    rename: Mapping[str, str] | None = None,
    var_names: Sequence[str] | None = None,
    quantities: Mapping[str, Callable[[Values], Any]] | None = None,
    log_weights: Any = None,
    approximate: bool = False,
    max_error: float | None = None,
    rng: Seed = None,
) -> Report:
    """Do these draws represent the reference? The result's `verdict` says.

    `draws` is a DataTree, a dict of (chain, draw, ...) arrays, a DataFrame or paths. `reference`
    is a built-in model, a `pm.Model`, a log density as `metropolis` takes it, other draws, or a
    SciPy distribution (or a dict of independent ones). Right draws are told "differs" at most
    `alpha` of the time, and "agrees" only if a shift of `tolerance` sds would be found nine times
    in ten.

    Leftover warm-up is looked for unless `warmup` gives its length. `rename` maps the draws' names
    to the reference's, with "V1:V4" for a run of columns that make a vector, and `var_names`
    limits the comparison. `log_weights` is an array, the name of a column, or False to ignore a
    column that looks like weights. `rng` seeds PyMC where it must run; by default the draws decide
    the seed, so that a verdict repeats.

    `quantities` are functions of one draw, given as a dict, to compare beside the variables.

    `approximate` draws get their errors in location (sds) and spread (a fraction). They pass if
    both are within `max_error`, or without it if the location is within one sd.

    >>> import numpy as np
    >>> from scipy import stats
    >>> x = np.random.default_rng(1).gamma(3.0, size=(4, 2000))
    >>> check({"x": x}, stats.gamma(3)).verdict, check({"x": x}, stats.gamma(4)).verdict
    ('agrees', 'differs')
    """
    settings, inputs = Settings(alpha, tolerance, prob), paths_in(draws, reference)
    if rename is not None and not isinstance(rename, Mapping):
        raise TypeError(f"rename must be a dict from old names to new; got {rename!r}")
    limits = Limits(GROSS_SHIFT)
    if max_error is not None:
        limits = Limits(*[checks.positive("max_error", max_error)] * 2)
    chosen = [var_names] if isinstance(var_names, str) else list(var_names or [])

    other: xr.DataTree | None = None
    if isinstance(reference, Target):  # whose density is over coordinates that only it knows
        with unwarned():
            reference = samplers.metropolis(
                reference, draws=TARGET_DRAWS, rng=0 if rng is None else rng
            )
    if is_model(reference):
        references = ReferenceSet.for_model(as_model(reference))
    elif kinds.is_distribution(reference):
        exact = kinds.from_distribution(reference, "x")
        if not isinstance(reference, Mapping) and not hasattr(draws, "factors"):
            # A bare distribution has no name to match, so it takes that of a lone variable.
            draws = as_tree(draws, exact.exact.layout.shapes)
            if len(lone := chosen or _variables(draws, rename or {}, log_weights)) == 1:
                exact = kinds.from_distribution(reference, lone[0])
        references = ReferenceSet(exact.exact.layout, "a SciPy distribution")
        references.admit(exact)
    elif callable(reference) and not isinstance(reference, type):
        draws = draws.draw(rng=0) if hasattr(draws, "factors") else as_tree(draws)
        names = _variables(draws, rename or {}, log_weights)
        references = ReferenceSet.for_model(_bare_density(reference, draws, names, rename))
    else:
        other = _other_draws(reference)
        layout = layout_in(other["posterior"].to_dataset())
        layout = layout.only(_variables(other, {}, None))
        references = ReferenceSet(layout, "other draws")
    references.restrict(chosen, quantities)
    if other is not None:
        fit = prepare(
            other,
            references.layout,
            prob,
            known=references.known,
            convert=references.with_quantities,
        )
        references.notes += [f"reference: {note}" for note in (*fit.caveats, *fit.notes)]
        sampled = SampledReference(fit, "reference", kinds.OTHER_DRAWS)
        references.admit(sampled, sampled.problems())

    options = {"warmup": warmup, "rename": rename, "log_weights": log_weights}
    approximate = approximate or max_error is not None
    candidate = Candidate.of(draws, references, prob, approximate=approximate, **options)
    values = candidate.fit.draws.values
    if other is not None and np.array_equal(fit.draws.values, values):
        references.distrust(sampled, "they are the very draws being checked")
    generator = checks.generator(seed_from(values) if rng is None else rng)
    if references.model and not references.shown:
        # A reference twice as precise as the draws costs them little of their power.
        least = 2 * needed_ess(references.layout.size, alpha, tolerance)
        ess = float(np.clip(2 * candidate.fit.ess, least, max(least, MOST_REFERENCE_ESS)))
        references.admit_sampled(ess, settings, generator, candidate.fit)
    return judge_twice_if_need_be(
        references, candidate.fit, generator, {"draws": candidate}, settings, {}, inputs, limits
    )


def _bare_density(
    function: Any, draws: xr.DataTree, names: list[str], rename: Mapping[str, str] | None
) -> Model:
    """The draws tell the variables' names and shapes, and which of them are whole numbers."""
    posterior = xr.Dataset(renamed(draws["posterior"].to_dataset(), rename or {}))
    found = match(posterior, layout_in(posterior).only(names))[0]
    whole = frozenset(name for name, x in found.variables().items() if (x == np.rint(x)).all())
    rows = found.values.reshape(len(found.values), -1).T
    return BareDensity.fitting(
        function, replace(found.layout, integers=whole), rows[:: -max(1, len(rows) // 50)]
    )


def _other_draws(reference: Any) -> xr.DataTree:
    try:
        return as_tree(reference)
    except TypeError:
        raise TypeError(
            "reference must be a model, a pm.Model, a log density, draws or a SciPy distribution; "
            f"got {type(reference).__name__}"
        ) from None


def _variables(draws: xr.DataTree, rename: Mapping[str, str], log_weights: Any) -> list[str]:
    """The names in the posterior that are not weights or flags, unless there are no others."""
    posterior = renamed(draws["posterior"].to_dataset(), rename)
    names = list(posterior)
    scalars = {x for x in names if posterior[x].ndim <= 2} - set(rename.values())
    kept = [
        x for x in names if x not in scalars or not (changes_meaning(x) or x == str(log_weights))
    ]
    return kept or names


def assert_agrees(draws: DrawSource, reference: Any, **options: Any) -> Report:
    """`check` as one line of a test: any verdict but "agrees" raises AssertionError."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = check(draws, reference, **options)
    if report.verdict != "agrees":
        raise AssertionError(f"the verdict is {report.verdict!r}\n\n{report}")
    return report
