"""Options that several commands share, and what is done with a command's result."""

import dataclasses
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from truedraw.samplers.names import METHODS

from ..reports import output
from ..reports.documents import Document, terminal_width
from . import catalogue

type Decorator = Callable[[Any], Any]

EXIT_CODES = {"agrees": 0, "approximate": 0, "differs": 1, "inconclusive": 3}
MODEL = click.Choice(list(catalogue.CATALOGUE), case_sensitive=False)


class Listing(click.Command):
    """Lets some options take a list, as in `--samplers gibbs cavi`, which click does not."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        continues: dict[str, Callable[[str], bool]] = {
            "--samplers": lambda word: word.lower() in METHODS,
            "--init": lambda word: "=" in word,
            "--map": lambda word: "=" in word,
            "--distribution": lambda word: bool(re.match(r"[^(]+[=~].*\)$", word)),
            "--against": lambda _: True,
        }
        spelled_out: list[str] = []
        for word in args:
            option = spelled_out[-2] if len(spelled_out) > 1 else ""
            if option in continues and not word.startswith("-") and continues[option](word):
                spelled_out.append(option)
            spelled_out.append(word)
        return super().parse_args(ctx, spelled_out)


class Count(click.ParamType[int]):
    """A whole number, which may be written 1e6."""

    name = "integer"

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        try:
            if isinstance(value, int) or value.isdecimal():
                return int(value)
            if float(value).is_integer():
                return int(float(value))
        except ValueError:
            pass
        self.fail(f"{value!r} is not a whole number", param, ctx)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


column = click.option("--column", help="Data column: a name, a number from 1, or 'all'.")
label = click.option("--label", help="Label column of a count table, or 'none'.")
prob = click.option("--prob", default=0.9, help="Mass of the equal-tailed intervals.")
seed = click.option("--seed", type=Count(), help="Seed, to repeat a run.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
report = click.option("--report", metavar="FILE.html", help="Write a self-contained report.")
pymc = click.option("--pymc", metavar="FILE.py:NAME", help="Your PyMC model. This runs the file.")
save = click.option("--save", metavar="DIR", help="Write each fit to DIR as netCDF.")
verdict = together(
    click.option("--alpha", default=0.001, help="Chance that a right sampler is told 'differs'."),
    click.option("--tolerance", default=0.2, help="Shift, in sds, that 'agrees' must rule out."),
)
model = together(
    click.option("--mu0", type=float, help="normal: prior mean. Give mu0, a0 and b0, or none."),
    click.option("--a0", type=float, help="normal, g2: prior shape (g2: 1)."),
    click.option("--b0", type=float, help="normal: prior scale of sigma2."),
    click.option("--a", metavar="FLOAT|unknown", help="g2: the shape (2)."),
    click.option("--theta0", type=float, help="g2: prior rate (1)."),
    click.option("--concentration", type=float, help="dirichlet-multinomial: prior (1)."),
    click.option("--successes", type=Count(), help="log-odds: number of successes."),
    click.option("--trials", type=Count(), help="log-odds: number of trials."),
    click.option("--sigma", type=float, help="rayleigh: scale (4). smoother: noise sd."),
    click.option("--lam", type=float, help="smoother: weight of the penalty (100)."),
    column,
    label,
)


def build_model(name: str, data: str | None, options: dict[str, Any]) -> tuple[Any, list[str]]:
    given = {key: value for key, value in options.items() if value is not None}
    if "a" in given:
        try:
            given["a"] = None if given["a"].lower() in ("unknown", "none") else float(given["a"])
        except ValueError:
            raise ValueError(f"--a must be a number or 'unknown'; got {given['a']!r}") from None
    return catalogue.build(name, data, given)


def pairs(text: str, option: str) -> list[tuple[str, str]]:
    """NAME=VALUE items, separated by commas that are not inside brackets."""
    items = [item.partition("=") for item in re.split(r",(?![^\[]*\])", text)]
    if not all(name.strip() and value.strip() for name, _, value in items):
        raise ValueError(f"{option} takes NAME=VALUE items; got {text!r}")
    return [(name.strip(), value.strip()) for name, _, value in items]


def load(spec: str, example: str) -> Any:
    """Run the Python file of FILE.py:NAME, and return that object."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError(f"expected FILE.py:NAME, as in {example}; got {spec!r}")
    if not (path := Path(file)).is_file():
        raise ValueError(f"there is no file {file}")
    found: Any = importlib.util.spec_from_file_location(f"_user_{path.stem}", path)
    sys.modules[found.name] = module = importlib.util.module_from_spec(found)
    sys.path.append(str(path.resolve().parent))  # for its neighbours, without shadowing a library
    run_user_code(lambda: found.loader.exec_module(module), file)
    if not hasattr(module, name):
        raise ValueError(f"{file} defines no {name}")
    return getattr(module, name)


def own_model(spec: str) -> Any:
    """The model that FILE.py:NAME is, or returns."""
    model = load(spec, "model.py:model")

    from truedraw.models.wrapping import as_model, is_model

    if callable(model) and not is_model(model):
        model = run_user_code(model, spec.rpartition(":")[0])
    if not is_model(model):
        kind = type(model).__name__
        raise ValueError(f"{spec} must be a pm.Model, or a function that returns one; got {kind}")
    return as_model(model)


def run_user_code(function: Callable[[], Any], file: str) -> Any:
    """Its prints go to standard error, and its failure is bad input."""
    try:
        with redirect_stdout(sys.stderr):
            return function()
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {f.lineno}" for f in frames if Path(f.filename).name == Path(file).name]
        where = file + "".join(lines[-1:])
        raise ValueError(f"{where} raised {type(error).__name__}: {error}") from None


def check_outputs(
    inputs: Iterable[str | None], report: str | None, *others: str | None, save: str | None = None
) -> list[str]:
    """Refuse unwritable outputs before any work is done. Returns the input files."""
    named = [Path(each) for each in inputs if each]
    files = [str(file) for each in named for file in (each.iterdir() if each.is_dir() else [each])]
    outputs = [output.writable(path, files) for path in (report, *others) if path is not None]
    outputs += [] if save is None else [output.writable(save, folder=True)]
    if twice := [path for path in outputs if outputs.count(path) > 1]:
        raise ValueError(f"two outputs have the same name, {twice[0].name}")
    if report is not None:
        Document.check_suffix(report)
    return files


def deliver(
    result: Any,
    preface: list[str],
    inputs: list[str],
    as_json: bool,
    report: str | None,
    save: str | None = None,
) -> None:
    """Print a result, and write its report and fits."""
    result = dataclasses.replace(result, preface=preface, inputs=inputs)
    colour = sys.stdout.isatty()
    width = terminal_width() if colour else 80
    click.echo(result.to_json() if as_json else result.to_text(colour=colour, width=width))
    if report is not None:
        result.save(report)
        click.echo(f"Wrote {output.printable(report)}", err=True)
    if save is not None:
        click.echo(f"Wrote {', '.join(path.name for path in result.save_fits(save))}", err=True)
