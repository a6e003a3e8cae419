"""Readers for draws, observations and count tables, as people and programs save them."""

from .counts import CountTable, read_counts
from .data import read_data
from .draws import frame_to_draws, read_draws

__all__ = ["CountTable", "frame_to_draws", "read_counts", "read_data", "read_draws"]
