"""`Described`, for programs that name it. The default fusion reads a small model's captions itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from square.gallery.scoring import Scorer
from square.query import Caption, Query
from square.sqaf.default import Default
from square.sqaf.evidence import Evidence
from square.sqaf.small_model import STYLE, is_described

__all__ = ["STYLE", "Described", "is_described"]


@dataclass(frozen=True)
class Described:
    base: Default
    weight: float = Default.small_caption
    image: float = Default.caption_image

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        return self.base.texts(query, written)

    def __call__(self, evidence: Evidence) -> Scorer:
        return replace(self.base, small_caption=self.weight, caption_image=self.image)(evidence)
