"""An MLLM with its two parts in a folder's searches: the caption and the reranking."""

from pathlib import Path

from square import defaults, mllms
from square.ebr.probe import choose
from square.ebr.stage import Method, Reranking
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.sqaf.captioning import Captioner
from square.system.cache import cache_dir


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
        prompt_files, cache = Prompts(prompts), cache_dir(cache)
        self.topk = topk
        depth = defaults.TOPK if topk is None else topk
        self._reranking = Reranking(prompt_files, method, depth, passes, cache=cache)
        self.client: Client | None = None
        self.captioner: Captioner | None = None
        if captions or self._reranking.needs_mllm:
            self.client = Client(mllms.load_mllm(mllm, cache, interactive=True), cache)
            # However many calls fail, each search still has its first pass to give.
            self.client.max_streak = None
        if captions and self.client:
            self.captioner = Captioner(prompt_files, style).suited_to(self.client.mllm)

    @property
    def reranker(self) -> Reranking:
        """With `auto` resolved, which may call the model."""
        if self.client:
            self._reranking = choose(self._reranking, self.client)
        return self._reranking

    @property
    def captions(self) -> bool:
        return self.captioner is not None
