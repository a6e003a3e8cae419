"""The `truedraw` command. Each command imports what it needs only once it runs."""

import gc
import logging
import os
import sys
import warnings

import click

from ..reports.output import printable
from .data_commands import classify, smooth
from .derive_command import derive
from .verdict_commands import calibrate, check, compare

BAD_INPUT, INTERRUPTED = 2, 130


@click.group(
    commands=[compare, check, calibrate, derive, classify, smooth],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="Exit codes: 0 agrees, 1 differs, 2 bad input, 3 inconclusive.",
)
@click.version_option(package_name="truedraw")
def truedraw() -> None:
    """Is this sampler right, and how fast is it?"""


def run(arguments: list[str]) -> int:
    """The exit code of one command. No failure may exit with 1, which means "differs"."""
    log, handler = logging.getLogger("truedraw"), logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: log.info("warning: %s", printable(text))
            return int(truedraw.main(arguments, "truedraw", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        return INTERRUPTED
    except MemoryError:
        click.echo("error: out of memory; ask for fewer draws or use less data", err=True)
    except Exception as error:
        if os.environ.get("TRUEDRAW_TRACEBACK"):
            raise
        kind = (
            ""
            if isinstance(error, ValueError | TypeError | OSError)
            else f"{type(error).__name__}: "
        )
        click.echo(f"error: {kind}{printable(' '.join(str(error).split()))}", err=True)
    finally:
        log.removeHandler(handler)
    return BAD_INPUT


def main() -> None:
    # The libraries make a million long-lived objects, and scanning them is a fifth of a short run.
    gc.set_threshold(5_000_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
