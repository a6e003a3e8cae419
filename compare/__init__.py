"""Reading draws, diagnostics, verdicts and reports.

Names load on first use (see __init__.pyi), and so does their loader: the `truedraw` command must
start without importing any library, to be quick and to report one that is broken.
"""

from functools import cache
from typing import Any


@cache
def _loader() -> Any:
    import lazy_loader

    return lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    find, _, names = _loader()
    return names if name == "__all__" else find(name)


def __dir__() -> Any:
    return __getattr__("__all__")
