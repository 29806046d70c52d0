"""Keeps the table of a folder's regions and frames in step with its manifest."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from square.errors import ImageError
from square.folder.manifest import Manifest
from square.folder.updating import Summary, throttled
from square.item import Item, is_video
from square.regions.finding import FileParts, PartKind, find_parts
from square.regions.options import RegionOptions
from square.regions.people import People
from square.regions.table import PartTable
from square.store.embedder import Embedded, Embedder
from square.store.local import Compute
from square.system.files import fingerprint
from square.system.progress import OnProgress, log, plural

# Embedding this many parts is long enough to be announced.
MANY = 50


def table_path(manifest_path: Path) -> Path:
    return manifest_path.with_suffix(".regions")


@dataclass(frozen=True)
class PartUpdate:
    folder: Path
    manifest_path: Path
    options: RegionOptions
    people: People
    embedder: Embedder
    compute: Compute
    on_progress: OnProgress

    def run(self, summary: Summary) -> Summary:
        """Finds and embeds the parts that the table lacks, and adds its counts to the manifest's summary."""
        manifest = Manifest.read(self.manifest_path)
        files = self._files(manifest)
        table = self._without_outdated(files)
        listed = set(table.files["key"].tolist())
        pending = {key: file for key, file in files.items() if key not in listed}
        table, embedded, errors = self._add(table, pending) if pending else (table, 0, {})

        for key, damage in table.damage.items():
            errors.setdefault(files[key.encode()].id, damage)
        _, parts = table.embedded_parts(manifest.keys[manifest.rows >= 0])
        frames = int((table.parts["kind"][parts] == PartKind.WHOLE).sum())
        return replace(
            summary,
            embedded=summary.embedded + embedded,
            skipped=summary.skipped | errors,
            frames=frames,
            regions=len(parts) - frames,
        )

    def _files(self, manifest: Manifest) -> dict[bytes, Item]:
        """The files that have parts, by their keys. Copies of a file share its parts."""
        files: dict[bytes, Item] = {}
        for name, key, row in zip(
            manifest.names, manifest.keys.tolist(), manifest.rows.tolist(), strict=True
        ):
            if row >= 0 and (self.options.regions or is_video(name)):
                files.setdefault(key, Item(name, self.folder / name, manifest.view))
        return files

    def _without_outdated(self, files: dict[bytes, Item]) -> PartTable:
        """The stored table, less the files that are gone, unfinished, or were done with other options."""
        path, recipe = table_path(self.manifest_path), self._recipe()
        table = PartTable.read(path)
        epoch = table.epoch
        if table.align(self.embedder.store):  # The approximate index names rows too.
            shutil.rmtree(self.manifest_path.with_suffix(".approximate"), ignore_errors=True)
        is_current = np.isin(table.files["key"], np.array(list(files), "S32")) & (table.recipe == recipe)
        if not is_current.all() or table.epoch != epoch or table.recipe != recipe:
            table = replace(table.only(is_current), recipe=recipe)
            table.write(path)
        return table.only(table.complete)

    def _recipe(self) -> str:
        options = self.options
        return fingerprint([options.tiles, options.people and self.people.detector.key, options.every])

    def _add(self, table: PartTable, files: dict[bytes, Item]) -> tuple[PartTable, int, dict[str, str]]:
        """The table with these files' parts, how many vectors that took, and the files that failed."""
        found: dict[bytes, FileParts] = {}
        errors = {}
        results = find_parts(list(files.values()), self.options, self.people, self.on_progress)
        for (key, file), result in zip(files.items(), results, strict=True):
            if isinstance(result, ImageError):
                errors[file.id] = result.reason
            else:
                found[key] = result
        items = [part.item for file in found.values() for part in file.parts]
        if len(items) >= MANY:
            log.info(f"{plural(len(found), 'file')} gave {len(items):,} frames and regions to embed.")
        start, table = len(table.parts), table.followed_by(PartTable.of(list(found), list(found.values())))

        # It is written as it grows, so that searches see the parts that are done.
        def write(result: Embedded) -> None:
            table.keys[start:], table.rows[start:] = result.keys, result.rows
            table.write(table_path(self.manifest_path))
            self.on_progress(result.done, len(items))

        embedded = self.embedder.embed(items, throttled(write), self.compute)
        write(embedded)
        errors |= {items[place].id: reason for place, reason in embedded.errors.items()}
        return table, embedded.computed, errors
