"""The Normal model by Gibbs and Metropolis–Hastings from far-flung starts, beside PyMC."""

import sys
from pathlib import Path

from truedraw import compare, models, samplers

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
model = models.Normal(models.Normal.example())
starts = [{"mu": -20, "sigma2": 0.1}, {"mu": 30, "sigma2": 100}]
run = {"chains": 2, "init": starts, "rng": 1}
fits = {
    "gibbs": samplers.gibbs(model, draws=5000, tune=200, **run),
    "adaptive": samplers.metropolis(model, draws=5000, **run),
    "gamma": samplers.metropolis(model, "gamma-normal", draws=100_000, tune=5000, **run),
}
report = compare.side_by_side(model, fits, rng=1)
print(report)
report.save(out / "normal.html")
