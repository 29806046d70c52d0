"""The fusions, in a made-up space where each word has a direction and a text is a bag of words."""

import re
import zlib
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from square.data import unit
from square.errors import SquareError
from square.gallery.scoring import Sample, Scorer
from square.item import Item
from square.query import RESPECTS, Caption, Query
from square.sqaf.custom import fusion_label
from square.sqaf.default import Default
from square.sqaf.evidence import Evidence
from square.sqaf.fusions import FUSIONS, make_fusion

COLOURS = ("red", "blue", "green", "yellow", "black", "white")
SUBJECTS = ("car", "chair", "bird", "hat", "vase", "boat")
LABELS = list(product(COLOURS, SUBJECTS, range(3)))


@cache
def direction(word):
    return unit(np.random.default_rng(zlib.crc32(word.encode())).normal(size=256))


def embed(texts):
    bags = [sum(map(direction, re.findall(r"[\w-]+", text.lower()) or [""])) for text in texts]
    return unit(unit(np.array(bags)) + 1.5 * direction("<text>"))


def picture(colour, subject, instance):
    own = direction(f"<{subject} {instance}>")
    return unit(direction(colour) + direction(subject) + 0.5 * own + 2 * direction("<image>"))


GALLERY = np.array([picture(*label) for label in LABELS])
REFERENCE = ("red", "car", 0)


def evidence(text="", references=(REFERENCE,), written=None, gallery=GALLERY, encode=embed, **steering):
    query = Query("q", tuple(Item(str(label), Path()) for label in references), text, **steering)
    images = np.array([picture(*label) for label in references], np.float32).reshape(-1, 256)
    return Evidence(query, written, images, Sample(gallery), encode)


def scores(given, vectors=GALLERY, fusion=None):
    scorer = make_fusion(fusion)(given)
    return scorer.combine(scorer.probes @ vectors.T)


def best(given, count=3):
    ranked = [LABELS[n] for n in np.argsort(-scores(given), kind="stable")]
    return [label for label in ranked if label != REFERENCE][:count]


def term_names(given):
    return list(make_fusion(None)(given).explain(GALLERY))


def kinds(labels):
    return {label[:2] for label in labels}


def test_sum_and_sqaf_are_the_published_formulas():
    given = evidence("blue", written=Caption("a blue car", "a red car"))
    image, (text, caption) = picture(*REFERENCE), embed(["blue", "a blue car"])
    for fusion, expected in [
        (make_fusion("sum"), 0.2 * image + 0.8 * text),
        (make_fusion("sqaf"), 0.4 * (0.3 * image + 0.7 * text) + 0.6 * caption),
        (make_fusion("sqaf", 0.5, 0.0), image + text),
    ]:
        np.testing.assert_allclose(fusion(given).probes, [unit(expected)], atol=1e-6)


def test_a_lone_part_counts_even_at_weight_zero():
    np.testing.assert_allclose(make_fusion("sum", 1.0)(evidence()).probes, [picture(*REFERENCE)], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("mean",), "choose from default, sum, sqaf"),
        ((None, 0.5), "default fusion has no alpha"),
        (("sum", None, 0.5), "sum fusion has no beta"),
        (("sum", 1.5), "alpha must be between 0 and 1"),
        (("sqaf", None, float("nan")), "beta must be between 0 and 1"),
    ],
)
def test_bad_settings(arguments, message):
    with pytest.raises(SquareError, match=message):
        make_fusion(*arguments)


@pytest.mark.parametrize("name", ["sum", "sqaf"])
@pytest.mark.parametrize("steering", [{"avoid": ("hat",)}, {"keep": 0.0}, {"borrowed": {"colour": None}}])
def test_only_the_default_steers(name, steering):
    given = evidence("blue", **steering)
    with pytest.raises(SquareError, match="use the default fusion"):
        make_fusion(name).texts(given.query, None)
    with pytest.raises(SquareError, match="use the default fusion"):
        make_fusion(name)(given)


@pytest.mark.parametrize(
    ("fusion", "label"),
    [
        (Default(), "default fusion"),
        (Default(image=0.0), "default fusion image=0"),
        (make_fusion("sqaf", 0.5), "sqaf fusion alpha=0.5 beta=0.6"),
    ],
)
def test_a_label_tells_weights_apart(fusion, label):
    assert fusion_label(fusion) == label


