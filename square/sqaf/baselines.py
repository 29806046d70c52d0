"""The baselines that papers on composed image retrieval report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from square.errors import SquareError
from square.gallery.scoring import Scorer
from square.query import Caption, Query
from square.sqaf.evidence import Evidence
from square.sqaf.linear import Published, check_weight, cosine_to_sum, weighted_pair


class OnePart(Published):
    """Ranks by one part of a query. A query that lacks it is ranked by its text, or else its reference."""

    # The part's name in messages, and how to come by it.
    part: ClassVar[str]
    fix: ClassVar[str] = "choose another --fusion"

    def has_part(self, query: Query, written: Caption | None) -> bool:
        raise NotImplementedError

    def note(self, queries: str) -> str:
        return f"The {self.name} fusion had no {self.part} for {queries}, and went by what there was."

    def check(self, queries: Sequence[Query], captions: Mapping[str, Caption | None]) -> str:
        """A note if some of a run's queries lack the part. If all do, the scores would mislead."""
        lacking = sum(not self.has_part(query, captions.get(query.id)) for query in queries)
        if lacking == len(queries):
            raise SquareError(f"no query has a {self.part} for the {self.name} fusion; {self.fix}")
        return self.note(f"{lacking:,} of {len(queries):,} queries") if lacking else ""


@dataclass(frozen=True)
class ImageOnly(OnePart):
    """The reference alone: "Image" in Psomas et al., arXiv 2510.25387."""

    name = "image"
    part = "reference"

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        texts = super().texts(query, written)
        return [] if query.references else texts

    def has_part(self, query: Query, written: Caption | None) -> bool:
        return bool(query.references)

    def scorer(self, evidence: Evidence) -> Scorer:
        image = evidence.image
        return _text_or_image(evidence) if image is None else cosine_to_sum({"image": image})


@dataclass(frozen=True)
class TextOnly(OnePart):
    """The text alone: "Text" in Psomas et al., arXiv 2510.25387."""

    name = part = "text"

    def has_part(self, query: Query, written: Caption | None) -> bool:
        return bool(query.text.strip())

    def scorer(self, evidence: Evidence) -> Scorer:
        return _text_or_image(evidence)


@dataclass(frozen=True)
class CaptionOnly(OnePart):
    """The caption of the wanted picture alone, as in CIReVL: Karthik et al., arXiv 2310.09291."""

    name = part = "caption"
    fix = "run `square caption` first, or give --captions FILE"
    reads_captions = True

    def has_part(self, query: Query, written: Caption | None) -> bool:
        return bool(written and written.caption.strip())

    def scorer(self, evidence: Evidence) -> Scorer:
        caption = evidence.caption
        return _text_or_image(evidence) if caption is None else cosine_to_sum({"caption": caption})


@dataclass(frozen=True)
class Product(Published):
    """The product of the two cosines: "Text × Image" in Psomas et al., arXiv 2510.25387."""

    name = "product"

    def scorer(self, evidence: Evidence) -> Scorer:
        image, text = evidence.image, evidence.text
        if image is None or text is None:
            return _text_or_image(evidence)
        # As in their code, a negative cosine counts as 0. Otherwise two of them would make a good score.
        return Scorer(np.stack([image, text]), lambda dots: {"product": np.maximum(dots, 0).prod(axis=0)})


@dataclass(frozen=True)
class Slerp(Published):
    """The point at `alpha` of the arc from the image to the text: Jang et al., arXiv 2405.00571."""

    name = "slerp"
    alpha: float = 0.8

    def __post_init__(self) -> None:
        check_weight("alpha", self.alpha)

    def scorer(self, evidence: Evidence) -> Scorer:
        image, text = evidence.image, evidence.text
        if image is None or text is None:
            return _text_or_image(evidence)
        # Equal vectors would have no arc between them, and both weights would be 0.
        angle = max(float(np.arccos(np.clip(image @ text, -1, 1))), 1e-4)
        image_weight, text_weight = np.sin((1 - self.alpha) * angle), np.sin(self.alpha * angle)
        return cosine_to_sum({"image": image_weight * image, "text": text_weight * text})


def _text_or_image(evidence: Evidence) -> Scorer:
    return cosine_to_sum(weighted_pair(evidence, alpha=1))
