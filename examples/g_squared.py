"""The g² model: against its closed form with the shape known, and against PyMC without."""

import sys
from pathlib import Path

from truedraw import compare, models

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
y = models.g2(a=3, theta=0.5).rvs(40, random_state=1)
for name, a in ("known", 3), ("unknown", None):
    report = compare.side_by_side(models.G2(y, a=a), reference="exact" if a else "pymc", rng=1)
    print(report, end="\n\n")
    report.save(out / f"g2_shape_{name}.html")
