"""Finds the run that a command means, and its data."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from square.datasets import Dataset, Source, load_dataset
from square.datasets.loading import load_annotations, resolve
from square.errors import SquareError
from square.runs.places import moved_to, place_of
from square.runs.record import RUNS, RunFolder
from square.runs.saved_labels import saved_dataset
from square.runs.state import RunState, Status
from square.system.progress import log

_CHOICES = ("split", "parts", "limit", "skip_missing", "variants")


@dataclass(frozen=True)
class Opener:
    """Its fields are the arguments of `Run`."""

    path: Path | None
    cache: Path
    remember: bool
    annotations_only: bool

    def of_dataset(self, given: Source) -> RunState:
        """The named run, else the newest of this data, else a new one."""
        if self.path and (self.path / "run.json").exists():
            found = RunFolder.read(self.path)
            if moved := _same_but_elsewhere(found, given):
                return self._with_moved_data(found, moved)
        data = self._load(given)
        state = self._state(RunFolder.of(data.source, data.name, self.path), data)
        if data.source not in state.folder.known_places and not state.has_its_data():
            return self._state(RunFolder.new(data.source, data.name, self.path), data)
        return state

    def of_folder(self) -> RunState:
        """The named run, or the last one written, with its data if that can be found."""
        found = RunFolder.read(self.path) if self.path else RunFolder.last()
        known = found.known_places
        # Of several places, or of guesses, only one with the very same content will do.
        if len(known) != 1:
            for source in known or found.guessed_places:
                with suppress(SquareError):
                    state = self._state(found, self._load(source))
                    if state.has_its_data():
                        return state
        if known:
            state = self._state(found, self._load(known[0]))
            # The annotations may have come without their pictures.
            has_pictures = any(item.path.exists() for part in state.dataset.parts for item in part.items[:50])
            if self.annotations_only or has_pictures or state.status("retrieve") is not Status.STALE:
                return state
        flags = "--dataset NAME --root DIR" if found.source.root else "--dataset DIR"
        lacking = f"the data of {found.path} is not at {place_of(found.source)}; say where it is with {flags}"
        return RunState(
            found, saved_dataset(found), self.cache, in_place=True, remember=False, lacking=lacking
        )

    def _with_moved_data(self, found: RunFolder, source: Source) -> RunState:
        """Checks that this is the run's own data, and records its new place."""
        state = self._state(found, self._load(source))
        if not state.has_its_data():
            raise SquareError(
                f"{found.path} is a run of other data: the queries or pictures in {place_of(source)} differ; "
                "name another --run"
            )
        with suppress(OSError), found.lock():
            found.refresh()
            found.write()
            log.info(f"{found.path} now finds its data in {place_of(source)}.")
        return state

    def _state(self, found: RunFolder, data: Dataset) -> RunState:
        found.located = data.source
        under_runs = self.path is None or self.path.resolve().is_relative_to(RUNS.resolve())
        return RunState(found, data, self.cache, self.path is not None, self.remember or under_runs)

    def _load(self, source: Source) -> Dataset:
        if self.annotations_only and not source.skip_missing:
            return load_annotations(source)[0]
        return load_dataset(source, self.cache)


def _same_but_elsewhere(found: RunFolder, given: Source) -> Source | None:
    """The run's source at the given place, if that is a new one and nothing else that was given differs."""
    old, new = found.source, resolve(given)
    if place_of(new) in map(place_of, found.known_places) or bool(old.root) != bool(new.root):
        return None
    if old.root and old.dataset != new.dataset:
        return None
    if any(getattr(given, name) and getattr(new, name) != getattr(old, name) for name in _CHOICES):
        return None
    return moved_to(old, place_of(new))
