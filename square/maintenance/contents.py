"""The cache's parts, their sizes, and who uses them."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from square.encoders.base import EncoderInfo
from square.errors import SquareError
from square.folder.settings import read_settings
from square.runs.record import RUNS, RunFolder
from square.system.files import read_json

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
    parts = [CachePart("vectors", store, size_of(store), users[store.name]) for store in stores]
    parts += [CachePart(kind, cache / name, size_of(cache / name), []) for name, kind in _KINDS.items()]
    rest = size_of(cache) - sum(part.size for part in parts)
    return [part for part in (*parts, CachePart("the rest", cache, rest, [])) if part.size]


def known_folders(cache: Path) -> dict[str, Path]:
    """The folders that have been indexed, by the key that names their files in the cache."""
    found = {path.stem: read_settings(path) for path in sorted(cache.glob("folders/*.json"))}
    return {key: Path(settings["folder"]) for key, settings in found.items() if "folder" in settings}


def known_runs(cache: Path) -> list[RunFolder]:
    """The runs that use vectors: those that were written with this cache, and those under runs/."""
    folders = {path.resolve() for path in RUNS.glob("*/")}
    for note in cache.glob("runs/*.json"):
        try:
            folders.add(Path(read_json(note)["run"]))
        except SquareError:
            note.unlink()  # The run's next stage writes it again.
    return [run for run in RunFolder.among(sorted(folders)) if vector_store_of(run)]


def vector_store_of(run: RunFolder) -> str:
    """The name of the folder that holds its vectors. Empty if it has ranked nothing."""
    used = run.stage("retrieve").get("settings")
    return EncoderInfo("", used["revision"], used["precision"], used["recipe"]).key if used else ""


def size_of(path: Path) -> int:
    return sum(Path(folder, name).lstat().st_size for folder, _, names in os.walk(path) for name in names)
