"""Working out from a text table's first lines its separator, header and text columns."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

from .source import Lines

SPACE = " "  # as a separator: any run of blanks
MISSING = ("na", "n/a", "#n/a", "<na>", "null", "none", "missing")

# Wider than what is read: "$5" and "5 kg" mark a column of numbers, to be refused by line
# rather than passed over as text.
_NUMBER = re.compile(
    r"[-+−]?[$€£]?(?:\d+(?:[.,'\u00a0\u202f ]\d+)*[.,]?|[.,]\d+)(?:[ed][-+]?\d+)?"
    r"(?:\s?[%$€£]|\s[^\W\d]{1,3})?"
    rf"|[-+]?(?:inf|infinity|nan)|#[a-z/0]+[!?]|{'|'.join(MISSING)}",
    re.IGNORECASE,
)
_ENCLOSED = r'"[^"]*"|\[[^\[\]]*\]'  # a separator in here is part of the cell: theta[1,2]
_FORMULA = re.compile(r"-?\d+[-+*/^]\(?[^\W\d]")  # a name, though it starts with a digit: 1/tau
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Dialect:
    separator: str
    start: int  # position of the first row of values among the lines
    width: int
    header: list[str] | None  # one name a column, "" for row names
    is_text: list[bool]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def split(line: str, separator: str) -> list[str]:
    """The cells of one line, without quotes or padding."""
    if '"' not in line and "[" not in line:
        cells = line.split(None if separator == SPACE else separator)
    elif separator == SPACE:
        cells = re.findall(rf"(?:{_ENCLOSED}|\S)+", line)
    else:
        cells = re.findall(rf"((?:{_ENCLOSED}|[^{separator}])*)[{separator}]", line + separator)
    return [cell.strip().strip('"').replace('""', '"').strip() for cell in cells]


def find_dialect(lines: Lines, *, whole: bool = False) -> Dialect:
    """`whole` says that the values are whole numbers, which settles what "3,5" means."""
    longest = max(map(len, lines.text[:10].to_pylist()), default=1)
    sample = lines.text[: max(10, min(200, 200_000 // longest))].to_pylist()
    separator = _separator(lines, sample, whole)
    rows = [split(line, separator) for line in sample]
    numeric = [[is_number(cell) for cell in row] for row in rows]

    votes: Counter[int] = Counter()
    for row, flags in zip(rows, numeric, strict=True):
        votes[len(row)] += sum(flags)
    if not votes.total():
        found = f"; line {lines.numbers[-1]} is {lines.text[-1].as_py()[:60]!r}" if rows else ""
        raise ValueError(f"{lines.path} holds no rows of numbers{found}")
    width = max(votes, key=lambda length: (votes[length], length))
    body = [
        row for row, flags in zip(rows, numeric, strict=True) if len(row) == width and any(flags)
    ]
    body = body[1:] or body  # the first may be a header with numbers in it
    columns = [[cell for cell in column if cell] for column in zip(*body, strict=True)]
    is_text = [2 * sum(map(is_number, column)) < len(column) for column in columns]
    used = max(j + 1 for j, column in enumerate(columns) if column)
    values = [j for j, column in enumerate(columns) if column and not is_text[j]]

    start = next((i for i, row in enumerate(rows) if _holds_values(row, width, values)), 0)
    header = _header(lines, rows[:start], used, width)
    if header is None and _is_numbered_header(lines, rows, start, separator, is_text):
        header, start = rows[start], start + 1
    if header is None and width == 1 and start:
        header = [sample[start - 1].strip()]  # a name with spaces in it
    if header is None and (comment := lines.comments.get(lines.numbers[start] - 1)):
        names = split(comment.lstrip("# "), separator)  # as np.savetxt writes a header
        if len(names) == width == len(rows[-1]) and all(n[:1].isalpha() for n in names):
            header = names
    if header is not None:
        one_short = len(header) < width and len(_trimmed(header)) == used - 1
        if one_short and header[0] and _are_row_names(columns[0]):
            header = ["", *header]  # write.table leaves out the name of the row names
        elif len(header) < used:
            raise ValueError(
                f"{lines.path}, line {lines.numbers[start]}: {used} cells under {len(header)} "
                "names; name every column, and do not use the separator inside numbers"
            )
        header = (header + [""] * width)[:width]
    return Dialect(separator, start, width, header, is_text)


def _separator(lines: Lines, sample: list[str], whole: bool) -> str:
    """The separator on the lines that hold most of the numbers, so that a title has no say."""
    bare = [re.sub(_ENCLOSED, "_", line).strip() for line in sample]
    weights = [sum(map(is_number, re.split(r'[\s,;|"]+', line[-300:]))) for line in sample]
    for separator in ";\t,|":
        share = sum(weight for weight, line in zip(weights, bare, strict=True) if separator in line)
        if 2 * share > sum(weights):
            return (
                SPACE if separator == "," and _comma_is_decimal(lines, bare, whole) else separator
            )
    return SPACE


def _comma_is_decimal(lines: Lines, bare: list[str], whole: bool) -> bool:
    """Whether lines such as "5,25" hold one number or two."""
    rows = [line.split() for line in bare]
    start = next((i for i, row in enumerate(rows) if any(map(is_number, row[-1:]))), None)
    pairs = [cell for row in rows[start:] for cell in row if "," in cell]
    if start is None or not pairs or not all(map(_DECIMAL_COMMA.fullmatch, pairs)):
        return False
    above = bare[start - 1] if start else ""
    if "," in above:
        return False
    rows = [row for row in rows[start:] if is_number(row[-1])]
    numbered = [pair.split(",")[0] for pair in pairs] == [str(i + 1) for i in range(len(pairs))]
    if (
        (len(above.split()) == 1 and not numbered)
        or any(len(row) > 1 or "," not in row[0] for row in rows[:-1] or rows)
        or any(re.search(r",0\d|,\d{7}|[eE]|^-0,", pair) for pair in pairs)
    ):
        return True
    if whole:
        return False
    raise ValueError(
        f"{lines.path}, line {lines.numbers[start]}: {pairs[0]!r} may be one number with a "
        "decimal comma or two numbers; add a header with a one-word name for each column"
    )


def _holds_values(row: list[str], width: int, values: list[int]) -> bool:
    """Lenient, so that a spoilt first row is refused later instead of passing for a header."""
    if width == 1 and _FORMULA.match(row[0]):
        return False
    if width == 1 and re.search(r"^[-+~<>]?\d\S*$|(^|\s)\W?\d+[.,]\d+$", " ".join(row).strip()):
        return True
    if len(row) != width:
        return 2 * sum(map(is_number, row)) > len(_trimmed(row))
    cells = [row[j] for j in values if row[j]]
    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) == len(cells):
        return bool(cells)
    return 2 * len(numbers) >= len(values) and any(cell[-1].isdigit() for cell in numbers)


def _header(lines: Lines, above: list[list[str]], used: int, width: int) -> list[str] | None:
    """The row of names among those above the values. The others are titles."""
    full = [
        i
        for i, row in enumerate(above)
        if max(used - 1, 1) <= len(_trimmed(row)) <= width
        and (len(row) < used or all(row[1:used]))
        and (used != 2 or len(_trimmed(row)) > 1 or (len(row) == 1 and i == len(above) - 1))
    ]
    last = len(above) - 1
    adjacent = last > 0 and lines.numbers[last] == lines.numbers[last - 1] + 1
    if adjacent and (last - 1 in full or (width == 1 and last not in full)):
        raise ValueError(
            f"{lines.path}, line {lines.numbers[last]}: {' '.join(above[last]).strip()[:60]!r} is "
            "neither numbers nor the only header; keep one row of names above the values"
        )
    if above and (last in full or 2 * sum(map(bool, above[last])) > width == len(above[last])):
        return above[last]
    if (
        above
        and width > 1
        and len(above[last]) > width
        and lines.text[last].as_py().count(" ") < width
    ):
        raise ValueError(
            f"{lines.path}, line {lines.numbers[last + 1]}: {width} cells under "
            f"{len(above[last])} names; give every column its values"
        )
    return None


def _is_numbered_header(
    lines: Lines, rows: list[list[str]], start: int, separator: str, is_text: list[bool]
) -> bool:
    """Whether the first row is 0, 1, 2, ...: the names pandas gives to unnamed columns."""
    first, rest = _trimmed(rows[start]), rows[start + 1 :]
    numbers = [cell for cell in first if is_number(cell)]
    origin = int(numbers[:1] == ["1"])
    if not rest or numbers != [str(origin + i) for i in range(len(numbers))]:
        return False
    kinds = zip_longest(first, is_text[: len(first)], fillvalue=False)
    named = any(cell and not text and not is_number(str(cell)) for cell, text in kinds)
    quoted = [lines.text[i].as_py().rstrip().endswith('"') for i in (start, start + 1)]
    if not first[0] or (named and len(numbers) > 1) or (quoted == [True, False] and numbers):
        return True
    if not numbers or (separator == SPACE and len(first) > 1):
        return False
    decimals = all(re.search("[.,]", row[len(first) - 1]) for row in rest if len(row) >= len(first))
    if len(numbers) >= 5 or (decimals and len(numbers) > 1 and not origin):
        return True
    if not origin and (decimals or len(numbers) > 2):
        raise ValueError(
            f"{lines.path}, line {lines.numbers[start]}: {separator.join(first)!r} may be column "
            "numbers or values; put names in its place if it is a header, or above it if not"
        )
    return False


def _are_row_names(cells: list[str]) -> bool:
    return all(cell.isdigit() or not is_number(cell) for cell in cells)


def _trimmed(row: list[str]) -> list[str]:
    return row[: max((j + 1 for j, cell in enumerate(row) if cell), default=0)]
