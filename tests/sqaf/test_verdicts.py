"""The encoder's verdict on results: first in a space that is built by hand, then with real weights."""

from pathlib import Path

import numpy as np
import pytest

import square
from square.gallery.scoring import Sample
from square.item import Item
from square.query import Caption, Query
from square.sqaf.default import Default
from square.sqaf.evidence import Evidence
from square.sqaf.fitting import SMALL_THINGS, verdict_texts, verdicts

REFERENCE = (Item("a", Path("a.png")),)
# A text is the sum of its words' axes. The last axis stands for every word outside the vocabulary.
AXES = {word: axis for axis, word in enumerate([*Default.vocabulary(), "other"])}
CALIBRATION = (1.0, -14.0)
# Two photos of `scenes` in which the moon is a few pixels wide.
MOONS = {"b136d41178.jpg", "84d2cd1910.jpg"}


def embed(texts):
    vectors = np.zeros((len(texts), len(AXES)), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in [text] if text in AXES else text.split():
            vector[AXES.get(word, -1)] = 1
    return vectors


def judged(query, word, log_odds, caption=None, gallery=-14.0, chatter=0.0):
    """Verdicts on results with these log-odds for `word`. `chatter` lifts every picture for other words."""

    def pictures(values):
        return (np.array(values)[:, None] + 14) * embed([word]) + chatter * embed(["other"])

    evidence = Evidence(query, caption, embed([]), Sample(pictures([gallery] * 9)), embed)
    return verdicts(evidence, pictures(log_odds), CALIBRATION)


def test_a_near_miss_is_left_open_only_where_another_result_fits():
    query = Query("q", text="dog")
    assert judged(query, "dog", [-3, -7.5, -12]) == [True, None, False]
    assert judged(query, "dog", [-7.5, -12]) == [False, False]
    assert judged(query, "dog", []) == []


def test_chatter_that_lifts_every_picture_lifts_the_bar():
    query = Query("q", text="please dog")
    assert judged(query, "dog", [-8], chatter=2) == [False]
    assert judged(query, "dog", [-6], chatter=2) == [True]


def test_a_subject_that_the_whole_gallery_shows_fits():
    assert judged(Query("q", text="dog"), "dog", [-8], gallery=-9) == [True]


def test_a_small_thing_need_not_match_as_well():
    assert set(SMALL_THINGS.split()) <= set(Default.vocabulary())
    assert judged(Query("q", text="cup"), "cup", [-7.5]) == [True]


@pytest.mark.parametrize(
    ("query", "caption"),
    [
        (Query("q", REFERENCE), None),
        (Query("q", REFERENCE, "in black"), None),
        (Query("q", REFERENCE, "longer"), None),
        (Query("q", REFERENCE, "no dog"), None),
        (Query("q", REFERENCE, "make it black"), Caption("Make it black.")),
        (
            Query("q", REFERENCE, "black"),
            Caption("black dog", "dog", {"style": "describe", "phrasings": ["black dog"]}),
        ),
        (Query("q", REFERENCE, "dog", borrowed={"colour": REFERENCE[0]}), Caption("black dog")),
    ],
)
def test_where_the_encoder_cannot_tell_there_is_no_verdict(query, caption):
    assert judged(query, "black", [0, -20], caption) == [None, None]


def test_beside_a_reference_a_subject_or_a_caption_is_judged():
    assert judged(Query("q", REFERENCE, "a dog"), "dog", [0, -20]) == [True, False]
    query, caption = Query("q", REFERENCE, "longer"), Caption("long dress")
    assert judged(query, "dress", [0, -20], caption) == [True, False]
    assert verdict_texts(query, caption) == ["long dress"]


@pytest.mark.weights
def test_a_small_moon_fits_and_an_absent_subject_does_not(shared, tmp_path, cache):
    photos = sorted((shared / "sets/scenes/images").iterdir())
    folder = tmp_path / "photos"
    folder.mkdir()
    for photo in {*photos[:40], *(photo for photo in photos if photo.name in MOONS)}:
        (folder / photo.name).write_bytes(photo.read_bytes())
    index = square.Index(folder)
    index.update()
    hits = index.search(text="moon in the sky")
    assert hits[0].fits and {hit.id for hit in hits if hit.fits is not False} == MOONS
    for subject in ("violin", "submarine", "Geige", "a leather sofa"):
        assert index.search(text=subject).outcome.nothing_fits
