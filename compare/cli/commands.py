"""The group of commands. Each imports what it needs only once it runs."""

import logging
import sys
import warnings

import click

from ..reports.output import printable
from .data_commands import classify, smooth
from .derive_command import derive
from .verdict_commands import calibrate, check, compare


@click.group(
    commands=[compare, check, calibrate, derive, classify, smooth],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="Exit codes: 0 agrees, 1 differs, 2 bad input, 3 inconclusive.",
)
@click.version_option(package_name="truedraw")
def truedraw() -> None:
    """Is this sampler right, and how fast is it?"""


def dispatch(arguments: list[str] | None) -> int:
    """Run one command. Given None, click reads the command line and expands Windows' wildcards."""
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
        return click.UsageError.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    finally:
        log.removeHandler(handler)
