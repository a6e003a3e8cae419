import io

import numpy as np
import pytest
from scipy import stats

from truedraw import samplers
from truedraw.compare.reports.sampler_plots import plot_convergence, plot_envelope, plot_region


def rendered(fig):
    fig.savefig(io.BytesIO(), format="png")
    return fig.axes


@pytest.mark.parametrize(
    ("target", "proposal"), [(stats.norm(), stats.cauchy()), (stats.gamma(0.5), None)]
)
def test_the_envelope_covers_the_target(target, proposal):
    (ax,) = rendered(plot_envelope(target, proposal))
    (x, density), (_, cover) = (line.get_data() for line in ax.lines)
    bulk = (x > 1e-9) & (x < 5)
    assert density[bulk] == pytest.approx(target.pdf(x[bulk]))
    assert (cover[bulk] >= density[bulk] * (1 - 1e-9)).all()
    assert ax.get_ylim()[1] < 100


def test_the_region_has_half_the_densitys_area():
    (ax,) = rendered(plot_region(lambda x: -((x - 50) ** 2) / 2))
    v, u = ax.patches[0].get_xy().T
    assert abs(np.trapezoid(u, v)) == pytest.approx(np.sqrt(2 * np.pi) / 2, rel=1e-3)
    assert "73.06%" in ax.get_title()


def test_convergence_ends_at_each_estimate():
    results = {
        "common": samplers.integrate(lambda x: x > 1, stats.norm(), rng=1),
        "never $seen$": samplers.integrate(lambda x: x > 9, stats.norm(), rng=1),
    }
    left, _ = rendered(plot_convergence(results, truth=0.16))
    ends = [line.get_ydata()[-1] for line in left.lines]
    assert ends == [results["common"].estimate, 0, 0.16]
    assert "unreliable" in left.lines[1].get_label()
    assert len(rendered(plot_convergence(results["never $seen$"]))) == 2
    with pytest.raises(TypeError, match="result of integrate"):
        plot_convergence({"a": 1.0})
