"""Whether results fit a text at all, by the encoder's own log-odds of a match. See docs/search.md."""

import numpy as np

from square.data import Vectors, unit
from square.query import Caption, Query
from square.sqaf.edits import read_query
from square.sqaf.evidence import Evidence
from square.sqaf.small_model import is_described
from square.sqaf.vocabulary import FACETS, WORDS

# How far above its text's baseline a result's log-odds must be, by the number of words.
MARGIN_BY_WORDS = ((1, 4, 8), (6.6, 7.0, 7.8))
# The baseline is the log-odds that a text's language and chatter alone give the average picture.
BASELINE_RANGE = (-17.0, -11.5)
# A gallery whose average is further above the baseline than this shows the subject throughout.
COMMON_SUBJECT = 1.0
# These seldom fill a picture, so they match less well where they are present, by this much.
SMALL_ALLOWANCE = 1.0
SMALL_THINGS = """appliance bag ball belt book bottle bowl box camera can clock cup cushion cutlery glasses
    gloves hat headphones jar jewellery packet pan pen phone plate scarf socks tool umbrella vase watch"""
# A result this close below the bar may be left unjudged.
NEAR_MISS = 1.0
# The least cosine between a text and a word that it names, once both are centred.
NAMING_COSINE = 0.45
# It keeps the projection stable where words are nearly alike.
RIDGE = 0.003


def verdict_texts(query: Query, written: Caption | None) -> list[str]:
    """Texts that `verdicts` will embed, so that many queries' can be encoded in one batch."""
    if query.borrowed:
        return []
    text = _own_caption(query, written) or read_query(query).wanted
    return [text] if text.strip() else []


def verdicts(evidence: Evidence, vectors: Vectors, calibration: tuple[float, float]) -> list[bool | None]:
    """Whether each of these results fits. None where the encoder cannot tell."""
    query, (scale, bias) = evidence.query, calibration
    texts = verdict_texts(query, evidence.written)
    if not texts or not len(vectors):
        return [None] * len(vectors)
    (text_vector,), words = evidence.embed(texts), _Words.of(evidence)
    word, cosine = words.nearest(text_vector)
    # Beside a reference, "in black" or "longer" describes no picture. A text that names a subject does.
    names_subject = word in FACETS["subject"] and cosine >= NAMING_COSINE
    if query.references and not names_subject and not _own_caption(query, evidence.written):
        return [None] * len(vectors)

    average = scale * float(text_vector @ evidence.sample.mean) + bias
    baseline = scale * float(words.outside(text_vector) @ evidence.sample.mean) + bias
    bar = np.clip(baseline, *BASELINE_RANGE) + np.interp(len(texts[0].split()), *MARGIN_BY_WORDS)
    bar -= max(0.0, average - baseline - COMMON_SUBJECT)
    if word in SMALL_THINGS.split():
        bar -= SMALL_ALLOWANCE
    margins = (scale * (vectors @ text_vector) + bias - bar).tolist()
    # Once one result shows that the subject is here, a near miss may well show it too.
    doubt = NEAR_MISS if max(margins) >= 0 else 0
    return [None if -doubt < margin < 0 else margin >= 0 for margin in margins]


def _own_caption(query: Query, written: Caption | None) -> str:
    """The caption, unless rules put it together or it only repeats the text."""
    if written is None or is_described(written):
        return ""
    return "" if written.caption.lower().strip(" .") in query.text.lower() else written.caption


class _Words:
    """Splits a text's vector into what the vocabulary's words can express, and the rest."""

    def __init__(self, vectors: Vectors) -> None:
        self.centre = vectors.mean(axis=0)
        self.centred = vectors - self.centre
        self.directions = unit(self.centred)
        products = self.centred @ self.centred.T
        # It gives the weights of the words whose sum is nearest to a vector.
        self.fit = np.linalg.solve(products + RIDGE * np.eye(len(vectors)), self.centred).astype(np.float32)

    @staticmethod
    def of(evidence: Evidence) -> "_Words":
        derived = evidence.sample.derived
        if "verdict words" not in derived:
            derived["verdict words"] = _Words(evidence.embed(WORDS))
        return derived["verdict words"]

    def nearest(self, text: Vectors) -> tuple[str, float]:
        """The word that is most like a text, and their cosine."""
        cosines = self.directions @ unit(text - self.centre)
        return WORDS[int(cosines.argmax())], float(cosines.max())

    def outside(self, text: Vectors) -> Vectors:
        """A text without what the words can express of it. Its language and its chatter are left."""
        return text - (self.fit @ (text - self.centre)) @ self.centred
