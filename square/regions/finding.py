"""Lists the parts of files: a video's frames, and the tiles and people of each picture or frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from square.errors import ImageError
from square.item import Box, Item, is_video
from square.regions.options import RegionOptions
from square.regions.people import People
from square.regions.sampling import Sampling, sample_videos
from square.system.progress import OnProgress

# Three by three tiles that overlap, so that a small thing lies whole in one of them.
_SPANS = ((0.0, 0.4), (0.3, 0.7), (0.6, 1.0))
TILES: list[Box] = [(left, top, right, bottom) for top, bottom in _SPANS for left, right in _SPANS]


class PartKind(IntEnum):
    # A frame, or a photo as a whole.
    WHOLE = 0
    TILE = 1
    PERSON = 2


class Part(NamedTuple):
    kind: PartKind
    item: Item
    # In a video, the second until which this frame stands for it.
    until: float | None = None


@dataclass
class FileParts:
    """A file's parts, picture by picture. A photo as a whole is not among them: it has a vector already."""

    parts: list[Part] = field(default_factory=list)
    # A video's length in seconds, and what could not be read of it.
    duration: float | None = None
    damage: str = ""


def find_parts(
    files: Sequence[Item], options: RegionOptions, people: People, on_progress: OnProgress
) -> list[FileParts | ImageError]:
    """Each file's parts, or why they could not be found."""
    videos = [file.path for file in files if is_video(file.path)]
    samplings = dict(
        zip(videos, sample_videos(videos, options.every, people.cache, on_progress), strict=True)
    )
    pictures_of = [_pictures(file, samplings.get(file.path)) for file in files]

    boxes_of: dict[Item, list[Box] | ImageError] = {}
    if options.people:
        items = [picture.item for pictures in pictures_of for picture in pictures]
        boxes_of = dict(zip(items, people.find(items, on_progress), strict=True))

    results: list[FileParts | ImageError] = []
    for file, pictures in zip(files, pictures_of, strict=True):
        try:
            results.append(_file_parts(pictures, samplings.get(file.path), options, boxes_of))
        except ImageError as error:
            results.append(error)
    return results


def regions_of(picture: Part, tiles: bool, people: Sequence[Box]) -> list[Part]:
    item, until = picture.item, picture.until
    regions = [Part(PartKind.TILE, item.with_view(box=box), until) for box in TILES] if tiles else []
    # Persons are padded to a square, so that no crop cuts off a body.
    return regions + [Part(PartKind.PERSON, item.with_view(box=box, pad=True), until) for box in people]


def _pictures(file: Item, sampling: Sampling | ImageError | None) -> list[Part]:
    """The photo itself, or the frames that were chosen of a video."""
    if sampling is None:
        return [Part(PartKind.WHOLE, file)]
    if isinstance(sampling, ImageError):
        return []
    spans = pairwise([*sampling.times, sampling.read_to])
    return [Part(PartKind.WHOLE, file.with_view(time=time), until) for time, until in spans]


def _file_parts(
    pictures: list[Part],
    sampling: Sampling | ImageError | None,
    options: RegionOptions,
    boxes_of: dict[Item, list[Box] | ImageError],
) -> FileParts:
    if isinstance(sampling, ImageError):
        raise sampling
    found = FileParts(duration=sampling.read_to, damage=sampling.damage) if sampling else FileParts()
    for picture in pictures:
        boxes = boxes_of.get(picture.item, [])
        if isinstance(boxes, ImageError):
            raise boxes
        if sampling:
            found.parts.append(picture)
        found.parts += regions_of(picture, options.tiles, boxes)
    return found
