"""Keeps a folder's manifest in step with its files."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from square.errors import SquareError
from square.facts.reader import read_photo
from square.facts.table import UNREAD, as_row
from square.folder.live_photos import mark_live_photos
from square.folder.manifest import DAMAGED, LIVE_PHOTO, OWN_OUTPUT, PAIRED_RAW, PENDING, Manifest
from square.folder.raw_files import mark_paired_raws
from square.folder.scan import Scan, scan
from square.item import WHOLE, Item, View, is_video
from square.pictures import raw
from square.pictures.images import is_own_output
from square.store.embedder import Embedded, Embedder
from square.store.local import Compute
from square.system.progress import OnProgress, bar, log, plural


@dataclass(frozen=True)
class Summary:
    # How many files can be searched. Videos count too.
    images: int
    embedded: int
    removed: int
    # Images and subfolders that could not be read, with the reason.
    skipped: dict[str, str]
    # Files of other kinds, by extension.
    ignored: Counter[str]
    videos: int = field(default=0, kw_only=True)
    # The videos' frames, and the people and tiles in those and in the images.
    frames: int = field(default=0, kw_only=True)
    regions: int = field(default=0, kw_only=True)

    def __str__(self) -> str:
        files = _counts(image=self.images - self.videos, video=self.videos) or "0 images"
        parts = _counts(frame=self.frames, region=self.regions)
        line = f"{files} in the index, with {parts}" if parts else f"{files} in the index"
        line += f": {self.embedded:,} embedded now"
        line += f", {self.removed:,} gone" if self.removed else ""
        line += f", {len(self.skipped):,} skipped" if self.skipped else ""
        # A damaged video is named among the skipped, and still gives the frames that it has.
        line += " wholly or in part" if any(map(is_video, self.skipped)) else ""
        kinds = ", ".join(f"{count:,} {extension}" for extension, count in self.ignored.most_common())
        return f"{line}. Not read: {kinds}{_video_advice(self.ignored)}." if kinds else f"{line}."

    def in_passing(self) -> str:
        """For a command that updates the index on the way, and lists no files."""
        return f"{self} `square index` names the skipped." if self.skipped else str(self)


def _counts(**counts: int) -> str:
    return " and ".join(plural(count, noun) for noun, count in counts.items() if count)


def _video_advice(ignored: Counter[str]) -> str:
    count = sum(files for extension, files in ignored.items() if is_video(extension))
    return f"; `square index --videos` adds the {plural(count, 'video')}" if count else ""


def update_manifest(
    folder: Path,
    path: Path,
    exclude: Sequence[str],
    embedder: Embedder,
    compute: Compute,
    on_progress: OnProgress,
    view: View = WHOLE,
    videos: bool = False,
) -> Summary:
    """Lists the folder, embeds what the manifest at `path` lacks, and writes it again if it has changed."""
    old = Manifest.read(path)
    found = _list_files(folder, exclude, videos, old)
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
    if videos:
        mark_live_photos(manifest, folder)
    facts_added = _add_facts(manifest, folder, found)
    if files_changed or facts_added:
        mark_paired_raws(manifest)
    for position in np.flatnonzero(manifest.rows == PENDING):
        if is_own_output(folder / manifest.names[position]):
            manifest.rows[position] = OWN_OUTPUT

    embedded = 0
    if (manifest.rows == PENDING).any():
        embedded = _embed_pending(manifest, folder, path, embedder, compute, on_progress)
        if _free_raws_of_damaged_pictures(manifest):
            embedded += _embed_pending(manifest, folder, path, embedder, compute, on_progress)
    elif files_changed or facts_added or rows_moved or manifest.epoch != old_epoch:
        manifest.write(path)
    skipped, video_count = found.unreadable | manifest.errors, 0
    if videos:
        video_count = sum(is_video(manifest.names[at]) for at in np.flatnonzero(manifest.rows >= 0).tolist())
    ignored = found.ignored + _stood_for(manifest)
    return Summary(manifest.embedded, embedded, removed, skipped, ignored, videos=video_count)


def throttled(write: Callable[[Embedded], None]) -> Callable[[Embedded], None]:
    """Writes once a second at most, and so that writing takes no more than a twentieth of the time."""
    next_write = 0.0

    def write_if_due(result: Embedded) -> None:
        nonlocal next_write
        start = time.monotonic()
        if start >= next_write:
            write(result)
            next_write = start + max(1, 20 * (time.monotonic() - start))

    return write_if_due


def _list_files(folder: Path, exclude: Sequence[str], videos: bool, old: Manifest) -> Scan:
    found = scan(folder, exclude, videos)
    for pattern in found.unmatched:
        log.warning(f"--exclude {pattern} matches nothing that would be indexed in {folder}.")
    if not found.names and old.names and not _video_advice(found.ignored):
        raise SquareError(f"no images to index in {folder}; is its drive mounted? The index is kept")
    if not found.names:
        kinds = ", ".join(f"{count:,} {extension}" for extension, count in found.ignored.most_common(5))
        holds = (kinds or "no other files") + _video_advice(found.ignored)
        raise SquareError(f"no images to index in {folder}; it holds {holds}")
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

    def write(result: Embedded) -> None:
        manifest.keys[pending], manifest.rows[pending] = result.keys, result.rows
        for place, reason in result.errors.items():
            manifest.errors[names[place]] = reason
        # After any other error, a file stays pending and is tried again next time.
        manifest.rows[pending[list(result.damaged)]] = DAMAGED
        manifest.write(path)
        on_progress(result.done, len(pending))

    on_progress(0, len(pending))
    for name in names:
        manifest.errors.pop(name, None)
    result = embedder.embed(
        [Item(name, folder / name, manifest.view) for name in names], throttled(write), compute
    )
    write(result)
    return result.computed


def _add_facts(manifest: Manifest, folder: Path, found: Scan) -> bool:
    """Reads the facts of new files and of those that lack them. Says whether there were any."""
    lacking = np.flatnonzero((manifest.facts["width"] == UNREAD) | (manifest.rows == PENDING)).tolist()
    with bar("reading dates", len(lacking), "file") as progress:
        for position in lacking:
            name = manifest.names[position]
            sidecars = [folder / sidecar for sidecar in found.sidecars.get(name, ())]
            manifest.facts[position] = as_row(read_photo(folder / name, sidecars))
            # Decoding would tell too, but a RAW file with a JPEG, or with a stored vector, is never decoded.
            if _is_cut_raw(folder / name):
                manifest.rows[position], manifest.errors[name] = DAMAGED, raw.CUT_SHORT
            progress.update()
    return bool(lacking)


def _free_raws_of_damaged_pictures(manifest: Manifest) -> bool:
    """A JPEG that has turned out to be damaged no longer stands for its RAW file. Says whether any did."""
    was_paired = manifest.rows == PAIRED_RAW
    if not (was_paired.any() and (manifest.rows == DAMAGED).any()):
        return False
    mark_paired_raws(manifest)
    return bool((manifest.rows[was_paired] == PENDING).any())


def _is_cut_raw(path: Path) -> bool:
    if path.suffix[1:].lower() in raw.EXTENSIONS and path.is_file():
        with suppress(OSError, ImportError), path.open("rb") as file:  # Embedding it will name the cause.
            return raw.is_cut_short(file)
    return False


def _stood_for(manifest: Manifest) -> Counter[str]:
    """Counts the files that are no results because another picture stands for them."""
    raws = np.flatnonzero(manifest.rows == PAIRED_RAW).tolist()
    extensions = Counter(manifest.names[position].rpartition(".")[2].lower() for position in raws)
    counts = Counter({f".{extension} beside a JPEG": count for extension, count in extensions.items()})
    counts[".mov of a Live Photo"] = int((manifest.rows == LIVE_PHOTO).sum())
    return counts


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
            found.ctimes.append(int(old.ctimes[position]))
            found.sidecar_stamps[name] = int(old.sidecar_stamps[position])
