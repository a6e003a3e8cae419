"""Hand-written algorithms, compiled with numba, for the built-in models and for users' own."""

import lazy_loader

# Names load on first use (see __init__.pyi), so that `names` can be read without numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
