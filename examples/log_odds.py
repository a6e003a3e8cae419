"""A flat prior on a proportion is logistic on its log-odds, and means do not transform."""

import sys
from pathlib import Path

from scipy import stats

from truedraw import compare, models

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
model = models.LogOdds(successes=7, trials=10)
gamma = model.draw_prior(20_000, rng=1).prior["gamma"]
print(f"The induced prior against the logistic: {compare.check(gamma, stats.logistic()).verdict}\n")

report = compare.side_by_side(model, reference="exact", prob=0.95, rng=1)
print(report)
report.save(out / "log_odds.html")
