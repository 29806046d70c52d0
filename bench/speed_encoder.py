"""Indexing and a whole `square search` process, against plain scripts on the same model and photos."""

import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import SETS, Row, interleave, run_process
from more_itertools import chunked
from PIL import Image

import square
from square import defaults
from square.encoders import load_encoder
from square.encoders.fast.runtime import Tower
from square.encoders.fast.towers import write_tower
from square.system.cache import cache_dir

SMALL, LARGE, INDEXED = 48, 48, 1000
ROUNDS = 3

PLAIN_QUERY = """
import sys, torch
from PIL import Image
from transformers import AutoModel, AutoProcessor
name, image, text = sys.argv[1:]
model, processor = AutoModel.from_pretrained(name), AutoProcessor.from_pretrained(name)
inputs = processor(Image.open(image), text, padding="max_length", max_length=64, return_tensors="pt")
with torch.inference_mode():
    model(**inputs)
"""


def rows(work: Path) -> Iterator[Row]:
    photos = sorted(SETS.glob("*/images/*.jpg"))
    work = work / "encoder"
    # Whatever is done once for a model, such as preparing it, is done here.
    square.Index(copies(photos[:1], work), precision="int8", cache=work / "cache").update()
    yield small_photos(photos[:: len(photos) // SMALL][:SMALL], work)
    yield large_photos(photos[:: len(photos) // LARGE][:LARGE], work)
    yield search(photos, work)


def small_photos(photos: list[Path], work: Path) -> Row:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    model = AutoModel.from_pretrained(defaults.ENCODER, dtype=torch.float32)
    processor = AutoImageProcessor.from_pretrained(defaults.ENCODER)

    @torch.inference_mode()
    def plain(paths: list[Path] = photos) -> None:
        for batch in chunked(paths, 8):
            images = [Image.open(path).convert("RGB") for path in batch]
            model.get_image_features(**processor(images=images, return_tensors="pt"))

    plain(photos[:2])
    seconds = interleave(plain, indexer(photos, work), rounds=ROUNDS, warm_up=False)
    return Row(f"Index {SMALL} JPEGs of 384 px", "transformers fp32, batch 8", *seconds)


def large_photos(photos: list[Path], work: Path) -> Row:
    large = [work / f"large{n}.jpg" for n in range(len(photos))]
    # Grain gives an enlarged photo the file size, and so the decoding time, of a camera's.
    grain = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).astype(np.int16)
    for photo, path in zip(photos, large, strict=True):
        pixels = np.asarray(Image.open(photo).convert("RGB").resize((4000, 3000))) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=92)
    model = load_encoder(defaults.ENCODER, "int8", work / "cache").model

    def decode(path: Path) -> np.ndarray:
        return model.pixels(Image.open(path).convert("RGB"))

    write_tower(model, "vision", work / "fp32.onnx", decode(photos[0]), exact=True)

    def plain(paths: list[Path] = large) -> None:
        tower = Tower(work / "fp32.onnx")  # Both sides open their model in each round.
        with ThreadPoolExecutor() as pool:
            for batch in chunked(pool.map(decode, paths), 8):
                tower(batch)

    plain(photos[:8])
    seconds = interleave(plain, indexer(large, work), rounds=ROUNDS, warm_up=False)
    note = f"{np.mean([path.stat().st_size for path in large]) / 1e6:.1f} MB a file"
    baseline = "ONNX Runtime fp32, threaded full-size decoding"
    return Row(f"Index {LARGE} JPEGs of 12 MP", baseline, *seconds, note)


def search(photos: list[Path], work: Path) -> Row:
    folder, cache = work / "gallery", work / "search-cache"
    folder.mkdir()
    for n, photo in enumerate(photos[:INDEXED]):
        shutil.copyfile(photo, folder / f"{n}.jpg")
    shutil.copytree(work / "cache" / "models", cache / "models")
    # Vectors that square's own cache already holds save minutes of set-up.
    known = Path("vectors", load_encoder(defaults.ENCODER, "int8", cache_dir(cache)).info.key)
    if (cache_dir() / known).exists():
        shutil.copytree(cache_dir() / known, cache / known)
    square.Index(folder, precision="int8", cache=cache).update()
    peaks: dict[str, int] = {}

    def query() -> tuple[Path, str]:
        return copies(photos[-1:], work) / "0.jpg", f"in dark green, number {uuid.uuid4().hex[:6]}"

    def plain() -> None:
        peaks["plain"] = run_process(sys.executable, "-c", PLAIN_QUERY, defaults.ENCODER, *query())

    def ours() -> None:
        image, text = query()
        words = ("search", folder, "--image", image, "--text", text, "--json", "--cache", cache)
        peaks["ours"] = max(peaks.get("ours", 0), run_process(sys.executable, "-m", "square", *words))

    seconds = interleave(plain, ours, rounds=ROUNDS)
    note = f"peak {peaks['ours'] / 1e6:,.0f} MB, against {peaks['plain'] / 1e6:,.0f} MB"
    what = f"`square search`, whole process, {INDEXED:,} photos"
    return Row(what, "a transformers script that embeds the query", *seconds, note)


def indexer(photos: list[Path], work: Path) -> Callable[[], None]:
    """Each call indexes files that the cache has not seen, with a newly loaded encoder."""
    folders = [copies(photos, work) for _ in range(ROUNDS)]

    def index() -> None:
        summary = square.Index(folders.pop(), precision="int8", cache=work / "cache").update()
        assert summary.embedded == len(photos)

    return index


def copies(photos: list[Path], work: Path) -> Path:
    """A new folder of these JPEGs, each with new content: decoders ignore what follows a JPEG's end."""
    folder = work / uuid.uuid4().hex
    folder.mkdir(parents=True)
    for n, photo in enumerate(photos):
        (folder / f"{n}.jpg").write_bytes(photo.read_bytes() + uuid.uuid4().bytes)
    return folder
