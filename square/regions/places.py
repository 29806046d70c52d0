"""Where each item of a gallery is: in which file, in which picture or frame of it, and in which box."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from square.gallery.exact import Mask, Positions
from square.item import Box, part_id
from square.regions.table import Records


class Places:
    """Items are in the order of their files, and within a video in the order of their frames."""

    def __init__(self, files: Positions, parts: Records) -> None:
        # For each item, its file's position among the collection's files, and its row of `PART`.
        self.files, self.parts = files, parts
        self.in_video: Mask = ~np.isnan(parts["time"])

    @cached_property
    def starts(self) -> Positions:
        """The first item of each picture, be that a photo or a frame, and last the number of items."""
        times = np.nan_to_num(self.parts["time"])
        is_another = (np.diff(self.files, prepend=-1) != 0) | (np.diff(times, prepend=-1) != 0)
        return np.append(np.flatnonzero(is_another), len(self.files))

    @cached_property
    def pictures(self) -> Positions:
        """The number of each item's picture."""
        return np.repeat(np.arange(self.picture_count), np.diff(self.starts))

    @property
    def picture_count(self) -> int:
        return len(self.starts) - 1

    def in_picture(self, picture: int) -> Positions:
        return np.arange(self.starts[picture], self.starts[picture + 1])

    def in_file(self, file: int, time: float | None = None) -> Positions:
        """A file's items. With `time`, only those of the frame that stands for this second."""
        positions = np.arange(*np.searchsorted(self.files, [file, file + 1]))
        if time is None:
            return positions
        parts = self.parts[positions]
        return positions[(parts["time"] <= time) & (time < parts["until"])]

    def seconds_between(self, picture: int, other: int) -> float:
        """From the end of one frame to the start of the other. It is infinite between two files."""
        if not 0 <= other < self.picture_count:
            return math.inf
        earlier, later = sorted((self.starts[picture], self.starts[other]))
        if self.files[earlier] != self.files[later]:
            return math.inf
        return float(self.parts["time"][later] - self.parts["until"][earlier])

    def box(self, position: int) -> Box | None:
        left, top, right, bottom = (round(side, 4) for side in self.parts["box"][position].tolist())
        return None if math.isnan(left) else (left, top, right, bottom)

    def time(self, position: int) -> float | None:
        return float(self.parts["time"][position]) if self.in_video[position] else None


class PartIds(Sequence[str]):
    """The items' ids, made only when they are asked for, since there may be millions."""

    def __init__(self, file_ids: Sequence[str], places: Places) -> None:
        self._file_ids, self._places = file_ids, places

    def __len__(self) -> int:
        return len(self._places.files)

    def __getitem__(self, position: Any) -> Any:
        places = self._places
        return part_id(self._file_ids[places.files[position]], places.box(position), places.time(position))
