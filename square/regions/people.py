"""A detector behind the cache: no picture is searched for people twice."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from square.data import Vectors
from square.errors import ImageError, SquareError
from square.item import Box, Item, View
from square.regions import detector, records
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
        self.detector, self.cache = detector.load_detector(detector_name, cache), cache

    def boxes(self, picture: Item) -> list[Box]:
        """The people in a picture or a frame, from left to right."""
        (found,) = self.find([picture])
        if isinstance(found, ImageError):
            raise found
        return found

    def subject(self, reference: Item) -> Item:
        """The one person that a reference shows, seen as the indexed people are."""
        if reference.view.box:
            return reference.with_view(pad=True)
        boxes = self.boxes(reference)
        if not boxes or max(map(_area, boxes)) >= CROP_SHARE:
            return reference.with_view(pad=True)
        if len(boxes) == 1:
            return reference.with_view(pad=True, box=boxes[0])
        choices = "; ".join(",".join(f"{side:g}" for side in box) for box in boxes)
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
        boxes = sorted({box for box in map(_widened, result.tolist()) if _area(box)})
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


def _widened(box: Sequence[float]) -> Box:
    left, top, right, bottom = box
    sideways, upwards = SIDE_MARGIN * (right - left), END_MARGIN * (bottom - top)
    sides = left - sideways, top - upwards, right + sideways, bottom + upwards
    # Four decimals name a pixel of any picture, and are short enough to type.
    left, top, right, bottom = (round(min(1.0, max(0.0, side)), 4) for side in sides)
    return left, top, right, bottom


def _area(box: Box) -> float:
    left, top, right, bottom = box
    return (right - left) * (bottom - top)
