"""Tables that hold their chains side by side, with the chain's number in each column's name."""

import re

import pandas as pd

from .source import listing
from .variables import parse_name

type Blocks = list[dict[int, str]]  # for each chain, its columns' positions and plain names

_PREFIX = re.compile(r"(?:x|chain[.:_ ]?)?(\d+)\.(.+)|chain[.:_ ]?(\d+)", re.IGNORECASE)
_BULK = 0.1, 0.9  # chains of one variable have values in common between these quantiles


def split_chains(source: str, frame: pd.DataFrame, notes: list[str]) -> list[pd.DataFrame]:
    """A frame for each chain, which is the whole frame unless its names say otherwise."""
    names = list(frame.columns)
    if blocks := _prefixed(names):
        return _cut(frame, blocks)
    if not (blocks := _suffixed(names)):
        return [frame]
    chains, plain = _cut(frame, blocks), list(blocks[0].values())
    # R turns b[1] of chain 2 into b.1..2, which nothing else is called. But mu.2 may be an element.
    if not any(name.endswith(".") for name in plain):
        variables = {parse_name(name)[0] for name in plain}
        if len(variables) == 1 or len(chains) == 1:
            return [frame]
        if apart := [j for j, name in enumerate(plain) if not _overlap(chains, name)]:
            raise ValueError(
                f"{source}: {listing(names[apart[0] :: len(plain)])} are laid out as R's "
                "as.array(chains) leaves chains, but differ as a vector's elements would. Save "
                "chains with write.csv(as.matrix(chains, chains = TRUE)), or name elements as in "
                f"{plain[apart[0]]}[1]"
            )
    notes.append(f"Read {listing(names[:: len(plain)])} and the like as {len(chains)} chains.")
    return chains


def _prefixed(names: list[str]) -> Blocks:
    """X1.mu, X2.mu or chain1, chain2."""
    chains: dict[int, dict[int, str]] = {}
    for j, name in enumerate(names):
        if not (match := _PREFIX.fullmatch(name)) or re.fullmatch(r"[\d.]+", match[2] or ""):
            return []
        chains.setdefault(int(match[1] or match[3]), {})[j] = match[2] or "x"
    alike = len({frozenset(block.values()) for block in chains.values()}) == 1
    return [chains[number] for number in sorted(chains)] if alike else []


def _suffixed(names: list[str]) -> Blocks:
    """One list of names over and over, as R flattens chains: mu.1, sigma.1, mu.2, sigma.2.

    From a list of chains it leaves the first unnumbered: mu, sigma, mu.1, sigma.1.
    """
    last = re.fullmatch(r".+\.([1-9]\d{0,3})", names[-1])
    numbered = [f".{k + 1}" for k in range(int(last[1]))] if last else []
    for suffixes in (numbered, ["", *numbered]) if last else ():
        width = len(names) // len(suffixes)
        plain = [name.removesuffix(suffixes[0]) for name in names[:width]]
        if names == [name + suffix for suffix in suffixes for name in plain]:
            return [dict(enumerate(plain, start)) for start in range(0, len(names), width)]
    return []


def _cut(frame: pd.DataFrame, blocks: Blocks) -> list[pd.DataFrame]:
    return [frame.iloc[:, list(block)].set_axis(list(block.values()), axis=1) for block in blocks]


def _overlap(chains: list[pd.DataFrame], name: str) -> bool:
    lows, highs = zip(*(chain[name].astype(float).quantile(_BULK) for chain in chains), strict=True)
    return not max(lows) > min(highs)
