"""The cost of each setting, the detector, a fixed camera, and one query over a million regions."""

import shutil
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import mkdtemp

import footage
import numpy as np
import synthetic
from harness import SETS, Row, interleave, own_cache, run_process
from labelled import CACHE
from PIL import Image

from square import Index, defaults
from square.gallery.exact import Gallery
from square.gallery.scope import Scope
from square.item import Item
from square.regions.detector import Detector
from square.regions.finding import TILES, PartKind
from square.regions.layer import Layer
from square.regions.layers import Layers
from square.regions.table import FILE, PART, PartTable
from square.store.local import encode_files

PHOTOS, FRAMES, REGIONS, TOP = 16, 6, 1_000_000, 20


def rows(work: Path) -> Iterator[Row]:
    yield from settings(work)
    yield detector()
    yield fixed_camera(work)
    yield from million(work)


def settings(work: Path) -> Iterator[Row]:
    """Each index starts from a cache that has the prepared encoder and the fusion's texts."""
    photos = sorted((SETS / "streets/images").iterdir())[:PHOTOS]
    footage.slideshow(work / "video/slides.mp4", photos)
    (work / "photos").mkdir()
    for photo in photos:
        shutil.copy(photo, work / "photos")
    (work / "first").mkdir()
    Image.new("RGB", (64, 64)).save(work / "first/black.png")
    prepared, summaries = own_cache(work / "prepared"), []
    Index(work / "first", cache=prepared).update()

    def index(folder: str, **options: object) -> None:
        cache = shutil.copytree(prepared, Path(mkdtemp(dir=work), "cache"), symlinks=True)
        summaries.append(Index(work / folder, cache=cache, **options).update())

    for name, run in (
        (f"{PHOTOS} street photos with `--regions tiles`", partial(index, "photos", regions="tiles")),
        ("them with `--regions people`", partial(index, "photos", regions="people")),
        ("a video in which each drifts for 3 s", partial(index, "video", videos=True)),
    ):
        times = interleave(partial(index, "photos"), run, rounds=1)
        yield Row(f"Index {name}", "the photos alone", *times, f"{summaries[-1].embedded} vectors")


def detector() -> Row:
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    frames = sorted((SETS / "streets/images").iterdir())[:FRAMES]
    processor = AutoImageProcessor.from_pretrained(defaults.DETECTOR)
    model = AutoModelForObjectDetection.from_pretrained(defaults.DETECTOR).eval()

    def plain() -> None:
        for frame in frames:
            with torch.inference_mode():
                outputs = model(**processor(images=Image.open(frame).convert("RGB"), return_tensors="pt"))
            processor.post_process_object_detection(outputs, threshold=0.5)

    ours, items = Detector(defaults.DETECTOR, CACHE), [Item(frame.name, frame) for frame in frames]
    times = interleave(plain, lambda: list(encode_files(ours, items)))
    return Row(f"Find the people in {FRAMES} frames", "transformers at the default size", *times)


def fixed_camera(work: Path) -> Row:
    """Each index starts from an empty cache, so it also prepares the encoder."""
    minute = footage.camera_minute(work / "short/camera.mp4", min((SETS / "walkers/images").iterdir()))
    long = footage.repeated(work / "long/camera.mp4", minute, 10)

    def index(video: Path, cache: str) -> int:
        flags = "--videos", "--regions", "people", "--task", "person", "--cache", work / cache
        return run_process(sys.executable, "-m", "square", "index", video.parent, *flags)

    start = time.perf_counter()
    index(long, "timed")
    seconds = time.perf_counter() - start
    # Preparing the encoder takes more memory than any video, so these find it done.
    peaks = []
    for count in (2, 20):
        peaks.append(index(footage.repeated(work / f"{count}/camera.mp4", minute, count), "timed") / 1e9)
    note = "peak {:.2f} GB for 2 minutes, and {:.2f} GB for 20".format(*peaks)
    return Row("Index the people in 10 minutes of 1080p, whole process", "its length", 600, seconds, note)


def million(work: Path) -> Iterator[Row]:
    vectors = synthetic.gallery(REGIONS + REGIONS // 10, work, CACHE)
    matrix = np.array(vectors.matrix[:REGIONS])
    for name, layer in (
        ("tiles and their photos", made_up(vectors, REGIONS // 10, 9, PartKind.TILE).pictures),
        ("people in photos", made_up(vectors, REGIONS // 10, 10, PartKind.PERSON).people),
        ("people in videos", made_up(vectors, 100, REGIONS // 100, PartKind.PERSON, in_frame=5).people),
    ):
        yield Row(f"One query over 1M {name}", "numpy product and top-k", *search_times(layer, matrix))


def search_times(layer: Layer, matrix: np.ndarray) -> list[float]:
    scorers = synthetic.scorers(layer.gallery, 15, CACHE)
    turns, file_scope = cycle(scorers), Scope()

    def bare() -> None:
        scores = matrix @ scorers[0].probes[0]
        best = np.argpartition(scores, -TOP)[-TOP:]
        best[np.argsort(-scores[best])]

    def search() -> None:
        scorer = next(turns)
        positions, _ = next(layer.search([scorer], [layer.scope(file_scope)], TOP))
        layer.matches(scorer, positions)

    return interleave(bare, search, rounds=15)


def made_up(vectors: Gallery, file_count: int, in_file: int, kind: PartKind, in_frame: int = 0) -> Layers:
    """The first vectors are files, and the next their regions. With `in_frame`, the files are videos."""
    files, parts = np.zeros(file_count, FILE), np.zeros(file_count * in_file, PART)
    files["key"], files["parts"] = vectors.keys[:file_count], in_file
    parts["kind"], parts["box"] = kind, TILES[0]
    parts["time"] = np.arange(len(parts)) % in_file // in_frame if in_frame else np.nan
    parts["until"] = parts["time"] + 1
    rows = np.arange(file_count, file_count + len(parts))
    ids = [f"{number}.{'mp4' if in_frame else 'jpg'}" for number in range(file_count)]
    gallery = Gallery(ids, vectors.matrix, np.arange(file_count), files["key"].copy())
    return Layers(gallery, PartTable(files, parts, vectors.keys[rows], rows))
