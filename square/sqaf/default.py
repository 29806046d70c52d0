"""The default fusion: be like the reference, follow the text, lack what it rejects. See docs/fusion.md."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import InitVar, dataclass
from typing import Any, ClassVar

import numpy as np

from square.data import Vectors, unit
from square.gallery.scoring import Scorer
from square.query import Caption, Query
from square.sqaf.edits import Edit, read_query
from square.sqaf.evidence import Evidence
from square.sqaf.small_model import is_described, quotes_reference
from square.sqaf.terms import Axis, Term, scorer
from square.sqaf.vocabulary import FACETS, PEOPLE, WORDS, Lexicon

# Images vary more along another image than along a text.
IMAGE_PRIOR = 2.5
# A text of this many words, or more, is wholly a description. One word is wholly a test.
DESCRIPTION_WORDS = 5
# What is left of a rejection's gate beside a whole description.
BESIDE_DESCRIPTION = 0.3


@dataclass(frozen=True)
class Default:
    """bench/fit.py chooses the weights."""

    name: ClassVar[str] = "default"
    version: ClassVar[int] = 3

    # The slope of the image's z-score.
    image: float = 0.8
    # The slope of the text's z-score, where it is a test and where it is a description.
    text: float = 0.15
    description: float = 1.45
    # A test's bar, as a share of a good match's z-score.
    bar: float = 0.5
    # How far a text in other letters than Latin may count as a test. Encoders read those less surely.
    other_script: float = 0.3
    # How much of the typical text is taken from each text.
    centre: float = 0.7
    # How far the gallery's largest directions are shrunk, and the same for the image of a person.
    whiten: float = 0.25
    whiten_person: float = 1.0
    # The weights, in the image probe, of words for the reference's subject and for what the text keeps.
    subject: float = 1.25
    kept: float = 4.0
    # The gates on what is rejected, and on what is compared with the reference.
    unwanted: float = 1.5
    compare: float = 1.0
    # The weight, in the text probe, of the direction that a comparison points in.
    direction: float = 0.5
    # The slope of a caption's z-score beside a test and beside a description, and a small model's share.
    caption: float = 1.5
    long_caption: float = 5.0
    small_caption: float = 0.15
    # How much of the reference's caption is taken from the caption, and from one that quotes it.
    change: float = 0.15
    quoted_change: float = 0.4
    # How much more the image counts for each unit of the caption's slope.
    caption_image: float = 0.12
    parse: bool = True
    # Programs may still pass these. They have no effect.
    rise: InitVar[float] = 0.0
    gist: InitVar[float] = 0.0

    @staticmethod
    def vocabulary() -> Sequence[str]:
        """Texts that composed queries share. They are encoded on first use, unless indexing did it."""
        return WORDS

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        edit = self.edit(query)
        texts = [edit.wanted, *edit.unwanted, *query.avoid, *_captions(query, written)]
        texts += [text for comparison in edit.comparisons for text in comparison.texts]
        texts += PEOPLE if query.traits.person else ()
        return [text for text in dict.fromkeys(texts) if text.strip()]

    def edit(self, query: Query) -> Edit:
        return read_query(query) if self.parse else Edit(query.text if query.text.strip() else "")

    def __call__(self, evidence: Evidence) -> Scorer:
        query = evidence.query
        if not query.text.strip() and not any(map(str.strip, query.avoid)):
            return _cosine("image", evidence.image)
        # A text alone, in which there is nothing to read.
        if not query.references and self.texts(query, evidence.written) == [query.text]:
            return _cosine("text", evidence.text)
        return scorer(self.terms(evidence))

    def terms(self, evidence: Evidence) -> list[Term]:
        """What the score adds up. Another fusion may append its own and hand them to `scorer`."""
        reading = _Reading(self, evidence)
        terms = [reading.likeness(), reading.text(), reading.comparison(), reading.caption()]
        return [term for term in terms if term] + reading.rejections()


class _Reading:
    """One query's terms."""

    def __init__(self, weights: Default, evidence: Evidence) -> None:
        self.weights, self.evidence = weights, evidence
        self.query, self.sample, self.image = evidence.query, evidence.sample, evidence.image
        self.edit, self.lexicon = weights.edit(self.query), Lexicon.of(evidence)
        texts = weights.texts(self.query, evidence.written)
        self.vectors = dict(zip(texts, evidence.embed(texts), strict=True)) if texts else {}
        # What all such texts have in common. It favours the same few images whatever is asked.
        self.typical = (
            evidence.embed(PEOPLE).mean(axis=0) if self.query.traits.person else self.lexicon.centre
        )
        # "In blue" is a test: once it is passed, the image decides. Of a description, more is better.
        words = len(self.edit.wanted.split())
        self.test = 0.0 if self.image is None else float(np.interp(words, (1, DESCRIPTION_WORDS), (1, 0)))
        if not _latin(self.query.text):
            self.test = min(self.test, weights.other_script)

    def likeness(self) -> Term | None:
        """The reference as a picture, and in words for what the text leaves alone."""
        weights, sample, lexicon, image = self.weights, self.sample, self.lexicon, self.image
        if image is None:
            return None
        keep = 0.5 if self.query.keep is None else self.query.keep
        # Both are 1 at the middle of the dial. Words fit a whole kind of thing, so they fade towards 1.
        hold, words = min(1.0, 2 * keep), min(1.0, 2 - 2 * keep)
        # A tiny gallery's mean is largely the reference itself.
        mean = sample.mean * (len(sample) / (len(sample) + 1)) if len(sample) else 0
        parts: dict[str, Any] = {"image": hold * (image - mean)}
        if self.test and self.query.text.strip():
            named = lexicon.about(self.vectors[self.edit.wanted], "subject") if self.edit.wanted else 0.0
            share = hold * words * self.test * (1 - named)
            parts["same subject"] = share * weights.subject * lexicon.describe(image, "subject")
        kept = _known(self.edit.kept)
        parts |= {f"same {facet}": words * weights.kept * lexicon.describe(image, facet) for facet in kept}
        # "The same colour" is part of the text, so it counts even where the reference does not.
        weight = (1.0 if kept else hold) * max(1.0, 2 * keep) ** 2
        power = weights.whiten_person if self.query.traits.person else weights.whiten
        slope = weights.image + weights.caption_image * self._caption_weight()
        axis = Axis.over(sample, self._whitened(parts, power), IMAGE_PRIOR)
        return Term(axis, weight * slope, gate=weight, sharpness=2)

    def text(self) -> Term | None:
        weights = self.weights
        if not self.edit.wanted:
            return None
        parts = {"text": self.vectors[self.edit.wanted] - weights.centre * self.typical}
        if self.edit.comparisons:
            parts["text's direction"] = weights.direction * self.edit.compared_share * self._direction()
        axis = Axis.over(self.sample, self._whitened(parts, weights.whiten))
        slope = self.test * weights.text + (1 - self.test) * weights.description
        return Term(axis, slope, gate=self.test, bar=weights.bar * axis.best)

    def comparison(self) -> Term | None:
        """A test whose bar is the reference's own value."""
        if self.image is None or not self.edit.comparisons:
            return None
        axis = Axis.over(self.sample, {"compared with the reference": self._direction()})
        return Term(axis, 0, self.weights.compare * self.edit.compared_share, axis.z(self.image))

    def caption(self) -> Term | None:
        caption, before = _captions(self.query, self.evidence.written)
        if not caption:
            return None
        probe = self.vectors[caption] - self.weights.centre * self.typical
        if before:
            written = self.evidence.written
            quoted = written is not None and quotes_reference(written)
            change = self.weights.quoted_change if quoted else self.weights.change
            probe -= change * (self.vectors[before] - self.weights.centre * self.typical)
        return Term(Axis.over(self.sample, {"caption": probe}), self._caption_weight())

    def rejections(self) -> list[Term]:
        """A penalty for showing each thing. Its opposite earns nothing."""
        things = {f"not: {text}": self._rejected(text) for text in self.edit.unwanted}
        things |= {f"avoid: {text}": self._rejected(text) for text in self.query.avoid if text.strip()}
        if self.image is not None:
            changed = _known(self.edit.changed)
            things |= {f"not the same {facet}": self.lexicon.describe(self.image, facet) for facet in changed}
        axes = [Axis.over(self.sample, {name: probe}) for name, probe in things.items()]
        # A description of what is wanted leads away from the reference by itself.
        gate = self.weights.unwanted
        if self.image is not None and not self.query.avoid and not self._caption_weight():
            gate *= self.test + (1 - self.test) * BESIDE_DESCRIPTION
        # Halfway between the gallery's extremes is low for a common thing, and high for a rare one.
        return [Term(axis, 0, gate, (axis.best + axis.worst) / 2, sharpness=-3) for axis in axes]

    def _rejected(self, text: str) -> Vectors:
        probe = self.lexicon.contrasted(self.vectors[text])
        if not self.edit.wanted:
            return probe
        # In "blue, not teal", what teal shares with blue is wanted.
        wanted = unit(self.vectors[self.edit.wanted] - self.lexicon.centre)
        return probe - max(0.0, float(probe @ wanted)) * wanted

    def _direction(self) -> Vectors:
        """From less of what is compared to more of it."""
        ends = [[self.vectors.get(text, self.typical) for text in one.texts] for one in self.edit.comparisons]
        return np.sum([more - less for more, less in ends], axis=0)

    def _caption_weight(self) -> float:
        written = self.evidence.written
        if not _captions(self.query, written)[0]:
            return 0.0
        weight = self.test * self.weights.caption + (1 - self.test) * self.weights.long_caption
        if not is_described(written):
            return weight
        # A small model's caption is mostly of the reference, so it fades as the reference stops mattering.
        hold = 1.0 if self.query.keep is None else min(1.0, 2 * self.query.keep)
        return weight * self.weights.small_caption * hold

    def _whitened(self, parts: dict[str, Vectors], power: float) -> dict[str, Vectors]:
        return {name: self.sample.whitened(part, power) for name, part in parts.items()}


def _cosine(name: str, vector: Vectors | None) -> Scorer:
    return Scorer(np.asarray(vector)[None], lambda dots: {name: dots[0]})


def _latin(text: str) -> bool:
    scripts = [unicodedata.name(char, "").startswith("LATIN") for char in text if char.isalpha()]
    return 2 * sum(scripts) >= len(scripts)


def _known(facets: frozenset[str]) -> list[str]:
    return [facet for facet in FACETS if facet in facets]


def _captions(query: Query, written: Caption | None) -> tuple[str, str]:
    """The wanted image's caption and the reference's, or blanks where they add nothing to the query."""
    if written is None or not query.text.strip():
        return "", ""
    said, asked = (set(re.findall(r"\w+", text.lower())) for text in (written.caption, query.text))
    # Weak models repeat the instruction, negations and all, or describe the unchanged reference.
    if said <= asked or written.caption == written.reference_caption:
        return "", ""
    # "But" is for the reader, and only distracts an encoder.
    caption = written.caption.replace(", but ", ", ", 1) if quotes_reference(written) else written.caption
    return caption, written.reference_caption.strip()
