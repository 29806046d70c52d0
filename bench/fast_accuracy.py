"""How far int8 strays from fp32 on the labelled sets: python bench/fast_accuracy.py [ENCODER]"""

import sys
from pathlib import Path

import numpy as np
from harness import SETS

from square import defaults
from square.data import Caption
from square.datasets import Source, load_dataset
from square.encoders import load_encoder
from square.evaluation.metrics import evaluate
from square.runs.retrieving import part_gallery, rank_queries
from square.sqaf.fusions import make_fusion
from square.store.embedder import Embedder
from square.system.cache import cache_dir
from square.system.files import read_jsonl

# Each is a fusion, and whether it gets the set's captions.
METHODS = {
    "Sum, α 0.8": (make_fusion("sum", 0.8), False),
    "SQAF": (make_fusion("sqaf", 0.7, 0.6), True),
    "Default": (make_fusion(None), False),
    "Default, captions": (make_fusion(None), True),
}


def measure(folder: Path, embedder: Embedder) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """The set's image vectors, its text vectors, and each method's mAP@10."""
    dataset = load_dataset(Source(str(folder)), embedder.cache)
    captions = {
        row["id"]: Caption(row["caption"], row.get("reference_caption", ""))
        for _, row in read_jsonl(folder / "captions.jsonl")
    }
    gallery = part_gallery(dataset.parts[0], embedder)
    scores = []
    for fusion, captioned in METHODS.values():
        given = captions if captioned else {}
        rankings = rank_queries(dataset.queries, given, dataset.labels, fusion, embedder, gallery)
        scores.append(evaluate(dataset, {ranking.id: ranking for ranking in rankings}).overall["mAP@10"])
    texts = {query.text for query in dataset.queries} | {written.caption for written in captions.values()}
    return gallery.vectors(), embedder.texts(sorted(texts)), scores


def main(name: str = defaults.ENCODER) -> None:
    cache = cache_dir()
    embedders = [Embedder(load_encoder(name, precision, cache), cache) for precision in ("fp32", "int8")]
    columns = ["Set", "Image cosine, mean / min", "Text cosine, mean / min", *METHODS]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for folder in sorted(path.parent for path in SETS.glob("*/queries.jsonl")):
        images, texts, scores = zip(*(measure(folder, embedder) for embedder in embedders), strict=True)
        cosines = [(exact * fast).sum(axis=1) for exact, fast in (images, texts)]
        cells = [f"{values.mean():.4f} / {values.min():.4f}" for values in cosines]
        cells += [f"{exact:.1f} → {fast:.1f}" for exact, fast in zip(*scores, strict=True)]
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
