"""The three stages on a drawn gallery, which needs no data."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from square.assistant import Assistant
from square.cli.sheet import save_sheet
from square.index import Hit, Index
from square.mllms import Model
from square.pictures.drawing import COLOURS, GARMENTS, PATTERNS, draw_garment
from square.pictures.images import load, save_output
from square.pictures.tiling import draw_grid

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
    method = assistant.reranker.name
    sections = []
    for reference, text in QUERIES:
        hits = index.search(index.folder / f"{reference}.png", text, top=TOPK, assistant=assistant)
        query, written = hits.outcome.query, hits.outcome.caption
        first = sorted(hits, key=lambda hit: hits.outcome.first.ranking.index(hit.id))
        yield ""
        yield f'{reference} + "{text}"'
        yield f"  caption   {written.caption if written else '(none)'}"
        yield f"  retrieve  {names(first)}"
        yield f"  rerank    {names(hits)}" + ("  (order unchanged)" if hits == first else "")
        sections += [(query, "first pass", first), (query, f"reranked ({method})", hits)]
    save_sheet(out / "results.png", sections)
    save_output(draw_grid([load(hit.path) for hit in sections[0][2]]), out / "grid.png")
    yield ""
    yield f"Results: {out / 'results.png'}"
    yield f"A marked grid, as a model that can read one is shown it: {out / 'grid.png'}"
    yield f"Next: square serve {index.folder}"
