"""Metropolis–Hastings for the Rayleigh, by a chi-square proposal and by three random walks."""

import sys
from pathlib import Path

from truedraw import compare, models, samplers

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
out.mkdir(parents=True, exist_ok=True)
model = models.Rayleigh(sigma=4)
fits = {"chi-square": samplers.metropolis(model, "chi-square", draws=10_000, rng=1)}
for step in 0.1, 6, 300:  # too short, about right and too long; two of them bring a warning
    fits[f"step {step}"] = samplers.metropolis(model, "random-walk", step=step, draws=10_000, rng=1)
print(compare.side_by_side(model, fits, reference="exact"))
compare.plot_step_sizes(model, steps=[0.1, 6, 300]).savefig(out / "rayleigh_qq.png")
