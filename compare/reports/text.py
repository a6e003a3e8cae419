"""What a report says, as parts for the terminal and the page."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from truedraw.models.describing import NOTATION, brief, describe, parameters

from ..verdicts.judgement import Judgement, in_words
from ..verdicts.outcome import Outcome
from ..verdicts.results import FitResult
from .documents import Card, Heading, Notes, Part, Picture, Table
from .look import MOST_ROWS, WORST_ROWS, base_name, colours
from .output import printable

WIDEST_START = 60  # characters
_SHORT = {"inconclusive": "inconcl.", "approximate": "approx.", "reference": "ref."}


def parts(
    report: Outcome, preface: Sequence[str], pictures: Sequence[Picture] | None
) -> list[Part]:
    """For the page if there are `pictures`, and else for the terminal."""
    about = [f"Model: {report.title}" if report.model else f"Reference: {report.title}"]
    about += [f"Prior: {report.model.prior}"] if report.model and report.model.prior else []
    for name, files in report.files.items():
        whose = {"draws": "Draws", "reference": "Reference draws"}.get(name, f"Draws of {name}")
        about.append(printable(f"{whose}: {in_words(files)}"))
    heading = Heading(_headline(report), [*about, *preface], report.verdict)
    cards = [
        Card(
            name, result.status, [*result.judgement.lines(), *_rates(result)], colours(report)[name]
        )
        for name, result in report.results.items()
        if result.judgement
    ]
    tables = list(_tables(report, roomy=pictures is not None))
    updates = [
        updates_table(f"Updates of {name}", each)
        for name, each in report.judgements.items()
        if each.updates and each.verdict != "agrees"
    ]
    if pictures is None:
        seed = report.details.get("seed")
        notes = [*report.notes, *([] if seed is None else [f"The seed was {seed}."])]
        return [heading, *tables, *cards, *_variational(report), Notes("", notes)]
    # The picture of a wrong update, which is the first, goes with the table of updates.
    blamed = int(any(each.levels is not None for each in report.judgements.values()))
    notes_part = [Notes("Notes", report.notes)] if report.notes else []
    return [
        heading,
        *cards,
        *updates,
        *pictures[:blamed],
        *notes_part,
        *tables,
        *pictures[blamed:],
        *_variational(report),
        _settings(report),
    ]


def updates_table(title: str, judgement: Judgement) -> Table:
    ranked = sorted(judgement.update_tests.items(), key=lambda item: item[1].verdict == "agrees")
    cells = [
        [
            name,
            each.verdict,
            "" if math.isnan(each.p) else f"{each.p:.1g}" if each.p > 1e-9 else "<1e-9",
            each.note,
        ]
        for name, each in ranked[: 2 * MOST_ROWS]
    ]
    caption = "Each variable against its full conditional, from the model's own density."
    return Table(title, ["variable", "verdict", "p", "why"], [("", cells)], caption)


def _headline(report: Outcome) -> str:
    named = [name for name, each in report.judgements.items() if each.verdict == report.verdict]
    who = in_words(named)
    many = len(named) > 1 or named == ["draws"]
    who = "the draws" if named == ["draws"] else who
    return (
        f"Verdict: {report.verdict}. "
        + {
            "agrees": f"No error was found in {who}.",
            "differs": f"Here {who} {'do' if many else 'does'} not match the reference.",
            "inconclusive": f"As yet, {who} cannot be judged.",
            "approximate": f"By design, {who} {'are' if many else 'is'} not exact.",
        }[report.verdict]
    )


def _rates(result: FitResult) -> list[str]:
    facts = result.facts or {}
    if "acceptance_rate" not in facts:
        return []
    theory = facts.get("expected_acceptance_rate")
    beside = f", against {theory:.1%} in theory" if theory else ""
    return [f"It accepted {facts['acceptance_rate']:.1%} of its proposals{beside}."]


def count(value: float) -> str:
    """At most four characters."""
    if not math.isfinite(value):
        return ""
    for limit, unit, suffix in (9999.5, 1, ""), (999_500, 1e3, "k"), (999.5e6, 1e6, "M"):
        if value < limit:
            scaled = value / unit
            return f"{scaled:.1f}{suffix}" if suffix and scaled < 9.95 else f"{scaled:.0f}{suffix}"
    return f"{value / 1e9:.0f}G"


def _fixed(value: float, decimals: int) -> str:
    if not math.isfinite(value):
        return ""
    return f"{value:z.{decimals}f}" if abs(value) < 1e5 else f"{value:.0e}".replace("e+0", "e")


def _extent(rows: pd.DataFrame) -> tuple[float, int | None]:
    """An offset that keeps one element's figures short, and the power of ten of what is left."""
    trusted = rows[rows["verdict"] == "reference"]
    low, high = (trusted if len(trusted) else rows)[["lower", "upper"]].iloc[-1]
    width, offset = high - low, 0.0
    if not (math.isfinite(width) and width > 0):
        return 0.0, None
    if abs(low) > 100 * width:
        step = 10.0 ** math.ceil(math.log10(width) + 0.5)
        offset = round(low / step) * step
    return offset, math.floor(math.log10(max(abs(low - offset), abs(high - offset))))


