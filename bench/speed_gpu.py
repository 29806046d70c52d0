"""Indexing, captions and grids on a GPU, with random weights and drawn photos, so nothing is downloaded.

Without a GPU the same code runs on the CPU at a tiny size, which shows only that it works.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import torch
import transformers
from harness import Row, interleave
from PIL import Image
from random_models import save_qwen, save_siglip
from torch.utils.data import DataLoader, Dataset

from square import defaults
from square.data import Ranking, unit
from square.ebr.stage import Reranking
from square.encoders import load_encoder
from square.item import Item
from square.mllms.base import Request
from square.mllms.local import LocalMLLM, load_local
from square.mllms.local_runner import user_turn
from square.mllms.prompts import Prompts
from square.pictures.images import jpeg_bytes
from square.query import Query
from square.sqaf.captioning import Captioner
from square.store.embedder import Embedder
from square.system.cache import cache_dir
from square.system.devices import best_device, gpu_memory

PHOTO_SIZES = {"384 px": (288, 384), "12 MP": (4000, 3000)}
LOADER_WORKERS = min(16, os.cpu_count() or 1)


@dataclass(frozen=True)
class Scale:
    # How many photos of each size are indexed.
    photos: dict[str, int]
    loader_batch: int
    captions: int
    grids: int
    # A random model never ends its answer, so each is as long as a typical real one.
    caption_tokens: int
    grid_tokens: int
    rounds: int


FULL = Scale(
    {"384 px": 8192, "12 MP": 1024}, 64, captions=32, grids=16, caption_tokens=64, grid_tokens=112, rounds=2
)
TINY = Scale({"384 px": 16, "12 MP": 4}, 2, captions=4, grids=2, caption_tokens=4, grid_tokens=4, rounds=1)


def rows(work: Path) -> Iterator[Row]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    scale = TINY if best_device() == "cpu" else FULL
    if scale is TINY:
        print(
            "No GPU, so the GPU rows run on the CPU with tiny models. Their times mean nothing.",
            file=sys.stderr,
        )
    photos = {
        name: draw_photos(work / name, PHOTO_SIZES[name], count) for name, count in scale.photos.items()
    }
    yield from indexing_rows(work, photos, scale)
    needed = min(gib for _, gib in defaults.GPU_MLLMS)
    if scale is TINY or gpu_memory() >= needed << 30:
        yield from mllm_rows(work, photos["384 px"], scale)
    else:
        print(f"The MLLM's rows need {needed} GiB of GPU memory, and are left out.", file=sys.stderr)


def indexing_rows(work: Path, photos: dict[str, list[Item]], scale: Scale) -> Iterator[Row]:
    folder, device = work / "siglip", best_device()
    save_siglip(folder, tiny=scale is TINY)
    model = transformers.SiglipModel.from_pretrained(folder, dtype=torch.float16).to(device).eval()
    processor = transformers.SiglipImageProcessor.from_pretrained(folder)
    encoder = load_encoder(str(folder), "fp16", cache_dir(work / "gpu-cache"))

    @torch.inference_mode()
    def embed(batches: Iterator[torch.Tensor]) -> np.ndarray:
        on_device = (batch.to(device, non_blocking=True) for batch in batches)
        vectors = [model.get_image_features(pixel_values=batch).pooler_output for batch in on_device]
        # Copying the result back waits for the GPU to finish.
        return unit(torch.cat(vectors).float().cpu().numpy())

    def measure(name: str, items: list[Item]) -> Iterator[Row]:
        pixels = Pixels([item.path for item in items], processor)
        loader = DataLoader(
            pixels, scale.loader_batch, num_workers=LOADER_WORKERS, pin_memory="cuda" in device
        )
        ready = torch.stack([pixels[0]] * min(len(items), encoder.batch_size)).to(device)
        vectors = {}

        def recipe() -> None:
            vectors["recipe"] = embed(iter(loader))

        def model_alone() -> None:
            embed(ready[: len(items) - start] for start in range(0, len(items), len(ready)))

        def ours() -> None:
            # A new cache each time, so that every file is hashed, embedded and stored.
            vectors["ours"] = Embedder(encoder, cache_dir(Path(mkdtemp(dir=work)) / "cache")).images(items)

        recipe_time, model_time, our_time = interleave(recipe, model_alone, ours, rounds=scale.rounds)
        cosine = (vectors["recipe"] * vectors["ours"]).sum(axis=1).mean()
        task = f"Index {len(items):,} JPEGs of {name}, {hardware()}"
        note = f"{len(items) / our_time:.0f} images/s; mean cosine to the baseline's vectors {cosine:.4f}"
        yield Row(task, f"a DataLoader with {LOADER_WORKERS} workers, fp16", recipe_time, our_time, note)
        yield Row("The same", "the model alone, on pixels that are on the device", model_time, our_time)

    for name, items in photos.items():
        yield from measure(name, items)


class Pixels(Dataset):
    """The usual recipe: each worker process decodes and prepares whole photos."""

    def __init__(self, paths: list[Path], processor: transformers.SiglipImageProcessor) -> None:
        self.paths, self.processor = paths, processor

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        with Image.open(self.paths[index]) as image:
            return self.processor(image.convert("RGB"), return_tensors="pt")["pixel_values"][0].half()


def mllm_rows(work: Path, photos: list[Item], scale: Scale) -> Iterator[Row]:
    save_qwen(work / "qwen", tiny=scale is TINY, device=best_device())
    mllm = load_local(str(work / "qwen"), cache_dir(work / "gpu-cache"))
    texts = ["in blue", "the same, but with long sleeves and no belt", "darker, and seen from behind"]
    queries = [Query(str(n), (photos[n],), texts[n % len(texts)]) for n in range(scale.captions)]
    captions = [Captioner(Prompts(), "brief").job(query).requests[0] for query in queries]
    yield mllm_row(f"Caption {len(captions)} queries", mllm, captions, scale.caption_tokens, scale.rounds)

    by_id = {item.id: item for item in photos[: defaults.TOPK]}
    reranking, first = Reranking(Prompts(), "grid"), Ranking("", list(by_id))
    grids = [reranking.job(query, None, first, by_id.get).requests[0] for query in queries[: scale.grids]]
    yield mllm_row(f"Rerank {len(grids)} grids of {len(by_id)}", mllm, grids, scale.grid_tokens, scale.rounds)


def mllm_row(task: str, mllm: LocalMLLM, requests: list[Request], tokens: int, rounds: int) -> Row:
    requests = [replace(request, max_tokens=tokens, usable=None) for request in requests]
    model, processor = mllm.runner.model, mllm.runner.processor
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
    answers = []

    def one_at_a_time() -> None:
        for request in requests:
            inputs = processor.apply_chat_template(user_turn(request.parts), **options).to(model.device)
            processor.decode(model.generate(**inputs, max_new_tokens=tokens)[0])

    def batched() -> None:
        answers[:] = mllm.generate(requests)

    before, after = interleave(one_at_a_time, batched, rounds=rounds)
    if errors := [answer.error for answer in answers if answer.error]:
        raise RuntimeError(f"{task} failed: {errors[0]}")
    tokens_in = np.mean([answer.input_tokens for answer in answers])
    tokens_out = np.mean([answer.output_tokens for answer in answers])
    millions = model.num_parameters() / 1e6
    note = f"{millions:,.1f}M parameters; {tokens_in:,.0f} tokens in and {tokens_out:.0f} out"
    return Row(f"{task}, {hardware()}", "one `generate` call for each", before, after, note)


def hardware() -> str:
    device = best_device()
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    return "Apple GPU" if device == "mps" else "tiny model on the CPU"


def draw_photos(folder: Path, size: tuple[int, int], count: int) -> list[Item]:
    """A few photos in turn. Bytes after a JPEG's end give each file its own hash, so each is embedded."""
    folder.mkdir()
    drawn = [jpeg_bytes(photo(size, seed)) for seed in range(min(count, defaults.TOPK))]
    items = [Item(f"{number}.jpg", folder / f"{number}.jpg") for number in range(count)]
    for number, item in enumerate(items):
        item.path.write_bytes(drawn[number % len(drawn)] + item.id.encode())
    return items


def photo(size: tuple[int, int], seed: int) -> Image.Image:
    """Smooth colour with grain, which costs a JPEG decoder about what a photo does."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 240, (12, 12, 3), np.uint8))
    smooth = np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))
    grain = rng.integers(0, 12, (size[1], size[0], 1), np.uint8)
    return Image.fromarray(np.minimum(smooth, 240) + grain)
