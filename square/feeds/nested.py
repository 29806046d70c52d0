"""Streams the records of an XML feed or a JSON document, and flattens each into rows."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import ijson
from lxml import etree
from more_itertools import always_iterable

from square.errors import SquareError, first_line

Record = dict[str, Any]
# How many of a JSON file's first keys and values may show which export it is.
_HEAD = 10_000


def is_wrapped(path: Path) -> bool:
    """Whether a JSON file is one object around its records, and not a list of them or one after another."""
    with path.open("rb") as file:
        head = file.read(1 << 18).removeprefix(codecs.BOM_UTF8)
    return head.lstrip().startswith(b"{") and not re.search(rb"\}\s*\n\s*\{", head)


def first_record_with(path: Path, key: str) -> Record:
    """The first object of a JSON file that has this key, if one is near its start."""
    keys = (value for _, event, value in islice(_json_events(path), _HEAD) if event == "map_key")
    return next(json_records(path, variants=key)) if key in keys else {}


def json_records(path: Path, where: str = "", variants: str = "") -> Iterator[Record]:
    """The objects at the path that ends in `where`, or else those that hold `variants`, or the outermost."""
    found: Iterator[str]
    events = _json_events(path)
    objects = (prefix for prefix, event, _ in events if event == "start_map")
    # In ijson's paths, `item` stands for each member of a list.
    if where:
        ending = re.compile(rf"(^|\.){re.escape('.'.join(_steps(where)))}(\.item)?$")
        found = filter(ending.search, objects)
    elif variants:
        key = ("map_key", _steps(variants)[0])
        found = (prefix for prefix, event, value in events if (event, value) == key)
    elif path.suffix.lower() == ".json" and is_wrapped(path):
        found = (prefix for prefix in objects if prefix.endswith(".item"))
    else:
        found = objects
    prefix = next(found, None)
    if prefix is None and (where or variants):
        raise SquareError(f"{path} has nothing under {where or variants!r}; correct that in the layout")
    yield from (one for one in ijson.items(_json_events(path), prefix or "") if isinstance(one, dict))


def _json_events(path: Path) -> Iterator[tuple[str, str, Any]]:
    with path.open("rb") as file:
        file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
        try:
            yield from ijson.parse(file, multiple_values=True)
        except (ijson.JSONError, UnicodeError) as error:
            raise SquareError(f"cannot read {path} as JSON in UTF-8: {first_line(error)}") from None


def xml_records(path: Path, where: str = "") -> Iterator[Record]:
    """The elements at the path that ends in `where`. Without it, those of RSS or Atom."""
    *parents, name = _steps(where) or [""]
    tags, count = [f"{{*}}{tag}" for tag in ([name] if name else ["item", "entry"])], 0
    with path.open("rb") as file:
        parser = etree.iterparse(
            file, tag=tags, resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
        )
        try:
            for _, element in parser:
                if not _is_record(element, parents):
                    continue
                for entity in element.iter(etree.Entity):
                    raise SquareError(f"{path}: the entity {entity} is not read; write its text instead")
                count += 1
                yield _as_record(element)
                # What was read is let go, so that memory does not grow with the feed.
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
        except etree.XMLSyntaxError as error:
            # The exception names only the last of the errors that the first one caused.
            causes = (f"line {one.line}: {one.message}" for one in parser.error_log.filter_from_errors())
            raise SquareError(f"{path} is not valid XML: {next(causes, error.msg)}") from None
    if not count:
        fix = 'name the element of a product in a --layout, as in records = "product"'
        raise SquareError(f"{path} has no element {where or 'item or entry'}; {fix}")


def _is_record(element: Any, parents: list[str]) -> bool:
    """Whether it is under these parents, and is no part of a record of the same name."""
    above = [_local_name(ancestor.tag) for ancestor in element.iterancestors()]
    return above[: len(parents)] == parents[::-1] and _local_name(element.tag) not in above


def _as_record(element: Any) -> Record:
    """Its attributes and its children. `g:id` wins over `id`."""
    record: Record = {_local_name(name): value for name, value in element.items()}
    by_tag: dict[str, list[Any]] = {}
    for child in sorted(element, key=lambda child: child.prefix is not None):
        by_tag.setdefault(child.tag, []).append(_as_value(child))
    return record | {_local_name(tag): values for tag, values in by_tag.items()}


def _as_value(element: Any) -> Any:
    """Its text, or a record that has the text under the name ''. Markup within a text is left out."""
    if not len(element):
        return {**_as_record(element), "": element.text} if element.attrib else element.text
    texts = [element.text, *(child.tail for child in element)]
    has_text = any(text and text.strip() for text in texts)
    return "".join(element.itertext()) if has_text else _as_record(element)


def _local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _steps(path: str) -> list[str]:
    """The names in `a.b` or `a/b`, without a prefix such as `g:`."""
    return [step.rpartition(":")[2] for step in re.split("[./]", path) if step]


def flat_rows(record: Record, variants: str) -> Iterator[str]:
    """The record as a line of JSON, then each variant in it. A variant has its number under `variants`."""
    found = _take_variants(record, variants) if variants else []
    numbered = [{**variant, variants: number} for number, variant in enumerate(found, 1)]
    for row in (record, *numbered):
        values: dict[str, list[Any]] = {}
        _flatten(row, "", values)
        cells = {name: value[0] if len(value) == 1 else value for name, value in values.items()}
        yield json.dumps(cells, ensure_ascii=False, default=str) + "\n"


def _take_variants(record: Record, path: str) -> list[Record]:
    """Removes the objects at this path from the record, and returns them."""
    *parents, last = _steps(path)
    holders = [record]
    for step in parents:
        holders = [one for holder in holders for one in _objects(holder.get(step))]
    return [one for holder in holders for one in _objects(holder.pop(last, None))]


def _objects(value: Any) -> list[Record]:
    return [one for one in always_iterable(value, base_type=dict) if isinstance(one, dict)]


def _flatten(value: Any, name: str, values: dict[str, list[Any]]) -> None:
    """Collects `{"a": [{"b": 1}, {"b": 2}]}` as `a_b`: `[1, 2]`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            _flatten(inner, f"{name}_{key}" if name and key else name or key, values)
    elif isinstance(value, list):
        for inner in value:
            _flatten(inner, name, values)
    elif name and value not in (None, ""):
        values.setdefault(name, []).append(value)