def test_every_probe_counts_in_a_scorer_without_terms():
    scorer = Scorer(embed(["blue", "boat"]))
    found = scorer.combine(scorer.probes @ GALLERY.T)
    assert LABELS[found.argmax()][:2] == ("blue", "boat")
    np.testing.assert_allclose(sum(scorer.explain(GALLERY).values()), found)


@pytest.mark.parametrize("name", FUSIONS)
def test_one_modality_is_plain_cosine(name):
    np.testing.assert_allclose(scores(evidence(), fusion=name), GALLERY @ picture(*REFERENCE), atol=1e-6)
    text = "a no parking sign"
    np.testing.assert_allclose(scores(evidence(text, ()), fusion=name), GALLERY @ embed([text])[0], atol=1e-6)


@pytest.mark.parametrize("text", ["blue", "blue instead of red", "not red but blue", "from red to blue"])
def test_an_edit_finds_the_same_item_changed(text):
    found = best(evidence(text))
    assert found[0] == ("blue", "car", 0)
    assert kinds(found) == {("blue", "car")}


@pytest.mark.parametrize("text", ["not red", "in a different colour"])
def test_a_bare_rejection_keeps_the_rest(text):
    assert all(colour != "red" and subject == "car" for colour, subject, _ in best(evidence(text), 5))


def test_a_kept_attribute_outweighs_the_rest_of_the_reference():
    assert kinds(best(evidence("a hat, same colour"))) == {("red", "hat")}
    assert kinds(best(evidence("a hat, same colour", keep=0.0))) == {("red", "hat")}
    assert {colour for colour, _, _ in best(evidence("color", task="focus_attribute"), 17)} == {"red"}


def test_several_references_mean_what_they_share():
    references = [("red", "bird", 0), ("green", "bird", 1), ("black", "bird", 2)]
    assert kinds(best(evidence("yellow", references))) == {("yellow", "bird")}


def test_avoid():
    found = best(evidence("hat", (), avoid=("red", "blue", "green", "black", "white")))
    assert kinds(found) == {("yellow", "hat")}
    assert all(colour != "red" and subject == "car" for colour, subject, _ in best(evidence(avoid=("red",))))
    assert kinds(best(evidence("blue or green", avoid=("blue", " ")))) == {("green", "car")}


def test_keep_runs_from_the_text_to_the_item():
    np.testing.assert_array_equal(scores(evidence("blue")), scores(evidence("blue", keep=0.5)))
    likeness = [
        np.corrcoef(scores(evidence("a blue boat", keep=keep)), GALLERY @ picture(*REFERENCE))[0, 1]
        for keep in (0, 0.25, 0.5, 0.75, 1)
    ]
    assert likeness == sorted(likeness)
    assert kinds(best(evidence("a blue boat", keep=0.0))) == {("blue", "boat")}
    assert {subject for _, subject, _ in best(evidence("a blue boat", keep=1.0))} <= {"car", "boat"}
    assert best(evidence("blue", keep=1.0))[0] == ("blue", "car", 0)


@pytest.mark.parametrize("before", ["", "red car"])
def test_a_caption_supplies_what_the_text_only_implies(before):
    written = Caption("boat that floats", before)
    assert {subject for _, subject, _ in best(evidence("one that floats", written=written))} == {"boat"}


@pytest.mark.parametrize(
    "written",
    [Caption(""), Caption("Blue, not red."), Caption("a red car"), Caption("a red car", "a red car")],
)
def test_a_weak_caption_does_not_undo_the_edit(written):
    assert kinds(best(evidence("blue, not red", written=written))) == {("blue", "car")}


QUERIES = [
    {"text": "blue"},
    {"text": "the same"},
    {"text": "a darker roof, less shiny, not so wordy"},
    {"text": "not red", "references": ()},
    {"text": "a man in a blue hat", "references": (), "task": "person_text"},
    {"text": "not red"},
    {"text": "blue instead of blue", "keep": 1.0},
    {"text": "a hat instead of a car, keep the colour", "keep": 0.0},
    {"text": "It stands by a lake. There are no people. " * 200},
    {"text": "car", "task": "focus_object"},
    {"text": "blue", "written": Caption("a blue car", "a red car"), "avoid": ("hat", "boat")},
    {"text": "no roof", "written": Caption("an open car", " ")},
    {"text": "blue", "references": (), "avoid": ("blue",), "written": Caption("a blue car")},
    {"text": " ", "avoid": ("red",), "keep": 0.0},
]


