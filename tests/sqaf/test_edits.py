import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from square.query import Query
from square.sqaf.edits import Edit, parse, read_query
from square.sqaf.english import ASPECTS
from square.sqaf.vocabulary import FACETS


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        ("has a snowboard instead of a skateboard", "a snowboard", ["skateboard"]),
        ("Instead of a cat, a dog.", "a dog", ["cat"]),
        ("oak rather than pine", "oak", ["pine"]),
        ("Green, NOT blue", "green", ["blue"]),
        ("on stone steps and not on grass", "on stone steps", ["grass"]),
        ("isn’t black and white", "", ["black and white"]),
        ("I don't want it shiny, I'd like matte", "matte", ["shiny"]),
        ("has no people and more boats", "more boats", ["people"]),
        ("the same but no logo", "", ["logo"]),
        ("without a roof, at night", "at night", ["roof"]),
        ("Remove the dogs and the basket", "", ["dogs", "basket"]),
        ("remove the carpet and add cardboard", "add cardboard", ["carpet"]),
        ("the collar is missing", "", ["collar"]),
        ("replace the monkey with a mongoose", "a mongoose", ["monkey"]),
        ("swap the dog on the sofa for a cat", "on the sofa, a cat", ["dog"]),
        ("change the door from white to maroon", "the door, maroon", ["white"]),
        ("from day to night", "night", ["day"]),
        ("turn the bowl into a pizza", "a pizza", ["bowl"]),
        ("no people in the café", "in the café", ["people"]),
        ("more or less the same but blue", "blue", []),
        ("is not looking at the camera", "", ["looking at the camera"]),
        ("any colour except brown", "", ["brown"]),
        ("has no collar or buttons and is white", "white", ["collar", "buttons"]),
        ("no dogs, cats or birds", "", ["dogs", "cats", "birds"]),
        ("without a bow and shinier", "shinier", ["bow"]),
        ("shows no people in the background", "", ["people"]),
        ("Remove one of the dogs and add snow", "add snow", []),
        ("Remove the rug and replace with tiles", "tiles", ["rug"]),
        ("change the bathroom to a bathroom with a tub", "a bathroom with a tub", []),
        ("a cup instead of a mug on a tray", "a cup", ["mug"]),
        ("is red", "red", []),
        ("has a bow", "with a bow", []),
        ("make it snowy, please", "snowy", []),
        ("Do you have this in oak?", "in oak", []),
        ("with spots, in any colour", "spots", []),
        ('a sign that says "no entry", without rust', 'a sign that says "no entry"', ["rust"]),
    ],
)
def test_wanted_and_unwanted(text, wanted, unwanted):
    assert replace(parse(text), comparisons=(), free=frozenset()) == Edit(wanted, tuple(unwanted))


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        ("shoes, not black", "shoes", ["black"]),
        ("people but no dogs", "people", ["dogs"]),
        ("beach no people", "beach", ["people"]),
        ("a street with nobody on it", "a street", ["people"]),
        ("a man not wearing a hat", "a man", ["hat"]),
        ("non-white t-shirt", "t-shirt", ["white"]),
        ("flat shoes, neither black nor brown", "flat shoes", ["black", "brown"]),
        ("a light switch with a brass plate", "a light switch with a brass plate", []),
        ("two cars of the same colour", "two cars of the same colour", []),
        ("a dog leaping to avoid a wave", "a dog leaping to avoid a wave", []),
        ("no", "no", []),
    ],
)
def test_a_text_alone_is_read_for_negations_only(text, wanted, unwanted):
    assert read_query(Query("q", text=text)) == Edit(wanted, tuple(unwanted))


@pytest.mark.parametrize(
    ("text", "thing"),
    [
        ("I cannot walk in heels", "walk in heels"),
        ("the same except white", "white"),
        ("apart from the bow", "bow"),
        ("I don't have one in white", "white"),
    ],
)
def test_a_doubtful_cue_rejects_only_when_told_to(text, thing):
    assert parse(text) == Edit(text, doubtful=(thing,))
    assert parse(text, reject_doubtful=True) == Edit("", (thing,))


def test_a_respect_that_does_not_matter_is_named():
    assert parse("a hat, in any colour") == Edit("a hat", free=frozenset({"colour"}))


