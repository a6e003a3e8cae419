"""False alarms, power and named causes, beside three everyday checks.

Usage: python benchmarks/verdicts.py [RUNS]. RUNS is the number for each sampler (200).
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
import zoo
from scipy import stats

from truedraw import compare

ALPHAS = 0.05, 0.01, 0.001
GROUPS = {"right": zoo.RIGHT, "short": zoo.SHORT, "poor": zoo.POOR, "wrong": zoo.WRONG}
EVERYDAY = ["R-hat", "KS", "3 MCSE"]


def everyday_alarms(report):
    """R-hat above 1.01, a KS test at 1% (corrected for the parameters), a mean 3 MCSE off."""
    own, base = (report.table.xs(name, level="fit") for name in ("draws", report.base))
    result, draws = report.results[report.base], report.results["draws"].fit.draws
    values = draws.values.reshape(len(own), -1)
    if result.fit:
        others = result.fit.draws.values.reshape(len(own), -1)
        p = stats.ks_2samp(values, others, axis=1, method="asymp").pvalue
    elif result.laws:
        levels = {name: result.laws[name].cdf(x) for name, x in draws.variables().items()}
        uniforms = draws.layout.join(levels).reshape(-1, len(own))
        p = stats.ks_1samp(uniforms, stats.uniform.cdf, method="asymp").pvalue
    else:  # the multivariate Normals here have standard marginals
        p = stats.ks_1samp(values, stats.norm.cdf, axis=1, method="asymp").pvalue
    error = np.hypot(own["mcse"], base["mcse"].fillna(0))
    far = (own["mean"] - base["mean"]).abs() > 3 * error
    return (own["r_hat"] > 1.01).any(), p.min() < 0.01 / len(own), far.any()


def run_case(group, name, runs):
    case, rows = GROUPS[group][name], []
    for run in range(runs):
        draws, reference = case.run(np.random.default_rng([run, *name.encode()]))
        report = compare.check(draws, reference, alpha=0.01)
        verdicts = {0.01: report.verdict}
        # A verdict at another alpha can be "differs" only if some p-value is below that alpha.
        smallest = report.evidence["p"].min()
        for alpha in 0.05, 0.001:
            rerun = group != "wrong" and (smallest < alpha or alpha == 0.001)
            verdicts[alpha] = compare.check(draws, reference, alpha=alpha).verdict if rerun else ""
        named = bool(
            {x for c in report.causes[:3] for x in (c.fault, *c.alternatives)} & set(case.causes)
        )
        row = {"group": group, "sampler": name, "ESS": report.results["draws"].fit.ess}
        row |= {f"differs {alpha}": verdicts[alpha] == "differs" for alpha in ALPHAS}
        row |= {"agrees": verdicts[0.001] == "agrees", "named": named}
        # Copied chains are not wrong in distribution, so their catch is the refusal and its reason.
        row["caught"] = named if case.causes == ("one-seed",) else report.verdict == "differs"
        rows.append(row | dict(zip(EVERYDAY, everyday_alarms(report), strict=True)))
    return pd.DataFrame(rows)


def show(results, columns):
    table = results.groupby("sampler", sort=False)[["ESS", *columns]].mean()
    table.loc[f"all {len(results):,} runs"] = results[["ESS", *columns]].mean()
    formats = dict.fromkeys(columns, "{:.1%}".format) | {"ESS": "{:.0f}".format}
    print(table.to_string(formatters=formats), "\n", flush=True)


def main(runs):
    alarms, groups = [f"differs {alpha}" for alpha in ALPHAS], []
    with ProcessPoolExecutor() as pool:
        jobs = {g: [pool.submit(run_case, g, name, runs) for name in GROUPS[g]] for g in GROUPS}
        for group, futures in jobs.items():
            groups.append(pd.concat(future.result() for future in futures))
            if group == "wrong":
                print("WRONG samplers at alpha = 0.01: caught, and the cause among the first three")
                show(groups[-1], ["caught", "named", *EVERYDAY])
            else:
                print(f"{group.upper()} samplers: false alarms, and 'agrees' at the default alpha")
                show(groups[-1], [*alarms, "agrees", *EVERYDAY])
    results = pd.concat(groups)
    right = results[results["group"].isin(["right", "short"])]
    for alpha, column in zip(ALPHAS, alarms, strict=True):
        count = int(right[column].sum())
        p = stats.binomtest(count, len(right), alpha, alternative="greater").pvalue
        print(f"alpha {alpha}: {count} false alarms in {len(right):,} runs; binomial p = {p:.2g}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
