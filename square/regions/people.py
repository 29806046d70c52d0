"""A detector behind the cache: no picture is searched for people twice."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from square.data import Vectors
from square.errors import ImageError, SquareError
from square.item import Box, Item, View, box_text
from square.pictures.boxes import widened
from square.regions import records
from square.regions.detector import Detector
from square.store.embedder import vector_key
from square.store.local import encode_files
from square.system.digests import file_digests
from square.system.files import fingerprint
from square.system.progress import OnProgress, bar, log, plural

# A detector's box is tight, so it is widened by these shares of its width and height on each side.
SIDE_MARGIN, END_MARGIN = 0.1, 0.03
# A picture of which one person fills this share is a crop of that person already.
CROP_SHARE = 0.5
# Looking for people in this many pictures is long enough to be announced.
MANY = 10


class People:
    def __init__(self, detector_name: str, cache: Path) -> None:
        self.detector_name, self.cache = detector_name, cache

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.detector_name, self.cache)

    def boxes(self, picture: Item) -> list[Box]:
        """The people in a picture or a frame, from left to right."""
        (found,) = self.find([picture])
        if isinstance(found, ImageError):
            raise found
        return found

    def subject(self, reference: Item) -> Item:
        """The reference, narrowed to the one person that it shows."""
        if reference.view.box:
            return reference
        boxes = self.boxes(reference)
        if not boxes or max(map(_area, boxes)) >= CROP_SHARE:
            return reference
        if len(boxes) == 1:
            return reference.with_view(box=boxes[0])
        choices = "; ".join(map(box_text, boxes))
        raise SquareError(
            f"the reference shows {len(boxes)} people; choose one with --box. From left to right: {choices}"
        )

    def known(self, pictures: Sequence[Item]) -> list[list[Box] | None]:
        """Each picture's people, or None where the detector has not seen it."""
        stored = records.read(self.cache, [str(key) for key in self._keys(pictures)])
        return [None if boxes is None else list(map(tuple, boxes)) for boxes in stored]

    def find(
        self, pictures: Sequence[Item], on_progress: OnProgress = lambda done, total: None
    ) -> list[list[Box] | ImageError]:
        """Each picture's people, or why it could not be read. What is found is saved as it goes."""
        keys = self._keys(pictures)
        found: dict[str | ImageError, list[Box] | ImageError] = {}
        new: dict[str, Item] = {}
        for key, picture, boxes in zip(keys, pictures, self.known(pictures), strict=True):
            if isinstance(key, ImageError):
                found[key] = key
            elif boxes is None:
                new[key] = Item(key, picture.path, _whole(picture.view))
            else:
                found[key] = boxes
        if len(new) >= MANY:
            log.info(f"Looking for people in {plural(len(new), 'picture')}.")
        done = 0
        with bar("finding people", len(new), "picture") as progress:
            for batch in encode_files(self.detector, new.values()) if new else ():
                for key, result in batch.items():
                    found[key] = self._save(new[key], result)
                done += len(batch)
                progress.update(len(batch))
                on_progress(done, len(new))
        return [found[key] for key in keys]

    def _save(self, picture: Item, result: Vectors | str) -> list[Box] | ImageError:
        if isinstance(result, str):
            return ImageError(picture.path, result)
        if self._keys([picture]) != [picture.id]:
            return ImageError(picture.path, "it changed while it was being read")
        boxes = sorted(filter(_area, {widened(box, SIDE_MARGIN, END_MARGIN) for box in result.tolist()}))
        records.write(self.cache, {picture.id: boxes})
        return boxes

    def _keys(self, pictures: Sequence[Item]) -> list[str | ImageError]:
        keys: list[str | ImageError] = []
        digests = file_digests([picture.path for picture in pictures], self.cache)
        for picture, digest in zip(pictures, digests, strict=True):
            if isinstance(digest, OSError):
                keys.append(ImageError(picture.path, digest.strerror or str(digest)))
            else:
                content = vector_key(digest, replace(picture, view=_whole(picture.view)))
                keys.append(fingerprint([content, self.detector.key]))
        return keys


def _whole(view: View) -> View:
    return replace(view, pad=False, box=None)


def _area(box: Box) -> float:
    left, top, right, bottom = box
    return (right - left) * (bottom - top)
