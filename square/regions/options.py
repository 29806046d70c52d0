"""Which parts of its files a folder or a run embeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from square import defaults
from square.errors import SquareError
from square.values import as_texts

KINDS = ("people", "tiles")
# In seconds. Frames that are closer than this hardly differ.
MIN_EVERY = 0.1


@dataclass(frozen=True)
class RegionOptions:
    # Some of `KINDS`.
    regions: tuple[str, ...] = ()
    detector: str = defaults.DETECTOR
    videos: bool = False
    # A video gives at most one frame in so many seconds.
    every: float = defaults.EVERY

    @staticmethod
    def stored(values: Mapping[str, Any]) -> "RegionOptions":
        """From a folder's or a run's settings, which may lack any of the options."""
        options = {name: values[name] for name in ("detector", "videos", "every") if name in values}
        return RegionOptions(tuple(values.get("regions", ())), **options)

    def __bool__(self) -> bool:
        return bool(self.regions or self.videos)

    @property
    def people(self) -> bool:
        return "people" in self.regions

    @property
    def tiles(self) -> bool:
        return "tiles" in self.regions

    def changed(
        self,
        regions: str | Sequence[str] | None = None,
        detector: str | None = None,
        videos: bool | None = None,
        every: float | None = None,
    ) -> "RegionOptions":
        """These options, with what a user gave in their place. None leaves an option as it is."""
        result = RegionOptions(
            self.regions if regions is None else _as_kinds(regions),
            str(detector or self.detector),
            self.videos if videos is None else bool(videos),
            self.every if every is None else float(every),
        )
        if detector and not result.people:
            raise SquareError("--detector goes with --regions people")
        if every is not None and not result.videos:
            raise SquareError("--every goes with --videos")
        if not MIN_EVERY <= result.every < math.inf:
            raise SquareError(f"--every is a number of seconds, and at least {MIN_EVERY}; not {every}")
        return result


NO_REGIONS = RegionOptions()


def _as_kinds(given: str | Sequence[str]) -> tuple[str, ...]:
    words = {word for text in as_texts(given, "regions") for word in text.lower().replace(",", " ").split()}
    if words == {"none"}:
        return ()
    if "none" in words:
        raise SquareError("--regions none goes without other kinds of region")
    if unknown := words.difference(KINDS):
        raise SquareError(f"unknown kind of region {min(unknown)!r}; choose people, tiles or none")
    return tuple(sorted(words))