@dataclass(frozen=True)
class _Units:
    """How one element's figures are written. A `tiny` one would be all zeros in its vector's."""

    offset: float
    power: int
    decimals: int
    tiny: bool

    def title(self, label: str) -> str:
        if self.offset:
            label += f" {'-' if self.offset > 0 else '+'} {abs(self.offset):,.15g}"
        return f"{label}, in units of 1e{self.power}" if self.power else label

    def size(self, value: float, finer: int = 0) -> str:
        value /= 10.0**self.power
        if self.tiny and math.isfinite(value):
            return f"{value:.{1 - finer}e}".replace("e-0", "e-").replace("e+0", "e")
        return _fixed(value, self.decimals + finer)

    def place(self, value: float) -> str:
        return self.size(value - self.offset)


def _units(report: Outcome, shown: Sequence[str]) -> dict[str, _Units]:
    """The elements of one variable share the unit that suits the largest."""
    row = {label: index for index, label in enumerate(report.layout.labels())}
    owners = {label: report.layout.owner(row[label]) for label in shown}
    extents = {label: _extent(report.table.xs(label, level="parameter")) for label in shown}
    units = {}
    for label, (offset, own) in extents.items():
        kin = [power for x, (_, power) in extents.items() if owners[x] == owners[label]]
        top = max((power for power in kin if power is not None), default=0)
        power, decimals = (0, 3 - max(top, 0)) if -1 <= top <= 3 else (top, 3)
        tiny = own is not None and own < power - decimals + 2
        units[label] = _Units(offset, power, decimals, tiny)
    return units


def _tables(report: Outcome, roomy: bool) -> Iterator[Table]:
    size = report.layout.size
    shown = report.worst_parameters(size if size <= MOST_ROWS else WORST_ROWS)
    status: Callable[[str], str] = str if roomy else lambda word: _SHORT.get(word, word)
    if size > MOST_ROWS:
        yield _overview(report, status)
    groups = []
    for label, units in _units(report, shown).items():
        rows = report.table.xs(label, level="parameter")
        cells = [
            [
                row.Index if roomy or len(row.Index) <= 11 else row.Index[:10] + "~",
                units.place(row.mean),
                units.size(row.sd),
                units.place(row.lower),
                units.place(row.upper),
                _fixed(row.r_hat, 3 if row.r_hat < 9 else 1),
                count(row.ess_bulk),
                count(row.ess_tail),
                units.size(row.mcse, finer=1).removeprefix("" if roomy else "0"),
                count(row.ess_per_second),
                _fixed(row.distance, 2 if abs(row.distance) < 9.9 else 0),
                status(row.verdict),
            ]
            for row in rows.itertuples()
        ]
        groups.append((units.title(label), cells))
    tail = 50 * (1 - report.settings.prob)
    columns = ["fit", "mean", "sd", f"{tail:.3g}%", f"{100 - tail:.4g}%", "R-hat"]
    columns += ["bulk ESS", "tail ESS"] if roomy else ["bulk", "tail"]
    columns += ["MCSE", "ESS/s", "distance" if roomy else "dist", "verdict"]
    caption = "" if roomy else "bulk, tail: effective sample sizes. "
    if report.base:
        caption += f"{columns[-2]}: shift from {base_name(report)}, in sds."
    if size > MOST_ROWS:
        caption += f" These are the {len(shown)} worst of {size:,} parameters."
    yield Table("Side by side", columns, groups, caption, colours(report))


