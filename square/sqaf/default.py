"""The default fusion: a result must match the image and the text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from square.data import Caption, Query, Vectors
from square.scoring import Scorer
from square.sqaf.evidence import Evidence


@dataclass(frozen=True)
class Default:
    name: ClassVar[str] = "default"
    version: ClassVar[int] = 1

    @staticmethod
    def vocabulary() -> Sequence[str]:
        return ()

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        texts = [written.caption, written.reference_caption] if written else [query.text]
        return [text for text in (*texts, *query.avoid) if text.strip()]

    def __call__(self, evidence: Evidence) -> Scorer:
        image, caption = evidence.image, evidence.caption
        text = evidence.text if caption is None else caption
        if caption is not None and (before := evidence.reference_caption) is not None:
            text = caption - 0.4 * before
        if text is not None and evidence.query.avoid:
            text = text - 0.4 * evidence.embed(evidence.query.avoid).mean(axis=0)
        if image is None or text is None:
            return Scorer(np.stack([vector for vector in (image, text) if vector is not None]))
        probes = np.stack([image - evidence.sample.mean, text])
        seen = probes @ evidence.sample.vectors.T
        mean, spread = seen.mean(axis=1)[:, None], seen.std(axis=1)[:, None] + np.float32(1e-3)
        keep = 1.0 if evidence.query.keep is None else 2 * evidence.query.keep

        def terms(dots: Vectors) -> dict[str, Vectors]:
            zi, zt = (dots - mean) / spread
            if caption is not None:
                return {"image": 0.3 * keep * zi, "caption": zt}
            return {"image": keep * (_gate(2 * zi) + 0.8 * zi), "text": _gate(3 * (zt - 1.5))}

        return Scorer(probes, terms)


def _gate(x: Vectors) -> Vectors:
    return (x - np.sqrt(x * x + 2)) / 2
