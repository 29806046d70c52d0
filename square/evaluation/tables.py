"""A table as plain text, Markdown, CSV or LaTeX. In each, a user's text stays text."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from square.progress import shown

# A count is an int and a score a float. NaN is an empty cell.
Cell = str | int | float


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Cell]]
    notes: Sequence[str] = ()

    def texts(self, escape: Callable[[str], str], minus: str = "-") -> list[list[str]]:
        def text(cell: Cell) -> str:
            if isinstance(cell, str):
                return escape(shown(cell))
            if isinstance(cell, int):
                return str(cell)
            return "" if math.isnan(cell) else f"{cell:z.2f}".replace("-", minus)

        return [list(map(text, self.header)), *(list(map(text, row)) for row in self.rows)]

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(row[n], str) for row in self.rows) for n in range(len(self.header))]


def terminal(table: Table) -> str:
    rows = table.texts(str)
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(text: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(text))
        return space + text if right else text + space

    lines = ["  ".join(map(padded, row, widths, table.numeric)).rstrip() for row in rows]
    return "\n".join([*lines, *map(shown, table.notes)]) + "\n"


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

    header, *rows = table.texts(escape)
    rule = ["---:" if right else "---" for right in table.numeric]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, *(f"\n{escape(shown(note))}" for note in table.notes)]) + "\n"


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
    header, *rows = (" & ".join(row) + r" \\" for row in table.texts(lambda t: t.translate(_LATEX), "$-$"))
    columns = "".join("r" if right else "l" for right in table.numeric)
    lines = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        header,
        r"\hline",
        *rows,
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join([*lines, *(f"% {shown(note)}" for note in table.notes)]) + "\n"


STYLES = {"terminal": terminal, "markdown": markdown, "csv": comma_separated, "latex": latex}
