"""An MLLM's two parts in a single search: the caption and the reranking."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PIL.Image import Image

from square import defaults, mllms, pipeline
from square.cache import cache_dir
from square.data import Caption, Item, Query, Ranking
from square.ebr.probe import choose
from square.ebr.rerankers import Reranker
from square.index import Hit
from square.mllms.base import Failure
from square.mllms.client import Client
from square.progress import log
from square.prompts import Prompts
from square.sqaf.captioning import Captioner


class Assistant:
    """Writes captions unless `captions` is false, and reranks the top `topk` if that is given.

    When a call fails, `warn` is told why, and the search goes on without it.
    """

    def __init__(
        self,
        mllm: mllms.Model | None = None,
        *,
        captions: bool = True,
        style: str = "auto",
        topk: int | None = None,
        method: str = "auto",
        passes: int = 1,
        prompts: str | Path | None = None,
        cache: str | Path | None = None,
    ) -> None:
        texts, folder = Prompts(prompts), cache_dir(cache)
        self.topk = topk
        self._reranker = Reranker(texts, method, defaults.TOPK if topk is None else topk, passes)
        self.client = Client(mllms.load_mllm(mllm, folder), folder)
        self._captioner = Captioner(texts, style).suited_to(self.client.mllm) if captions else None

    @property
    def reranker(self) -> Reranker:
        """With `auto` resolved, which may call the model."""
        self._reranker = choose(self._reranker, self.client)
        return self._reranker

    @property
    def captions(self) -> bool:
        return self._captioner is not None

    def caption(self, query: Query, warn: Callable[[str], None] = log.warning) -> Caption | None:
        if self._captioner is None:
            return None
        (result,) = pipeline.caption([query], self._captioner, self.client)
        if isinstance(result, Failure):
            warn(f"Searching without a caption: {result.reason}")
            return None
        return result if result.caption else None

    def rerank(
        self,
        query: Query,
        written: Caption | None,
        hits: Sequence[Hit],
        on_grid: Callable[[Query, str, Image], None] | None = None,
        warn: Callable[[str], None] = log.warning,
    ) -> list[Hit]:
        """The same hits, with the top K in the model's order."""
        if self.topk is None or len(hits) < 2:
            return list(hits)
        by_id = {hit.id: hit for hit in hits}
        first = Ranking(query.id, list(by_id), [hit.score for hit in hits])
        reranker = replace(self.reranker, on_grid=on_grid)
        (result,) = self.client.run(
            [reranker.job(query, written, first, lambda name: Item(name, by_id[name].path))]
        )
        if isinstance(result, Failure) or result.status == "unusable":
            reason = result.reason if isinstance(result, Failure) else "the model's answer held no ranking"
            warn(f"Keeping the first pass: {reason}")
            return list(hits)
        return [by_id[name] for name in result.ranking.ranking]
