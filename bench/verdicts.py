"""How far the encoder's verdict on results can be trusted: python bench/verdicts.py

Its constants were chosen on the even kinds of `things` and the even queries of the other sets. This reports
the odd ones, beside the released rule. The wordings and their translations are model-written.
"""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from harness import REPO, SETS
from labelled import LabelledSet

from square._compat import verdicts as released
from square.data import Vectors
from square.gallery.scoring import Sample
from square.item import Item
from square.query import Query
from square.sqaf.default import Default
from square.sqaf.evidence import Evidence
from square.sqaf.fitting import verdicts
from square.system.files import read_jsonl

TOP = 10
# Each field is a column of wording/kinds.tsv.
WORDINGS = {
    "The set's own wording": ["a photo with a {en} in it"],
    "The bare name": ["{en}", "a {en}"],
    "Chatty": [
        "show me pictures of a {en} please",
        "hi, I'm looking for that shot where you can see the {en}",
    ],
    "Five other languages": ["{es}", "ich suche ein Foto mit {de}", "{fr}", "{ru}", "有{zh}的照片"],
}
# For the captions of each set, a set that holds nothing like them.
UNRELATED = {"shoes": "grocery", "scenes": "shoes", "clothing": "grocery", "grocery": "scenes"}

Rule = Callable[[Evidence, Vectors, tuple[float, float]], Sequence[bool | None]]
load = cache(LabelledSet)


@dataclass(frozen=True)
class Search:
    """A query in a set, from which some pictures may have been removed."""

    set_name: str
    query: Query
    targets: Sequence[str] = ()
    removed: Sequence[str] = ()

    def judged(self, rules: Sequence[Rule]) -> list[dict[str, bool | None]]:
        """Each rule's verdict on each of the top results."""
        gallery, embedder = load(self.set_name).gallery, load(self.set_name).embedder
        positions = np.flatnonzero(~np.isin(gallery.ids, self.removed))
        vectors = gallery.vectors(positions)
        sample = Sample(vectors) if self.removed else gallery.sample
        references = [item.id for item in self.query.references]
        images = gallery.vectors(np.flatnonzero(np.isin(gallery.ids, references)))
        evidence = Evidence(self.query, self.query.caption, images, sample, embedder.texts)
        scorer = Default()(evidence)
        order = np.argsort(-scorer.combine(scorer.probes @ vectors.T))
        names = gallery.names(positions)
        top = [place for place in order if names[place] not in references][:TOP]
        found = (rule(evidence, vectors[top], embedder.calibration) for rule in rules)
        return [{names[place]: fits for place, fits in zip(top, each, strict=True)} for each in found]


def released_verdicts(evidence: Evidence, vectors: Vectors, calibration: tuple[float, float]):
    standard = released.standard(evidence.query, evidence.written)
    if standard is None:
        return [None] * len(vectors)
    text, bar = standard
    return released.fitting(vectors @ evidence.embed([text])[0], calibration, bar)


def rates(searches: Sequence[Search]) -> dict[str, str]:
    """Each measure as a table's cell: today's rule, and the released one in brackets."""
    events = {"judged": ([], []), "nothing fits": ([], []), "rejected": ([], [])}
    for search in searches:
        for rule, fits in enumerate(search.judged([verdicts, released_verdicts])):
            given = [verdict for verdict in fits.values() if verdict is not None]
            events["judged"][rule].append(bool(given))
            events["nothing fits"][rule].append(bool(given) and not any(given))
            events["rejected"][rule].extend(fits[name] is False for name in search.targets if name in fits)
    return {name: f"{np.mean(now):.0%} ({np.mean(then):.0%})" for name, (now, then) in events.items() if now}


def things() -> None:
    print("| `things` | Searches | Told wrongly | Told rightly | Right results rejected |")
    print("|---|---:|---:|---:|---:|")
    targets = {row.get("text"): row["targets"] for _, row in read_jsonl(SETS / "things" / "queries.jsonl")}
    with (REPO / "bench" / "wording" / "kinds.tsv").open(encoding="utf-8") as file:
        kinds = list(csv.DictReader(file, delimiter="\t"))[1::2]
    for label, wordings in WORDINGS.items():
        searches = [
            Search("things text", Query("q", text=wording.format(**kind)), targets[own_wording(kind)])
            for wording in wordings
            for kind in kinds
        ]
        present = rates(searches)
        absent = rates([replace(search, removed=search.targets) for search in searches])
        cells = [str(len(searches)), present["nothing fits"], absent["nothing fits"], present["rejected"]]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def own_wording(kind: dict[str, str]) -> str:
    return WORDINGS["The set's own wording"][0].format(**kind)


def odd_queries(set_name: str, file: str = "queries.jsonl", captioned: bool = False) -> Iterator[Search]:
    for _, row in list(read_jsonl(SETS / set_name / file))[1::2]:
        references = (Item(row["reference"], Path(row["reference"])),) if "reference" in row else ()
        caption = load(set_name).captions[row["id"]] if captioned else None
        query = Query(row["id"], references, row["text"], row.get("task", "general"), caption=caption)
        yield Search(set_name, query, row["targets"])


def other_sets() -> None:
    print("\n| Set | Judged | Told wrongly | Right results rejected | Told rightly, in an unrelated set |")
    print("|---|---:|---:|---:|---:|")

    def row(label: str, searches: Iterator[Search], unrelated: str = "") -> None:
        present = rates(list(searches))
        cells = [present["judged"], present["nothing fits"], present["rejected"], unrelated]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)

    for name in (*UNRELATED, "walkers"):
        row(f"`{name}`", odd_queries(name))
    row("`clothing`, reworded", odd_queries("clothing", "reworded.jsonl"))
    for name, other in UNRELATED.items():
        captions = [search.query.caption.caption for search in odd_queries(name, captioned=True)]
        absent = rates([Search(other, Query("q", text=caption)) for caption in captions])
        row(f"`{name}`, with captions", odd_queries(name, captioned=True), absent["nothing fits"])


def main() -> None:
    things()
    other_sets()


if __name__ == "__main__":
    main()