@pytest.mark.parametrize("query", QUERIES)
def test_scores_are_finite_and_explained_in_any_gallery(query):
    for gallery in (GALLERY, GALLERY[:5], GALLERY[:1], GALLERY[:0], GALLERY[[7] * 50]):
        given = evidence(gallery=gallery, **query)
        found = scores(given)
        assert found.dtype == np.float32
        assert np.isfinite(found).all()
        np.testing.assert_allclose(sum(make_fusion(None)(given).explain(GALLERY).values()), found, atol=2e-3)


@pytest.mark.parametrize("query", QUERIES)
def test_texts_announces_all_that_is_encoded(query):
    fusion, asked = make_fusion(None), set()
    given = evidence(encode=lambda texts: asked.update(texts) or embed(texts), **query)
    fusion(given)
    assert asked <= {*fusion.texts(given.query, given.written), *fusion.vocabulary()}


def test_a_plain_query_is_cheap_and_its_terms_are_named():
    fusion, given = make_fusion(None), evidence("a hat, not a car, without a roof, in the same colour")
    assert fusion.texts(given.query, None) == ["a hat", "car", "roof"]
    assert len(fusion(given).probes) == 4
    names = ["image", "same subject", "same colour", "text", "not: car", "not: roof"]
    assert list(fusion(given).explain(GALLERY)) == names


@pytest.mark.parametrize("others", [0, 3])
def test_a_tiny_gallery_still_follows_both_image_and_text(others):
    rest = [("red", "car", 1), ("blue", "hat", 0), ("green", "bird", 0)][:others]
    gallery = np.array([picture(*label) for label in [("blue", "car", 1), REFERENCE, *rest]])
    assert scores(evidence("blue", gallery=gallery), gallery).argmax() == 0


def test_a_target_far_outside_the_sample_still_wins():
    strangers = unit(np.random.default_rng(0).normal(size=(2048, 256)) / 10 + 2 * direction("<image>"))
    assert best(evidence("blue, not red", gallery=strangers))[0] == ("blue", "car", 0)


def test_the_ranking_ignores_an_encoders_range_of_cosines():
    def narrow(texts):
        return unit(embed(texts) + 2 * direction("<text>"))

    assert best(evidence("blue, not red", encode=narrow), 1) == [("blue", "car", 0)]


def test_a_text_alone_rejects_too():
    assert kinds(best(evidence("hat, not red or blue", ()), 12)) == {(c, "hat") for c in COLOURS[2:]}


def test_a_text_alone_uses_its_caption():
    found = best(evidence("nicht red", (), written=Caption("a green boat")))
    assert kinds(found) == {("green", "boat")}


def test_more_of_a_description_is_better_but_a_test_is_only_passed():
    def gain_from_more(text):
        meaning = unit(embed([text])[0] - embed(["anything"])[0])
        clear, glaring = (picture(*REFERENCE) + amount * meaning for amount in (1, 2))
        parts = make_fusion(None)(evidence(text)).explain(np.array([clear, glaring]))
        return parts["text"][1] - parts["text"][0]

    description = "blue boat moored beside mossy harbour walls"
    assert gain_from_more(description) > 2 * gain_from_more("blue") > 0


@pytest.mark.parametrize(
    "text",
    [
        "hello, I like this a lot but I need it to be blue",
        "do you have something like this one, only blue, thanks",
        "quiero algo parecido, pero blue, gracias",
        "basically this except blue",
        "I can't find this in blue",
        "this car in blue",
    ],
)
def test_chatter_changes_nothing(text):
    assert kinds(best(evidence(text))) == {("blue", "car")}


def test_a_doubtful_cue_rejects_what_the_reference_has():
    assert all(colour != "red" and subject == "car" for colour, subject, _ in best(evidence("except red"), 5))


@pytest.mark.parametrize("text", ["hat", "hat to go with this one"])
def test_a_new_subject_keeps_the_colour_unasked(text):
    assert kinds(best(evidence(text))) == {("red", "hat")}
    assert "same colour" in term_names(evidence(text))


def test_a_colour_that_is_named_or_free_is_not_kept():
    assert kinds(best(evidence("blue hat"))) == {("blue", "hat")}
    assert "same colour" not in term_names(evidence("hat, in any colour"))


def borrowing(text="", references=(REFERENCE,)):
    given = evidence(text, references, borrowed={"colour": Item("swatch", Path())})
    return replace(given, borrowed={"colour": picture("green", "vase", 0)})


