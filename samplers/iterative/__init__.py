"""Iterations to a fixed point: CAVI and Gauss–Seidel."""
