"""The commands that end in a verdict."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from truedraw.samplers.names import METHODS

from . import options
from .options import EXIT_CODES, MODEL, Count, Listing


@click.command(cls=Listing)
@click.argument("name", metavar="[MODEL]", type=MODEL, required=False)
@click.argument("data", required=False)
@options.pymc
@options.model
@click.option("--samplers", multiple=True, metavar="NAME...", help=", ".join(METHODS) + ".")
@click.option("--proposal", help="adaptive, random-walk, gamma-normal or chi-square.")
@click.option("--step", type=float, help="The sd of random-walk's steps. By default, tuned.")
@click.option("--draws", type=Count(), help="Draws a chain. By default, enough to be judged.")
@click.option("--tune", type=Count(), help="Warm-up draws a chain.")
@click.option("--chains", type=Count(), help="Number of chains (4).")
@click.option(
    "--init", multiple=True, metavar="START...", help="mu=0,sigma2=1: one, or one a chain."
)
@click.option("--reference", type=click.Choice(["pymc", "exact"]), help="Use this one alone.")
@options.together(options.seed, options.prob, options.verdict)
@options.together(options.report, options.save, options.as_json)
def compare(
    *,
    name: str | None,
    data: str | None,
    pymc: str | None,
    samplers: tuple[str, ...],
    init: tuple[str, ...],
    chains: int | None,
    seed: int | None,
    report: str | None,
    save: str | None,
    as_json: bool,
    **rest: Any,
) -> int:
    """Run a model's samplers beside PyMC and judge each.

    MODEL is normal, g2, dirichlet-multinomial, log-odds, rayleigh or smoother. Without DATA, it
    runs on a built-in example. For a model of your own, give --pymc in place of both.
    """
    inputs = options.check_outputs([data], report, save=save)
    passed = "proposal", "step", "draws", "tune", "reference", "prob", "alpha", "tolerance"
    settings = {key: rest.pop(key) for key in passed}
    model, notes = _chosen_model(name, data, pymc, rest, "MODEL")
    starts = _starts(init, model.layout.shapes)

    from ..comparison import side_by_side

    result = side_by_side(
        model,
        samplers=[x.strip().lower() for each in samplers for x in each.split(",")] or None,
        init=starts or None,
        chains=(len(starts) if len(starts) > 1 else 4) if chains is None else chains,
        rng=seed,
        progressbar=sys.stderr.isatty(),
        **settings,
    )
    options.deliver(result, notes, inputs, as_json, report, save)
    return EXIT_CODES[result.verdict]


def _chosen_model(
    name: str | None, data: str | None, pymc: str | None, rest: dict[str, Any], named_by: str
) -> tuple[Any, list[str]]:
    """A built-in model or the user's own, and lines that say which."""
    if bool(name) == bool(pymc):
        raise click.UsageError(f"give exactly one of {named_by} and --pymc")
    if name:
        return options.build_model(name, data, rest)
    _refuse_model_options(data, rest, named_by)
    return options.own_model(str(pymc)), [f"Declared in {pymc}"]


def _refuse_model_options(data: str | None, rest: dict[str, Any], named_by: str) -> None:
    if stray := [key for key, value in {**rest, "data": data}.items() if value is not None]:
        raise click.UsageError(f"--{stray[0]} goes with {named_by}")


def _starts(words: tuple[str, ...], shapes: dict[str, tuple[int, ...]]) -> list[dict[str, Any]]:
    """Naming a variable again begins the next chain's start. A vector is written 0.2:0.3:0.5."""
    import numpy as np

    starts: list[dict[str, Any]] = []
    for name, text in (pair for word in words for pair in options.pairs(word, "--init")):
        try:
            value = np.array(text.split(":"), dtype=float)
        except ValueError:
            raise ValueError(f"--init {name} must be a number; got {text!r}") from None
        if not starts or name in starts[-1]:
            starts.append({})
        fits = name in shapes and value.size == np.prod(shapes[name])
        starts[-1][name] = value.reshape(shapes[name]).tolist() if fits else value.tolist()
    return starts


