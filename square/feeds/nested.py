"""Streams the records of an XML feed or a JSON document, and flattens each into rows."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson
from lxml import etree
from more_itertools import always_iterable, map_reduce

from square.errors import SquareError, first_line


def is_wrapped(path: Path) -> bool:
    """Whether a JSON file is one object around its records, and not a list of them or one after another."""
    with path.open("rb") as file:
        head = file.read(1 << 18).removeprefix(codecs.BOM_UTF8)
    return head.lstrip().startswith(b"{") and not re.search(rb"\}\s*\n\s*\{", head)


def json_records(path: Path, where: str = "") -> Iterator[dict[str, Any]]:
    """The objects at the path that ends in `where`. Without it, the outermost or those that one wraps."""
    wanted = re.escape(".".join(_steps(where)))
    ending = re.compile(rf"(^|\.){wanted}(\.item)?$" if where else r"(^|\.)item$")
    try:
        prefix = ""
        if where or (path.suffix.lower() == ".json" and is_wrapped(path)):
            objects = (prefix for prefix, event, _ in _json_events(path) if event == "start_map")
            prefix = next(filter(ending.search, objects), "")
            if where and not prefix:
                raise SquareError(f"{path} has no records under {where!r}; correct `records` in the layout")
        elif next(_json_events(path))[1] == "start_array":
            prefix = "item"
        yield from (one for one in ijson.items(_json_events(path), prefix) if isinstance(one, dict))
    except (ijson.JSONError, UnicodeError) as error:
        raise SquareError(f"cannot read {path} as JSON in UTF-8: {first_line(error)}") from None


def _json_events(path: Path) -> Iterator[tuple[str, str, Any]]:
    with path.open("rb") as file:
        file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
        yield from ijson.parse(file, multiple_values=True)


def xml_records(path: Path, where: str = "") -> Iterator[dict[str, Any]]:
    """The elements at the path that ends in `where`. Without it, those of RSS or Atom."""
    *parents, name = _steps(where) or [""]
    tags, count = [f"{{*}}{tag}" for tag in ([name] if name else ["item", "entry"])], 0
    try:
        with path.open("rb") as file:
            safely = {
                "resolve_entities": False,
                "no_network": True,
                "remove_comments": True,
                "remove_pis": True,
            }
            for _, element in etree.iterparse(file, tag=tags, **safely):
                above = list(element.iterancestors())
                names = [_local_name(one.tag) for one in reversed(above)]
                if names[len(names) - len(parents) :] != parents or any(
                    one.tag == element.tag for one in above
                ):
                    continue
                for entity in element.iter(etree.Entity):
                    raise SquareError(f"{path}: the entity {entity} is not read; write its text instead")
                count += 1
                yield _as_record(element)
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
    except etree.XMLSyntaxError as error:
        raise SquareError(f"{path} is not valid XML: {error.msg}") from None
    if not count:
        fix = 'name the element of a product in a --layout, as in records = "product"'
        raise SquareError(f"{path} has no element {where or 'item or entry'}; {fix}")


def _as_record(element: Any) -> dict[str, Any]:
    """Its attributes, its children, and its own text under the name ''. `g:id` wins over `id`."""
    record: dict[str, Any] = {_local_name(name): value for name, value in element.items()}
    record[""] = (element.text or "").strip()
    children = sorted(element, key=lambda child: child.prefix is not None)
    for tag, alike in map_reduce(children, lambda child: child.tag).items():
        record[_local_name(tag)] = [_as_record(one) if len(one) or one.attrib else one.text for one in alike]
    return record


def _local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _steps(path: str) -> list[str]:
    return [step.rpartition(":")[2] for step in re.split("[./]", path) if step]


def flat_rows(record: dict[str, Any], variants: str) -> Iterator[str]:
    """The record as a line of JSON, then each variant in it. A variant has its number under `variants`."""
    found = [record]
    for step in _steps(variants):
        found = [one for parent in found for one in _as_list(parent.pop(step, None)) if isinstance(one, dict)]
    for number, row in enumerate([record, *found] if variants else [record]):
        values: dict[str, Any] = {variants: [number or None]} if variants else {}
        _flatten(row, "", values)
        cells = {name: value[0] if len(value) == 1 else value for name, value in values.items()}
        yield json.dumps(cells, ensure_ascii=False, default=str) + "\n"


def _as_list(value: Any) -> Iterator[Any]:
    return always_iterable(value, base_type=(str, dict))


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
