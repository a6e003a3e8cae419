"""The command that prints a model's full conditionals."""

import json

import click

from ..reports.output import printable
from . import options


@click.command()
@click.argument("model", metavar="FILE.py:NAME")
@click.option("--latex", is_flag=True, help="Print LaTeX.")
@options.as_json
def derive(*, model: str, latex: bool, as_json: bool) -> None:
    """Print each full conditional of a model, and how `gibbs` draws from it.

    NAME is a PyMC model or a built-in one, or a function with no arguments that returns one.
    """
    if latex and as_json:
        raise click.UsageError("give --latex or --json, not both")
    found = options.own_model(model)

    from truedraw import samplers

    derivation = samplers.derive(found)
    if as_json:
        click.echo(json.dumps(derivation.to_dict(), indent=2))
        return
    for line in (derivation._repr_latex_() if latex else str(derivation)).splitlines():
        click.echo(printable(line))
