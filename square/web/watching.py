"""Tells when a folder or its catalogue has changed."""

import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Event

from square.catalogue.metadata import file_version
from square.errors import SquareError
from square.folder.scan import scan
from square.index import Index
from square.index.options import IndexOptions

# Network drives send no events, and no error either. So the folder is also listed this often, in seconds,
# or less often if listing it would take more than a tenth of the time.
POLL = 4.0


def changes(index: Index, stop: Event) -> Iterator[None]:
    """Yields at once, and then whenever the files are not as they were before the last yield."""
    known, next_listing = None, 0.0
    for has_event in _wakings(index, stop):
        start = time.monotonic()
        if has_event or start >= next_listing:
            state = _state(index.options)
            next_listing = start + max(POLL, 10 * (time.monotonic() - start))
            if state != known:
                known = state
                yield


def _wakings(index: Index, stop: Event) -> Iterator[bool]:
    """True after an event, and false about once a second."""
    from watchfiles import watch

    yield True
    # It fails on a folder that is away, or past the system's limit on watches.
    with suppress(OSError, RuntimeError):
        events = watch(index.folder, stop_event=stop, step=200, rust_timeout=1000, yield_on_timeout=True)
        yield from map(bool, events)
    while not stop.wait(1):
        yield False


def _state(options: IndexOptions) -> object:
    """A value that changes whenever the files, the task or the catalogue do."""
    options.settings.reload()
    catalogue = (options.settings.get("catalogue") or {}).get("file")
    try:
        found = scan(options.folder, options.exclude)
    except SquareError as error:
        return str(error)
    files = hash((tuple(found.names), tuple(found.sizes), tuple(found.mtimes), tuple(found.unreadable)))
    return files, options.task, catalogue and file_version(options.folder / catalogue)
