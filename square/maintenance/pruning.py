"""Frees the vectors that no folder or run uses. MLLMs' answers are never touched."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from square.datasets import load_dataset
from square.datasets.damage import needed
from square.errors import SquareError
from square.folder.manifest import Manifest
from square.folder.parts import table_path
from square.item import Item
from square.maintenance.contents import known_folders, known_runs, missing_runs, size_of
from square.regions.finding import Part, PartKind, regions_of
from square.regions.options import RegionOptions
from square.regions.people import People
from square.regions.table import PartTable
from square.runs.notes import RunNote, vector_store_of
from square.runs.record import RunFolder
from square.store.embedder import vector_key
from square.store.vectors import UnitVectorStore
from square.system.digests import file_digests
from square.system.files import locked
from square.system.progress import log


def prune(cache: Path, forget_missing: bool = False) -> int:
    """Returns the bytes freed. By default a missing folder or run keeps its vectors, as it may be back."""
    before, runs = size_of(cache), known_runs(cache)

    def busy() -> None:
        raise SquareError("another square is using this cache; prune it when that has finished")

    unused = []
    with ExitStack() as stack:
        for lock in [*cache.glob("vectors/*/folders/*.lock"), *(run.path / ".lock" for run in runs)]:
            if lock.exists():
                stack.enter_context(locked(lock, busy))
        _forget_or_name_missing_folders(cache, forget_missing)
        missing = _forget_or_name_missing_runs(cache, forget_missing)
        for store in sorted(cache.glob("vectors/*/")):
            if any(note.store in (store.name, None) for note in missing):
                continue
            manifests = list(store.glob("folders/*.npz"))
            its_runs = [run for run in runs if vector_store_of(run) == store.name]
            if manifests or its_runs:
                _prune_store(store, manifests, its_runs, cache)
            else:
                unused.append(store)
    _remove([*unused, cache / "image-tokens"])
    return max(0, before - size_of(cache))


def _forget_or_name_missing_folders(cache: Path, forget: bool) -> None:
    for key, folder in known_folders(cache).items():
        if folder.is_dir():
            continue
        if forget:
            for pattern in ("vectors/*/folders", "catalogues", "folders"):
                _remove(path for path in cache.glob(f"{pattern}/{key}.*") if path.suffix != ".lock")
        else:
            log.info(f"Keeping the index of {folder}, which is missing; --forget-missing frees it.")


def _forget_or_name_missing_runs(cache: Path, forget: bool) -> list[RunNote]:
    """Returns those that keep their vectors."""
    missing = missing_runs(cache)
    if forget:
        _remove(note.path for note in missing)
        return []
    for note in missing:
        run = note.run or f"the run noted in {note.path}"
        log.info(f"Keeping the vectors of {run}, which cannot be read; --forget-missing frees them.")
    return missing


def _prune_store(folder: Path, manifests: list[Path], runs: Sequence[RunFolder], cache: Path) -> None:
    """Keeps only the vectors that these folders and runs use, or all if that is not known."""
    keys_by_user = {path: _vector_keys_in(path) for path in manifests}
    keys_by_user |= {run.path: _vector_keys_of(run, cache) for run in runs}
    used: set[str] = set()
    for user, keys in keys_by_user.items():
        if keys is None:
            log.info(f"Keeping all of {folder}, since it is not known which of its vectors {user} uses.")
            return
        used |= keys
    UnitVectorStore(folder / "images").keep_only(used)
    _remove([folder / "images.new", folder / "images.old"])  # An earlier release may have left them.


def _vector_keys_in(manifest_path: Path) -> set[str] | None:
    """The keys of a folder's files and of their parts. None if either table is damaged."""
    manifest, parts_path = Manifest.read(manifest_path), table_path(manifest_path)
    parts = PartTable.read(parts_path)
    # A damaged table is read as an empty one that has no epoch.
    if not (manifest.names or manifest.epoch) or (parts_path.exists() and not parts.epoch):
        return None
    return {key.decode() for key in (*manifest.keys, *parts.keys)}


def _vector_keys_of(run: RunFolder, cache: Path) -> set[str] | None:
    """None if they cannot be told: the run brought its own vectors, or some of its data is gone."""
    if run.stage("retrieve")["settings"]["encoder"].lower().endswith(".npz"):
        return None
    try:
        items = needed(load_dataset(run.source, cache).parts)
        items += _regions_of(items, RegionOptions.stored(run.stage("retrieve")["settings"]), cache)
    except SquareError:
        return None
    digests = file_digests([item.path for item in items], cache)
    if any(isinstance(digest, OSError) for digest in digests):
        return None
    return {vector_key(str(digest), item) for digest, item in zip(digests, items, strict=True)}


def _regions_of(pictures: list[Item], options: RegionOptions, cache: Path) -> list[Item]:
    """The tiles and the people that have been found in these pictures. No detector runs."""
    people = People(options.detector, cache).known(pictures) if options.people else [None] * len(pictures)
    regions = []
    for picture, boxes in zip(pictures, people, strict=True):
        regions += regions_of(Part(PartKind.WHOLE, picture), options.tiles, boxes or [])
    return [region.item for region in regions]


def _remove(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
