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
class Part:
    kind: str
    path: Path
    size: int
    # The folders and runs whose vectors it holds.
    users: list[str]


def contents(cache: Path) -> list[Part]:
    users = defaultdict(list)
    for key, folder in known_folders(cache).items():
        for manifest in cache.glob(f"vectors/*/folders/{key}.npz"):
            users[manifest.parents[1].name].append(f"{folder}{'' if folder.is_dir() else ' (missing)'}")
    for run in known_runs(cache):
        users[store_of(run)].append(str(run.path))
    parts = [
        Part("vectors", path, size_of(path), users[path.name]) for path in sorted(cache.glob("vectors/*/"))
    ]
    parts += [Part(kind, cache / name, size_of(cache / name), []) for name, kind in _KINDS.items()]
    rest = size_of(cache) - sum(part.size for part in parts)
    return [part for part in (*parts, Part("the rest", cache, rest, [])) if part.size]


def known_folders(cache: Path) -> dict[str, Path]:
    """By the key that names their files in the cache."""
    found = {path.stem: read_settings(path) for path in sorted(cache.glob("folders/*.json"))}
    return {key: Path(settings["folder"]) for key, settings in found.items() if "folder" in settings}


def known_runs(cache: Path) -> list[RunFolder]:
    """Those that were written with this cache, and those under runs/."""
    folders = {path.resolve() for path in RUNS.glob("*/")}
    for note in cache.glob("runs/*.json"):
        try:
            folders.add(Path(read_json(note)["run"]))
        except SquareError:
            note.unlink()  # The run's next stage writes it again.
    return [run for run in RunFolder.among(sorted(folders)) if store_of(run)]


def store_of(run: RunFolder) -> str:
    """The name of the folder that holds its vectors. Empty if it has ranked nothing."""
    used = run.stage("retrieve").get("settings")
    return EncoderInfo("", used["revision"], used["precision"], used["recipe"]).key if used else ""


def size_of(path: Path) -> int:
    return sum(Path(folder, name).lstat().st_size for folder, _, names in os.walk(path) for name in names)
