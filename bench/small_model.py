"""How the weights for a small MLLM carry over to a set that they were not fitted on.

python bench/small_model.py. Answers that the cache lacks are computed, which can take an hour on two cores.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from harness import REPO, SETS

from square import defaults, pipeline
from square.data import Ranking
from square.datasets import Source, load_dataset
from square.ebr import pointwise
from square.encoders import load_encoder
from square.evaluation import evaluate, paired_interval
from square.mllms.client import Client
from square.mllms.local import load_local
from square.mllms.prompts import Prompts
from square.runs.retrieving import part_gallery
from square.sqaf.captioning import Captioner
from square.sqaf.default import Default
from square.sqaf.described import Described
from square.sqaf.evidence import Fusion
from square.store.embedder import Embedder
from square.system.cache import cache_dir

NAMES = ("clothing", "grocery", "recolour")
QUERIES = 40
# What fitting chooses among. The first of each leaves its stage out.
FUSIONS = [None, *(Described(Default(), *pair) for pair in product((0.5, 1, 2, 3), (0, 0.075, 0.15, 0.3)))]
WEIGHTS = (0, 0.5, 1, 1.5, 2.5, 4, 6)


class LabelledSet:
    def __init__(self, name: str, embedder: Embedder, client: Client) -> None:
        self.dataset = load_dataset(Source(str(SETS / name), limit=QUERIES), embedder.cache)
        self.queries, self.embedder, self.client = self.dataset.queries, embedder, client
        self.items = {item.id: item for item in self.dataset.parts[0].items}
        self.gallery = part_gallery(self.dataset.parts[0], embedder)
        written = pipeline.caption(self.queries, Captioner(Prompts(), "describe"), client)
        self.captions = {query.id: caption for query, caption in zip(self.queries, written, strict=True)}
        self.first = self.rank(Described(Default()))

    def rank(self, fusion: Fusion | None) -> list[Ranking]:
        """None is the default with no MLLM."""
        captions = self.captions if fusion else {}
        scorers = pipeline.fuse(
            self.queries, captions, fusion or Default(), self.embedder, self.gallery.sample
        )
        return list(pipeline.retrieve(self.queries, scorers, self.gallery, defaults.TOPK))

    def rerank(self, weight: float) -> list[Ranking]:
        jobs = (
            pointwise.pointwise_job(
                query,
                self.captions[query.id],
                [self.items[name] for name in first.ranking],
                first.scores,
                Prompts(),
                weight,
            )
            for query, first in zip(self.queries, self.first, strict=True)
        )
        return [
            Ranking(first.id, [first.ranking[position] for position in order])
            for first, order in zip(self.first, self.client.run(jobs), strict=True)
        ]

    def precisions(self, rankings: list[Ranking]) -> list[float]:
        scores = evaluate(self.dataset, {ranking.id: ranking for ranking in rankings})
        return list(scores.per_query["mAP@10"].values())


def stage(
    label: str, sets: list[LabelledSet], run: Callable, choices: Sequence[Hashable], shipped: Hashable
) -> list[str]:
    """Gains over the first choice: as shipped, and with each set's setting chosen on the other two."""
    found = {
        choice: np.array([one.precisions(run(one, choice)) for one in sets]) for choice in {*choices, shipped}
    }
    held_out = np.array(
        [
            found[max(choices, key=lambda choice: np.delete(found[choice], place, axis=0).mean())][place]
            for place in range(len(sets))
        ]
    )

    def line(name: str, values: np.ndarray) -> str:
        before = found[choices[0]]
        pairs = [*zip(values, before, strict=True), (values.ravel(), before.ravel())]
        gains = ["{:+.1f} ({:+.1f} to {:+.1f})".format(*paired_interval(*pair)) for pair in pairs]
        return f"| {name} | {' | '.join(gains)} | {values.mean():.1f} |"

    return [line(f"**{label}**", found[shipped]), line("leave-one-set-out", held_out)]


def table(cache: Path) -> str:
    embedder = Embedder(load_encoder(defaults.ENCODER, "exact", cache), cache)
    client = Client(load_local(defaults.SMALL_MLLM, cache), cache)
    sets = [LabelledSet(name, embedder, client) for name in NAMES]
    lines = [
        f"| Gain in mAP@10 (95% interval) | {' | '.join(NAMES)} | mean | mean mAP@10 |",
        "|---" + "|---:" * 5 + "|",
        *stage(
            "SmolVLM-500M's captions, over no MLLM", sets, LabelledSet.rank, FUSIONS, Described(Default())
        ),
        *stage("Its pointwise reranking, over that", sets, LabelledSet.rerank, WEIGHTS, pointwise.WEIGHT),
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(table(cache_dir(REPO / "cache")))
