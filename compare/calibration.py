"""Simulation-based calibration: over many data sets, is the truth's rank uniform?"""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from truedraw.models import Layout, Model, checks, memory
from truedraw.models.aliases import Array, Seed
from truedraw.models.layout import tree
from truedraw.models.wrapping import as_model, is_model
from truedraw.samplers.runtime.progress import progress_bar

from .calibration_runs import Ranks, Sampler, run_all
from .draws.fits import Fit
from .draws.forms import Draws
from .references import kinds
from .reports.documents import Card, Document, Heading, Notes, Part, Picture, Table
from .reports.output import SCHEMA_VERSION
from .verdicts.judge import Subject, judge
from .verdicts.judgement import Judgement, Verdict
from .verdicts.settings import Settings

FEWEST_RUNS, MOST_RUNS = 20, 10**6
MOST_LOST = 0.02  # share of failed runs past which the rest are a biased selection


@dataclass(frozen=True, repr=False)
class Calibration(Document):
    """`ranks` has a row for each run, by seed, and is uniform on (0, 1) for a right sampler.

    `failures` maps the seed of each run that raised to its error. To repeat one:
    `rng = np.random.default_rng(seed); sampler(model.simulate(rng)[1], rng)`.
    """

    model: Model
    ranks: pd.DataFrame
    failures: Mapping[int, str]
    judgement: Judgement
    settings: Settings
    seed: int | None

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    def plot(self) -> Any:
        """ArviZ's rank-ECDF plot, of the six least uniform quantities. It has `savefig`."""
        import arviz_plots

        from .reports.figures import styled

        if self.ranks.empty:
            raise ValueError("there are no ranks to plot, as every run failed")
        shown = (self.ranks.rank(pct=True) - self.ranks).abs().max().nlargest(6).index
        values = {x: self.ranks[x].to_numpy()[None] for x in self.ranks.columns if x in shown}
        group = tree(prior_sbc=Layout.scalars(*values).dataset(values))
        size = 9.5, 2.8 * -(-len(values) // 3)
        return styled(arviz_plots.plot_ecdf_pit)(
            group,
            envelope_prob=1 - self.settings.alpha,
            backend="matplotlib",
            visuals={"p_value_text": False},  # it would round the default alpha to 0.00
            col_wrap=3,
            figure_kwargs={"figsize": size, "sharey": False, "layout": "constrained"},
        )

    def parts(self, illustrated: bool) -> list[Part]:
        about = [
            f"Model: {self.model!r}",
            *[f"Prior: {self.model.prior}"] * bool(self.model.prior),
            *self.preface,
        ]
        headline = f"Verdict: {self.verdict}, over {len(self.ranks):,} simulated data sets."
        parts: list[Part] = [
            Heading(headline, about, self.verdict),
            Card("sampler", self.verdict, self.judgement.lines()),
        ]
        if self.failures:
            rows = [[str(seed), text[:200]] for seed, text in list(self.failures.items())[:10]]
            lines = [f"The run with seed {seed} raised {text}" for seed, text in rows]
            parts.append(Notes("Failed runs", [f"{len(self.failures):,} runs failed.", *lines]))
        if len(self.ranks):
            scores = special.ndtri(self.ranks).agg(["mean", "std"]).T
            worst = (scores["mean"].abs() + (scores["std"] - 1).abs()).nlargest(12).index
            cells = [[x, f"{m:z.3f}", f"{s:.3f}"] for x, (m, s) in scores.iterrows() if x in worst]
            caption = "Normal scores of the truth's ranks: mean 0 and sd 1 for a right sampler."
            parts.append(Table("Ranks", ["quantity", "mean", "sd"], [("", cells)], caption))
        if illustrated and len(self.ranks) > 1:
            import matplotlib.pyplot as plt

            plt.close(figure := self.plot().viz["figure"].item())
            caption = "The ranks' ECDF less the uniform's. ArviZ marks suspicious stretches."
            parts.append(Picture("Rank ECDF", caption, figure))
        seed = [] if self.seed is None else [f"The seed was {self.seed}."]
        return [*parts, Notes("Settings", [*seed, f"alpha is {self.settings.alpha:g}."])]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "verdict": self.verdict,
            "model": repr(self.model),
            "prior": self.model.prior,
            "settings": {
                "alpha": self.settings.alpha,
                "tolerance": self.settings.tolerance,
                "seed": self.seed,
            },
            "notes": self.preface,
            "runs": len(self.ranks),
            "failures": [{"seed": seed, "error": text} for seed, text in self.failures.items()],
            **self.judgement.to_dict(),
        }

    def to_frame(self) -> pd.DataFrame:
        return self.ranks.reset_index()


