"""Fetches a feed's pictures into a folder."""

import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import httpx2

from square.errors import ImageError, SquareError, first_line
from square.feeds.hosts import Failure, Host, Job, retry_after
from square.feeds.pictures import fetched_name
from square.feeds.variants import read_variants
from square.pictures import images
from square.system.files import locked
from square.system.progress import bar, log, plural
from square.system.proxies import http_client

MAX_BYTES = 50_000_000
# In seconds: how long a server may be silent, and how long one picture may take in all.
TIMEOUT, MAX_SECONDS = 20.0, 120.0
FIRST_PAUSE = 0.5
_HEADERS = {"user-agent": "square-cir", "accept": "image/*", "accept-encoding": "identity"}


@dataclass
class Downloaded:
    fetched: int = 0
    # How many were there already.
    kept: int = 0
    # The names that gave no picture, with the reasons: those that never will, and those that may later.
    dead: dict[str, str] = field(default_factory=dict)
    later: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        total = plural(self.fetched + self.kept + len(self.dead) + len(self.later), "picture")
        failed = plural(len(self.dead), "dead link")
        if self.later:
            failed += f", {len(self.later):,} to try later"
        return f"{total} in the feed: {self.fetched:,} fetched now, {self.kept:,} already there, {failed}."


def download(
    feed: str | Path,
    folder: str | Path,
    *,
    path_column: str | None = None,
    base_url: str | None = None,
    concurrency: int = 8,
    retries: int = 2,
    layout: str | Path | None = None,
) -> Downloaded:
    """Fetches what the folder lacks. `base_url` goes before the names that are not addresses."""
    feed, folder = Path(feed).expanduser(), Path(folder).expanduser()
    if not feed.is_file():
        raise SquareError(f"the feed {feed} is not a file")
    if base_url and not _host_of(base_url):
        raise SquareError("--base-url starts with http:// or https://")
    with read_variants(feed, path_column, layout=Path(layout).expanduser() if layout else None) as variants:
        addresses = {name: _address(name, base_url or variants.base_url) for name in variants.pictures()}
    if not any(map(_host_of, addresses.values())):
        example = f", only names such as {next(iter(addresses))[:80]!r}" if addresses else ""
        raise SquareError(
            f"{feed} holds no http or https address{example}; --base-url says where such names are"
        )
    with locked(
        folder / ".square-download", lambda: log.warning(f"Waiting for another download into {folder}.")
    ):
        # Only now, so that what the other download fetched counts.
        present = set(os.listdir(folder))
        jobs = [Job(name, url) for name, url in addresses.items() if fetched_name(name) not in present]
        result = Downloaded(kept=len(addresses) - len(jobs))
        with bar("downloading", len(jobs), "picture") as progress:
            for job, failure in _fetch_all(jobs, folder, concurrency, retries):
                if failure:
                    (result.later if failure.temporary else result.dead)[job.name] = failure.reason
                else:
                    result.fetched += 1
                progress.update()
    return result


def _host_of(address: str) -> str:
    """Empty for anything but an http or https address."""
    found = re.match(r"https?://([^/?#]+)", address.lower())
    return found[1] if found else ""


def _address(name: str, base: str) -> str:
    if name.startswith("//"):
        return f"https:{name}"
    return name if not base or re.match(r"\w+:", name) else f"{base.rstrip('/')}/{name.lstrip('/')}"


def _fetch_all(
    jobs: list[Job], folder: Path, concurrency: int, retries: int
) -> Iterator[tuple[Job, Failure | None]]:
    """Each job as it ends. No thread waits for a host, so a busy one holds up no other."""
    hosts = {name: Host(name, retries, FIRST_PAUSE) for name in (_host_of(job.address) for job in jobs)}
    for job in jobs:
        hosts[_host_of(job.address)].queue.append(job)
    running: dict[Future[Failure | None], Job] = {}
    stop, addresses = Event(), (job.address for job in jobs)
    with (
        http_client(
            addresses, concurrency, headers=_HEADERS, timeout=TIMEOUT, follow_redirects=True
        ) as client,
        ThreadPoolExecutor(concurrency) as pool,
    ):
        try:
            while running or any(host.queue for host in hosts.values()):
                pause = TIMEOUT
                if len(running) < concurrency:
                    host = min(hosts.values(), key=Host.next_start)
                    pause = min(pause, host.next_start() - time.monotonic())
                    if pause <= 0:
                        job = host.take()
                        running[pool.submit(_fetch, client, job, folder, stop)] = job
                if not running:
                    time.sleep(pause)
                for future in wait(running, pause, FIRST_COMPLETED).done:
                    job = running.pop(future)
                    yield from hosts[_host_of(job.address)].settle(job, future.result())
        finally:
            stop.set()


def _fetch(client: httpx2.Client, job: Job, folder: Path, stop: Event) -> Failure | None:
    """Downloads one picture, whole or not at all."""
    if not _host_of(job.address):
        return Failure("it is not an http or https address")
    path = folder / fetched_name(job.name)
    partial = path.with_name(f".{path.name}.part")
    try:
        with client.stream("GET", job.address) as reply:
            if failure := _refusal(reply) or _save(reply, partial, stop):
                return failure
        # A shop may answer a dead link with a page, and call that a success.
        images.load(partial, side=64)
        partial.replace(path)
        return None
    except (
        httpx2.TimeoutException,
        httpx2.NetworkError,
        httpx2.RemoteProtocolError,
        httpx2.ProxyError,
    ) as error:
        return Failure(first_line(error), temporary=True)
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        return Failure(first_line(error))
    except ImageError as error:
        return Failure(f"it is no readable picture: {error.reason}")
    finally:
        partial.unlink(missing_ok=True)


def _refusal(reply: httpx2.Response) -> Failure | None:
    if reply.is_success:
        return None
    reason, pause = f"HTTP {reply.status_code}", retry_after(reply.headers)
    if reply.status_code == 429 or (pause is not None and reply.status_code not in (404, 410)):
        return Failure(reason, temporary=True, busy=True, pause=pause)
    return Failure(reason, temporary=reply.status_code == 408 or reply.is_server_error)


def _save(reply: httpx2.Response, path: Path, stop: Event) -> Failure | None:
    deadline = time.monotonic() + MAX_SECONDS
    with path.open("wb") as file:
        for chunk in reply.iter_bytes():
            if file.tell() + len(chunk) > MAX_BYTES:
                return Failure(f"it is larger than {MAX_BYTES // 10**6} MB")
            if stop.is_set() or time.monotonic() > deadline:
                return Failure(f"it took over {MAX_SECONDS:g} seconds", temporary=True)
            file.write(chunk)
    return None
