"""Every fit side by side in ArviZ: its forest, density, trace and predictive plots."""

import sys
from pathlib import Path

import arviz as az

from truedraw import compare, models

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
out.mkdir(parents=True, exist_ok=True)
model = models.Normal(models.Normal.example(), mu0=0, a0=2, b0=2)
report = compare.side_by_side(model, rng=1)
fits = report.fits  # all in one shape, which ArviZ needs; `whole_fits` has every draw
print(f"{', '.join(fits)}: {dict(fits['pymc'].posterior.sizes)}")

forest = az.plot_forest(fits, combined=True, backend="matplotlib")
densities = az.plot_dist(fits, backend="matplotlib")
for plot in forest, densities:
    plot.add_legend("model")
replicated = model.posterior_predictive(fits["gibbs"], rng=1)
plots = {
    "forest": forest,
    "densities": densities,
    "trace": az.plot_trace(report.whole_fits["metropolis"], backend="matplotlib"),
    "predictive": az.plot_ppc_dist(replicated, backend="matplotlib"),
}
for name, plot in plots.items():
    plot.savefig(out / f"arviz_{name}.png", bbox_inches="tight")
