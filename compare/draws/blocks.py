"""Working through many parameters a few at a time."""

from collections.abc import Iterator

from truedraw.models.aliases import Array


def row_blocks(values: Array, size: float = 2e6) -> Iterator[slice]:
    """Slices of the first axis that hold about `size` values, to bound temporary memory."""
    step = max(1, int(size // max(1, values[0].size)))
    return (slice(start, start + step) for start in range(0, len(values), step))
