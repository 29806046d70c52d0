"""`square.ebr.rerankers`, in which `Reranker` was the whole stage, and the first release's grid requests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from PIL.Image import Image

from square.ebr.grid import are_tall
from square.ebr.stage import MAX_PASSES, METHODS, Reranked
from square.ebr.stage import Reranking as Reranker
from square.mllms.base import Answer, Request
from square.mllms.prompts import Prompts
from square.pictures.tiling import draw_grid
from square.query import Query
from square.system.files import fingerprint

__all__ = ["MAX_PASSES", "METHODS", "Reranked", "Reranker", "grid_request"]

STATUSES = ("clean", "repaired", "unusable")


def prompt_names(self: Reranker, queries: Sequence[Query]) -> list[str]:
    return list((self.settings(queries) or {}).get("prompts", ()))


def grid_request(
    prompts: Prompts, fields: Mapping[str, Any], grid: Image, count: int, released_grid: Image | None = None
) -> Request:
    parts = prompts.render("rerank", **fields, grid=[grid], count=str(count))
    released = _released_request(prompts, fields, released_grid or grid, count)
    return Request(parts, max_tokens=100 + 8 * count, equivalents=(released,))


def accept_released_answers(
    ranking_request: Callable[..., tuple[Request, Image]],
    prompts: Prompts,
    fields: Mapping[str, Any],
    tiles: Sequence[Image],
    person: bool = False,
) -> tuple[Request, Image]:
    """An answer that the first release paid for serves too, although it gives no verdict."""
    request, grid = ranking_request(prompts, fields, tiles, person)
    # That release gave all pictures of people tall tiles.
    released_grid = draw_grid(tiles, portrait=True) if person and not are_tall(tiles) else grid
    released = _released_request(prompts, fields, released_grid, len(tiles))
    return replace(request, equivalents=(released,)), grid


def accept_released_order(
    stored_order: Callable[..., Answer | None], reranker: Any, key: str, asked: list[Any]
) -> Answer | None:
    """A reranker whose order was stored under the shorter key could read no score and no caption."""
    return stored_order(reranker, key, asked) or stored_order(reranker, fingerprint(asked), asked)


def _released_request(prompts: Prompts, fields: Mapping[str, Any], grid: Image, count: int) -> Request:
    name = "rerank" if prompts.is_own("rerank") else "released/rerank"
    return Request(prompts.render(name, **fields, grid=[grid], count=str(count)), max_tokens=100 + 4 * count)
