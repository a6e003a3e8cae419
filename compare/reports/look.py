"""What a report's tables and plots share: each fit's colour, and how many rows are shown."""

from ..verdicts.outcome import Outcome

MOST_ROWS, WORST_ROWS = 12, 4  # parameters in the table: all up to the first, else the second
_FIXED_COLOURS = {
    "exact": "#1a1a1a",
    "pymc": "#7f7f7f",
    "reference": "#7f7f7f",
    "derived": "#4d5b6b",
}
# Okabe and Ito's palette, which people with colour blindness can tell apart.
_PALETTE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a4fa3", "#8c6d31"


def colours(report: Outcome) -> dict[str, str]:
    """Each fit's colour, in every table and plot."""
    own = [name for name in report.results if name not in _FIXED_COLOURS]
    return _FIXED_COLOURS | {name: _PALETTE[i % len(_PALETTE)] for i, name in enumerate(own)}