def calibrate(
    sampler: Sampler,
    model: Any,
    *,
    runs: int = 1000,
    executor: Executor | None = None,
    alpha: float = 0.001,
    tolerance: float = 0.2,
    rng: Seed = None,
    progressbar: bool = False,
) -> Calibration:
    """Simulation-based calibration of `sampler(model, rng)`, which returns draws in any form.

    Each run draws true values from the prior and data given them, and ranks the truth among the
    sampler's draws for those data. The log likelihood is ranked too, which catches a sampler that
    ignores the data. Results do not depend on the `executor`.
    """
    settings, runs = Settings(alpha, tolerance, 0.9), checks.whole("runs", runs)
    if not callable(sampler) or not is_model(model):
        raise TypeError("calibrate takes a function sampler(model, rng), then a model")
    model = as_model(model)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures executor; got {executor!r:.80}")
    if runs > MOST_RUNS:
        raise ValueError(f"runs must be at most {MOST_RUNS:,}; got {runs:,}")
    memory.require_memory(6 * runs * model.layout.size, f"{runs:,} runs")
    model.draw_prior(1, rng=0)  # an improper prior is refused here
    rng = checks.repeatable(rng)
    seeds = checks.generator(rng).integers(2**53, size=runs).tolist()  # JSON keeps 53 bits

    outcomes: dict[int, Ranks | str] = {}
    with progress_bar("calibrating", runs, progressbar) as advance:
        for batch in run_all(sampler, model, seeds, executor):
            outcomes |= batch
            advance(len(batch))
    done = {seed: result for seed in seeds if isinstance(result := outcomes[seed], Ranks)}
    failures = {seed: result for seed in seeds if isinstance(result := outcomes[seed], str)}
    ranks = pd.DataFrame([dict(zip(r.labels, r.ranks, strict=True)) for r in done.values()])
    ranks = ranks.set_axis(pd.Index(list(done), name="seed")).dropna(axis=1)
    kept = np.array([result.kept for result in done.values()])
    judgement = _judge(ranks, kept, len(failures) / runs, settings)
    return Calibration(model, ranks, failures, judgement, settings, checks.seed_number(rng))


def _judge(ranks: pd.DataFrame, kept: Array, lost: float, settings: Settings) -> Judgement:
    """A truth that ranks low means draws that are high, so the scores are those of 1 - rank."""
    if (runs := len(ranks)) < FEWEST_RUNS:
        reason = f"Only {runs} runs gave ranks, which is too few to judge."
        return Judgement("inconclusive", reason + " See the failed runs." * bool(lost))
    scores = Draws(-special.ndtri(ranks.to_numpy().T[:, None]), Layout.scalars(*ranks.columns))
    fit = Fit.of(scores)
    fit.summary[["ess_bulk", "ess_tail"]] = float(runs)  # as the runs are independent
    failed = f"{lost:.0%} of the runs failed, which may bias the rest"
    subject = Subject(
        unit="runs",
        differing="The truth's ranks are not uniform, so the draws do not follow the posterior.",
        agreeing="The ranks are uniform",
        of_ranks=True,
        # A rank among L draws carries at least L / (L + 2) of an exact quantile's signal.
        signal=float(np.mean(kept / (kept + 2))),
        obstacle=failed if lost > MOST_LOST else None,
        problems=[failed] if lost else [],
    )
    normal = kinds.from_distribution(dict.fromkeys(ranks.columns, stats.norm()), "")
    return judge(fit, [normal], settings.alpha, settings.tolerance, subject)
