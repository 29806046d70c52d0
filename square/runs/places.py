"""Where a run's data may be, now that the run, the data or both may have moved."""

import os
import re
from dataclasses import replace
from pathlib import Path

from square.datasets.base import Source

# How far above a run its data is looked for.
LEVELS = 4


def place_of(source: Source) -> str:
    """The folder that holds the data."""
    return source.root or source.dataset


def moved_to(source: Source, place: Path | str) -> Source:
    return replace(source, root=str(place)) if source.root else replace(source, dataset=str(place))


def relative_place(run: Path, source: Source) -> str | None:
    """The path from the run to its data, which still holds when the two move together."""
    try:
        return Path(os.path.relpath(place_of(source), run.resolve())).as_posix()
    except ValueError:  # They are on two of Windows' drives.
        return None


def known_places(run: Path, source: Source, way: str | None) -> list[Source]:
    """The recorded places that exist. `way` is what `relative_place` gave."""
    places = [(run.resolve() / way).resolve()] if way else []
    places.append(Path(place_of(source)))
    return [moved_to(source, place) for place in dict.fromkeys(places) if place.is_dir()]


def guessed_places(run: Path, source: Source) -> list[Source]:
    """Folders near the run whose path ends as the recorded one does. Their content must still be checked."""
    parts = [part for part in re.split(r"[\\/]", place_of(source)) if part][1:]
    bases = [*list(run.resolve().parents)[:LEVELS], Path.cwd()]
    places = [base.joinpath(*parts[n:]) for n in range(len(parts)) for base in bases]
    # A data set's own folder may hold its runs, and may be the one that was renamed.
    places += [base for base in bases if (base / "queries.jsonl").exists()]
    return [moved_to(source, place.resolve()) for place in dict.fromkeys(places) if place.is_dir()]
