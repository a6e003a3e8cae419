"""Sums over rows as numba source, and the kernels that such source calls."""
