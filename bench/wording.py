"""Whether negations and comparatives are obeyed: python bench/wording.py [--each]

wording/ holds model-written queries, and a line of model-labelled tags for each picture that they search.
"""

import sys
from functools import cache

import numpy as np
from harness import SETS
from labelled import WORDING, embedder, has_tags, tags

from square.datasets import Part
from square.item import Item
from square.pictures.images import load
from square.pipeline import FuseStage, Outcome, SearchStage, run_stages
from square.query import Query
from square.runs.collection import PartCollection
from square.sqaf.default import Default
from square.sqaf.evidence import Fusion
from square.sqaf.linear import Sum
from square.system.files import read_jsonl

# A query with a reference is asked of the first so many pictures that have its tags.
REFERENCES = 10
HEELS = {"low": 1, "high": 2}


def item(name: str, file: str) -> Item:
    return Item(file, SETS / name / "images" / file)


@cache
def collection(name: str) -> PartCollection:
    part = Part(name, [item(name, file) for file in tags(name)], [])
    return PartCollection(part, embedder())


def searches(row: dict, fusion: Fusion) -> list[tuple[str | None, list[str]]]:
    """Each reference, and its top 10."""
    name, avoid = row["set"], row.get("avoid", "")
    references: list = [None]
    if "reference" in row:
        references = has_tags(name, row["reference"])[:REFERENCES]
    # The vector sum has no `avoid`.
    text, avoid = (f"no {avoid}", "") if avoid and isinstance(fusion, Sum) else (row.get("text", ""), avoid)
    queries = [
        Query("q", (item(name, file),) if file else (), text, exclude=frozenset([file or ""])).avoiding(avoid)
        for file in references
    ]
    stages = [FuseStage(collection(name), fusion), SearchStage(collection(name), 10)]
    outcomes = run_stages(map(Outcome, queries), stages)
    return [(file, outcome.order) for file, outcome in zip(references, outcomes, strict=True)]


def result_tags(row: dict, fusion: Fusion) -> list[set[str]]:
    return [tags(row["set"])[file] for _, top in searches(row, fusion) for file in top]


def shows_rejected(row: dict, fusion: Fusion) -> float:
    return 100 * float(np.mean([not has.isdisjoint(row["rejected"]) for has in result_tags(row, fusion)]))


def shows_wanted(row: dict, fusion: Fusion) -> float:
    return 100 * float(np.mean([has.issuperset(row["wanted"]) for has in result_tags(row, fusion)]))


@cache
def measured(name: str, file: str, measure: str) -> float:
    has = tags(name)[file]
    if measure == "heel":
        return max(HEELS.get(tag, 0) for tag in has)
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
    negations = [row for _, row in read_jsonl(WORDING / "negations.jsonl")]
    comparatives = [row for _, row in read_jsonl(WORDING / "comparatives.jsonl")]
    alone = [row for row in negations if "reference" not in row]
    composed = [row for row in negations if "reference" in row]
    measures = (
        ("Shows what was rejected, text alone", alone, shows_rejected),
        ("Shows what was wanted, text alone", alone, shows_wanted),
        ("Shows what was rejected, with a reference", composed, shows_rejected),
        ("Shows what was wanted, with a reference", composed, shows_wanted),
        ("Differs from the reference as a comparative asked", comparatives, comparative),
    )
    lines = ["| Share of the top 10 that | Vector sum | Default |", "|---|---:|---:|"]
    for label, rows, measure in measures:
        baseline, ours = ([measure(row, ranker) for row in rows] for ranker in (Sum(), fusion))
        lines.append(f"| {label} | {np.mean(baseline):.0f}% | {np.mean(ours):.0f}% |")
        if each:
            for row, share in zip(rows, ours, strict=True):
                lines.append(f"| - {row.get('text') or 'avoid ' + row['avoid']} | | {share:.0f}% |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table("--each" in sys.argv))
