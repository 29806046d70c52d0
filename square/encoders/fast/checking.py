"""Checks a prepared tower's files before they run, because garbled weights still give vectors."""

from pathlib import Path

from square.errors import DamagedFile, SquareError
from square.system.digests import file_digests
from square.system.files import read_json

RECORD = "model.json"


def digests_of(tower: Path, cache: Path, anew: bool) -> list[str]:
    """The hashes of a tower's graph and weights. Unless `anew`, a file that looks untouched is not read."""
    return list(map(str, file_digests([tower, tower.with_suffix(".weights")], cache, anew)))


def check_tower(tower: Path, cache: Path, anew: bool) -> None:
    """Raises `DamagedFile` unless the files are as they were written. Earlier releases kept no hashes."""
    try:
        recorded = read_json(tower.with_name(RECORD)).get("digests")
        is_intact = recorded is None or recorded[tower.stem] == digests_of(tower, cache, anew)
    except (SquareError, AttributeError, KeyError):
        is_intact = False
    if not is_intact:
        raise DamagedFile(f"the prepared model is damaged; delete {tower.parent} and retry")
