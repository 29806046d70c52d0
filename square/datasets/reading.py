"""Helpers with which the benchmarks find and read their files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from square.data import tie_key
from square.errors import SquareError
from square.item import View
from square.system.files import read_json

# For pictures of people, where a centre crop would cut off head and shoes.
WHOLE_BODY = View(pad=True)


def first_existing(root: Path, *names: str) -> Path | None:
    return next((root / name for name in names if (root / name).exists()), None)


def find_folder(root: Path, *names: str) -> Path:
    """The first that exists, or else the first: annotations can be read without the images."""
    return first_existing(root, *names) or root / names[0]


def find_file(root: Path, *names: str) -> Path:
    if path := first_existing(root, *names):
        return path
    raise SquareError(missing_message(root, *names))


def missing_message(root: Path, *names: str) -> str:
    return f"{root} has no {' or '.join(names)}; point --root at the data set as it was downloaded"


def read_records(path: Path) -> list[dict[str, Any]]:
    found = read_json(path)
    if not isinstance(found, list) or not all(isinstance(record, dict) for record in found):
        raise SquareError(f"{path}: expected a JSON array of objects")
    return found


def unique_ids(names: Sequence[str], salt: str = "") -> list[str]:
    """Numbers repeated names (a, a#2). A hash decides which is which, so an id does not reveal its place."""
    ids = list(names)
    counts, seen = Counter(names), Counter[str]()
    repeated = [place for place, name in enumerate(names) if counts[name] > 1]
    for place in sorted(repeated, key=lambda place: tie_key(f"{salt} {names[place]} {place}")):
        seen[names[place]] += 1
        if seen[names[place]] > 1:
            ids[place] += f"#{seen[names[place]]}"
    return ids


def id_list(path: Path, query: str, value: Any) -> list[str]:
    """One query's image ids from a submission file."""
    if not isinstance(value, list) or not all(type(entry) in (str, int) for entry in value):
        raise SquareError(f"{path}, query {query}: expected a list of image ids")
    return [str(entry) for entry in value]
