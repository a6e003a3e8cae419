"""Functions of whole columns: each on NumPy, as compiled source, and in reverse for slopes."""
