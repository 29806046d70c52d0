"""The plain values that stages pass to one another."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from square.errors import SquareError
from square.system.files import typed

if TYPE_CHECKING:
    from PIL.Image import Image

Vectors = NDArray[np.float32]
Box = tuple[float, float, float, float]

MAX_TEXT = 10_000
MAX_REFERENCES = 8
MAX_AVOID = 8
MAX_MARKED = 32


@dataclass(frozen=True, slots=True)
class View:
    """The part of a file that counts: a crop (left, top, right, bottom), then black padding to a square."""

    crop: tuple[float, float, float, float] | None = None
    pad: bool = False
    # Whether the pixels are taken as they are stored, with no EXIF rotation.
    raw: bool = False
    # The part that a user pointed at: left, top, right and bottom, as fractions of the upright picture.
    box: Box | None = None

    @property
    def identity(self) -> list[Any]:
        """For hashes. A view with no box hashes as it always has."""
        return [self.crop, self.pad, *([self.box] if self.box else [])]


WHOLE = View()


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    path: Path
    view: View = WHOLE


@dataclass(frozen=True, slots=True)
class Traits:
    """What a query's task tells the stages, which know no task by name."""

    # Each picture shows one person, and the text describes the person who is wanted.
    person: bool = False
    # The text is the bare name of a respect in which results must match the reference, such as "colour".
    text_is_kept: bool = False


# Each has a prompt in prompts/tasks/.
TASKS = {
    "general": Traits(),
    "fashion": Traits(),
    "person": Traits(person=True),
    "person_text": Traits(person=True),
    "focus_object": Traits(),
    "change_object": Traits(),
    "focus_attribute": Traits(text_is_kept=True),
    "change_attribute": Traits(),
}


@dataclass(frozen=True, slots=True)
class Query:
    """What is wanted. It never holds the answer."""

    id: str
    references: tuple[Item, ...] = ()
    text: str = ""
    # Names a file in prompts/tasks/.
    task: str = "general"
    exclude: frozenset[str] = frozenset()
    # When given, only these ids are ranked.
    candidates: tuple[str, ...] | None = None
    # When given, these ids are also ranked among themselves.
    subset: tuple[str, ...] | None = None
    avoid: tuple[str, ...] = ()
    # 0 is any image that fits the text, 1 is this very item. None leaves it to the fusion.
    keep: float | None = None
    # Pictures that the user marked as right and as wrong.
    liked: tuple[Item, ...] = ()
    unliked: tuple[Item, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.avoid, str):
            object.__setattr__(self, "avoid", things(self.avoid))
        if not self.references and not self.text.strip():
            raise SquareError("a query needs a reference image, a text, or both")
        if len(self.references) > MAX_REFERENCES:
            raise SquareError(f"a query takes at most {MAX_REFERENCES} reference images")
        if len(self.avoid) > MAX_AVOID:
            raise SquareError(f"a query takes at most {MAX_AVOID} things to avoid")
        if max(len(self.liked), len(self.unliked)) > MAX_MARKED:
            raise SquareError(f"a query takes at most {MAX_MARKED} liked and {MAX_MARKED} unliked pictures")
        if any(len(text) > MAX_TEXT for text in (self.text, *self.avoid)):
            raise SquareError(f"a text may have at most {MAX_TEXT:,} characters")
        if self.keep is not None and not 0 <= self.keep <= 1:
            raise SquareError(f"keep must be between 0 and 1, not {self.keep}")

    @property
    def traits(self) -> Traits:
        return TASKS.get(self.task) or Traits(person=self.task.startswith("person"))

    def avoiding(self, more: str | Sequence[str]) -> "Query":
        return replace(self, avoid=(*self.avoid, *things(more))) if more else self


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
    return tuple(typed(text) for text in ([given] if isinstance(given, str) else given) if text.strip())


@dataclass(frozen=True, slots=True)
class Caption:
    """What an MLLM wrote about a query: the wanted image, the reference, and any further fields."""

    caption: str
    reference_caption: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict)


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
