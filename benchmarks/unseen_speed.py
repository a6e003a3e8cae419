"""The derived sampler beside nutpie on the models of unseen.py, timed as derived.py times them.

    python benchmarks/unseen_speed.py [NAME...]

A model counts if it has no discrete variable, and nutpie's chains mix and agree with ours.
"""

import sys
import warnings

import derived
import unseen
from derived_models import Case
from scipy import stats

from truedraw import samplers

HIGHEST_RHAT = 1.05


def ratio_on(name):
    """Of effective draws a CPU second, or None if the model does not count."""
    model = unseen.build(unseen.MODELS[name])
    if model.discrete_value_vars:
        return None
    unseen.simplify_labels(model)
    case = Case(model, None, {}, {})
    runs = derived.ours(case), derived.nutpie(case)
    moves = unseen.varies(runs[1][1])  # unlike a correlation matrix's diagonal
    ours, theirs = ((seconds, draws[..., moves]) for seconds, draws in runs)
    rates = derived.rate(ours), derived.rate(theirs)
    print(f"{name:<24} {rates[0]:>10,.0f} {rates[1]:>10,.0f}", end="  ")
    if unseen.mixing({name: theirs[1]})[0] > HIGHEST_RHAT:
        print("nutpie has not mixed", flush=True)
    elif not derived.agree(ours[1], theirs[1]):
        print("their draws disagree", flush=True)
    else:
        print(f"{rates[0] / rates[1]:.1f}", flush=True)
        return rates[0] / rates[1]
    return None


if __name__ == "__main__":
    warnings.simplefilter("ignore", samplers.ConvergenceWarning)  # of the short trial runs
    ratios = list(filter(None, map(ratio_on, sys.argv[1:] or unseen.MODELS)))
    print(
        f"Over {len(ratios)} models: geometric mean {stats.gmean(ratios):.1f}, "
        f"least {min(ratios):.1f}, and {sum(ratio < 2 for ratio in ratios)} below 2"
    )
