"""A verdict on anyone's draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from truedraw.models import checks
from truedraw.models.aliases import Seed
from truedraw.models.wrapping import as_model, is_model

from .draws.fits import prepare
from .draws.forms import DrawSource, as_tree, layout_in
from .evidence.binning import seed_from
from .judging import Candidate, judge_fits, paths_in
from .references import kinds
from .references.kinds import SampledReference
from .reports.report import Report
from .verdicts.judge import needed_ess
from .verdicts.settings import Settings
from .verdicts.vetting import ReferenceSet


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
    rng: Seed = None,
) -> Report:
    """Do these draws represent the reference? The result's `verdict` says.

    `draws` is a DataTree, a dict of (chain, draw, ...) arrays, a DataFrame or paths. `reference`
    is a built-in model, a `pm.Model`, other draws, or a SciPy distribution (or a dict of
    independent ones). Right draws are told "differs" at most `alpha` of the time, and "agrees"
    only if a shift of `tolerance` sds would be found nine times in ten.

    Leftover warm-up is looked for unless `warmup` gives its length. `rename` maps the draws' names
    to the reference's, and `var_names` limits the comparison. `rng` seeds PyMC where it must run;
    by default the draws decide the seed, so that a verdict repeats.

    >>> import numpy as np
    >>> from scipy import stats
    >>> x = np.random.default_rng(1).gamma(3.0, size=(4, 2000))
    >>> check({"x": x}, stats.gamma(3)).verdict, check({"x": x}, stats.gamma(4)).verdict
    ('agrees', 'differs')
    """
    settings, inputs = Settings(alpha, tolerance, prob), paths_in(draws, reference)
    if rename is not None and not isinstance(rename, Mapping):
        raise TypeError(f"rename must be a dict from old names to new; got {rename!r}")
    needs_pymc = False
    if is_model(reference):
        reference = as_model(reference)
        reference_set = ReferenceSet.for_model(reference)
        if exact := kinds.closed_form(reference):
            reference_set.admit(exact)
        needs_pymc = not exact
    elif kinds.is_distribution(reference):
        exact = kinds.from_distribution(reference, "x")
        if not isinstance(reference, Mapping) and not hasattr(draws, "factors"):
            # A bare distribution has no name to match, so it takes that of a lone variable.
            draws = as_tree(draws, exact.exact.layout.shapes)
            names = [(rename or {}).get(str(n), str(n)) for n in draws["posterior"].data_vars]
            if len(lone := _names(var_names) or names) == 1:
                exact = kinds.from_distribution(reference, lone[0])
        reference_set = ReferenceSet(exact.exact.layout, "a SciPy distribution")
        reference_set.admit(exact)
    else:
        try:
            tree = as_tree(reference)
        except TypeError:
            raise TypeError(
                "reference must be a model, a pm.Model, draws or a SciPy distribution; "
                f"got {type(reference).__name__}"
            ) from None
        reference_set = ReferenceSet(layout_in(tree["posterior"].to_dataset()), "other draws")
    if chosen := _names(var_names):
        if unknown := [name for name in chosen if name not in reference_set.layout.shapes]:
            raise ValueError(
                f"the reference has no {unknown[0]}; "
                f"it has {', '.join(reference_set.layout.shapes)}"
            )
        reference_set.layout, reference_set.optional = (
            reference_set.layout.only(dict.fromkeys(chosen)),
            (),
        )

    candidate = Candidate.of(draws, reference_set, prob, warmup=warmup, rename=rename)
    if needs_pymc:
        seed = seed_from(candidate.fit.draws.values) if rng is None else rng
        # A reference twice as precise as the draws costs them little of their power.
        least = 2 * needed_ess(reference_set.layout.size, alpha, tolerance)
        ess = float(np.clip(2 * candidate.fit.ess, least, max(least, 40_000)))
        reference_set.admit_pymc(
            reference, ess, settings, checks.generator(seed), candidate.fit.draws
        )
    elif not reference_set.shown:
        fit = prepare(tree, reference_set.layout, prob)
        reference_set.notes += [f"reference: {note}" for note in fit.notes]
        other = SampledReference(fit, "reference", "the other draws")
        same = np.array_equal(fit.draws.values, candidate.fit.draws.values)
        reference_set.admit(
            other, ["they are the very draws being checked"] if same else other.problems()
        )
    return judge_fits(reference_set, {"draws": candidate}, settings, {}, inputs)


def _names(var_names: Sequence[str] | None) -> list[str]:
    return [var_names] if isinstance(var_names, str) else list(var_names or [])


def assert_agrees(draws: DrawSource, reference: Any, **options: Any) -> Report:
    """`check` as one line of a test: any verdict but "agrees" raises AssertionError."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = check(draws, reference, **options)
    if report.verdict != "agrees":
        raise AssertionError(f"the verdict is {report.verdict!r}\n\n{report}")
    return report