def _overview(report: Outcome, status: Callable[[str], str]) -> Table:
    def spread(name: str) -> str:
        errors = report.errors[name]["spread"].dropna()
        worst = max(errors, key=abs, default=math.nan)
        return "" if errors.empty else f"{worst:+z.0%}" if worst < 99 else f"{1 + worst:.0e}x"

    cells = [
        [
            str(name),
            _fixed(rows["r_hat"].max(), 3),
            count(rows["ess_bulk"].min()),
            count(rows["ess_tail"].min()),
            count(rows["ess_per_second"].min()),
            _fixed(rows["distance"].abs().max(), 2),
            spread(str(name)),
            status(rows["verdict"].iloc[0]),
        ]
        for name, rows in report.table.groupby("fit", sort=False)
    ]
    columns = ["fit", "R-hat", "bulk ESS", "tail ESS", "ESS/s", "distance", "spread", "verdict"]
    size = f"{report.layout.size:,} parameters"
    caption = f"Each fit's worst figures over all {size}."
    if report.base:
        caption += f" spread: how much wider (+) or narrower (-) than {base_name(report)}."
    return Table(f"All {size}", columns, [("", cells)], caption, colours(report))


def _variational(report: Outcome) -> Iterator[Part]:
    """What CAVI fitted, and from where."""
    for name, result in report.results.items():
        if not (fit := result.cavi):
            continue
        lines = [f"q({variable}) = {describe(law)}" for variable, law in fit.factors.items()]
        families = {parameters(law)[0] for law in fit.factors.values()}
        if written := [form for family, form in NOTATION.items() if family in families]:
            lines.append(f"The factors of {name} are written {in_words(written)}.")
        yield Notes(f"Factors of {name}", lines)
        cells = [
            [
                _start(index, run.start),
                f"{run.elbo[-1]:.6f}",
                str(len(run.elbo)),
                ("kept" if run is fit.best else "") if run.converged else "unconverged",
            ]
            for index, run in enumerate(fit.runs, 1)
        ]
        yield Table(f"Starts of {name}", [f"{name} start", "ELBO", "iterations", ""], [("", cells)])


def _start(index: int, start: Mapping[str, Any]) -> str:
    """By its values if they suit a table's cell, which a derived fit's factors do not."""
    text = ", ".join(f"{key}={brief(x)}" for key, x in start.items())
    nested = any(isinstance(x, Mapping) for x in start.values())
    return str(index) if nested or len(text) > WIDEST_START else f"{index}: {text}"


def _settings(report: Outcome) -> Notes:
    settings, seed = report.settings, report.details.get("seed")
    lines = [
        f"A right sampler is told “differs” with probability at most alpha = {settings.alpha:g}, "
        "over all the parameters and fits here, provided that it has explored the posterior. "
        f"“Agrees” needs the power to find a shift of {settings.tolerance:g} sd nine times in ten.",
        f"Intervals are {100 * settings.prob:g}% and equal-tailed.",
        *([] if seed is None else [f"Seed: {seed}."]),
    ]
    for name, result in report.results.items():
        if result.fit and not result.cavi:
            _, chains, draws = result.fit.draws.values.shape
            warmup = result.fit.warmup.values.shape[2] if result.fit.warmup else 0
            line = f"{name}: {chains} × {draws:,} draws"
            line += f" after {warmup:,} of warm-up" if warmup else ""
            if "proposal" in result.fit.attrs:
                line += f", {result.fit.attrs['proposal']} proposal"
            if name == "metropolis" and "step" in report.details:
                line += f" of step {brief(report.details['step'])}"
            lines.append(line + (f", in {result.seconds:.2g} s." if result.seconds > 0 else "."))
    lines.append(", ".join(f"{name} {number}" for name, number in report.versions.items()) + ".")
    return Notes("Settings", lines)
