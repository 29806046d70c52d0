"""An MLLM with its two parts in a single search: the caption and the reranking."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PIL.Image import Image

from square import defaults, mllms, pipeline
from square.data import Ranking
from square.ebr.probe import choose
from square.ebr.stage import Method, Reranking
from square.folder.hits import Hit
from square.item import Item
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.query import Caption, Query
from square.sqaf.captioning import Captioner
from square.system.cache import cache_dir
from square.system.progress import log


class Assistant:
    """Writes captions unless `captions` is false, and reranks the top `topk` if that is given.

    When a call fails, a note says why, and the search goes on without it.
    """

    def __init__(
        self,
        mllm: mllms.Model | None = None,
        *,
        captions: bool = True,
        style: str = "auto",
        topk: int | None = None,
        method: Method = "auto",
        passes: int = 1,
        prompts: str | Path | None = None,
        cache: str | Path | None = None,
    ) -> None:
        texts, folder = Prompts(prompts), cache_dir(cache)
        self.topk = topk
        self._reranking = Reranking(
            texts, method, defaults.TOPK if topk is None else topk, passes, cache=folder
        )
        needed = captions or self._reranking.needs_mllm
        self.client = Client(mllms.load_mllm(mllm, folder, interactive=True), folder) if needed else None
        self.captioner = (
            Captioner(texts, style).suited_to(self.client.mllm) if self.client and captions else None
        )

    @property
    def reranker(self) -> Reranking:
        """With `auto` resolved, which may call the model."""
        if self.client:
            self._reranking = choose(self._reranking, self.client)
        return self._reranking

    @property
    def captions(self) -> bool:
        return self.captioner is not None

    def caption(self, query: Query, warn: pipeline.Warn = log.warning) -> Caption | None:
        if self.captioner is None:
            return None
        return pipeline.caption_or_warn(query, self.captioner, self.client, warn)

    def rerank(
        self,
        query: Query,
        written: Caption | None,
        hits: Sequence[Hit],
        on_grid: Callable[[Query, str, Image], None] | None = None,
        warn: pipeline.Warn = log.warning,
    ) -> list[Hit]:
        """The same hits, with the top K in the model's order."""
        if self.topk is None or len(hits) < 2:
            return list(hits)
        by_id = {hit.id: hit for hit in hits}
        first = Ranking(query.id, list(by_id), [hit.score for hit in hits])
        reranking = replace(self.reranker, on_grid=on_grid)
        order, fits = pipeline.rerank_or_warn(
            query, written, first, lambda name: Item(name, by_id[name].path), reranking, self.client, warn
        )
        return [replace(by_id[name], fits=fits.get(name)) for name in order]
