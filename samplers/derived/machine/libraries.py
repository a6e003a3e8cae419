"""The addresses of SciPy's compiled functions. They are data, so a sweep can be kept on disk."""

from functools import cache

from numba.extending import get_cython_function_address
from scipy.linalg import cython_blas
from scipy.special import cython_special

MOST_VARIANTS = 4  # that Cython makes of one function, for other types of argument


@cache
def fortran_address(name: str) -> int:
    library = "cython_blas" if name in cython_blas.__pyx_capi__ else "cython_lapack"
    return int(get_cython_function_address(f"scipy.linalg.{library}", name))


@cache
def special_address(name: str) -> int:
    """Of the variant that takes and gives doubles, which only its C signature tells."""
    exported = cython_special.__pyx_capi__
    for variant in name, *(f"__pyx_fuse_{i}{name}" for i in range(MOST_VARIANTS)):
        signature = repr(exported.get(variant))
        if '"double (double' in signature and not any(x in signature for x in ("long", "complex")):
            return int(get_cython_function_address("scipy.special.cython_special", variant))
    raise LookupError(f"SciPy exports no real function {name}")
