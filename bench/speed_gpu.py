"""Indexing on a GPU. Random weights of the default encoder's shape and drawn photos need no download."""

import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import Row, interleave
from PIL import Image

from square.data import unit
from square.encoders import load_encoder
from square.item import Item
from square.store.embedder import Embedder
from square.system.cache import cache_dir
from square.system.devices import best_device

WORK = {"384 px": ((288, 384), 4096), "12 MP": ((4000, 3000), 128)}


def rows(work: Path) -> Iterator[Row]:
    if best_device() != "cuda":
        print("No CUDA device, so the GPU rows are left out.", file=sys.stderr)
        return
    import torch
    import transformers

    model = transformers.SiglipModel(transformers.SiglipConfig()).eval()
    processor = transformers.SiglipImageProcessor()
    model.save_pretrained(work / "siglip")
    processor.save_pretrained(work / "siglip")
    model.cuda()
    encoder = load_encoder(str(work / "siglip"), "fast", cache_dir(work / "gpu-cache"))

    def measure(name: str, size: tuple[int, int], count: int) -> Row:
        with ThreadPoolExecutor() as pool:
            paths = list(pool.map(lambda n: photo(work / f"{name} {n}.jpg", size, n), range(count)))
        vectors = {}

        @torch.inference_mode()
        def loop() -> None:
            found = []
            for start in range(0, count, 8):
                inputs = processor(
                    [Image.open(path) for path in paths[start : start + 8]], return_tensors="pt"
                )
                found.append(model.get_image_features(**inputs.to("cuda")).pooler_output.cpu().numpy())
            vectors["loop"] = unit(np.concatenate(found))

        def ours() -> None:
            shutil.rmtree(work / "gpu-cache")
            embedder = Embedder(encoder, cache_dir(work / "gpu-cache"))
            vectors["ours"] = embedder.images([Item(path.name, path) for path in paths])

        before, after = interleave(loop, ours, rounds=2)
        cosine = (vectors["loop"] * vectors["ours"]).sum(axis=1).mean()
        note = (
            f"{torch.cuda.get_device_name()}: {count / after:.0f} images/s, mean cosine to fp32 {cosine:.4f}"
        )
        return Row(f"Index {count:,} {name} JPEGs, GPU", "transformers fp32, batch 8", before, after, note)

    for name, (size, count) in WORK.items():
        yield measure(name, size, count)


def photo(path: Path, size: tuple[int, int], seed: int) -> Path:
    """Smooth colour with grain, which costs a JPEG decoder about what a photo does."""
    rng = np.random.default_rng(seed)
    smooth = Image.fromarray(rng.integers(0, 240, (12, 12, 3), np.uint8)).resize(
        size, Image.Resampling.BICUBIC
    )
    grain = rng.integers(0, 12, (size[1], size[0], 1), np.uint8)
    Image.fromarray(np.minimum(np.asarray(smooth), 240) + grain).save(path, quality=90)
    return path
