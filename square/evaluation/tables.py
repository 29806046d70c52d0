"""A table as plain text, Markdown, CSV or LaTeX. In each, a user's text stays text."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest

from more_itertools import padded
from tabulate import tabulate

from square.system.progress import printable

# A count is an int and a score a float. NaN is an empty cell.
Cell = str | int | float


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Cell]]
    notes: Sequence[str] = ()
    # The row and column of each best score.
    best: Collection[tuple[int, int]] = ()
    # For each column, the data set whose name begins its heading, or nothing.
    groups: Sequence[str] = ()

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.header, row, strict=True)) for row in self.rows]

    def texts(self, escape: Callable[[str], str], minus: str = "-", bold: str = "{}") -> list[list[str]]:
        """The header and the rows as text. `bold` is the template for a best score."""

        def text(cell: Cell) -> str:
            if isinstance(cell, str):
                return escape(printable(cell))
            if isinstance(cell, int):
                return str(cell)
            return "" if math.isnan(cell) else f"{cell:z.2f}".replace("-", minus)

        rows = [list(map(text, row)) for row in self.rows]
        for row, column in self.best:
            rows[row][column] = bold.format(rows[row][column])
        return [list(map(text, self.header)), *rows]

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each data set, and how many columns it has."""
        return [(name, len(list(columns))) for name, columns in groupby(self.groups)]

    @property
    def ungrouped(self) -> "Table":
        """The table without the data sets' names in its headings."""
        pairs = zip_longest(self.header, self.groups, fillvalue="")
        return replace(self, header=[name.removeprefix(group).lstrip() for name, group in pairs], groups=())

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(row[n], str) for row in self.rows) for n in range(len(self.header))]

    def layout(self, style: str, escape: Callable[[str], str], bold: str = "{}") -> str:
        """The table without its notes, in one of tabulate's styles."""
        header, *rows = self.texts(escape, bold=bold)
        if self.groups and style == "plain":
            # Each data set's name stands above the first of its columns.
            above = [text for name, count in self.spans for text in padded([printable(name)], "", count)]
            header = list(map("\n".join, zip(above, self.ungrouped.texts(escape)[0], strict=True)))
        sides = ["right" if right else "left" for right in self.numeric] if rows else None
        return tabulate(rows, header, style, colalign=sides, disable_numparse=True, preserve_whitespace=True)

    def __str__(self) -> str:
        return terminal(self)


def terminal(table: Table, bold: bool = False) -> str:
    body = table.layout("plain", str, "\x1b[1m{}\x1b[0m" if bold else "{}")
    return "\n".join([body, *map(printable, table.notes)]) + "\n"


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

    notes = [escape(printable(note)) for note in table.notes]
    return "\n\n".join([table.layout("pipe", escape, "**{}**"), *notes]) + "\n"


def comma_separated(table: Table) -> str:
    """Without the notes, so that any CSV reader takes it."""

    def escape(text: str) -> str:
        # A spreadsheet would run it as a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(table.texts(escape))
    return out.getvalue()


_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # After a row's closing \\, these would be read as its options.
    | {"[": "{[}", "*": "{*}"}
    | {"α": r"$\alpha$", "β": r"$\beta$"}
)


def latex(table: Table) -> str:
    def escape(text: str) -> str:
        return text.translate(_LATEX)

    header, *rows = table.ungrouped.texts(escape, minus="$-$", bold=r"\textbf{{{}}}")
    spans = [rf"\multicolumn{{{count}}}{{c}}{{{escape(printable(name))}}}" for name, count in table.spans]
    columns = "".join("r" if right else "l" for right in table.numeric)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
    for section in ([spans, header] if spans else [header], rows):
        lines += [" & ".join(row) + r" \\" for row in section]
        lines.append(r"\hline")
    lines += [r"\end{tabular}", *(f"% {printable(note)}" for note in table.notes)]
    return "\n".join(lines) + "\n"


STYLES: dict[str, Callable[[Table], str]] = {
    "terminal": terminal,
    "markdown": markdown,
    "csv": comma_separated,
    "latex": latex,
}
