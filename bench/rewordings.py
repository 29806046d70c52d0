"""More queries of the labelled sets' pictures: other wordings, bare changes, styles and borrowed colours."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import styles
from harness import SETS
from labelled import WORDING, Case, LabelledSet, has_tags, tags
from more_itertools import unique_everseen

from square.system.files import read_jsonl

# The groups of clothing/reworded.jsonl whose references and targets the other wordings share.
PLAIN = {"colour": "{}", "garment": "{} in the same colour"}
GARMENTS = {"dress", "hat", "jacket", "shirt", "shoes", "shorts", "skirt", "sweater", "t-shirt", "trousers"}
COLOURS = ("black", "blue", "green", "pink", "red", "white")
FEWEST_TARGETS = 3
# A change is asked of so many references, and a colour is borrowed from so many pictures.
REFERENCES, LENDERS = 10, 4
# The pictures of the style set last as long as the process.
_DRAWN = TemporaryDirectory()


def rows(path: Path) -> list[dict]:
    return [row for _, row in read_jsonl(path)]


def reworded_cases(clothing: LabelledSet, group: str | None = None) -> Iterator[Case]:
    lines = rows(SETS / "clothing" / "reworded.jsonl")
    requests = list(unique_everseen(row["id"].split("-")[0] for row in lines))
    for row in lines:
        if group in (None, row["group"]):
            is_odd = requests.index(row["id"].split("-")[0]) % 2 == 1
            yield Case(clothing.query(row["reference"], row["text"]), row["targets"], row["group"], is_odd)


def reworded(clothing: LabelledSet) -> LabelledSet:
    return clothing.asking("reworded", list(reworded_cases(clothing)))


def in_wordings(clothing: LabelledSet, name: str) -> LabelledSet:
    """The requests of reworded.jsonl, in each wording of wording/NAME.jsonl."""
    cases = []
    for wording in rows(WORDING / f"{name}.jsonl"):
        plain = PLAIN[wording["change"]]
        for case in reworded_cases(clothing, plain):
            text = wording["texts"][case.query.text.removesuffix(plain.removeprefix("{}"))]
            cases.append(case._replace(query=replace(case.query, text=text), group=wording["name"]))
    return clothing.asking(name.replace("_", " "), cases)


def garment_named(clothing: LabelledSet) -> LabelledSet:
    """Changes of colour whose text also names what the reference shows."""
    cases = []
    for case in reworded_cases(clothing, PLAIN["colour"]):
        (garment,) = tags("clothing")[case.query.references[0].id] & GARMENTS
        text = f"I want this {garment} in {case.query.text}"
        cases.append(case._replace(query=replace(case.query, text=text)))
    return clothing.asking("garment named", cases)


def both_changed(clothing: LabelledSet) -> LabelledSet:
    """Texts such as "red shoes", which replace both the garment and its colour."""
    cases, chance = [], random.Random(0)
    for garment, colour in product(sorted(GARMENTS), COLOURS):
        if len(targets := has_tags("clothing", [garment, colour])) >= FEWEST_TARGETS:
            references = chance.sample(has_tags("clothing", [f"!{garment}", f"!{colour}"]), 2)
            for number, reference in enumerate(references):
                cases.append(Case(clothing.query(reference, f"{colour} {garment}"), targets, "", number == 1))
    return clothing.asking("both changed", cases)


def typed_colours(clothing: LabelledSet) -> LabelledSet:
    return clothing.asking("typed colours", list(reworded_cases(clothing, PLAIN["colour"])))


def borrowed_colours(clothing: LabelledSet) -> LabelledSet:
    """The same changes with no text. The colour is that of a garment of another kind, picked at random."""
    cases, chance = [], random.Random(0)
    for case in reworded_cases(clothing, PLAIN["colour"]):
        (garment,) = tags("clothing")[case.query.references[0].id] & GARMENTS
        for lender in chance.sample(has_tags("clothing", [case.query.text, f"!{garment}"]), LENDERS):
            borrowed = {"colour": clothing.collection.item(lender)}
            query = replace(case.query, text="", borrowed=borrowed, exclude=case.query.exclude | {lender})
            cases.append(case._replace(query=query))
    return clothing.asking("borrowed colours", cases)


def bare_changes(scenes: LabelledSet) -> LabelledSet:
    """Texts such as "in the snow", whose subject must come from the reference."""
    cases = []
    for row in rows(WORDING / "changes.jsonl"):
        targets = has_tags("scenes", row["wanted"])
        references = [file for file in has_tags("scenes", row["reference"]) if file not in targets]
        for number, reference in enumerate(references[:REFERENCES]):
            cases.append(Case(scenes.query(reference, row["text"]), targets, row["text"], number % 2 == 1))
    return scenes.asking("bare changes", cases)


def style_set(encoder: str) -> LabelledSet:
    folder = Path(_DRAWN.name)
    styles.write_set(folder / "styles")
    return LabelledSet("styles", encoder, sets=folder)
