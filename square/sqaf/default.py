"""The default fusion: be like the reference, follow the text, lack what it rejects. See docs/fusion.md."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from square.data import Vectors, unit
from square.gallery.scoring import Scorer
from square.query import Caption, Query
from square.sqaf.edits import Edit, read_query
from square.sqaf.evidence import Evidence
from square.sqaf.request import Request
from square.sqaf.small_model import is_described
from square.sqaf.terms import Axis, Term, scorer
from square.sqaf.vocabulary import FACETS, PEOPLE, VOCABULARY, Lexicon

# Cosines between pictures spread this much more widely than those between a picture and a text.
IMAGE_PRIOR = 2.5
# A test, such as "in blue", is passed or failed. Of a description, the more a picture shows, the better.
# A text whose `Lexicon.detail` is below the first value is a test, and above the second a description.
TEST_DETAIL = (0.82, 1.18)
# The same for its length in bytes. Chatter can make a test long, but nothing makes a description short.
TEST_LENGTH = (6, 24)
# What is left of a rejection's gate beside a whole description.
BESIDE_DESCRIPTION = 0.3
# The reference shows a thing if it has this share of a good match's z-score.
SHOWN = 0.4
# A picture passes a comparative once its z-score is this far above the reference's.
COMPARATIVE_MARGIN = 1.1
# Above this cosine to the change between an MLLM's two captions, a text is no negation.
AGREEMENT = 0.15
# What is left of the image's term where a test replaces both its subject and its colour.
IMAGE_SHARE_IF_REPLACED = 0.2


@dataclass(frozen=True)
class Default:
    """Its fields are the formula's weights. bench/fit.py shows how much each matters."""

    name: ClassVar[str] = "default"
    version: ClassVar[int] = 4

    # The slopes of the image's z-score, and of the text's where it is a test and where it is a description.
    image: float = 0.8
    text: float = 0.15
    description: float = 1.6
    # A test's bar, as a share of a good match's z-score.
    bar: float = 0.5
    # How much of the typical text is taken from each text.
    centre: float = 0.7
    # How far the gallery's largest directions are shrunk, and the same for an image among people and tiles.
    whiten: float = 0.25
    whiten_person: float = 1.0
    whiten_tiles: float = 0.5
    # Added to a test: its nearest words, the gallery's matches, and the direction of the change.
    gist: float = 3.0
    matches: float = 0.15
    direction: float = 1.0
    # Added to the image: words for the reference's subject, and for whatever else should stay.
    subject: float = 3.5
    kept: float = 3.5
    # The gate on what is rejected.
    unwanted: float = 1.5
    # The slope of a caption's z-score beside a test and beside a description, and a small model's share.
    caption: float = 1.5
    long_caption: float = 5.0
    small_caption: float = 0.15
    # How much of the reference's caption is taken from the caption.
    change: float = 0.15
    # How much more the image counts for each unit of the caption's slope.
    caption_image: float = 0.12
    parse: bool = True
    # Programs may still pass these. They have no effect.
    rise: InitVar[float] = 0.0
    compare: InitVar[float] = 0.0
    other_script: InitVar[float] = 0.0
    quoted_change: InitVar[float] = 0.0

    @staticmethod
    def vocabulary() -> Sequence[str]:
        """Texts that composed queries share. They are encoded on first use, unless indexing did it."""
        return VOCABULARY

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        return Request.of(query, written, self.edit(query)).texts

    def edit(self, query: Query) -> Edit:
        return read_query(query) if self.parse else Edit(query.text if query.text.strip() else "")

    def __call__(self, evidence: Evidence) -> Scorer:
        query = evidence.query
        # A lone text or picture is ranked by its cosine. Regions are too alike for that, and need centring.
        if not query.borrowed and not evidence.in_regions:
            texts = self.texts(query, evidence.written)
            if not query.references and texts == [query.text]:
                return _cosine("text", evidence.text)
            if not query.text.strip() and not texts:
                return _cosine("image", evidence.image)
        return scorer(self.terms(evidence))

    def terms(self, evidence: Evidence) -> list[Term]:
        """What the score adds up. Another fusion may append its own and hand them to `scorer`."""
        builder = _TermBuilder(self, evidence, self.edit(evidence.query))
        if any(map(builder.reference_shows, builder.edit.doubtful)):
            builder = _TermBuilder(self, evidence, read_query(evidence.query, reject_doubtful=True))
        terms = [builder.likeness(), builder.text(), builder.caption()]
        return [term for term in terms if term] + builder.borrowings() + builder.rejections()


