"""Tells which frames of a video show something new."""

from collections import deque

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Frames are compared at this short side, where a person who is a thirtieth of the frame's height still
# covers a dozen cells, and where a camera's noise has averaged out.
SIDE = 180
# A cell has changed if a colour differs by this many levels of 255, and a frame if this many cells have.
LEVELS, CELLS = 20, 5
# A cell is restless, as a burnt-in clock or a flag is, if it changed twice in so many recent frames.
RECENT = 6
# Restless cells are overlooked only if they are at most this share of the frame, and for so many frames.
RESTLESS_SHARE, PATIENCE = 0.02, 10

Cells = NDArray[np.int16]


class ChangeDetector:
    """Is shown a video's sampled frames in order, and compares each with the last that it called new."""

    def __init__(self) -> None:
        self._kept: Cells | None = None
        self._previous: Cells | None = None
        self._recent_changes: deque[NDArray[np.bool_]] = deque(maxlen=RECENT)
        self._skipped = 0

    def is_new(self, frame: Image.Image) -> bool:
        cells = np.asarray(frame, np.int16)
        if self._kept is None or self._previous is None or cells.shape != self._kept.shape:
            self._recent_changes.clear()
            is_new = True
        else:
            changed = _changed(cells, self._kept)
            if self._skipped + 1 < PATIENCE:
                changed &= ~self._restless()
            is_new = bool(changed.sum() >= CELLS)
            self._recent_changes.append(_changed(cells, self._previous))
        self._previous = cells
        if is_new:
            self._kept = cells
        self._skipped = 0 if is_new else self._skipped + 1
        return is_new

    def _restless(self) -> NDArray[np.bool_]:
        restless = np.sum(self._recent_changes, axis=0) >= 2
        return restless & (restless.mean() <= RESTLESS_SHARE)


def _changed(cells: Cells, earlier: Cells) -> NDArray[np.bool_]:
    return np.abs(cells - earlier).max(axis=2) >= LEVELS
