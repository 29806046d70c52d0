"""Makes a `Query` from what a user gave: a line of JSON, flags, keyword arguments or an HTTP request."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple, Protocol, TypeVar

from square import values
from square.errors import SquareError
from square.item import Item, is_video
from square.query import ATTRIBUTES, FIELDS, Field, Kind, Query

# A query's fields, by their names or spellings, and perhaps its `id`.
Record = Mapping[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_NAMES = {spelling: field.name for field in FIELDS.values() for spelling in field.spellings}


class Found(NamedTuple):
    item: Item
    # The ids under which the collection holds the same picture or product. They are no results.
    ids: Collection[str] = ()


class Finder(Protocol):
    """Looks up the pictures and products that a query names."""

    def find(self, picture: Any) -> Found: ...

    def find_product(self, name: str) -> Found: ...

    def ids_of(self, name: str) -> Collection[str]:
        """The pictures that this id of a picture or a product stands for; none if it is unknown."""


def parse_query(record: Record, finder: Finder) -> Query:
    given = named_fields(record)
    query_id = values.as_text(given.pop("id", "query"), "id")
    excluded: set[str] = set()

    def use(found: Found) -> Item:
        excluded.update(found.ids)
        return found.item

    parsed = {name: parse_value(FIELDS[name], value) for name, value in given.items()}
    for name, value in parsed.items():
        if FIELDS[name].kind is Kind.PICTURES:
            parsed[name] = tuple(use(finder.find(picture)) for picture in value)
        elif FIELDS[name].kind is Kind.PICTURES_BY_RESPECT:
            parsed[name] = {respect: use(finder.find(picture)) for respect, picture in value.items()}

    products = [use(finder.find_product(name)) for name in parsed.pop("product", ())]
    references = with_boxes([*parsed.get("reference", ()), *products], parsed.pop("box", ()))
    references = with_times(references, parsed.pop("at", ()))
    for name in parsed.get("exclude", ()):
        excluded.update(finder.ids_of(name))
    parsed["reference"] = tuple(dict.fromkeys(references))
    parsed["exclude"] = frozenset(excluded)
    attributes = {name: parsed[field.name] for name, field in ATTRIBUTES.items() if field.name in parsed}
    return Query(query_id, **attributes)


def parse_value(field: Field, value: Any) -> Any:
    return values.READERS[field.kind](value, field.name)


def usual_name(key: str) -> str:
    name = str(key).strip().lower()
    return _NAMES.get(name, name)


def named_fields(record: Record) -> dict[str, Any]:
    """The values that are not blank, each under its field's usual name. Any other key is an error."""
    found: dict[str, Any] = {}
    for key, value in record.items():
        name = usual_name(key)
        if name != "id" and name not in FIELDS:
            raise SquareError(f"unknown key {key!r}; {advice_for_unknown(name)}")
        if values.is_blank(value):
            continue
        if name in found:
            raise SquareError(f'"{key}" repeats "{name}"; give one list')
        found[name] = value
    return found


def advice_for_unknown(name: str) -> str:
    meant = get_close_matches(name, FIELDS, 1)
    return f"did you mean {meant[0]!r}?" if meant else f"choose from {', '.join(FIELDS)}"


def with_boxes(references: Sequence[Item], boxes: Sequence[Any]) -> list[Item]:
    if not boxes:
        return list(references)
    if len(boxes) != len(references):
        raise SquareError("give one box for each reference picture, in order; 0,0,1,1 is a whole picture")
    pairs = zip(references, boxes, strict=True)
    return [item.with_view(box=values.as_box(box)) for item, box in pairs]


def with_times(references: Sequence[Item], times: Sequence[float]) -> list[Item]:
    videos = [item for item in references if is_video(item.path)]
    if not times:
        if timeless := [item.path.name for item in videos if item.view.time is None]:
            raise SquareError(f"{timeless[0]} is a video; say with --at which second is the reference")
        return list(references)
    if len(times) != len(videos):
        raise SquareError("--at gives the second of a video; give one for each reference that is a video")
    seconds = iter(times)
    return [item.with_view(time=next(seconds)) if item in videos else item for item in references]


def all_filters(*filters: str | None) -> str:
    """One filter that holds where all of these do."""
    given = [where for where in filters if where and where.strip()]
    if len(given) == 1:
        return given[0]
    # The line break ends a comment that a filter may close with.
    return " and ".join(f"({where}\n)" for where in given)


def takes_fields(names: Iterable[str]) -> Callable[[Function], Function]:
    """Shows these fields in place of a function's `**fields`, so that help() and notebooks list them."""

    def describe(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = [name for name in names if name not in signature.parameters]
        keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in added]
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords])
        return function

    return describe
