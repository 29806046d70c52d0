"""A query as plain JSON values, for the keys of what is stored about it. Pictures count by their content."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from square.item import Item
from square.query import ATTRIBUTES, Kind, Query
from square.system.digests import file_digests

# These have fixed places in each stored key.
_BASIC_FIELDS = ("reference", "text", "task", "avoid", "keep", "exclude")


def picture_keys(items: Sequence[Item], cache: Path) -> list[list[Any]]:
    digests = file_digests([item.path for item in items], cache)
    return [
        [item.id, digest if isinstance(digest, str) else "", *item.view.identity]
        for item, digest in zip(items, digests, strict=True)
    ]


def further_keys(query: Query, cache: Path) -> list[list[Any]]:
    """The name and value of every other field that is set. So a new field changes no stored key."""
    keys = []
    for attribute, field in ATTRIBUTES.items():
        value = getattr(query, attribute)
        if field.name in _BASIC_FIELDS or value == field.default:
            continue
        if field.kind is Kind.PICTURES:
            value = picture_keys(value, cache)
        elif field.kind is Kind.PICTURES_BY_RESPECT:
            value = dict(zip(value, picture_keys(list(value.values()), cache), strict=True))
        elif field.kind is Kind.CAPTION:
            value = asdict(value)
        keys.append([field.name, value])
    return keys
