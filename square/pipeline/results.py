"""What becomes of a ranking: the encoder's verdict on its items, and the cut to those that are shown."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from square.errors import SquareError
from square.pipeline.collection import Collection
from square.pipeline.driver import for_each
from square.pipeline.outcome import Outcome
from square.sqaf.fitting import verdict_texts, verdicts


@dataclass(frozen=True)
class VerdictStage:
    """Says which results of the first pass really fit, where the encoder can tell."""

    collection: Collection

    def __call__(self, batch: list[Outcome]) -> Iterator[Outcome]:
        calibration, shared = self.collection.embedder.calibration, batch[0].evidence
        if calibration is None or shared is None:
            return iter(batch)
        # The queries of a batch share their `embed`, so this encodes all their texts at once.
        with suppress(SquareError):
            shared.embed(
                [text for outcome in batch for text in verdict_texts(outcome.query, outcome.caption)]
            )

        def judge(outcome: Outcome) -> Outcome:
            assert outcome.evidence
            vectors = self.collection.layer(outcome.query).gallery.vectors(outcome.positions)
            found = verdicts(outcome.evidence, vectors, calibration)
            pairs = zip(outcome.first.ranking, found, strict=True)
            return outcome.with_fits({name: fits for name, fits in pairs if fits is not None})

        return for_each(judge, batch)


@dataclass(frozen=True)
class CutStage:
    """Keeps the best `top` results, and works out the parts of their scores."""

    collection: Collection
    top: int

    def __call__(self, batch: list[Outcome]) -> Iterator[Outcome]:
        return for_each(self._cut, batch)

    def _cut(self, outcome: Outcome) -> Outcome:
        if outcome.query.strict and outcome.order and not outcome.fits:
            outcome = outcome.with_note("--strict had nothing to go by, so it has left no result out.")
        order = outcome.results[: self.top]
        position_of = dict(zip(outcome.first.ranking, outcome.positions.tolist(), strict=True))
        positions = np.array([position_of[name] for name in order], np.intp)
        parts = self.collection.layer(outcome.query).gallery.explain(outcome.fused, positions)
        terms = [{name: float(part[place]) for name, part in parts.items()} for place in range(len(order))]
        return replace(outcome, order=order, positions=positions, terms=terms, evidence=None, scorer=None)
