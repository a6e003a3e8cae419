"""Control variates for an integral, and importance sampling for a rare event."""

import sys
from pathlib import Path

import numpy as np
from scipy import integrate, stats

from truedraw import compare, samplers

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
out.mkdir(parents=True, exist_ok=True)


def f(x):
    return np.exp(-x) / (1 + x**2)


exact = integrate.quad(f, 0, 1)[0]
results = {"plain": samplers.integrate(f, (0, 1), rng=1)}
for name, control in {
    "1 - x": (lambda x: 1 - x, 0.5),
    "1 - 0.9x": (lambda x: 1 - 0.9 * x, 0.55),
}.items():
    results[f"{name}, fixed"] = samplers.integrate(
        f, (0, 1), controls=control, coefficients=1, rng=1
    )
    results[f"{name}, fitted"] = samplers.integrate(f, (0, 1), controls=control, rng=1)
print(f"The integral of exp(-x) / (1 + x²) over (0, 1) is {exact:.6f}.")
for name, result in results.items():
    print(f"  {name:18}{result}")
print("A fitted coefficient undoes any rescaling of a control, so the two lines then tie.")
compare.plot_convergence(results, exact).savefig(out / "control_variates.png")


def beyond(x):
    return x > 4.5


normal = stats.norm()
results = {"plain": samplers.integrate(beyond, normal, rng=1)}
for rate in 1, 4.5:
    proposal = stats.expon(4.5, 1 / rate)
    results[f"4.5 + Exp({rate})"] = samplers.importance(beyond, normal, proposal, rng=1)
print(f"\nP(Z > 4.5) is {normal.sf(4.5):.6e}.")
for name, result in results.items():
    print(f"  {name:18}{result}".replace("\n", "\n" + 20 * " "))
compare.plot_convergence(results, normal.sf(4.5)).savefig(out / "importance_sampling.png")
