"""The three stages on a drawn gallery, which needs no data."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from square.assistant import Assistant
from square.drawing import COLOURS, GARMENTS, PATTERNS, draw_garment
from square.ebr.grid import draw_grid
from square.images import load, save_output
from square.index import Hit, Index, make_query
from square.mllms import Model
from square.sheet import save_sheet

QUERIES = (
    ("red-striped-dress", "in blue"),
    ("green-dotted-t-shirt", "trousers in the same colour and pattern"),
)
TOPK = 6


def draw_gallery(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for colour, pattern, garment in product(COLOURS, PATTERNS, GARMENTS):
        path = folder / f"{colour}-{pattern}-{garment}.png"
        if not path.exists():
            draw_garment(garment, colour, pattern).save(path)


def run_demo(out: Path, encoder: str | None, mllm: Model | None, cache: Path | None) -> Iterator[str]:
    """Yields the lines of its report as the work goes on."""

    def names(hits: Sequence[Hit]) -> str:
        return ", ".join(hit.path.stem for hit in hits[:3])

    assistant = Assistant(mllm, topk=TOPK, cache=cache)
    draw_gallery(out / "gallery")
    index = Index(out / "gallery", encoder=encoder, cache=cache)
    yield str(index.update())
    method = assistant.reranker.method
    sections = []
    for reference, text in QUERIES:
        query = make_query(index.folder / f"{reference}.png", text)
        yield ""
        yield f'{reference} + "{text}"'
        written = assistant.caption(query)
        yield f"  caption   {written.caption if written else '(none)'}"
        first = index.rank(query, written, top=TOPK)
        yield f"  retrieve  {names(first)}"
        second = assistant.rerank(query, written, first)
        yield f"  rerank    {names(second)}" + ("  (order unchanged)" if second == first else "")
        sections += [(query, "first pass", first), (query, f"reranked ({method})", second)]
    save_sheet(out / "results.png", sections)
    save_output(draw_grid([load(hit.path) for hit in sections[0][2]]), out / "grid.png")
    yield ""
    yield f"Results: {out / 'results.png'}"
    yield f"A marked grid, as a model that can read one is shown it: {out / 'grid.png'}"
    yield f"Next: square serve {index.folder}"
