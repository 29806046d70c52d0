"""The fusion for a small MLLM's descriptions: the score without an MLLM, and one term more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, TypeGuard

from square.data import Caption, Query
from square.gallery.scoring import Scorer
from square.sqaf.evidence import Evidence
from square.sqaf.terms import Axis, Term, scorer
from square.sqaf.vocabulary import Lexicon

if TYPE_CHECKING:
    from square.sqaf.default import Default

STYLE = "describe"


def is_described(written: Caption | None) -> TypeGuard[Caption]:
    return written is not None and written.extra.get("style") == STYLE


@dataclass(frozen=True)
class Described:
    name: ClassVar[str] = "described"
    version: ClassVar[int] = 1

    base: "Default"
    # The slope of the description's z-score, beside its gate.
    weight: float = 1.0
    # Words fit a whole kind of thing, so the reference's picture comes along with them.
    image: float = 0.15

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        own = [text for group in _readings(query, written) for text in group]
        return list(dict.fromkeys([*self.base.texts(query, None), *own]))

    def __call__(self, evidence: Evidence) -> Scorer:
        query, sample, image = evidence.query, evidence.sample, evidence.image
        plain = replace(evidence, written=None)
        changes, phrasings = _readings(query, evidence.written)
        if image is None or not phrasings:
            return self.base(plain)
        lexicon, wanted = Lexicon.of(evidence), self.base.edit(query).wanted
        hold = 1.0 if query.keep is None else min(1.0, 2 * query.keep)
        # "Shorts" replaces the reference's subject, and "shorter" applies to it.
        replaced = lexicon.about(evidence.embed([wanted])[0], "subject") if wanted else 0.0
        alone, applied = (evidence.embed(texts).mean(axis=0) for texts in (changes, phrasings))
        words = replaced * alone + (1 - replaced) * applied - lexicon.centre
        axis = Axis.over(sample, {"description": words})
        likeness = self.image * Axis.over(sample, {"image": image - axis.origin}).probe
        axis = replace(axis, parts={**axis.parts, "image, with the description": likeness})
        # The description is of the reference, so it fades as the reference stops mattering.
        term = Term(axis, hold * self.weight, gate=hold, bar=self.base.bar * axis.best)
        return scorer([*self.base.terms(plain), term])


def _readings(query: Query, written: Caption | None) -> list[list[str]]:
    """The wanted image if the text replaces the reference's subject, and if it applies to it."""
    if written is None or not query.references or not query.text.strip():
        return [[], []]
    changes, phrasings = (_texts(written.extra.get(name)) for name in ("changes", "phrasings"))
    # A caption that a user has corrected in the captions file outranks the readings that it came from.
    if changes and phrasings and written.caption in (changes[0], phrasings[0]):
        return [changes, phrasings]
    return [_texts([written.caption])] * 2


def _texts(value: object) -> list[str]:
    return (
        [text for text in value if isinstance(text, str) and text.strip()] if isinstance(value, list) else []
    )
