"""Scores SQAF at many weights, with each query's vectors fetched once."""

from collections.abc import Iterator, Sequence

from square import pipeline
from square.datasets import Dataset
from square.evaluation import Scores, evaluate
from square.runs.retrieving import part_gallery, with_target_ranks
from square.sqaf.linear import Sqaf
from square.store.embedder import Embedder
from square.system.progress import bar

# No metric looks deeper.
DEPTH = 50


def sweep(
    dataset: Dataset, captions: pipeline.Captions, weights: Sequence[tuple[float, float]], embedder: Embedder
) -> Iterator[tuple[float, float, Scores]]:
    galleries = [part_gallery(part, embedder) for part in dataset.parts]
    evidence = [
        pipeline.gather(part.queries, captions, Sqaf(), embedder, gallery.sample)
        for part, gallery in zip(dataset.parts, galleries, strict=True)
    ]
    whole_gallery = dataset.protocol.headline in ("mAP", "mINP")
    with bar("sweeping", len(weights), "setting") as progress:
        for alpha, beta in weights:
            rankings = []
            for part, gallery, gathered in zip(dataset.parts, galleries, evidence, strict=True):
                scorers = list(map(Sqaf(alpha, beta), gathered))
                found = list(pipeline.retrieve(part.queries, scorers, gallery, DEPTH))
                if whole_gallery:
                    found = list(with_target_ranks(part.queries, scorers, found, dataset.labels, gallery))
                rankings += found
            progress.update()
            yield alpha, beta, evaluate(dataset, {ranking.id: ranking for ranking in rankings})
