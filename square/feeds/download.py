"""Fetches a feed's pictures into a folder."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import httpx
from more_itertools import chunked

from square.errors import ImageError, SquareError, first_line
from square.feeds.pictures import fetched_name
from square.feeds.variants import read_variants
from square.pictures import images
from square.system.files import locked
from square.system.progress import bar, log, plural

MAX_BYTES = 50_000_000
# In seconds: how long a server may be silent, and how long one picture may take in all.
TIMEOUT, MAX_SECONDS = 20.0, 120.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0


@dataclass
class Downloaded:
    fetched: int = 0
    # How many were there already.
    kept: int = 0
    # The names that gave no picture, with the reasons.
    dead: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        total = plural(self.fetched + self.kept + len(self.dead), "picture")
        dead = plural(len(self.dead), "dead link")
        return f"{total} in the feed: {self.fetched:,} fetched now, {self.kept:,} already there, {dead}."


class _FetchError(Exception):
    def __init__(self, reason: str, temporary: bool = False, pause: float = 0) -> None:
        self.reason, self.temporary, self.pause = reason, temporary, pause


def download(
    feed: str | Path,
    folder: str | Path,
    *,
    path_column: str | None = None,
    base_url: str | None = None,
    concurrency: int = 8,
    retries: int = 2,
) -> Downloaded:
    """Fetches what the folder lacks. `base_url` goes before the names that are not addresses."""
    feed, folder = Path(feed).expanduser(), Path(folder).expanduser()
    if not feed.is_file():
        raise SquareError(f"the feed {feed} is not a file")
    if base_url and not _is_web(base_url):
        raise SquareError("--base-url starts with http:// or https://")
    with read_variants(feed, path_column) as variants:
        names = list(dict.fromkeys(variants.pictures()))
        base = base_url or variants.base_url
    if not base and not any(_is_web(_address(name, "")) for name in names):
        example = f", only names such as {names[0][:80]!r}" if names else ""
        raise SquareError(
            f"{feed} holds no http or https address{example}; --base-url says where such names are"
        )
    folder.mkdir(parents=True, exist_ok=True)
    present = set(os.listdir(folder))
    missing = [name for name in names if fetched_name(name) not in present]
    result, stop = Downloaded(kept=len(names) - len(missing)), Event()
    headers = {"user-agent": "square-cir", "accept": "image/*", "accept-encoding": "identity"}
    limits = httpx.Limits(max_connections=concurrency)

    def fetch(name: str) -> str | None:
        return _fetch(client, _address(name, base), folder / fetched_name(name), retries, stop)

    lock = folder / ".square-download"
    with (
        locked(lock, lambda: log.warning(f"Waiting for another download into {folder}.")),
        httpx.Client(headers=headers, timeout=TIMEOUT, follow_redirects=True, limits=limits) as client,
        ThreadPoolExecutor(concurrency) as pool,
        bar("downloading", len(missing), "picture") as progress,
    ):
        try:
            for group in chunked(missing, 4096):
                for name, reason in zip(group, pool.map(fetch, group), strict=True):
                    if reason:
                        result.dead[name] = reason
                    else:
                        result.fetched += 1
                    progress.update()
        finally:
            stop.set()
    return result


def _is_web(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def _address(name: str, base: str) -> str:
    if name.startswith("//"):
        return f"https:{name}"
    return name if not base or re.match(r"\w+:", name) else f"{base.rstrip('/')}/{name.lstrip('/')}"


def _fetch(client: httpx.Client, address: str, path: Path, retries: int, stop: Event) -> str | None:
    """Downloads one picture to `path`, whole or not at all. Returns the reason if that fails."""
    if not _is_web(address):
        return "it is not an http or https address"
    partial, reason, pause = path.with_name(f".{path.name}.part"), "interrupted", 0.0
    for attempt in range(retries + 1):
        if stop.wait(pause):
            break
        try:
            _save(client, address, partial, stop)
            partial.replace(path)
            return None
        except _FetchError as failure:
            reason = failure.reason
            pause = min(max(failure.pause, FIRST_PAUSE * 2**attempt), LONGEST_PAUSE)
            if not failure.temporary:
                break
        finally:
            partial.unlink(missing_ok=True)
    return reason


def _save(client: httpx.Client, address: str, path: Path, stop: Event) -> None:
    deadline = time.monotonic() + MAX_SECONDS
    try:
        with client.stream("GET", address) as reply, path.open("wb") as file:
            if not reply.is_success:
                wait = reply.headers.get("retry-after", "")
                temporary = reply.status_code in (408, 429) or reply.is_server_error
                raise _FetchError(
                    f"HTTP {reply.status_code}", temporary, float(wait) if wait.isdecimal() else 0
                )
            for chunk in reply.iter_bytes():
                if file.tell() + len(chunk) > MAX_BYTES:
                    raise _FetchError(f"it is larger than {MAX_BYTES // 10**6} MB")
                if stop.is_set() or time.monotonic() > deadline:
                    raise _FetchError(f"it took over {MAX_SECONDS:g} seconds")
                file.write(chunk)
        # A shop may answer a dead link with a page, and call that a success.
        images.load(path, side=64)
    except (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError) as error:
        raise _FetchError(first_line(error), temporary=True) from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise _FetchError(first_line(error)) from None
    except ImageError as error:
        raise _FetchError(f"it is no readable picture: {error.reason}") from None