@click.command(cls=Listing)
@click.argument("draws", nargs=-1, required=True)
@click.option(
    "--model", "name", type=MODEL, metavar="MODEL", help="A built-in model, as for compare."
)
@click.option("--data", metavar="FILE", help="The model's data.")
@options.pymc
@click.option(
    "--distribution",
    multiple=True,
    metavar="[NAME=]DIST...",
    help='As in "gamma(3, scale=2)". With names, one for each independent variable.',
)
@click.option("--against", multiple=True, metavar="DRAWS...", help="Other draws.")
@options.model
@click.option(
    "--map",
    "renames",
    multiple=True,
    metavar="OLD=NEW...",
    help="Rename columns. V1:V4=beta gathers a run of them into a vector.",
)
@click.option("--var", multiple=True, metavar="NAME,...", help="Compare only these variables.")
@click.option("--warmup", type=Count(), help="Draws to set aside. By default, found.")
@click.option("--log-weights", metavar="COLUMN", help="Or 'none'. By default, found by name.")
@click.option("--approximate", is_flag=True, help="Report the errors of a variational fit.")
@click.option("--max-error", type=float, help="The largest error that such a fit may have.")
@options.together(options.seed, options.prob, options.verdict)
@options.together(options.report, options.save, options.as_json)
def check(
    *,
    draws: tuple[str, ...],
    name: str | None,
    data: str | None,
    pymc: str | None,
    distribution: tuple[str, ...],
    against: tuple[str, ...],
    renames: tuple[str, ...],
    var: tuple[str, ...],
    seed: int | None,
    report: str | None,
    save: str | None,
    as_json: bool,
    **rest: Any,
) -> int:
    """Judge files of draws against a reference.

    DRAWS are netCDF, NumPy, R (.rds, .RData), CmdStan, CODA or posteriordb files, or tables: one
    file, a file a chain or a file a variable. FILE.RData:NAME chooses an object. Give one of
    --model, --pymc, --distribution and --against.
    """
    if sum(map(bool, (name, pymc, distribution, against))) != 1:
        raise click.UsageError(
            "give exactly one reference: --model, --pymc, --distribution or --against"
        )
    passed = "warmup", "prob", "alpha", "tolerance", "log_weights", "approximate", "max_error"
    settings = {key: rest.pop(key) for key in passed}
    if str(settings["log_weights"]).lower() == "none" and settings["log_weights"]:
        settings["log_weights"] = False
    if against or distribution:
        _refuse_model_options(data, rest, "--model")
    inputs = options.check_outputs([*draws, *against, data], report, save=save)
    rename = [pair for word in renames for pair in options.pairs(word, "--map")]
    if len(dict(rename)) < len(rename):
        raise ValueError("--map renames a column twice")
    reference: Any = list(against)
    notes: list[str] = []
    if distribution:
        from . import distributions

        reference, notes = distributions.reference(distribution)
        # An element is taken out of its vector by being renamed, here to itself.
        named = set(reference if isinstance(reference, dict) else ()) - set(dict(rename).values())
        rename += [(each, each) for each in sorted(named) if "[" in each]
    elif not against:
        reference, notes = _chosen_model(name, data, pymc, rest, "--model")

    from ..checking import check

    chosen = [x.strip() for each in var for x in each.split(",")]
    result = check(
        list(draws), reference, rename=dict(rename), var_names=chosen, rng=seed, **settings
    )
    options.deliver(result, notes, inputs, as_json, report, save)
    return EXIT_CODES[result.verdict]


@click.command()
@click.argument("function", metavar="FILE.py:FUNCTION")
@click.option("--model", "name", type=MODEL, metavar="MODEL", help="As for compare.")
@options.pymc
@click.option("--data", metavar="FILE", help="Data whose size the simulated data take.")
@options.model
@click.option("--runs", type=Count(), default=1000, help="Number of simulated data sets.")
@options.together(options.seed, options.verdict, options.report, options.as_json)
def calibrate(
    *,
    function: str,
    name: str | None,
    data: str | None,
    pymc: str | None,
    seed: int | None,
    report: str | None,
    as_json: bool,
    **rest: Any,
) -> int:
    """Test a sampler on many simulated data sets.

    This runs FILE.py. FUNCTION(model, rng) must return draws, such as a dict of arrays. With
    --pymc it gets a dict of simulated data in place of the model. The prior must be proper.
    """
    inputs = options.check_outputs([data], report)
    settings = {key: rest.pop(key) for key in ("runs", "alpha", "tolerance")}
    model, notes = _chosen_model(name, data, pymc, rest, "--model")
    sampler = options.load(function, "sampler.py:sample")

    from ..calibration import calibrate

    with redirect_stdout(sys.stderr):
        result = calibrate(sampler, model, rng=seed, progressbar=True, **settings)
    if result.ranks.empty:
        failed_seed, error = next(iter(result.failures.items()))
        raise ValueError(f"every run failed; the one with seed {failed_seed} raised {error}")
    options.deliver(result, [*notes, f"Sampler: {function}"], inputs, as_json, report)
    return EXIT_CODES[result.verdict]
