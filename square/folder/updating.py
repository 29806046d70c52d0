"""Keeps a folder's manifest in step with its files."""

import shutil
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from square.errors import SquareError
from square.folder.facts import UNREAD, read_facts
from square.folder.manifest import DAMAGED, OWN_OUTPUT, PENDING, Manifest
from square.folder.scan import Scan, scan
from square.item import WHOLE, Item, View
from square.pictures.images import is_own_output
from square.store.embedder import Embedded, Embedder
from square.store.local import Compute
from square.system.progress import OnProgress, bar, log, plural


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

    def in_passing(self) -> str:
        """For a command that updates the index on the way, and lists no files."""
        return f"{self} `square index` names the skipped." if self.skipped else str(self)


def update_manifest(
    folder: Path,
    path: Path,
    exclude: Sequence[str],
    embedder: Embedder,
    compute: Compute,
    on_progress: OnProgress,
    view: View = WHOLE,
) -> Summary:
    """Lists the folder, embeds what the manifest at `path` lacks, and writes it again if it has changed."""
    old = Manifest.read(path)
    found = _list_files(folder, exclude, old)
    old_epoch, had_vectors = old.epoch, old.embedded
    rows_moved = old.align(embedder.store)
    if lost := had_vectors - old.embedded:
        log.warning(f"The cache has lost the vectors of {plural(lost, 'picture')}; embedding them again.")
    if old.view != view:
        old.rows[old.rows >= 0] = PENDING
        old.view, rows_moved = view, True
    if rows_moved:
        # The approximate index names rows too.
        shutil.rmtree(path.with_suffix(".approximate"), ignore_errors=True)

    manifest, removed = Manifest.of(found), 0
    files_changed = not manifest.same_files(old)
    if files_changed:
        manifest.inherit(old)
        removed = len(set(old.names).difference(manifest.names))
    else:
        manifest = old
    facts_added = _add_facts(manifest, folder)
    for position in np.flatnonzero(manifest.rows == PENDING):
        if is_own_output(folder / manifest.names[position]):
            manifest.rows[position] = OWN_OUTPUT

    embedded = 0
    if (manifest.rows == PENDING).any():
        embedded = _embed_pending(manifest, folder, path, embedder, compute, on_progress)
    elif files_changed or facts_added or rows_moved or manifest.epoch != old_epoch:
        manifest.write(path)
    return Summary(manifest.embedded, embedded, removed, found.unreadable | manifest.errors, found.ignored)


def _list_files(folder: Path, exclude: Sequence[str], old: Manifest) -> Scan:
    found = scan(folder, exclude)
    for pattern in found.unmatched:
        log.warning(f"--exclude {pattern} matches nothing that would be indexed in {folder}.")
    if not found.names and old.names:
        raise SquareError(f"no images to index in {folder}; is its drive mounted? The index is kept")
    if not found.names:
        kinds = ", ".join(f"{count:,} {extension}" for extension, count in found.ignored.most_common(5))
        raise SquareError(f"no images to index in {folder}; it holds {kinds or 'no other files'}")
    _keep_unreachable(found, old)
    return found


def _embed_pending(
    manifest: Manifest,
    folder: Path,
    path: Path,
    embedder: Embedder,
    compute: Compute,
    on_progress: OnProgress,
) -> int:
    """Writes the manifest as it goes, so that searches see the index grow. Gives the number computed."""
    pending = np.flatnonzero(manifest.rows == PENDING)
    names = [manifest.names[position] for position in pending]
    next_write = 0.0

    def write(result: Embedded) -> None:
        manifest.keys[pending], manifest.rows[pending] = result.keys, result.rows
        for place, reason in result.errors.items():
            manifest.errors[names[place]] = reason
        # After any other error, a file stays pending and is tried again next time.
        manifest.rows[pending[list(result.damaged)]] = DAMAGED
        manifest.write(path)
        on_progress(result.done, len(pending))

    def write_if_due(result: Embedded) -> None:
        nonlocal next_write
        start = time.monotonic()
        if start >= next_write:
            write(result)
            # Writing a large manifest takes a twentieth of the time at most.
            next_write = start + max(1, 20 * (time.monotonic() - start))

    on_progress(0, len(pending))
    for name in names:
        manifest.errors.pop(name, None)
    result = embedder.embed(
        [Item(name, folder / name, manifest.view) for name in names], write_if_due, compute
    )
    write(result)
    return result.computed


def _add_facts(manifest: Manifest, folder: Path) -> bool:
    """Reads the facts of new files and of those that lack them. Says whether there were any."""
    lacking = np.flatnonzero((manifest.facts["width"] == UNREAD) | (manifest.rows == PENDING))
    with bar("reading dates", len(lacking), "file") as progress:
        for position in lacking.tolist():
            manifest.facts[position] = read_facts(folder / manifest.names[position])
            progress.update()
    return bool(len(lacking))


def _keep_unreachable(found: Scan, old: Manifest) -> None:
    """Adds the known files of unreadable subfolders, since they have not been deleted."""
    if not found.unreadable:
        return
    prefixes = tuple(f"{name}/" for name in found.unreadable)
    for position, name in enumerate(old.names):
        if f"{name}/".startswith(prefixes):
            found.names.append(name)
            found.sizes.append(int(old.sizes[position]))
            found.mtimes.append(int(old.mtimes[position]))
