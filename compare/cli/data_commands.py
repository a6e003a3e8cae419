"""The commands that apply a model to data."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..reports import output
from . import options
from .options import EXIT_CODES


@click.command()
@click.argument("train", required=False)
@click.argument("test", required=False)
@options.label
@click.option(
    "--rule",
    type=click.Choice(["mean", "predictive"]),
    default="mean",
    help="Plug in the posterior mean, or use the full posterior predictive.",
)
@click.option("--concentration", default=1.0, help="Of the Dirichlet prior.")
@click.option("--block", metavar="NAME", help="The cell whose histograms the report shows.")
@click.option("--probabilities", metavar="FILE.csv", help="Write each row's class probabilities.")
@options.together(options.report, options.as_json)
def classify(
    *,
    train: str | None,
    test: str | None,
    label: str | None,
    rule: Any,
    concentration: float,
    block: str | None,
    probabilities: str | None,
    report: str | None,
    as_json: bool,
) -> None:
    """Classify rows of counts by a Dirichlet-multinomial.

    TRAIN and TEST are count tables with a label column, which TEST may lack. Without them, it uses
    the handwritten digits that scikit-learn ships.
    """
    if bool(train) != bool(test):
        raise click.UsageError("give both TRAIN and TEST, or neither")
    inputs = options.check_outputs([train, test], report, probabilities)

    from truedraw.models import DirichletMultinomial

    from ..applications.classification import classify
    from ..files import CountTable, read_counts

    notes = []
    if train and test:
        notes.append(output.printable(f"Data: {train} to train, and {test} to test"))
        known = read_counts(train, label, labelled=True)
        # A table with just the training cells has no label column, whatever its columns are called.
        try:
            unknown = read_counts(test, label, labelled=True)
        except ValueError as error:
            try:
                unknown = read_counts(test, "none")
            except ValueError:
                raise error from None
            if unknown.counts.shape[1] != known.counts.shape[1]:
                raise
    else:
        from sklearn.datasets import load_digits

        counts, labels = load_digits(return_X_y=True)
        split = 2 * len(labels) // 3
        known = CountTable(counts[:split], labels[:split])
        unknown = CountTable(counts[split:], labels[split:])
        notes.append(
            "No files were given, so these are scikit-learn's handwritten digits (E. Alpaydin and "
            "C. Kaynak, UCI repository): the first two thirds train, and the rest test."
        )
    model = DirichletMultinomial(known.counts, known.labels, concentration)
    result = classify(model, unknown.counts, unknown.labels, rule=rule, cell=block)
    options.deliver(result, notes, inputs, as_json, report)
    if probabilities is not None:
        output.write_text(probabilities, output.to_csv(result.to_frame()))


@click.command()
@click.argument("data", required=False)
@click.option(
    "--lam",
    "lams",
    type=float,
    multiple=True,
    required=True,
    help="Weight of the penalty on bends. Repeat it to compare several.",
)
@click.option("--sigma", type=float, help="The noise sd. By default, estimated.")
@options.together(options.column, options.prob)
@click.option(
    "--method",
    type=click.Choice(["direct", "gauss-seidel"]),
    default="direct",
    help="How the curve is solved for.",
)
@click.option(
    "--omega", type=float, help="gauss-seidel: over-relaxation. By default, near the best."
)
@click.option(
    "--output", "curve", metavar="FILE.csv", help="Write the curve here, not to the screen."
)
@click.option(
    "--plot", metavar="FILE", help="PNG, SVG or PDF; or 'none'. By default, a new smooth.png."
)
@options.as_json
def smooth(
    *,
    data: str | None,
    lams: tuple[float, ...],
    prob: float,
    method: str,
    omega: float | None,
    curve: str | None,
    plot: str | None,
    as_json: bool,
    **given: Any,
) -> int:
    """Smooth evenly spaced values, with a credible band.

    It writes the curve as CSV, and a plot. Several curves follow one another, with a column lam.
    Without DATA, it runs on a built-in example.
    """
    if omega is not None and method == "direct":
        raise click.UsageError("--omega goes with --method gauss-seidel")
    if plot is None:
        names = (f"smooth{f'-{n}' * (n > 1)}.png" for n in itertools.count(1))
        plot = next(name for name in names if not Path(name).exists())
    if plot != "none" and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"cannot write {plot}: its name must end in .png, .svg or .pdf")
    if curve is not None and Path(curve).suffix.lower() == ".json":
        raise ValueError("--output writes CSV; use --json for JSON")
    outputs = [path for path in (curve, plot) if path is not None and path != "none"]
    options.check_outputs([data], None, *outputs)
    model, notes = options.build_model("smoother", data, given | {"lam": lams[0]})
    models = [model, *(replace(model, lam=lam) for lam in lams[1:])]

    from ..applications.smoothing import curve_table, stacked

    tables = {}
    for each in models:
        theta = None
        if method == "gauss-seidel":
            from truedraw.samplers import gauss_seidel
            from truedraw.samplers.runtime.mixing import unwarned

            with unwarned():
                solution = gauss_seidel(each, omega=omega)
            if not solution.converged:
                click.echo(
                    f"Gauss-Seidel did not converge in {solution.sweeps:,} sweeps, so nothing was "
                    "written. Use --method direct.",
                    err=True,
                )
                return EXIT_CODES["inconclusive"]
            theta, sweeps = solution.theta, solution.sweeps
            notes.append(f"Converged in {sweeps:,} sweeps at omega = {solution.omega:.4g}.")
        tables[each.lam] = curve_table(each, prob, theta)
    table, prior = stacked(tables), "; or ".join(each.prior for each in models)
    notes += [f"Prior: {prior}.", *dict.fromkeys(x for each in models for x in each.remarks())]
    click.echo("\n".join(notes), err=True)
    if plot != "none":
        from ..reports.model_plots import plot_curve

        with output.whole_file(plot) as temporary:
            plot_curve(model, prob, lams=lams).savefig(temporary, dpi=150)
    if curve is not None:
        output.write_text(curve, output.to_csv(table))
    if as_json:
        about = {"schema_version": output.SCHEMA_VERSION, "lam": model.lam, "sigma": model.noise_sd}
        columns = {name: column.to_numpy() for name, column in table.items()}
        click.echo(output.to_json(about | {"prob": prob, "prior": prior, **columns}))
    elif curve is None:
        click.echo(output.to_csv(table), nl=False)
    if outputs:
        click.echo(f"Wrote {' and '.join(map(output.printable, outputs))}", err=True)
    return 0
