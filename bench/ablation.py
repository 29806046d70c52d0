"""What each idea in the default fusion adds, and how its weights carry over: python bench/ablation.py"""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

from harness import REPO, SETS

from square import defaults, pipeline
from square.data import Caption
from square.datasets import Source, load_dataset
from square.encoders import load_encoder
from square.evaluation.metrics import evaluate
from square.runs.retrieving import part_gallery
from square.sqaf.default import Default
from square.store.embedder import Embedder
from square.system.cache import cache_dir
from square.system.files import read_jsonl

NAMES = ("clothing", "grocery", "recolour")
# Each idea, with the setting that turns it off.
IDEAS = {
    "parsing the edit": {"parse": False},
    "subtracting what is unwanted": {"unwanted": 0},
    "words for what is kept": {"kept": 0},
    "words for the subject": {"subject": 0},
    "words for the text's gist": {"gist": 0},
    "centring texts": {"centre": 0},
    "raising the bar past the reference": {"rise": 0},
}
CAPTION_IDEAS = {"the caption's own term": {"caption": 0}, "the reference's caption": {"change": 0}}
# The values that fitting chooses among. It starts from the first of each, so an idea must earn its place.
CHOICES = {
    "subject": (0, 1.25),
    "kept": (0, 3),
    "centre": (0, 0.7),
    "gist": (0, 0.2),
    "unwanted": (0, 0.5),
    "rise": (0, 0.6),
    "image": (0.8, 0.5, 1.2),
    "bar": (0.5, 0.35, 0.65),
    "text": (0, 0.15),
}
CAPTION_CHOICES = {"caption": (1, 2, 3), "change": (0, 0.5)} | CHOICES


class LabelledSet:
    def __init__(self, folder: Path, embedder: Embedder) -> None:
        self.dataset = load_dataset(Source(str(folder)), embedder.cache)
        self.gallery = part_gallery(self.dataset.parts[0], embedder)
        captions = {
            row["id"]: Caption(row["caption"], row["reference_caption"])
            for _, row in read_jsonl(folder / "captions.jsonl")
        }
        self.evidence = pipeline.gather(
            self.dataset.queries, captions, Default(), embedder, self.gallery.sample
        )
        self.known: dict[tuple[Default, bool], float] = {}

    def score(self, fusion: Default, captioned: bool) -> float:
        if (fusion, captioned) not in self.known:
            scorers = [fusion(one if captioned else replace(one, written=None)) for one in self.evidence]
            rankings = pipeline.retrieve(self.dataset.queries, scorers, self.gallery, 10)
            scores = evaluate(self.dataset, {ranking.id: ranking for ranking in rankings})
            self.known[fusion, captioned] = scores.overall["mAP@10"]
        return self.known[fusion, captioned]


def fit(sets: list[LabelledSet], captioned: bool) -> Default:
    """One pass of coordinate ascent on these sets' mean."""
    choices = CAPTION_CHOICES if captioned else CHOICES
    best = Default(**{name: values[0] for name, values in choices.items()})
    for name, values in choices.items():
        rivals = [replace(best, **{name: value}) for value in values]
        best = max(rivals, key=lambda rival: fmean(one.score(rival, captioned) for one in sets))
    return best


def table(cache: Path) -> str:
    embedder = Embedder(load_encoder(defaults.ENCODER, "exact", cache), cache)
    sets = [LabelledSet(SETS / name, embedder) for name in NAMES]
    lines = [f"| mAP@10 | {' | '.join(NAMES)} | mean | change |", "|---" + "|---:" * 5 + "|"]
    for mode, captioned, ideas in (("No MLLM", False, IDEAS), ("The sets' captions", True, CAPTION_IDEAS)):
        shipped = [one.score(Default(), captioned) for one in sets]
        rows = {f"**{mode}**": shipped}
        for idea, off in ideas.items():
            rows[f"without {idea}"] = [one.score(Default(**off), captioned) for one in sets]
        rows["leave-one-set-out: weights fitted on the other two sets"] = [
            one.score(fit([other for other in sets if other is not one], captioned), captioned)
            for one in sets
        ]
        for label, scores in rows.items():
            cells = " | ".join(f"{score:.1f}" for score in (*scores, fmean(scores)))
            change = "" if scores is shipped else f"{fmean(scores) - fmean(shipped):+.1f}"
            lines.append(f"| {label} | {cells} | {change} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table(cache_dir(REPO / "cache")))
