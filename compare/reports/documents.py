"""A result as a list of parts, which the terminal and the HTML page each render."""

import base64
import html
import io
import re
import shutil
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import output
from .output import PathLike, printable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_STYLES = {"agrees": "green", "differs": "red", "inconclusive": "yellow", "inconcl.": "yellow"}


@dataclass(frozen=True)
class Heading:
    """The top of a result: a headline in plain words, then what it is about."""

    headline: str
    lines: Sequence[str]
    status: str = ""


@dataclass(frozen=True)
class Card:
    """A verdict on one fit: a sentence, then details."""

    name: str
    status: str
    lines: Sequence[str]
    colour: str = "#444444"


@dataclass(frozen=True)
class Table:
    """Text cells, in groups that may have a title. The first column is left-aligned."""

    title: str
    columns: Sequence[str]
    groups: Sequence[tuple[str, Sequence[Sequence[str]]]]
    caption: str = ""
    colours: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Notes:
    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    figure: "Figure"

    def data_url(self) -> str:
        import matplotlib as mpl

        buffer, metadata = io.BytesIO(), {"Date": None, "Creator": None}
        with mpl.rc_context({"svg.fonttype": "none"}):  # text is quicker than its outlines
            self.figure.savefig(buffer, format="svg", dpi=130, metadata=metadata)
        svg = re.sub(rb"[\x00-\x08\x0b-\x1f]", b"?", buffer.getvalue())  # which XML forbids
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


type Part = Heading | Card | Table | Notes | Picture


@dataclass(frozen=True, repr=False, kw_only=True)
class Document(ABC):
    """A result that prints, displays in a notebook, and saves as HTML, JSON or CSV.

    It is never saved over its `inputs`. `preface` is what must be read beside the headline.
    """

    inputs: Sequence[PathLike] = ()
    preface: Sequence[str] = ()

    @abstractmethod
    def parts(self, illustrated: bool) -> list[Part]:
        """`illustrated` is for the page, which has room for pictures and detail."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame": ...

    def to_json(self) -> str:
        return output.to_json(self.to_dict())

    def to_html(self) -> str:
        """One self-contained page."""
        import jinja2

        source = (files(__package__) / "page.html").read_text(encoding="utf-8")
        template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
        parts = self.parts(illustrated=True)
        return template.render(parts=[(type(part).__name__, part) for part in parts])

    def save(self, path: PathLike) -> None:
        """Write the page (.html), the figures (.json) or the main table (.csv)."""
        suffix = self.check_suffix(path)
        output.writable(path, self.inputs)
        if suffix == ".csv":
            output.write_text(path, output.to_csv(self.to_frame()))
        else:
            output.write_text(path, self.to_json() if suffix == ".json" else self.to_html())

    @staticmethod
    def check_suffix(path: PathLike) -> str:
        if (suffix := Path(path).suffix.lower()) not in (".html", ".htm", ".json", ".csv"):
            raise ValueError(f"cannot write {path}: its name must end in .html, .json or .csv")
        return suffix

    def to_text(self, *, colour: bool = False, width: int = 80) -> str:
        from rich.console import Console
        from rich.text import Text

        console = Console(
            file=(buffer := io.StringIO()), width=1000, force_terminal=colour, force_jupyter=False
        )

        def say(text: str, first: str = "", rest: str = "", style: str = "") -> None:
            wrapped = textwrap.fill(
                printable(text),
                width,
                initial_indent=first,
                subsequent_indent=rest,
                break_on_hyphens=False,
            )
            console.print(Text(wrapped, style))

        for part in self.parts(illustrated=False):
            match part:
                case Heading():
                    say(part.headline, style=f"bold {_STYLES.get(part.status, '')}")
                    for line in part.lines:
                        say(line, rest="  ")
                case Card():
                    say(f"{part.name}: {part.status}", style=f"bold {_STYLES.get(part.status, '')}")
                    for index, line in enumerate(part.lines):
                        say(line, "  - " if index else "  ", "    " if index else "  ")
                case Table():
                    console.print(Text("\n").join(_table_lines(part, console)))
                    if part.caption:
                        say(part.caption, style="dim")
                case Notes():
                    for line in part.lines:
                        say(line, "* ", "  ")
            console.print()
        return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines()).rstrip()

    def __str__(self) -> str:
        return self.to_text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook's.
        page = html.escape(self.to_html())
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:720px;border:0"></iframe>'


def _table_lines(table: Table, console: Any) -> list[Any]:
    from rich.table import Table as Grid
    from rich.text import Text

    grid = Grid(box=None, padding=(0, 0, 0, 1), pad_edge=False)
    for index, name in enumerate(table.columns):
        left = index == 0 or name in ("verdict", "why")
        grid.add_column(Text(printable(name)), justify="left" if left else "right", no_wrap=True)
    for _, rows in table.groups:
        for row in rows:
            grid.add_row(*(Text(printable(cell), _STYLES.get(cell, "")) for cell in row))
    # Group titles span the columns, which a rich table cannot do, so they are woven in after.
    rendered = iter(console.render_lines(grid, pad=False))

    def next_line() -> Text:
        return Text.assemble(*((piece.text, piece.style or "") for piece in next(rendered)))

    lines = [next_line()]
    for title, rows in table.groups:
        lines += [Text(printable(title), "bold")] if title else []
        lines += [next_line() for _ in rows]
    return lines


def terminal_width() -> int:
    return min(shutil.get_terminal_size().columns, 100)
