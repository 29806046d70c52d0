"""The plain values that stages pass to one another."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from square.errors import SquareError
from square.item import Box, Item
from square.query import Caption, Query
from square.system.files import clean_text

if TYPE_CHECKING:
    from PIL.Image import Image

Vectors = NDArray[np.float32]


def boxed(references: Sequence[Item], boxes: Any) -> tuple[Item, ...]:
    """`boxes` is one box, or one for each reference. A box is four numbers, `"L,T,R,B"`, or None for all."""
    if not isinstance(boxes, str | Sequence | np.ndarray | None):
        boxes = [boxes]
    elif boxes is None or not len(boxes):
        return tuple(references)
    elif isinstance(boxes, str) or isinstance(boxes[0], Real):
        boxes = [boxes]
    if len(boxes) != len(references):
        raise SquareError("give one box for each reference picture, in order; 0,0,1,1 is a whole picture")
    pairs = zip(references, map(_box, boxes), strict=True)
    return tuple(replace(item, view=replace(item.view, box=box)) for item, box in pairs)


def _box(given: Any) -> Box | None:
    if given is None:
        return None
    try:
        sides = given.strip("()[] ").replace(",", " ").split() if isinstance(given, str) else given
        left, top, right, bottom = map(float, sides)
    except (TypeError, ValueError):
        left = top = right = bottom = -1
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise SquareError(
            f"a box is left,top,right,bottom as fractions from 0 to 1, such as 0.1,0.5,0.6,1; not {given}"
        )
    return None if (left, top, right, bottom) == (0, 0, 1, 1) else (left, top, right, bottom)


def things(given: str | Sequence[str]) -> tuple[str, ...]:
    """One text or several, as typed, without the blank ones."""
    return tuple(clean_text(text) for text in ([given] if isinstance(given, str) else given) if text.strip())


class AnswerStatus(StrEnum):
    """What became of asking an MLLM, from best to worst."""

    CLEAN = "clean"
    # Marks were repeated, out of range or missing.
    REPAIRED = "repaired"
    # It held no ranking.
    UNUSABLE = "unusable"
    # There was no answer.
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Ranking:
    """One query's results, best first."""

    id: str
    ranking: list[str]
    scores: list[float] | None = None
    subset_ranking: list[str] | None = None
    # Each target's 1-based rank in the whole gallery. Evaluation adds it.
    target_ranks: dict[str, int] | None = None
    subset_scores: list[float] | None = None
    # Those of the reranked candidates that really fit, where a model gave its verdict.
    fits: list[str] | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the pipeline made of one query."""

    query: Query
    caption: Caption | None
    first: Ranking
    # The ids in their final order, with each one's position in the gallery and the named parts of its score.
    order: list[str]
    positions: NDArray[np.intp]
    terms: list[dict[str, float]]
    # Whether each result really fits, where an MLLM or the encoder could judge it.
    fits: dict[str, bool]
    # What went wrong on the way, and the grids that an MLLM was shown.
    notes: list[str]
    grids: list["Image"]
    # The copies and burst frames that each result stands for.
    others: dict[str, list[str]] = field(default_factory=dict)
    # Whether results were judged, and none of the best fits.
    nothing_fits: bool = False
    # Whether an MLLM gave its verdict.
    judged: bool = False


def own_name(stage: object) -> str:
    """What a user's function or object is called in records and tables."""
    return str(getattr(stage, "name", None) or getattr(stage, "__name__", type(stage).__name__))


def own_settings(stage: object) -> dict[str, Any] | None:
    """A user's stage that has `settings` promises the same results for the same name and settings."""
    settings = getattr(stage, "settings", None)
    try:
        return None if settings is None else {"settings": json.loads(json.dumps(settings))}
    except (TypeError, ValueError):
        raise SquareError(f"the settings of {own_name(stage)} must be plain JSON values") from None


def tie_key(item_id: str) -> bytes:
    """Orders tied items by something that carries no label and no file order."""
    return hashlib.blake2b(item_id.encode("utf-8", "surrogateescape"), digest_size=8).digest()


def unit(vectors: NDArray[Any]) -> Vectors:
    """Scales the last axis to length 1. Zero vectors stay zero."""
    vectors = np.asarray(vectors, dtype=np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