def test_a_long_description_keeps_its_no():
    text = "A man in a white shirt with no sleeves, a pair of gray shorts and a pair of purple shoes."
    assert read_query(Query("q", text=text, task="person_text")) == Edit(text)
    assert read_query(Query("q", text=f"{text} {text}")) == Edit(f"{text} {text}")


@pytest.mark.parametrize(
    ("text", "texts"),
    [
        ("a lighter wash", ["pale light wash", "dark wash"]),
        ("has a thinner sole", ["slim thin sole", "chunky thick sole"]),
        ("a tad longer", ["long", "tiny short"]),
        ("more pointed", ["pointy pointed", "rounded round"]),
        ("is less shiny", ["matte", "glossy shiny"]),
        ("not as wordy", ["", "wordy"]),
        ("more colourful", ["colourful", ""]),
    ],
)
def test_comparisons(text, texts):
    (comparison,) = parse(text).comparisons
    assert comparison.texts == texts and not parse(text).unwanted


@pytest.mark.parametrize(
    ("text", "wanted", "kept", "changed"),
    [
        ("a sofa in a matching shade", "a sofa", {"colour"}, set()),
        ("keep the color and pattern, but a scarf", "a scarf", {"colour", "pattern"}, set()),
        ("a stool, don't change the material", "a stool", {"material"}, set()),
        ("a bus, the background stays the same", "a bus", {"scene"}, set()),
        ("is taken from the same angle and has a bike", "a bike", {"other"}, set()),
        ("a sofa, except the colour", "a sofa", set(), {"colour"}),
        ("is of a different color", "", set(), {"colour"}),
        ("replace the background with a beach", "a beach", set(), {"scene"}),
    ],
)
def test_kept_and_changed(text, wanted, kept, changed):
    assert parse(text) == Edit(wanted, (), frozenset(kept), frozenset(changed))


@pytest.mark.parametrize(
    "text",
    [
        "The same dog on a beach",
        "change the dog to brown",
        "a knot, a notebook and a sleeveless no-iron shirt",
        "no more than two people",
        "less than five",
        "not only red",
        "why not red",
        "a shirt that says 'not today'",
        "um cachorro no parque",
        "no chão da cozinha",
        "Rot statt Blau, ohne Ärmel",
        "la même, mais pas en bleu",
        "neko no shashin",
        "红色而不是蓝色",
    ],
)
def test_text_with_no_english_cue_is_untouched(text):
    assert parse(text) == Edit(text)


def test_aspects_name_the_vocabularys_facets():
    assert set(ASPECTS) - {"other"} == set(FACETS) - {"subject"}


@given(
    st.lists(
        st.sampled_from(
            [
                "not",
                "no",
                "same",
                "colour",
                "instead of",
                "remove",
                "and",
                ",",
                '"',
                "\0",
                "red",
                "from",
                "to",
                "change",
                "less",
                "more",
                "missing",
                "or",
                "replace",
                "with",
            ]
        )
        | st.text("abcé '", max_size=4)
    ).map(" ".join)
)
def test_parts_hold_only_the_texts_own_words(text):
    edit = parse(text)
    for part in (edit.wanted, *edit.unwanted):
        assert part == text or all(word.strip(",") in text for word in part.split())
    assert all(phrase.strip() for phrase in edit.unwanted)


def test_real_edits_lose_their_negations_and_keep_their_content(shared):
    texts = [
        query["relative_caption"]
        for query in json.loads((shared / "benchmarks/circo/annotations/test.json").read_text())
    ]
    edits = [parse(text) for text in texts]
    negated = [edit for text, edit in zip(texts, edits, strict=True) if " instead of " in text]
    assert len(negated) > 50
    assert sum(bool(edit.wanted and edit.unwanted) for edit in negated) >= 0.95 * len(negated)
    assert all(edit != Edit("") for edit in edits)


@pytest.mark.parametrize(
    "text", ["I don't like red, got anything else?", "not red please, what else do you have?"]
)
def test_small_talk_after_a_rejection_asks_for_nothing(text):
    assert (parse(text).wanted, parse(text).unwanted) == ("", ("red",))
