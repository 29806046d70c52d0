"""How a folder is indexed: what the user gave now, and for the rest what the folder remembers."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from square import defaults
from square.encoders.own import EncoderLike, OwnEncoder
from square.errors import SquareError
from square.folder.excluding import anchored
from square.folder.scan import Scan, scan
from square.folder.settings import FolderSettings
from square.item import View
from square.query import TASKS
from square.regions.options import RegionOptions
from square.regions.people import People
from square.store import open_embedder
from square.store.embedder import Embedder
from square.system.progress import log
from square.values import as_list, as_task


class IndexOptions:
    def __init__(
        self,
        folder: Path,
        cache: Path,
        encoder: EncoderLike | None,
        precision: str | None,
        exclude: Sequence[str] | None,
        task: str | None,
        parts: Mapping[str, Any] | None = None,
    ) -> None:
        """`parts` holds the arguments of `RegionOptions.changed`."""
        self.folder, self.cache = folder, cache
        self.settings = FolderSettings(folder, cache)
        if not folder.is_dir() and not self.settings.saved:
            raise SquareError(f"{folder} is not a folder")
        self._encoder = self.settings.get("encoder", defaults.ENCODER) if encoder in (None, "") else encoder
        if isinstance(self._encoder, Path):
            self._encoder = str(self._encoder)
        self._precision = precision
        # The detector stays loaded from one search to the next.
        self._people = lru_cache(1)(People)
        self._task = as_task(task, "task") if task else None
        self.own_exclude = None if exclude is None else [anchored(glob, folder) for glob in as_list(exclude)]
        self._parts = {name: value for name, value in (parts or {}).items() if value is not None}
        if self._parts and (people := self.people):
            self._parts["detector"] = people.detector.name  # This also names a wrong detector now.

    @property
    def exclude(self) -> list[str]:
        return self.settings.get("exclude", []) if self.own_exclude is None else self.own_exclude

    @property
    def task(self) -> str:
        return self._task or self.settings.get("task", "general")

    @property
    def view(self) -> View:
        """Persons are padded to a square, so that no crop cuts off a body."""
        return View(pad=TASKS[self.task].person)

    @property
    def parts(self) -> RegionOptions:
        return RegionOptions.stored(self.settings.get("parts", {})).changed(**self._parts)

    @property
    def people(self) -> People | None:
        """None unless the folder's people are embedded."""
        return self._people(self.parts.detector, self.cache) if self.parts.people else None

    def scan(self) -> Scan:
        return scan(self.folder, self.exclude, self.parts.videos)

    @cached_property
    def embedder(self) -> Embedder:
        if self._precision:
            return self._open(self._precision)
        embedder = self._open(self._last_precision(str(self._encoder)))
        # Under another spelling of its name, the encoder may have an index of its own precision.
        info = embedder.encoder.info
        last = self._last_precision(info.name)
        return embedder if last in ("fast", info.precision) else self._open(last)

    def _open(self, precision: str) -> Embedder:
        return open_embedder(self._encoder, precision, self.cache, self.folder)

    def _last_precision(self, encoder: str) -> str:
        """The one that the folder was indexed in with this encoder, or "fast" if it never was."""
        return str(self.settings.get("precisions", {}).get(encoder, "fast"))

    def save(self, remember: bool) -> None:
        """With `remember`, and on a first update, these options become the folder's own."""
        remember = remember or not self.settings.saved
        changes: dict[str, object] = {"exclude": self.exclude} if remember else {}
        # These decide which vectors are stored and how they were made, so they are always remembered.
        if self._parts:
            changes["parts"] = asdict(self.parts)
        if self._task:
            changes["task"] = self._task
        encoder = self.embedder.encoder
        # A user's own encoder cannot be loaded by its name, so the folder keeps the one that it had.
        if isinstance(self._encoder, str) and not isinstance(encoder, OwnEncoder):
            precisions = dict(self.settings.get("precisions", {}))
            if remember or encoder.info.name not in precisions:
                precisions[encoder.info.name] = encoder.info.precision
            changes["precisions"] = precisions
            if remember:
                names_revision = "@" in self._encoder
                changes["encoder"] = self._encoder if names_revision else encoder.info.name
        elif remember and not isinstance(self._encoder, str):
            log.info("A folder does not remember an encoder of your own, so give it to each search too.")
        self.settings.save(**changes)
