"""Tells when a folder or its catalogue has changed."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from threading import Event

from square.catalogue.metadata import file_version
from square.errors import SquareError
from square.index import Index
from square.index.options import IndexOptions

# Network drives send no events, and no error either. So the folder is also listed this often, in seconds,
# or less often if listing it would take more than a tenth of the time.
POLL = 4.0
# The pauses after a failed update, in seconds.
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 300.0


class Retry:
    """When to try a failed update again. The pause doubles, since the cause may last."""

    def __init__(self) -> None:
        self._due, self._pause = math.inf, FIRST_PAUSE

    def schedule(self) -> None:
        self._due = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def cancel(self) -> None:
        self._due, self._pause = math.inf, FIRST_PAUSE

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due


def changes(index: Index, stop: Event, retry: Retry | None = None) -> Iterator[list[str]]:
    """Yields the files' names at once, and then whenever the files have changed or a retry is due."""
    known, next_listing = None, 0.0
    for has_event in _wakings(index, stop):
        start = time.monotonic()
        if retry and retry.is_due:
            known = None
        if has_event or known is None or start >= next_listing:
            names, state = _listing(index.options)
            next_listing = _next_listing(start)
            if state != known:
                known = state
                yield names


class Deletions:
    """Notices that listed files have gone, while a long update leaves no turn to `changes`."""

    def __init__(self, index: Index, names: Sequence[str]) -> None:
        self._options, self._names = index.options, names
        self._due = time.monotonic() + POLL

    def noticed(self) -> bool:
        start = time.monotonic()
        if start < self._due:
            return False
        before = self._names
        self._names, _ = _listing(self._options)
        self._due = _next_listing(start)
        return not set(self._names).issuperset(before)


def _next_listing(start: float) -> float:
    """When to list the folder again, after the listing that began at `start` and has just ended."""
    return start + max(POLL, 10 * (time.monotonic() - start))


def _wakings(index: Index, stop: Event) -> Iterator[bool]:
    """True after an event, and false about once a second."""
    from watchfiles import watch

    yield True
    # It fails on a folder that is away, or past the system's limit on watches.
    with suppress(OSError, RuntimeError):
        # On WSL, watchfiles would by itself list the whole folder three times a second.
        events = watch(
            index.folder,
            stop_event=stop,
            step=200,
            rust_timeout=1000,
            yield_on_timeout=True,
            force_polling=False,
        )
        yield from map(bool, events)
    while not stop.wait(1):
        yield False


def _listing(options: IndexOptions) -> tuple[list[str], object]:
    """The files' names, and a value that changes whenever the files, the settings or the catalogue do."""
    options.settings.reload()
    catalogue = options.settings.get("catalogue") or {}
    sources = [options.folder / catalogue[key] for key in ("file", "layout") if catalogue.get(key)]
    try:
        found = options.scan()
    except SquareError as error:
        return [], str(error)
    pictures = zip(found.names, found.sizes, found.mtimes, found.ctimes, strict=True)
    files = hash((*pictures, *found.sidecar_stamps.items(), *found.unreadable))
    return found.names, (files, options.task, options.parts, list(map(file_version, sources)))