class _TermBuilder:
    """Makes one query's terms."""

    def __init__(self, weights: Default, evidence: Evidence, edit: Edit) -> None:
        self.weights, self.evidence, self.lexicon = weights, evidence, Lexicon.of(evidence)
        self.query, self.sample, self.image = evidence.query, evidence.sample, evidence.image
        self.request = Request.of(self.query, evidence.written, edit)
        texts = self.request.texts
        self.vectors = dict(zip(texts, evidence.embed(texts), strict=True)) if texts else {}
        self.edit = self._with_removals(self.request.edit)
        self.wanted = self.vectors.get(self.edit.wanted)
        # What all such texts have in common. It favours the same few images whatever is asked.
        self.typical = (
            evidence.embed(PEOPLE).mean(axis=0) if self.query.traits.person else self.lexicon.centre
        )
        self.keep = 0.5 if self.query.keep is None else self.query.keep
        # Below the middle of `keep`, the reference counts less and less.
        self.reference_share = min(1.0, 2 * self.keep)
        # A small model's caption is mostly of the reference, so it fades with it.
        is_small = is_described(evidence.written)
        self.caption_share = weights.small_caption * self.reference_share if is_small else 1.0
        asked = self._asked()
        self.test = self._test_share(asked)
        # How surely, from 0 to 1, the text names a subject, and a colour, that the reference lacks.
        self.new_subject = 0.0 if asked is None else self.lexicon.about(asked, "subject", self.image)
        self.new_colour = 0.0 if asked is None else self.lexicon.about(asked, "colour", self.image)
        slope = self.test * weights.caption + (1 - self.test) * weights.long_caption
        self.caption_slope = self.caption_share * slope if self.request.caption else 0.0

    def reference_shows(self, text: str) -> bool:
        axis = Axis.over(self.sample, {text: self.lexicon.contrasted(self.vectors[text])})
        return self.image is not None and axis.z(self.image) > SHOWN * axis.best

    def likeness(self) -> Term | None:
        """The reference as a picture, and in words for what should stay."""
        weights, sample = self.weights, self.sample
        if self.image is None:
            return None
        # A tiny gallery's mean is largely the reference itself.
        mean = sample.mean * (len(sample) / (len(sample) + 1)) if len(sample) else 0
        parts: dict[str, Any] = {"image": self.reference_share * (self.image - mean)}
        # As `keep` nears 1, the user wants this very item, so words for its kind count less.
        words_share = min(1.0, 2 - 2 * self.keep)
        for facet, weight in self._kept_facets().items():
            parts[f"same {facet}"] = words_share * weight * self.lexicon.describe(self.image, facet)
        for phrase in self.request.kept:
            weight = words_share * weights.kept / len(self.request.kept)
            parts[f"keep: {phrase}"] = weight * (self.vectors[phrase] - self.lexicon.centre)
        # "The same colour" is part of the text, so it counts even where the reference does not.
        is_asked_for = self.request.kept or self.edit.kept & FACETS.keys()
        weight = (1.0 if is_asked_for else self.reference_share) * max(1.0, 2 * self.keep) ** 2
        weight *= (
            1 - (1 - IMAGE_SHARE_IF_REPLACED) * self.test * self.new_subject * self.new_colour * words_share
        )
        power = weights.whiten_tiles if self.evidence.in_regions else weights.whiten
        if self.query.traits.person:
            power = weights.whiten_person
        slope = weights.image + weights.caption_image * self.caption_slope
        return Term(self._whitened_axis(parts, power, IMAGE_PRIOR), weight * slope, gate=weight, sharpness=2)

    def text(self) -> Term | None:
        weights, lexicon, test = self.weights, self.lexicon, self.test
        parts = {}
        if self.wanted is not None:
            phrasing = lexicon.phrasing(self.wanted)
            # The more of a test is mere phrasing, the more its nearest words must speak for it.
            wordiness = float(np.linalg.norm(phrasing)) / lexicon.word_length
            gist = weights.gist * test**2 * wordiness * lexicon.gist(self.wanted, self.image)
            # A description keeps half of its phrasing, which is partly content. Without a reference, or in a
            # person task, whose typical text already holds the usual phrasing, it keeps all of it.
            dropped = test if self.image is None or self.query.traits.person else (1 + test) / 2
            parts["text"] = self.wanted - weights.centre * self.typical - dropped * phrasing + gist
        if test and self.edit.comparisons:
            steps = [self._step(*comparison.texts) for comparison in self.edit.comparisons]
            parts["text's direction"] = weights.direction * test * np.sum(steps, axis=0)
        if test and self.request.reference_caption:
            step = self._step(self.request.caption, self.request.reference_caption)
            parts["caption's change"] = weights.direction * test * self.caption_share * step
        if not parts:
            return None
        axis = self._matched_axis(parts, test)
        # A picture that shows one of two things gets halfway, and must not pass.
        bar = weights.bar * (1 + self.new_subject * self.new_colour / 2) * axis.best
        if self.edit.comparisons and self.image is not None:
            bar = min(bar, axis.z(self.image) + COMPARATIVE_MARGIN)
        return Term(axis, test * weights.text + (1 - test) * weights.description, gate=test, bar=bar)

    def caption(self) -> Term | None:
        if not self.request.caption:
            return None
        common = self.weights.centre * self.typical
        probe = self.vectors[self.request.caption] - common
        if self.request.reference_caption:
            probe -= self.weights.change * (self.vectors[self.request.reference_caption] - common)
        return Term(Axis.over(self.sample, {"caption": probe}), self.caption_slope)

    def borrowings(self) -> list[Term]:
        """A test for each borrowed respect: the vocabulary's words for it that fit its picture."""
        terms = []
        for respect, picture in self.evidence.borrowed.items():
            words = self.lexicon.describe(picture, "medium" if respect == "style" else respect)
            axis = self._matched_axis({f"borrowed {respect}": words}, test=1.0)
            terms.append(Term(axis, self.weights.text, gate=1.0, bar=self.weights.bar * axis.best))
        return terms

    def rejections(self) -> list[Term]:
        """A penalty for showing each thing. Its opposite earns nothing."""
        things = {f"not: {text}": self._rejected(text) for text in self.edit.unwanted}
        things |= {f"avoid: {text}": self._rejected(text) for text in self.query.avoid if text.strip()}
        gate = self.weights.unwanted
        if self.image is not None:
            for facet in sorted(self.edit.changed & FACETS.keys()):
                things[f"not the same {facet}"] = self.lexicon.describe(self.image, facet)
            # A description of what is wanted leads away from the reference by itself.
            if not self.query.avoid and not self.request.caption:
                gate *= self.test + (1 - self.test) * BESIDE_DESCRIPTION
        axes = [Axis.over(self.sample, {name: probe}) for name, probe in things.items()]
        # Halfway between the gallery's extremes is low for a common thing, and high for a rare one.
        return [Term(axis, 0, gate, (axis.best + axis.worst) / 2, sharpness=-3) for axis in axes]

    def _with_removals(self, edit: Edit) -> Edit:
        """The edit with those of an MLLM's removals that the text itself rejects."""
        removed, vectors = self.request.removed, self.vectors
        if not removed:
            return edit
        if edit.unwanted:
            # Each thing that the rules found is replaced by the MLLM's nearest phrase.
            phrases = np.stack([unit(self.lexicon.content(vectors[phrase])) for phrase in removed])
            nearest = [
                removed[(phrases @ self.lexicon.content(vectors[thing])).argmax()] for thing in edit.unwanted
            ]
            return replace(edit, unwanted=tuple(dict.fromkeys(nearest)))
        if not self.request.caption:
            return replace(edit, unwanted=removed)
        if edit.wanted and self.request.reference_caption:
            change = unit(vectors[self.request.caption] - vectors[self.request.reference_caption])
            if unit(self.lexicon.content(vectors[edit.wanted])) @ change > AGREEMENT:
                return edit
        # The text names what it rejects, and would rank that higher. The captions speak in its place.
        return replace(edit, wanted="", unwanted=removed)

    def _asked(self) -> Vectors | None:
        """What is asked for, as a text's vector. Where the text does not say, the captions may."""
        if self.wanted is not None:
            return self.wanted
        if self.request.reference_caption:
            return self.lexicon.centre + self._step(self.request.caption, self.request.reference_caption)
        return self.vectors.get(self.request.caption)

    def _test_share(self, asked: Vectors | None) -> float:
        """From 0 for a description, of which more is better, to 1 for a test such as "in blue"."""
        if self.image is None and not self.query.borrowed:
            return 0.0
        if asked is None:
            return 1.0
        by_meaning = np.interp(self.lexicon.detail(asked), TEST_DETAIL, (1, 0))
        by_length = np.interp(len(self.edit.wanted.encode(errors="replace")), TEST_LENGTH, (1, 0))
        return float(max(by_meaning, by_length) if self.edit.wanted else by_meaning)

    def _kept_facets(self) -> dict[str, float]:
        """The weight of the reference's words in each facet that should stay."""
        weights, edit, kept = self.weights, self.edit, {}
        # A test that names no subject keeps the subject, unless it only says what else must stay.
        only_keeps = edit.kept and not self.request.texts
        if self.query.borrowed or (self.query.text.strip() and not only_keeps):
            kept["subject"] = weights.subject * self.reference_share * self.test * (1 - self.new_subject)
        # One that names another subject, and says nothing of the colour, keeps the colour.
        colour_is_settled = "colour" in {*edit.changed, *edit.free, *self.query.borrowed}
        if not (colour_is_settled or edit.kept or self.request.kept):
            implied = self.test**3 * self.new_subject * (1 - self.new_colour)
            kept["colour"] = weights.kept * self.reference_share * implied
        kept |= dict.fromkeys(sorted(edit.kept & FACETS.keys()), weights.kept)
        return {facet: weight for facet, weight in kept.items() if weight > 0.01}

    def _rejected(self, text: str) -> Vectors:
        probe = self.lexicon.contrasted(self.vectors[text])
        if self.wanted is None:
            return probe
        # In "blue, not teal", what teal shares with blue is wanted.
        wanted = unit(self.wanted - self.lexicon.centre)
        return probe - max(0.0, float(probe @ wanted)) * wanted

    def _step(self, towards: str, away_from: str) -> Vectors:
        return self.vectors.get(towards, self.typical) - self.vectors.get(away_from, self.typical)

    def _matched_axis(self, parts: dict[str, Vectors], test: float) -> Axis:
        """Words say only roughly how a thing looks, so a test also leans towards the gallery's matches."""
        axis = self._whitened_axis(parts, self.weights.whiten)
        if not test or not len(self.sample):
            return axis
        weight = self.weights.matches * test * float(np.linalg.norm(sum(parts.values())))
        first = next(iter(parts))
        leaning = parts[first] + weight * axis.typical_match(self.sample)
        return self._whitened_axis(parts | {first: leaning}, self.weights.whiten)

    def _whitened_axis(self, parts: dict[str, Vectors], power: float, prior: float = 1.0) -> Axis:
        whitened = {name: self.sample.whitened(part, power) for name, part in parts.items()}
        return Axis.over(self.sample, whitened, prior)


def _cosine(name: str, vector: Vectors | None) -> Scorer:
    return Scorer(np.asarray(vector)[None], lambda dots: {name: dots[0]})