def test_a_colour_is_borrowed_with_a_reference_a_text_or_both():
    assert kinds(best(borrowing())) == {("green", "car")}
    assert kinds(best(borrowing("hat", ()))) == {("green", "hat")}
    assert kinds(best(borrowing("hat"))) == {("green", "hat")}
    assert "borrowed colour" in term_names(borrowing())


@pytest.mark.parametrize("respect", RESPECTS)
def test_every_respect_can_be_borrowed_in_any_gallery(respect):
    for gallery in (GALLERY, GALLERY[:1], GALLERY[:0]):
        given = evidence(gallery=gallery, borrowed={respect: Item("swatch", Path())})
        assert np.isfinite(scores(replace(given, borrowed={respect: GALLERY[40]}))).all()


def test_a_caption_counts_with_no_text():
    assert kinds(best(evidence(written=Caption("a blue car")))) == {("blue", "car")}


@pytest.mark.parametrize("remove", [["red"], "red", [" red ", 3, None, ""]])
def test_a_caption_says_what_is_rejected_in_any_language(remove):
    given = evidence("nicht red", written=Caption("a car", "a red car", {"remove": remove}))
    assert "not: red" in term_names(given)
    assert all(colour != "red" and subject == "car" for colour, subject, _ in best(given, 5))


def test_what_a_change_only_implies_is_not_penalised():
    plain = Caption("a blue car", "a red car")
    listed = replace(plain, extra={"remove": ["red", "hat"]})
    np.testing.assert_array_equal(*(scores(evidence("blue", written=given)) for given in (plain, listed)))


def test_of_a_long_list_only_what_the_text_rejects_is_penalised():
    written = Caption("a blue car", "a red car", {"remove": ["hat", "red colour"]})
    names = term_names(evidence("blue, not red", written=written))
    assert [name for name in names if name.startswith("not")] == ["not: red colour"]


def test_a_caption_says_what_stays():
    written = Caption("a hat", "a car", {"remove": [], "keep": ["red colour"]})
    given = evidence("hat, gleiche Farbe", written=written)
    assert "keep: red colour" in term_names(given)
    assert kinds(best(given)) == {("red", "hat")}


def test_an_empty_list_of_rejections_overrules_the_rules():
    assert "not: parking sign" in term_names(evidence("no parking sign", written=Caption("a road sign")))
    given = evidence("no parking sign", written=Caption("a road sign", extra={"remove": []}))
    assert not any(name.startswith("not") for name in term_names(given))
    assert "no parking sign" in Default().texts(given.query, given.written)


@pytest.mark.parametrize("junk", [None, 3, {"red": True}])
def test_junk_for_a_list_leaves_the_rules_in_charge(junk):
    plain = Caption("a blue car", "a red car")
    edited = replace(plain, extra={"remove": junk, "keep": junk})
    np.testing.assert_array_equal(*(scores(evidence("not red", written=given)) for given in (plain, edited)))


def test_a_long_text_costs_no_more_encodings_than_a_short_one():
    text = "I really like the cut, though it has to be blue this time"
    assert Default().texts(evidence(text).query, None) == [text]
    many = Caption("a car", extra={"remove": list(map(str, range(99))), "keep": list("abcdefghijklm")})
    assert len(Default().texts(evidence("blue").query, many)) <= 14


@pytest.mark.parametrize("own", [-0.4, 0, 0.4])
def test_a_comparative_goes_by_the_references_own_value(own):
    levels = np.linspace(-0.8, 0.8, 17)
    scale = unit(direction("dark") - unit(direction("pale") + direction("light")))

    def car(level):
        return unit(picture(*REFERENCE) + 0.4 * level * scale)

    gallery = np.vstack([GALLERY[3:], [car(level) for level in levels]])
    given = replace(evidence("darker", gallery=gallery), images=car(own)[None])
    found = scores(given, gallery)[-len(levels) :]
    assert levels[found.argmax()] > own
    assert found[levels > own + 0.05].min() > found[levels < own - 0.05].max()


def test_feedback_moves_the_ranking_without_drowning_the_query():
    from square.gallery.scoring import Sample, Scorer
    from square.sqaf.feedback import with_feedback

    vectors = unit(np.random.default_rng(0).normal(size=(500, 32)))
    scorer = with_feedback(Scorer(vectors[:1]), vectors[1:2], vectors[2:3], Sample(vectors))
    parts = scorer.explain(vectors)
    assert (parts["feedback"].argmax(), parts["feedback"][2] < 0) == (1, True)
    assert 0.1 < parts["feedback"].std() / parts["cosine"].std() < 0.4
