"""Chosen queries with each method's best results, as a figure for a paper."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL.Image import Image
from wcwidth import wrap

from square.data import Ranking
from square.datasets import Dataset
from square.errors import SquareError
from square.evaluation.fonts import families_for
from square.evaluation.metrics import best_rank
from square.item import Item
from square.pictures.boxes import in_its_picture
from square.pictures.images import SIGNATURE, thumbnail
from square.query import Query
from square.system.files import encodable, replacing

Method = tuple[str, Mapping[str, Ranking]]

DPI = 300
MAX_TOP, MAX_ROWS = 12, 40
# In inches. The width is that of a page of two columns.
WIDTH, MARGIN, GAP, LINE, MAX_TILE = 7.0, 0.04, 0.05, 0.15, 1.3
# How many narrow letters go into an inch, and how many lines a query's text may take.
LETTERS, MAX_LINES = 13, 6
GREEN, GREY, BACKGROUND = "#00874a", "#505050", "#f2f2f2"


def check_figure(path: Path) -> None:
    """Refuses a path that is no PNG or PDF, and an existing file that is not an earlier figure."""
    if path.suffix.lower() not in (".png", ".pdf"):
        raise SquareError(f"cannot write {path}: name a .png or .pdf file")
    if path.exists() and not (path.is_file() and SIGNATURE.encode() in path.read_bytes()):
        raise SquareError(f"{path} exists and square did not draw it; name another file")


def draw_figure(
    dataset: Dataset,
    methods: Sequence[Method],
    ids: Sequence[str],
    path: Path,
    top: int,
    font: str | Path | None,
) -> None:
    known = {query.id: (query, part) for part in dataset.parts for query in part.queries}
    unknown = [key for key in map(str, ids) if key not in known]
    if unknown or not ids:
        problem = f"has no query {unknown[0]!r}" if unknown else "needs a query to draw"
        raise SquareError(f"{dataset.name} {problem}; its ids look like {next(iter(known))!r}")
    if not 1 <= top <= MAX_TOP or len(ids) * len(methods) > MAX_ROWS:
        raise SquareError(f"a figure has 1 to {MAX_TOP} results in a row, and at most {MAX_ROWS} rows")
    chosen = [known[str(key)] for key in ids]
    texts = [*(title for title, _ in methods), *(query.text for query, _ in chosen)]
    style = {"font.family": families_for(encodable("".join(texts)), font), "text.parse_math": False}
    # Publishers refuse Type 3 fonts.
    with matplotlib.rc_context({**style, "pdf.fonttype": 42, "text.usetex": False}):
        page = _Page(top, any(query.references for query, _ in chosen))
        for query, part in chosen:
            label = dataset.labels.get(query.id)
            page.add(query, {item.id: item for item in part.items}, label.targets if label else (), methods)
        page.save(path)


class _Page:
    """Draws queries one below the other. Positions are in inches from the top left; `y` is the next."""

    def __init__(self, top: int, references: bool) -> None:
        self.top, self.y = top, MARGIN
        # A column of references stands at the left, three gaps from the results.
        tiles, gaps = (top + 1, top + 2) if references else (top, top - 1)
        self.tile = min(MAX_TILE, (WIDTH - 2 * MARGIN - GAP * gaps) / tiles)
        self.left = MARGIN + (self.tile + 3 * GAP) if references else MARGIN
        self.width = self.left + top * (self.tile + GAP) - GAP + MARGIN
        self.figure = Figure()
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()

    def add(
        self, query: Query, items: Mapping[str, Item], targets: Sequence[str], methods: Sequence[Method]
    ) -> None:
        side = round(self.tile * DPI)
        if self.y > MARGIN:
            self.axes.plot([MARGIN, self.width - MARGIN], [self.y + GAP] * 2, color="#c8c8c8", linewidth=0.5)
            self.y += 2.5 * GAP
        if query.text.strip():
            self.y = self._draw_text(MARGIN, self.y, f"“{query.text}”", 8.5, "black") + GAP
        bottom = self._draw_text(MARGIN, self.y, "Reference", 7, GREY) if query.references else self.y
        for item in query.references:
            self._draw_picture(MARGIN, bottom, thumbnail(item.path, item.view, side))
            bottom += self.tile + GAP
        for title, rankings in methods:
            ranking = rankings[query.id]
            rank = best_rank(ranking, targets)
            note = f" (first target at {rank:,})" if rank and rank > self.top else ""
            self.y = self._draw_text(self.left, self.y, title + note, 7, GREY)
            for n, name in enumerate(ranking.ranking[: self.top]):
                item = ranking.as_matched(items[name])
                picture = in_its_picture(item.path, item.view, side)
                self._draw_picture(self.left + n * (self.tile + GAP), self.y, picture, name in targets)
            self.y += self.tile + GAP
        self.y = max(self.y, bottom)

    def _draw_text(self, x: float, y: float, text: str, points: float, colour: str) -> float:
        """Wraps the text to the page, and returns the y below it."""
        letters = max(12, int((self.width - x) * LETTERS * 8.5 / points))
        lines = wrap(" ".join(encodable(text).split()), letters)
        if len(lines) > MAX_LINES:
            lines = [*lines[: MAX_LINES - 1], lines[MAX_LINES - 1] + "…"]
        for n, line in enumerate(lines, 1):
            self.axes.text(x, y + n * LINE - 0.04, line, fontsize=points, color=colour)
        return y + LINE * len(lines)

    def _draw_picture(self, x: float, y: float, picture: Image, target: bool = False) -> None:
        tile = self.tile
        width, height = (side * tile / max(picture.size) for side in picture.size)
        left, top = x + (tile - width) / 2, y + (tile - height) / 2
        self.axes.add_patch(Rectangle((x, y), tile, tile, color=BACKGROUND, linewidth=0, zorder=0))
        extent = (left, left + width, top + height, top)
        self.axes.imshow(picture, extent=extent, interpolation="lanczos", zorder=1)
        colour, line = (GREEN, 2.2) if target else ("#d8d8d8", 0.4)
        frame = Rectangle((x, y), tile, tile, fill=False, edgecolor=colour, linewidth=line, zorder=2)
        self.axes.add_patch(frame)
        if target:
            # The tick still shows in a grey print.
            self.axes.add_patch(Rectangle((x, y), LINE, LINE, color=GREEN, linewidth=0, zorder=3))
            centre = (x + LINE / 2, y + LINE / 2)
            self.axes.text(*centre, "✓", color="white", size=8, ha="center", va="center", zorder=4)

    def save(self, path: Path) -> None:
        self.figure.set_size_inches(self.width, self.y)
        self.axes.set(xlim=(0, self.width), ylim=(self.y, 0), aspect="auto")
        kind = path.suffix.lower().removeprefix(".")
        about = {"Software": SIGNATURE} if kind == "png" else {"Creator": SIGNATURE, "CreationDate": None}
        with replacing(path) as file:
            self.figure.savefig(file, format=kind, dpi=DPI, metadata=about, facecolor="white")
