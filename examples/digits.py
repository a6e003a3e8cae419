"""Handwritten digits by a Dirichlet–multinomial, and a check of its 640-parameter Gibbs sampler."""

import sys
from pathlib import Path

from sklearn.datasets import load_digits

from truedraw import compare, models, samplers

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
counts, labels = load_digits(return_X_y=True)
model = models.DirichletMultinomial(counts[:1200], labels[:1200])
result = compare.classify(model, counts[1200:], labels[1200:])
print(result, end="\n\n")
result.save(out / "digits.html")
print(compare.check(samplers.gibbs(model, draws=2000, rng=1), model))
