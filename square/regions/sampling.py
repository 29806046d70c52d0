"""Chooses the frames of a video that are worth embedding. It saves as it goes, and goes on from there."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from square.errors import ImageError
from square.item import clock_time
from square.pictures.images import as_image_error
from square.pictures.video import Video
from square.regions import changes, records
from square.system.digests import file_digests
from square.system.files import fingerprint
from square.system.progress import OnProgress, bar, log, plural

# Increase it whenever a change here would choose other frames.
RECIPE = 1
SAVE_SECONDS = 5


@dataclass
class Sampling:
    # The seconds of the frames that are kept. Each stands for the video until the next.
    times: list[float] = field(default_factory=list)
    # How many seconds have been read. Once it is finished, this is the video's length.
    read_to: float = 0.0
    finished: bool = False
    # What could not be read, in words.
    damage: str = ""


def sample_videos(
    paths: Sequence[Path], every: float, cache: Path, on_progress: OnProgress
) -> list[Sampling | ImageError]:
    """Each video's frames, or why it could not be read."""
    results: dict[Path, Sampling | ImageError] = {}
    lengths = {}
    for path in paths:
        try:
            results[path] = sampling = _load(path, every, cache)
            if not sampling.finished:
                with as_image_error(path), closing(Video(path)) as video:
                    lengths[path] = max(0.0, video.stated_length - sampling.read_to)
        except ImageError as error:
            results[path] = error
    total, done = sum(math.ceil(length / every) for length in lengths.values()), 0
    if lengths:
        footage = f"{plural(len(lengths), 'video')}, {clock_time(sum(lengths.values()))} in all"
        log.info(
            f"Reading {footage}: {plural(total, 'frame')}, of which only those that differ are embedded."
        )

    with bar("reading videos", total, "frame") as progress:

        def on_frame() -> None:
            nonlocal done
            done += 1
            progress.update()
            on_progress(done, max(done, total))

        for path in lengths:
            try:
                results[path] = _sample(path, every, cache, on_frame)
            except ImageError as error:
                results[path] = error
    return [results[path] for path in paths]


def _sample(path: Path, every: float, cache: Path, on_frame: Callable[[], None]) -> Sampling:
    key, sampling = _key(path, every, cache), _load(path, every, cache)
    next_save = time.monotonic() + SAVE_SECONDS
    with as_image_error(path):
        video = Video(path)

    def save() -> None:
        if _key(path, every, cache) != key:
            raise ImageError(path, "it changed while it was being read")
        sampling.damage = sampling.damage or video.damage
        records.write(cache, {key: asdict(sampling)})

    with closing(video):
        detector = changes.ChangeDetector()
        with as_image_error(path):
            if sampling.times:
                detector.is_new(video.picture(sampling.times[-1], changes.SIDE))
        try:
            while not sampling.finished:
                with as_image_error(path):
                    _read_next(video, detector, sampling, every)
                if not sampling.finished:
                    on_frame()
                if time.monotonic() > next_save:
                    save()
                    next_save = time.monotonic() + SAVE_SECONDS
        finally:
            save()
    return sampling


def _read_next(video: Video, detector: changes.ChangeDetector, sampling: Sampling, every: float) -> None:
    second = sampling.read_to
    if video.frame_at(second) is None:
        sampling.read_to, sampling.finished = round(video.next_time, 3), True
        sampling.damage = video.cut_off or sampling.damage
        return
    if detector.is_new(video.picture(second, changes.SIDE)):
        sampling.times.append(second)
    # Where one frame stays on screen for long, the seconds in between are passed over.
    step = max(round(second / every) + 1, math.floor(video.next_time / every))
    sampling.read_to = round(step * every, 3)


def _load(path: Path, every: float, cache: Path) -> Sampling:
    (stored,) = records.read(cache, [_key(path, every, cache)])
    return Sampling(**stored or {})


def _key(path: Path, every: float, cache: Path) -> str:
    (digest,) = file_digests([path], cache)
    if isinstance(digest, OSError):
        raise ImageError(path, digest.strerror or str(digest))
    return fingerprint([digest, every, RECIPE])
