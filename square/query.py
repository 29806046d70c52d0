"""A query, and the one declaration of its fields.

Lines of JSON, flags, Python's arguments and the HTTP routes are all made from `FIELDS`. This module imports
nothing heavy, so that `square --help` stays quick.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Any

from square.errors import SquareError
from square.item import Item

MAX_TEXT = 10_000
# What a query may borrow from another picture.
RESPECTS = ("colour", "pattern", "material", "style", "scene")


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
class Caption:
    """What an MLLM wrote about a query: the wanted image, the reference, and any further fields."""

    caption: str
    reference_caption: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict)


class Kind(Enum):
    """The type of a field. Each way of asking has one rule for each kind, and none for a single field."""

    TEXT = auto()
    TEXTS = auto()
    # A text that is taken exactly as it is, such as a filter or the name of a folder.
    VERBATIM = auto()
    TASK = auto()
    FRACTION = auto()
    SWITCH = auto()
    IDS = auto()
    PICTURES = auto()
    PICTURES_BY_RESPECT = auto()
    BOXES = auto()
    TIMES = auto()
    CAPTION = auto()


@dataclass(frozen=True)
class Field:
    # Its name in JSON, in Python and as a flag.
    name: str
    kind: Kind
    help: str
    # What stands for its value in --help.
    metavar: str | None = None
    default: Any = None
    # For a list, how many entries it may have and what they are called.
    limit: int | None = None
    entries: str = ""
    # Other names that mean the same, in JSON and in Python.
    spellings: tuple[str, ...] = ()
    # Its flags, where they are not just its name.
    flags: tuple[str, ...] = ()
    # Whether it can also be given once for a whole batch or run.
    shared: bool = False


def declare(default: Any, name: str, kind: Kind, help: str, metavar: str | None = None, **more: Any) -> Any:
    """An attribute of `Query` that users can set."""
    metadata = {"field": Field(name, kind, help, metavar, default, **more)}
    if kind is Kind.PICTURES_BY_RESPECT:
        return field(default_factory=dict, hash=False, metadata=metadata)
    return field(default=default, hash=kind is not Kind.CAPTION, metadata=metadata)


@dataclass(frozen=True, slots=True)
class Query:
    """What is wanted. It never holds the answer."""

    id: str
    references: tuple[Item, ...] = declare(
        (),
        "reference",
        Kind.PICTURES,
        "A reference picture.",
        "FILE",
        limit=8,
        entries="reference images",
        spellings=("image", "images", "references"),
        flags=("--reference", "--image"),
    )
    text: str = declare("", "text", Kind.TEXT, "What should differ; alone, what to find.", "TEXT")
    task: str = declare(
        "general", "task", Kind.TASK, "The kind of search, such as person or fashion.", "NAME", shared=True
    )
    exclude: frozenset[str] = declare(
        frozenset(),
        "exclude",
        Kind.IDS,
        "The id of a picture or a product that is no result.",
        "ID",
        # --exclude leaves files out of the index.
        flags=("--exclude-id",),
    )
    # A benchmark may rank only some ids, or also rank some among themselves.
    candidates: tuple[str, ...] | None = None
    subset: tuple[str, ...] | None = None
    avoid: tuple[str, ...] = declare(
        (),
        "avoid",
        Kind.TEXTS,
        "What results should not show.",
        "TEXT",
        limit=8,
        entries="things to avoid",
        shared=True,
    )
    keep: float | None = declare(
        None,
        "keep",
        Kind.FRACTION,
        "From 0, any image that fits the text, to 1, this very item. Default: 0.5.",
        "K",
        shared=True,
    )
    liked: tuple[Item, ...] = declare(
        (), "like", Kind.PICTURES, "A result that was right.", "FILE", limit=32, entries="liked pictures"
    )
    unliked: tuple[Item, ...] = declare(
        (), "unlike", Kind.PICTURES, "A result that was wrong.", "FILE", limit=32, entries="unliked pictures"
    )
    borrowed: Mapping[str, Item] = declare(
        {},
        "borrow",
        Kind.PICTURES_BY_RESPECT,
        f"Take one respect from another picture: {', '.join(RESPECTS)}.",
        "RESPECT=FILE",
    )
    caption: Caption | None = declare(
        None, "caption", Kind.CAPTION, "The wanted picture in words, in place of an MLLM's caption.", "TEXT"
    )
    under: str = declare("", "under", Kind.VERBATIM, "Only this subfolder.", "FOLDER", shared=True)
    where: str = declare(
        "",
        "where",
        Kind.VERBATIM,
        """A condition: "taken >= '2024-06-01'", or a catalogue's "price < 50".""",
        "FILTER",
        shared=True,
    )
    group_by: str = declare(
        "", "group_by", Kind.VERBATIM, "One result for each value of this column.", "COLUMN", shared=True
    )
    distinct: bool = declare(
        False, "distinct", Kind.SWITCH, "One result for a burst or a set of copies.", shared=True
    )
    strict: bool = declare(False, "strict", Kind.SWITCH, "Leave out results that do not fit.", shared=True)

    def __post_init__(self) -> None:
        if isinstance(self.avoid, str):
            object.__setattr__(self, "avoid", (self.avoid,) if self.avoid.strip() else ())
        if not self.references and not self.text.strip():
            raise SquareError("a query needs a reference image, a text, or both")
        for attribute, declared in ATTRIBUTES.items():
            if declared.limit and len(getattr(self, attribute)) > declared.limit:
                raise SquareError(f"a query takes at most {declared.limit} {declared.entries}")
        texts = [self.text, *self.avoid, self.caption.caption if self.caption else ""]
        if any(len(text) > MAX_TEXT for text in texts):
            raise SquareError(f"a text may have at most {MAX_TEXT:,} characters")
        if self.keep is not None and not 0 <= self.keep <= 1:
            raise SquareError(f"keep must be between 0 and 1, not {self.keep}")
        for respect in self.borrowed:
            if respect not in RESPECTS:
                raise SquareError(f"cannot borrow {respect!r}; choose from {', '.join(RESPECTS)}")

    @property
    def traits(self) -> Traits:
        return TASKS.get(self.task) or Traits(person=self.task.startswith("person"))

    @property
    def pictures(self) -> tuple[Item, ...]:
        """Every picture that it names, in whatever role."""
        return (*self.references, *self.liked, *self.unliked, *self.borrowed.values())

    def with_pictures(self, change: Callable[[Item], Item]) -> "Query":
        """The same query, with this change made to each of its pictures."""
        return replace(
            self,
            references=tuple(map(change, self.references)),
            liked=tuple(map(change, self.liked)),
            unliked=tuple(map(change, self.unliked)),
            borrowed={respect: change(item) for respect, item in self.borrowed.items()},
        )


# The declared fields, by the attribute of `Query` that holds each.
ATTRIBUTES: dict[str, Field] = {
    attribute.name: attribute.metadata["field"] for attribute in fields(Query) if attribute.metadata
}

# These three have no attribute of their own: they become part of `Query.references`.
PRODUCT = Field("product", Kind.IDS, "The id of a product in the catalogue, as a reference.", "ID")
BOX = Field("box", Kind.BOXES, "The part that counts, in fractions. One for each reference.", "L,T,R,B")
AT = Field(
    "at", Kind.TIMES, "The second of a video that is the reference, or a time such as 1:02:03.", "TIME"
)

FIELDS = {declared.name: declared for declared in (*ATTRIBUTES.values(), PRODUCT, BOX, AT)}
SHARED_FIELDS = {name: declared for name, declared in FIELDS.items() if declared.shared}
# A run takes its tasks from the data set, where they also decide the captions and the padding.
RUN_FIELDS = {name: declared for name, declared in SHARED_FIELDS.items() if name != "task"}
