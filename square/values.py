"""Reads a value of each kind of field, as people and data frames write it. `key` names it in errors."""

import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from square.errors import SquareError
from square.item import Box
from square.query import TASKS, Caption, Kind
from square.system.files import clean_text

_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def is_blank(value: Any) -> bool:
    if isinstance(value, float):
        return bool(np.isnan(value))  # Data frames write an empty cell as NaN.
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, list | tuple) and not value)


def as_list(value: Any) -> list[Any]:
    """One value or several, without the blank ones."""
    is_several = isinstance(value, Sequence | set | frozenset) and not isinstance(
        value, str | bytes | bytearray
    )
    return [entry for entry in (value if is_several else [value]) if not is_blank(entry)]


def as_text(value: Any, key: str) -> str:
    if is_blank(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise SquareError(f'"{key}" must be text, not {str(value)[:60]}')
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # In a column with empty cells, data frames write 7 as 7.0.
    return str(value)


def as_texts(value: Any, key: str) -> list[str]:
    return [as_text(entry, key) for entry in as_list(value)]


def as_clean_texts(value: Any, key: str) -> tuple[str, ...]:
    return tuple(map(clean_text, as_texts(value, key)))


def as_clean_text(value: Any, key: str) -> str:
    return " ".join(as_clean_texts(value, key))


def as_ids(value: Any, key: str) -> list[str]:
    return [text.strip() for text in as_texts(value, key)]


def as_task(value: Any, key: str) -> str:
    task = as_text(value, key).strip().lower()
    if task not in TASKS:
        raise SquareError(f"unknown task {task!r}; choose from {', '.join(TASKS)}")
    return task


def as_fraction(value: Any, key: str) -> float:
    try:
        return float(as_text(value, key))
    except (ValueError, SquareError):
        raise SquareError(f'"{key}" must be a number from 0 to 1, not {value!r}') from None


def as_switch(value: Any, key: str) -> bool:
    word = str(value).strip().lower().removesuffix(".0")
    if word not in _SWITCHES:
        raise SquareError(f'"{key}" must be true or false, not {str(value)[:60]}')
    return _SWITCHES[word]


def as_pictures_by_respect(value: Any, key: str) -> dict[str, Any]:
    """From a mapping, or from texts such as "colour=swatch.jpg"."""
    if isinstance(value, Mapping):
        pairs = [(str(respect), picture) for respect, picture in value.items() if not is_blank(picture)]
    else:
        pairs = [text.partition("=")[::2] for text in as_texts(value, key)]
    found = {}
    for word, picture in pairs:
        respect = word.strip().lower().replace("color", "colour")
        pictures = as_list(picture)
        if len(pictures) != 1 or respect in found:
            raise SquareError(f'"{key}" takes one picture for each respect, such as colour=swatch.jpg')
        found[respect] = pictures[0]
    return found


def as_boxes(value: Any, key: str) -> list[Any]:
    """One box or a list of them, as a list for `as_box`."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple) and not all(map(_is_number, value)):
        return list(value)
    return [value]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) or (isinstance(value, str) and value.replace(".", "", 1).isdecimal())


def as_box(given: Any) -> Box | None:
    """From four numbers, or "L,T,R,B". None stands for the whole picture."""
    if given is None:
        return None
    mistake = SquareError(
        f"a box is left,top,right,bottom as fractions from 0 to 1, such as 0.1,0.5,0.6,1; not {given}"
    )
    sides = given.strip("()[] ").replace(",", " ").split() if isinstance(given, str) else given
    try:
        left, top, right, bottom = map(float, sides)
    except (TypeError, ValueError):
        raise mistake from None
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise mistake
    box = left, top, right, bottom
    return None if box == (0, 0, 1, 1) else box


def as_times(value: Any, key: str) -> list[float]:
    return [as_seconds(text, key) for text in as_texts(value, key)]


def as_seconds(text: str, key: str) -> float:
    """From "75.5", "1:15.5" or "0:01:15.5"."""
    if not re.fullmatch(r"(\d{1,9}:){0,2}\d{1,9}(\.\d*)?", text.strip()):
        raise SquareError(f'"{key}" is a number of seconds, or a time such as 1:02:03; not {text[:60]}')
    seconds = 0.0
    for part in text.split(":"):
        seconds = 60 * seconds + float(part)
    return round(seconds, 3)


def as_caption(value: Any, key: str) -> Caption:
    """From a text, or an object with a caption's fields. False is a blank one, so that no MLLM is asked."""
    if isinstance(value, Caption):
        return value
    if value is False:
        return Caption("")
    if not isinstance(value, Mapping):
        return Caption(clean_text(as_text(value, key)))
    extra = dict(value)
    if "caption" not in extra:
        raise SquareError(f'"{key}" must be text, or an object that has a "caption"')
    wanted = clean_text(as_text(extra.pop("caption"), key))
    reference = clean_text(as_text(extra.pop("reference_caption", ""), key))
    if isinstance(extra.get("extra"), Mapping):
        extra |= extra.pop("extra")
    extra.pop("id", None)  # A row of a captions file has one.
    return Caption(wanted, reference, extra)


READERS: dict[Kind, Callable[[Any, str], Any]] = {
    Kind.TEXT: as_clean_text,
    Kind.TEXTS: as_clean_texts,
    Kind.VERBATIM: as_text,
    Kind.TASK: as_task,
    Kind.FRACTION: as_fraction,
    Kind.SWITCH: as_switch,
    Kind.IDS: as_ids,
    # A picture may be a name, a path or an image, which only a collection can look up.
    Kind.PICTURES: lambda value, key: as_list(value),
    Kind.PICTURES_BY_RESPECT: as_pictures_by_respect,
    Kind.BOXES: as_boxes,
    Kind.TIMES: as_times,
    Kind.CAPTION: as_caption,
}
