"""The default fusion: a result must look like the reference and pass the text. See docs/fusion.md."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from square.data import Caption, Query, Vectors, unit
from square.gallery.scoring import Sample, Scorer
from square.sqaf.described import Described, is_described
from square.sqaf.edits import Edit, parse
from square.sqaf.evidence import Evidence
from square.sqaf.terms import Axis, Term, scorer
from square.sqaf.vocabulary import FACETS, WORDS, Lexicon

# Images vary more along another image than along a text.
IMAGE_PRIOR = 2.5
# A caption is trusted least and fully at these cosines to the edit.
AGREEMENT = (0.1, 0.25)
# The least trust: in a lone caption, and in one whose writer told it apart from the reference's.
LEAST_TRUST = (0.15, 0.5)
# How many of the sample's best images stand for a query's likely results.
LIKELY = 32


@dataclass(frozen=True)
class Default:
    name: ClassVar[str] = "default"
    version: ClassVar[int] = 2

    # The slopes of the image's and the text's z-scores, beside their gates.
    image: float = 0.8
    text: float = 0.15
    # The text's bar, as a share of a good match's z-score.
    bar: float = 0.5
    # How far the bar rises towards beating the reference's own match to the text.
    rise: float = 0.6
    # How much of the vocabulary's mean is taken from each text.
    centre: float = 0.7
    # The text's gate where it is not in Latin letters. Encoders read those less surely.
    other_script: float = 0.3
    parse: bool = True
    # The weight, in the text probe, of vocabulary words that say the same.
    gist: float = 0.2
    unwanted: float = 0.5
    # The weights, in the image probe, of words for the reference's subject and for what the edit keeps.
    subject: float = 1.25
    kept: float = 3.0
    caption: float = 2.0
    # The weight, in the text probe, of the step from the reference's caption to the wanted image's.
    change: float = 0.5

    @staticmethod
    def vocabulary() -> Sequence[str]:
        """Texts that composed queries share. They are encoded on first use, unless indexing did it."""
        return WORDS

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        if is_described(written):
            return Described(self).texts(query, written)
        edit = self.edit(query)
        texts = [edit.wanted, ", ".join(edit.unwanted), *query.avoid, *_captions(query, written)]
        return [text for text in dict.fromkeys(texts) if text.strip()]

    def edit(self, query: Query) -> Edit:
        # With no reference there is nothing to edit, and the text is a description.
        if not query.references or not self.parse:
            return Edit(query.text if query.text.strip() else "")
        # This task's text is the bare name of what must stay.
        return parse(f"same {query.text}" if query.traits.text_is_kept else query.text)

    def __call__(self, evidence: Evidence) -> Scorer:
        if is_described(evidence.written):
            return Described(self)(evidence)
        query = evidence.query
        if not any(map(str.strip, query.avoid)) and not (query.references and query.text.strip()):
            name, vector = ("image", evidence.image) if query.references else ("text", evidence.text)
            return Scorer(np.asarray(vector)[None], lambda dots: {name: dots[0]})
        return scorer(self.terms(evidence))

    def terms(self, evidence: Evidence) -> list[Term]:
        """What the score adds up. Another fusion may append its own and hand them to `scorer`."""
        query, sample, image = evidence.query, evidence.sample, evidence.image
        edit, lexicon = self.edit(query), Lexicon.of(evidence)
        texts = self.texts(query, evidence.written)
        vectors = dict(zip(texts, evidence.embed(texts), strict=True)) if texts else {}
        centred = {text: vector - self.centre * lexicon.centre for text, vector in vectors.items()}

        shunned = [{f"avoid: {text}": centred[text]} for text in dict.fromkeys(query.avoid) if text.strip()]
        if image is None:
            liked = [Term(Axis.over(sample, {"text": vectors[edit.wanted]}), 1.0)]
            return liked + _shun(sample, liked, shunned)

        def said(text: str, centre: float) -> Vectors:
            return vectors[text] - centre * lexicon.centre + self.gist * lexicon.gist(vectors[text])

        asked = {"text": said(edit.wanted, self.centre)} if edit.wanted else {}
        rejected = {f"not the same {facet}": lexicon.describe(image, facet) for facet in _known(edit.changed)}
        if unwanted := ", ".join(edit.unwanted):
            rejected[f"not: {unwanted}"] = said(unwanted, 1)
        against = {name: -self.unwanted * vector for name, vector in rejected.items()}

        terms = [self._likeness(evidence, image, edit, vectors.get(edit.wanted))]
        caption, before = map(centred.get, _captions(query, evidence.written))
        if caption is not None:
            step = None if before is None else caption - before
            trust = _trust(sum([*asked.values(), *against.values()], np.zeros_like(image)), caption, step)
            terms.append(Term(Axis.over(sample, {"caption": caption}), trust * self.caption))
            if asked and step is not None:
                against["caption change"] = trust * self.change * step
        if asked:
            terms.insert(1, self._demand(evidence, image, asked | against))
        elif rejected:
            # Nothing is asked for, so it is enough to lack the thing: its opposite earns no more.
            shunned.insert(0, rejected)
        return terms + _shun(sample, terms, shunned)

    def _likeness(self, evidence: Evidence, image: Vectors, edit: Edit, wanted: Vectors | None) -> Term:
        """The reference as a picture, and in words for what the edit leaves alone."""
        sample, lexicon = evidence.sample, Lexicon.of(evidence)
        keep = 0.5 if evidence.query.keep is None else evidence.query.keep
        # Both are 1 at the middle of the dial. Words fit a whole kind of thing, so they fade towards 1.
        hold, words = min(1.0, 2 * keep), min(1.0, 2 - 2 * keep)
        # A tiny gallery's mean is largely the reference itself.
        typical = sample.mean * (len(sample) / (len(sample) + 1)) if len(sample) else 0
        parts: dict[str, NDArray[Any]] = {"image": hold * (image - typical)}
        if evidence.query.text.strip():
            untouched = 1.0 if wanted is None else 1 - lexicon.about(wanted, "subject")
            parts["same subject"] = (
                hold * words * self.subject * untouched * lexicon.describe(image, "subject")
            )
        kept = _known(edit.kept)
        parts |= {f"same {facet}": words * self.kept * lexicon.describe(image, facet) for facet in kept}
        # "The same colour" is part of the text, so it counts even where the reference does not.
        weight = (1.0 if kept else hold) * max(1.0, 2 * keep) ** 2
        return Term(Axis.over(sample, parts, IMAGE_PRIOR), weight * self.image, gate=weight, sharpness=2)

    def _demand(self, evidence: Evidence, image: Vectors, parts: dict[str, Vectors]) -> Term:
        """The text as a test to pass. An edit asks for more of something than the reference has."""
        axis = Axis.over(evidence.sample, parts)
        bar = self.bar * axis.best
        # This task's text names something that the reference has already.
        if not evidence.query.traits.text_is_present:
            bar += self.rise * max(0.0, axis.z(image) + 1 - bar)
        return Term(axis, self.text, gate=1 if _latin(evidence.query.text) else self.other_script, bar=bar)


def _shun(sample: Sample, terms: list[Term], things: list[dict[str, Vectors]]) -> list[Term]:
    """A penalty for showing each thing more than the average image does."""
    if not things:
        return []
    rest = scorer(terms)
    order = np.argsort(rest.combine(rest.probes @ sample.vectors.T))
    likely = sample.vectors[order[-min(LIKELY, len(sample) // 4 + 1) :]]
    axes = [Axis.over(sample, parts) for parts in things]
    # Any shirt suggests sleeves more than a landscape does, so a quarter of likely results must pass.
    bars = [float(np.quantile([axis.z(vector) for vector in likely] or [0], 0.25)) for axis in axes]
    return [Term(axis, 0, 1, max(0.0, bar), sharpness=-3) for axis, bar in zip(axes, bars, strict=True)]


def _latin(text: str) -> bool:
    scripts = [unicodedata.name(char, "").startswith("LATIN") for char in text if char.isalpha()]
    return 2 * sum(scripts) >= len(scripts)


def _known(facets: frozenset[str]) -> list[str]:
    return [facet for facet in FACETS if facet in facets]


def _captions(query: Query, written: Caption | None) -> tuple[str, str]:
    """The wanted image's caption and the reference's, or blanks where they add nothing to the query."""
    if written is None or not query.references or not query.text.strip():
        return "", ""
    said, asked = (set(re.findall(r"\w+", text.lower())) for text in (written.caption, query.text))
    # Weak models repeat the instruction, negations and all, or describe the unchanged reference.
    if said <= asked or written.caption == written.reference_caption:
        return "", ""
    return written.caption, written.reference_caption


def _trust(edit: Vectors, caption: Vectors, step: Vectors | None) -> float:
    """How far a caption shows signs of having followed the edit."""
    if not edit.any():
        return 1.0
    agreement = max(float(unit(edit) @ unit(vector)) for vector in (caption, step) if vector is not None)
    return float(np.interp(agreement, AGREEMENT, (LEAST_TRUST[step is not None], 1.0)))
