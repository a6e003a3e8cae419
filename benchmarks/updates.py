"""Which update is blamed, and why, for samplers of users' kinds of model.

Usage: python benchmarks/updates.py own_models|blind [RUNS] [WORD]. RUNS is the number for each
sampler (10), and only those whose name has WORD are run.

Each model's reference is made once, as `check` would make it, and judges all its wrong samplers.
Every run of a right sampler is a whole `check`, with a reference of its own.
"""

import importlib
import os
import sys
import warnings
from functools import lru_cache

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd

from truedraw import compare, models
from truedraw.compare.judging import Candidate, judge_fits
from truedraw.compare.verdicts.settings import Settings
from truedraw.compare.verdicts.vetting import ReferenceSet

SETTINGS = Settings(alpha=0.001, tolerance=0.2, prob=0.9)


@lru_cache(1)  # a model's samplers come together
def references_of(model):
    return ReferenceSet.for_model(models.as_model(model()))


def judged(case, rng):
    references = references_of(case.model)
    candidate = Candidate.of(case.sample(rng), references, SETTINGS.prob)
    if not references.shown and not references.notes:
        references.admit_sampled(8000, SETTINGS, rng, candidate.fit)
    return judge_fits(references, {"draws": candidate}, SETTINGS, {}, []).judgements["draws"]


def score(case, judgement):
    blamed = {name for name, verdict in judgement.updates.items() if verdict == "differs"}
    true = [bool({x.fault, *x.alternatives} & set(case.faults)) for x in judgement.causes]
    return {
        "caught": judgement.verdict == "differs",
        "culprit alone": bool(blamed) and blamed <= set(case.culprits),
        "innocent blamed": bool(blamed - set(case.culprits)),
        "first cause": any(true[:1]),
        "tested": any(cause.tested for cause in judgement.causes),
        "tested, false": any(
            x.tested and not ok for x, ok in zip(judgement.causes, true, strict=True)
        ),
    }


def show(rows):
    table = (frame := pd.DataFrame(rows)).groupby("sampler", sort=False).mean()
    table.loc[f"all {len(frame)} runs"] = frame.drop(columns="sampler").mean()
    print(table.to_string(float_format="{:.1%}".format), "\n", flush=True)


def main(collection, runs="10", word=""):
    cases, wrong, right = importlib.import_module(collection), [], []
    for name, case in cases.WRONG.items():
        for run in range(int(runs) * (word in name)):
            judgement = judged(case, np.random.default_rng([run, *name.encode()]))
            wrong.append({"sampler": name} | (found := score(case, judgement)))
            if not (found["culprit alone"] and found["first cause"]):
                print(name, *judgement.lines(), sep="\n    ", file=sys.stderr)
    show(wrong)
    for name, case in cases.RIGHT.items():
        for run in range(int(runs) * (word in name)):
            draws = case.sample(np.random.default_rng([run, *name.encode()]))
            judgement = compare.check(draws, case.model()).judgements["draws"]
            right.append(
                {"sampler": name} | {x: judgement.verdict == x for x in ("agrees", "differs")}
            )
            if judgement.verdict != "agrees":
                print(name, *judgement.lines(), sep="\n    ", file=sys.stderr)
    show(right)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
