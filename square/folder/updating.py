"""Keeps a folder's manifest in step with its files."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from square.errors import SquareError
from square.folder.facts import UNREAD, read_facts
from square.folder.manifest import DAMAGED, OWN_OUTPUT, PENDING, Manifest
from square.folder.scan import Scan, scan
from square.item import Item
from square.pictures.images import is_own_output
from square.store.embedder import Embedded, Embedder
from square.store.local import Compute
from square.system.progress import bar, log, plural

# Is told how many of the new and changed files are done, and how many there are.
OnProgress = Callable[[int, int], None]


@dataclass(frozen=True)
class Summary:
    images: int
    embedded: int
    removed: int
    # Images and subfolders that could not be read, with the reason.
    skipped: dict[str, str]
    # Files of other kinds, by extension.
    ignored: Counter[str]

    def __str__(self) -> str:
        line = f"{plural(self.images, 'image')} in the index: {self.embedded:,} embedded now"
        line += f", {self.removed:,} gone" if self.removed else ""
        line += f", {len(self.skipped):,} skipped" if self.skipped else ""
        kinds = ", ".join(f"{count:,} {extension}" for extension, count in self.ignored.most_common())
        return f"{line}. Not read: {kinds}." if kinds else f"{line}."


def update_manifest(
    folder: Path,
    path: Path,
    exclude: Sequence[str],
    embedder: Embedder,
    compute: Compute,
    on_progress: OnProgress,
) -> Summary:
    old = Manifest.read(path)
    found = scan(folder, exclude)
    for pattern in found.unmatched:
        log.warning(f"--exclude {pattern} matches nothing that would be indexed in {folder}.")
    if not found.names:
        kinds = ", ".join(f"{count:,} {extension}" for extension, count in found.ignored.most_common(5))
        advice = (
            "is its drive mounted? The index is kept"
            if old.names
            else f"it holds {kinds or 'no other files'}"
        )
        raise SquareError(f"no images to index in {folder}; {advice}")
    _keep_unreachable(found, old)
    epoch, held = old.epoch, int((old.rows >= 0).sum())
    if moved := old.align(embedder.store):
        # The approximate index names rows too.
        shutil.rmtree(path.with_suffix(".approximate"), ignore_errors=True)
    if lost := held - int((old.rows >= 0).sum()):
        log.warning(f"The cache has lost the vectors of {plural(lost, 'picture')}; embedding them again.")
    new, removed = Manifest.of(found), 0
    changed = not new.same_files(old)
    if changed:
        new.inherit(old)
        removed = len(set(old.names).difference(new.names))
    else:
        new = old

    changed |= _add_facts(new, folder)
    pending = np.flatnonzero(new.rows == PENDING)
    new.rows[[p for p in pending if is_own_output(folder / new.names[p])]] = OWN_OUTPUT
    pending = pending[new.rows[pending] == PENDING]
    due = 0.0

    def record(result: Embedded) -> None:
        new.keys[pending], new.rows[pending] = result.keys, result.rows
        for position, reason in result.errors.items():
            new.errors[new.names[pending[position]]] = reason
            # Any other stays pending, and is tried again next time.
            if position in result.damaged:
                new.rows[pending[position]] = DAMAGED
        new.write(path)
        on_progress(result.done, len(pending))

    def publish(result: Embedded) -> None:
        nonlocal due
        if (start := time.monotonic()) >= due:
            record(result)
            # Searches see the index grow, and a large manifest takes a twentieth of the time at most.
            due = start + max(1, 20 * (time.monotonic() - start))

    embedded = 0
    if len(pending):
        on_progress(0, len(pending))
        for position in pending:
            new.errors.pop(new.names[position], None)
        result = embedder.embed(
            [Item(new.names[p], folder / new.names[p]) for p in pending], publish, compute
        )
        record(result)
        embedded = result.computed
    elif changed or moved or epoch != new.epoch:
        new.write(path)
    return Summary(
        int((new.rows >= 0).sum()), embedded, removed, found.unreadable | new.errors, found.ignored
    )


def _add_facts(manifest: Manifest, folder: Path) -> bool:
    """For new files, and those that could not be read before. Says whether there were any."""
    lacking = np.flatnonzero((manifest.facts["width"] == UNREAD) | (manifest.rows == PENDING))
    with bar("reading dates", len(lacking), "file") as progress:
        for position in lacking.tolist():
            manifest.facts[position] = read_facts(folder / manifest.names[position])
            progress.update()
    return bool(len(lacking))


def _keep_unreachable(found: Scan, old: Manifest) -> None:
    """What lies in an unreadable subfolder has not been deleted."""
    if not found.unreadable:
        return
    prefixes = tuple(f"{name}/" for name in found.unreadable)
    for position, name in enumerate(old.names):
        if f"{name}/".startswith(prefixes):
            found.names.append(name)
            found.sizes.append(int(old.sizes[position]))
            found.mtimes.append(int(old.mtimes[position]))
