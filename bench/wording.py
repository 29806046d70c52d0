"""Whether negations and comparatives are obeyed: python bench/wording.py [--each]

wording/ holds model-written queries, and a line of model-labelled tags for each picture that they search.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from harness import SETS
from labelled import embedder

from square import pipeline
from square.datasets import Part
from square.item import Item
from square.pictures.images import load
from square.query import Query
from square.runs.retrieving import PartCollection, part_gallery
from square.sqaf.default import Default
from square.sqaf.evidence import Fusion
from square.sqaf.linear import Sum
from square.system.files import read_jsonl

HERE = Path(__file__).with_name("wording")
# A query with a reference is asked of the first so many pictures that have its tags.
REFERENCES = 10


@cache
def tags(name: str) -> dict[str, set[str]]:
    lines = map(str.split, (HERE / f"{name}.txt").read_text().splitlines())
    return {file: set(rest) for file, *rest in lines}


def item(name: str, file: str) -> Item:
    return Item(file, SETS / name / "images" / file)


@cache
def collection(name: str) -> PartCollection:
    part = Part(name, [item(name, file) for file in tags(name)], [])
    return PartCollection(embedder(), part_gallery(part, embedder()))


def searches(row: dict, fusion: Fusion) -> list[tuple[str | None, list[str]]]:
    """Each reference, and its top 10. A tag that starts with ! must be absent from the reference."""
    name, avoid = row["set"], row.get("avoid", "")
    references: list = [None]
    if "reference" in row:
        fitting = (
            file
            for file, has in tags(name).items()
            if all((tag.lstrip("!") in has) != tag.startswith("!") for tag in row["reference"])
        )
        references = list(fitting)[:REFERENCES]
    # The vector sum has no `avoid`.
    text, avoid = (f"no {avoid}", "") if avoid and isinstance(fusion, Sum) else (row.get("text", ""), avoid)
    queries = [
        Query("q", (item(name, file),) if file else (), text, exclude=frozenset([file or ""])).avoiding(avoid)
        for file in references
    ]
    found = pipeline.first_pass(queries, {}, fusion, collection(name), 10)
    return [(file, one.ranking.ranking) for file, one in zip(references, found, strict=True)]


def negation(row: dict, fusion: Fusion) -> list[float]:
    """The percentages of results that show what was rejected, and what was wanted."""
    shown = [tags(row["set"])[file] for _, top in searches(row, fusion) for file in top]
    rejected = np.mean([bool(has & set(row["rejected"])) for has in shown])
    return [100 * rejected, 100 * np.mean([has >= set(row["wanted"]) for has in shown])]


@cache
def measured(name: str, file: str, measure: str) -> float:
    has = tags(name)[file]
    if measure == "heel":
        return ("low" in has) + 2 * ("high" in has)
    if measure != "lightness":
        return measure in has
    grey = np.asarray(load(item(name, file).path).convert("L").resize((64, 64)))
    # Shoes stand on white, and a garment fills the middle of its photo.
    return float(np.median(grey[grey < 240] if name == "shoes" else grey[24:40, 24:40]))


def comparative(row: dict, fusion: Fusion) -> float:
    """The percentage of results that differ from their reference in the direction that was asked for."""
    name, measure = row["set"], row["measure"]
    steps = [
        measured(name, file, measure) - measured(name, reference, measure)
        for reference, top in searches(row, fusion)
        for file in top
    ]
    return 100 * float(np.mean(row["sign"] * np.array(steps) > 0))


def table(each: bool = False, fusion: Fusion = Default()) -> str:  # noqa: B008
    negations = [row for _, row in read_jsonl(HERE / "negations.jsonl")]
    comparatives = [row for _, row in read_jsonl(HERE / "comparatives.jsonl")]
    lines = ["| Share of the top 10 that | Vector sum | Default |", "|---|---:|---:|"]

    def add(label: str, rows: list[dict], value) -> None:
        lines.append(
            f"| {label} | "
            + " | ".join(f"{np.mean([value(row, one) for row in rows]):.0f}%" for one in (Sum(), fusion))
            + " |"
        )
        for row in rows if each else ():
            lines.append(f"| - {row.get('text') or 'avoid ' + row['avoid']} | | {value(row, fusion):.0f}% |")

    for kind, has_reference in (("text alone", False), ("with a reference", True)):
        rows = [row for row in negations if ("reference" in row) == has_reference]
        add(f"Shows what was rejected, {kind}", rows, lambda *given: negation(*given)[0])
        add(f"Shows what was wanted, {kind}", rows, lambda *given: negation(*given)[1])
    add("Differs from the reference as a comparative asked", comparatives, comparative)
    return "\n".join(lines)


if __name__ == "__main__":
    print(table("--each" in sys.argv))
