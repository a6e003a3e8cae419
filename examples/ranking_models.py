"""Normal against g² on the same positive data, by leave-one-out and by exact evidence."""

import sys
from pathlib import Path

import arviz as az

from truedraw import compare, models, samplers

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
out.mkdir(parents=True, exist_ok=True)
y = models.g2(a=0.6, theta=0.5).rvs(150, random_state=1)
candidates = {
    "normal": models.Normal(y, mu0=1, a0=2, b0=2),
    "g2, a = 2": models.G2(y, a=2),
    "g2, a unknown": models.G2(y, a=None),
}
fits = {
    name: model.with_log_likelihood(samplers.metropolis(model, rng=1))
    for name, model in candidates.items()
}
table = compare.rank_models(fits)
print(table[["rank", "elpd", "elpd_diff", "dse", "log_evidence"]].round(1))
plot = az.plot_compare(table, backend="matplotlib", figure_kwargs={"figsize": (7, 3)})
plot.savefig(out / "ranking.png", bbox_inches="tight")
