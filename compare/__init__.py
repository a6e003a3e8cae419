"""Reading draws, diagnostics, verdicts and reports."""

import lazy_loader

# Names load on first use (see __init__.pyi), so that `truedraw --help` imports nothing heavy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
