"""One query on its way through the stages."""

from dataclasses import dataclass, field, replace

import numpy as np
from PIL.Image import Image

from square.data import Ranking
from square.ebr.stage import Reranked
from square.errors import SquareError
from square.gallery.exact import Positions
from square.gallery.scoring import Scorer
from square.mllms.base import Failure
from square.query import Caption, Query
from square.sqaf.evidence import Evidence


@dataclass(frozen=True)
class Outcome:
    """What the stages have made of a query so far."""

    query: Query
    caption: Caption | None = None
    # The first pass, with its scores. Reranking does not change it.
    first: Ranking = field(default_factory=lambda: Ranking("", []))
    # The same ids in their latest order. `results` gives those of them that the user is to see.
    order: list[str] = field(default_factory=list)
    # For each result in a video, the seconds at which its stretch begins and ends.
    stretches: dict[str, tuple[float, float]] = field(default_factory=dict)
    # Where the first pass's items are in the query's layer; after the cut, those of `order`.
    positions: Positions = field(default_factory=lambda: np.empty(0, np.intp))
    # After the cut, the named parts of each result's score.
    terms: list[dict[str, float]] = field(default_factory=list)
    # Whether each result really fits, where an MLLM or the encoder could judge it.
    fits: dict[str, bool] = field(default_factory=dict)
    # What went wrong on the way without ending the search.
    notes: list[str] = field(default_factory=list)
    # The grids that an MLLM was shown.
    grids: list[Image] = field(default_factory=list)
    # The copies and burst frames that each result stands for.
    others: dict[str, list[str]] = field(default_factory=dict)
    # Whether results were judged, and none of them fits.
    nothing_fits: bool = False
    # Whether an MLLM gave its verdict.
    judged: bool = False
    # The query as vectors, and the way to score the gallery that the fusion made of them.
    evidence: Evidence | None = None
    scorer: Scorer | None = None
    # What the last stage that may ask an MLLM got back.
    reply: Caption | Reranked | Failure | None = None
    # Why this query has no results. The later stages pass it by.
    error: SquareError | None = None

    @staticmethod
    def of(query: Query) -> "Outcome":
        """A query before the first stage."""
        return Outcome(query).with_caption(query.caption)

    def with_caption(self, caption: Caption | None) -> "Outcome":
        """A blank caption counts as none."""
        return replace(self, caption=caption if caption and caption.caption.strip() else None)

    def with_fits(self, fits: dict[str, bool]) -> "Outcome":
        return replace(self, fits=fits, nothing_fits=bool(fits) and not any(fits.values()))

    def with_note(self, note: str) -> "Outcome":
        return replace(self, notes=[*self.notes, note])

    def or_raise(self) -> "Outcome":
        if self.error:
            raise self.error
        return self

    @property
    def fused(self) -> Scorer:
        """The scorer, for the stages that come after the fusion."""
        assert self.scorer
        return self.scorer

    @property
    def results(self) -> list[str]:
        """`order`, less what a strict query leaves out. Where nothing fits, the unjudged go too."""
        if not self.query.strict:
            return self.order
        return [name for name in self.order if self.fits.get(name, not self.nothing_fits)]
