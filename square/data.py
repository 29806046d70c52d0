"""The plain values that stages pass to one another."""

import hashlib
import inspect
import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from square import item
from square.errors import SquareError

Vectors = NDArray[np.float32]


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
    # The region that matched, for each result in which that is not the whole picture.
    boxes: dict[str, item.Box] | None = None

    def as_matched(self, result: item.Item) -> item.Item:
        """One of the results, narrowed to its region if it matched in one."""
        box = self.boxes and self.boxes.get(result.id)
        return result.with_view(box=box) if box else result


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


def check_arguments(function: Any, kind: str, *names: str) -> None:
    """Raises unless a user's function can be called with these arguments."""
    try:
        inspect.signature(function).bind(*names)
    except TypeError:
        name = own_name(function)
        raise SquareError(f"the {kind} {name} must be callable as {name}({', '.join(names)})") from None
    except ValueError:
        pass  # A function that is written in C may have no signature.


def as_array(numbers: Any) -> Vectors | None:
    """What a user's code gave as an array, nested lists or a torch tensor. None if it is no such thing."""
    try:
        return np.asarray(
            numbers.detach().float().cpu() if hasattr(numbers, "detach") else numbers, np.float32
        )
    except (TypeError, ValueError):
        return None


def tie_key(item_id: str) -> bytes:
    """Orders tied items by something that carries no label and no file order."""
    return hashlib.blake2b(item_id.encode("utf-8", "surrogateescape"), digest_size=8).digest()


def unit(vectors: NDArray[Any]) -> Vectors:
    """Scales the last axis to length 1. Zero vectors stay zero."""
    vectors = np.asarray(vectors, dtype=np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
