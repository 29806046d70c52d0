"""The cache's parts, their sizes, and who uses them."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from square.folder.settings import all_settings
from square.runs.notes import RunNote, read_notes, vector_store_of
from square.runs.record import RUNS, RunFolder

_KINDS = {
    "answers": "MLLM answers",
    "models": "prepared models",
    "image-tokens": "image tokens",
    "shelves": "thumbnails and uploads",
    "catalogues": "catalogues",
}


@dataclass(frozen=True)
class CachePart:
    kind: str
    path: Path
    size: int
    # The folders and runs whose vectors it holds.
    users: list[str]


def contents(cache: Path) -> list[CachePart]:
    users = defaultdict(list)
    for key, folder in known_folders(cache).items():
        for manifest in cache.glob(f"vectors/*/folders/{key}.npz"):
            name = manifest.parents[1].name
            users[name].append(str(folder) if folder.is_dir() else f"{folder} (missing)")
    for run in known_runs(cache):
        users[vector_store_of(run)].append(str(run.path))
    stores = sorted(cache.glob("vectors/*/"))
    for note in missing_runs(cache):
        # A note that does not name its store may keep any.
        for name in [note.store] if note.store else [store.name for store in stores]:
            users[name].append(f"{note.run or note.path} (missing)")
    parts = [CachePart("vectors", store, size_of(store), users[store.name]) for store in stores]
    parts += [CachePart(kind, cache / name, size_of(cache / name), []) for name, kind in _KINDS.items()]
    rest = size_of(cache) - sum(part.size for part in parts)
    return [part for part in (*parts, CachePart("the rest", cache, rest, [])) if part.size]


def known_folders(cache: Path) -> dict[str, Path]:
    """The folders that have been indexed, by the key that names their files in the cache."""
    return {key: Path(settings["folder"]) for key, settings in all_settings(cache / "folders").items()}


def known_runs(cache: Path) -> list[RunFolder]:
    """The readable runs that use vectors: those that were opened with this cache, and those under runs/."""
    folders = {path.resolve() for path in RUNS.glob("*/")}
    folders |= {note.run for note in read_notes(cache) if note.run}
    return [run for run in RunFolder.among(sorted(folders)) if vector_store_of(run)]


def missing_runs(cache: Path) -> list[RunNote]:
    """The notes of the runs that may use vectors, and cannot be read."""
    notes = [note for note in read_notes(cache) if note.store != ""]
    return [note for note in notes if not (note.run and any(RunFolder.among([note.run])))]


def size_of(path: Path) -> int:
    size = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(FileNotFoundError):  # A running server's temporary files come and go.
                size += Path(folder, name).lstat().st_size
    return size
