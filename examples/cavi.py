"""CAVI for the Normal model: every start's ELBO, and how far the fit is from the posterior."""

import sys
from pathlib import Path

from truedraw import compare, models, samplers

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
out.mkdir(parents=True, exist_ok=True)
model = models.Normal(models.Normal.example(), mu0=0, a0=2, b0=2)
fit = samplers.cavi(model, starts=5, rng=1)
print(f"ELBO {fit.elbo[-1]:.6f}, below the log evidence {model.exact().log_evidence:.6f}\n")

report = compare.side_by_side(model, {"cavi": fit}, reference="exact")
print(report)
report.plot("elbo").savefig(out / "elbo.png")
