"""What a report's tables and plots share: colours, names, and how many rows are shown."""

import zlib

from truedraw.samplers.names import METHODS

from ..verdicts.outcome import Outcome

MOST_ROWS, WORST_ROWS = 12, 4  # parameters in the table: all up to the first, else the second
# Paul Tol's muted scheme, so that a chain is not taken for a fit.
CHAIN_COLOURS = (
    "#332288", "#44aa99", "#cc6677", "#bba022", "#117733", "#aa4499", "#6bb5dd", "#882255",
)  # fmt: skip
_FIXED_COLOURS = {
    "exact": "#1a1a1a",
    "pymc": "#7f7f7f",
    "reference": "#7f7f7f",
    "derived": "#4d5b6b",
}
# Okabe and Ito's palette, which people with colour blindness can tell apart.
PALETTE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a4fa3", "#8c6d31"
_PLACES = {name: index for index, name in enumerate(METHODS)} | {"draws": 0}
_NAMES = {
    "pymc": "PyMC",
    "exact": "the exact answer",
    "reference": "the reference",
    "derived": "the derived run",
}


def colours(report: Outcome) -> dict[str, str]:
    """Each fit's colour. Its name decides it, unless another fit here has taken that one."""
    chosen, spare = dict[str, str](), len(PALETTE) - len(METHODS)
    own = set(report.results) - set(_FIXED_COLOURS)
    for name in sorted(own, key=lambda name: (name not in METHODS, name)):
        place = _PLACES.get(name, len(METHODS) + zlib.crc32(ascii(name).encode()) % spare)
        in_turn = PALETTE[place:] + PALETTE[:place]
        chosen[name] = min(in_turn, key=list(chosen.values()).count)
    return _FIXED_COLOURS | chosen


def base_name(report: Outcome) -> str:
    """What distances are measured from, in words."""
    return _NAMES[report.base] if report.base else "the first row"
