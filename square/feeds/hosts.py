"""Decides when each host is asked for its next picture, and when to give up."""

import math
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz

from square.system.progress import log

# In seconds: the longest Retry-After that is waited for, and the longest gap between two requests.
LONGEST_PAUSE, LONGEST_GAP = 300.0, 10.0
# How often one picture is asked for again because its host was busy.
MAX_REFUSALS = 10


@dataclass(frozen=True)
class Failure:
    reason: str
    temporary: bool = False
    # Whether the host asked for fewer requests, and for how many seconds if it said so.
    busy: bool = False
    pause: float | None = None


@dataclass
class Job:
    name: str
    address: str
    failures: int = 0
    refusals: int = 0
    started: float = 0.0
    not_before: float = 0.0


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that Retry-After asks for. A date is by the server's clock, which may differ from ours."""
    value = headers.get("retry-after", "")
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    then, now = parsedate_tz(value), parsedate_tz(headers.get("date", ""))
    if then is None or then[0] > 9999:
        return None
    return max(0.0, mktime_tz(then) - (mktime_tz(now) if now else time.time()))


class Host:
    """A busy host is left alone for as long as it asks, and its requests are then spaced further apart."""

    def __init__(self, name: str, retries: int, first_pause: float) -> None:
        self.name, self.retries, self.first_pause = name, retries, first_pause
        self.queue: deque[Job] = deque()
        self._not_before = self._gap = self._slowed_at = 0.0
        # How often it has been paused since it last gave a picture.
        self._pauses = 0

    def next_start(self) -> float:
        return max(self._not_before, self.queue[0].not_before) if self.queue else math.inf

    def take(self) -> Job:
        job = self.queue.popleft()
        job.started = time.monotonic()
        self._not_before = job.started + self._gap
        return job

    def settle(self, job: Job, failure: Failure | None) -> list[tuple[Job, Failure | None]]:
        """Queues the job again if that may help. Returns the jobs that have now ended."""
        if failure is None:
            self._pauses, self._gap = 0, 0.95 * self._gap
        elif failure.busy:
            if reason := self._slow_down(job, failure.pause):
                left, self.queue = [job, *self.queue], deque()
                return [(one, replace(failure, reason=f"{failure.reason}, and {reason}")) for one in left]
            job.refusals += 1
        else:
            job.not_before = time.monotonic() + self.first_pause * 2**job.failures
            job.failures += 1
        if failure and failure.temporary and job.failures <= self.retries and job.refusals <= MAX_REFUSALS:
            self.queue.append(job)
            return []
        return [(job, failure)]

    def _slow_down(self, job: Job, asked: float | None) -> str:
        """Returns the reason to give up on this host, if there is one."""
        now, is_news = time.monotonic(), job.started >= self._slowed_at
        # Requests that were under way together are refused together, and count once.
        if is_news:
            self._pauses, self._slowed_at = self._pauses + 1, now
            self._gap = min(max(2 * self._gap, self.first_pause / 4), LONGEST_GAP)
        pause = min(self.first_pause * 3 ** (self._pauses - 1), 60) if asked is None else asked
        self._not_before = max(self._not_before, now + pause)
        if self._not_before > now + LONGEST_PAUSE:
            return f"the host asks to wait {self._not_before - now:,.0f} seconds"
        if self._pauses > 2 * self.retries:
            return "the host stays busy"
        if is_news and pause > 5:
            log.info(f"{self.name} is busy; waiting {pause:.0f} seconds.")
        return ""
