"""A table as plain text, Markdown, CSV or LaTeX. In each, a user's text stays text."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tabulate import tabulate

from square.system.progress import shown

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

    def laid_out(self, style: str, escape: Callable[[str], str]) -> str:
        header, *rows = self.texts(escape)
        sides = ["right" if right else "left" for right in self.numeric] if rows else None
        return tabulate(rows, header, style, colalign=sides, disable_numparse=True, preserve_whitespace=True)

    def __str__(self) -> str:
        return terminal(self)


def terminal(table: Table) -> str:
    return "\n".join([table.laid_out("plain", str), *map(shown, table.notes)]) + "\n"


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

    return "\n\n".join([table.laid_out("pipe", escape), *map(escape, map(shown, table.notes))]) + "\n"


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
