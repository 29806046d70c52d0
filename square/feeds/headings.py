"""Finds a file's columns by the names that a layout gives them, and the shipped layout that fits a file."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from more_itertools import always_iterable

from square.feeds.cells import heading_key
from square.feeds.nested import first_record_with

SHIPPED = Path(__file__).with_name("layouts")


class Headings:
    """In a layout's name for a heading, `#` stands for a number and `*` for anything."""

    def __init__(self, headings: Iterable[str], translations: Mapping[str, Sequence[str]]) -> None:
        # Each heading's key, or the key of the name that it translates.
        self.keys = {heading: heading_key(heading) for heading in headings}
        for name, others in translations.items():
            for other in others:
                for heading, number in self.numbered(other).items():
                    if (key := heading_key(name.replace("#", number))) not in self.keys.values():
                        self.keys[heading] = key

    def numbered(self, name: str) -> dict[str, str]:
        """The headings that fit the name, each with the number that stands for its `#`."""
        if exact := [heading for heading in self.keys if heading.lower() == name.lower()]:
            return {exact[0]: ""}
        fits = ((heading, _pattern(name).fullmatch(key)) for heading, key in self.keys.items())
        return {heading: "".join(found.groups()) for heading, found in fits if found}

    def all(self, *names: str) -> list[str]:
        return list(dict.fromkeys(heading for name in names for heading in self.numbered(name)))

    def first(self, name: str) -> str | None:
        return next(iter(self.numbered(name)), None)


@cache
def _pattern(name: str) -> re.Pattern[str]:
    signs = {"#": r"(\d*)", "*": ".*"}
    return re.compile("".join(signs.get(part) or heading_key(part) for part in re.split("([#*])", name)))


def shipped_layout(headings: Sequence[str]) -> Path | None:
    """Of the layouts for a table that fit these headings, the one that requires the most."""
    flat = {path: layout for path, layout in _shipped().items() if "variants" not in layout}
    fitting = [path for path, layout in flat.items() if _fits(layout, headings)]
    return max(fitting, key=lambda path: len(flat[path]["requires"]), default=None)


def shipped_json_layout(file: Path) -> Path | None:
    """The layout that fits a JSON file whose products hold their variants."""
    for path, layout in _shipped().items():
        if "variants" in layout and _fits(layout, first_record_with(file, layout["variants"])):
            return path
    return None


def _fits(layout: dict[str, Any], headings: Iterable[str]) -> bool:
    known = Headings(headings, layout.get("headings", {}))
    return all(known.all(*always_iterable(names)) for names in layout["requires"])


@cache
def _shipped() -> dict[Path, dict[str, Any]]:
    # They are not validated here, which spares a plain table the import of pydantic.
    return {path: tomllib.loads(path.read_text("utf-8")) for path in sorted(SHIPPED.glob("*.toml"))}
