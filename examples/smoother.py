"""One sweep, four uses: Gauss–Seidel, over-relaxation, Gibbs, and a CAVI that is far too sure."""

import sys
from pathlib import Path

from truedraw import compare, models, samplers

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
out.mkdir(parents=True, exist_ok=True)
model = models.Smoother(models.Smoother.example(), lam=1000)
for omega in 1, 1.8, None:
    solution = samplers.gauss_seidel(model, omega=omega)
    error = abs(solution.theta - model.solve()).max()
    print(f"omega {solution.omega:.2f}: {solution.sweeps:,} sweeps, error {error:.1e}")
compare.plot_curve(model, lams=[10, 1000, 1e7]).savefig(out / "smoother_curve.png")

coarse = models.Smoother(model.y[::10], lam=10, sigma=0.05)
report = compare.side_by_side(coarse, reference="exact", rng=1)
print(f"\n{report}")
report.save(out / "smoother.html")
