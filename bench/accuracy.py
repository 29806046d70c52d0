"""Prints the first-pass tables of docs/accuracy.md: python bench/accuracy.py [--encoder MODEL] [--small]"""

from typing import Annotated

import numpy as np
import typer
from labelled import CACHE, FREE_FORM, TEMPLATED, LabelledSet

from square import defaults, pipeline
from square.evaluation import paired_interval
from square.mllms import load_mllm
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.query import Caption
from square.sqaf.captioning import Captioner
from square.sqaf.default import Default
from square.sqaf.linear import Sqaf, Sum

FEW = 60
# Each idea, with the setting that turns it off.
IDEAS = {
    "reading the text's wording": {"parse": False},
    "telling descriptions from tests": {"description": Default.text},
    "whitening": {"whiten": 0, "whiten_person": 0},
    "centring texts": {"centre": 0},
    "words for the subject": {"subject": 0},
    "words for what is kept": {"kept": 0},
    "the penalty for what is rejected": {"unwanted": 0},
    "comparisons": {"compare": 0, "direction": 0},
}


def heading(*columns: str) -> str:
    return f"\n| {' | '.join(columns)} |\n|---{'|---:' * (len(columns) - 1)}|"


def compared(label: str, ours: np.ndarray, baseline: np.ndarray) -> str:
    gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*paired_interval(ours, baseline))
    return f"| {label} | {baseline.mean():.1f} | **{ours.mean():.1f}** | {gain} |"


def small_model(names: list[str], encoder: str) -> None:
    client = Client(load_mllm(defaults.SMALL_MLLM, CACHE), CACHE)
    print(heading(f"First {FEW} queries", "No MLLM", "SmolVLM-500M's captions", "Gain (95% interval)"))
    pairs = []
    for name in names:
        one = LabelledSet(name, encoder, FEW)
        written = zip(
            one.queries, pipeline.caption(one.queries, Captioner(Prompts(), "describe"), client), strict=True
        )
        one.captions = {query.id: caption for query, caption in written if isinstance(caption, Caption)}
        pairs.append((one.precisions(Default(), True), one.precisions(Default())))
        print(compared(f"`{name}`", *pairs[-1]), flush=True)
    print(compared("Mean", *map(np.concatenate, zip(*pairs, strict=True))))


def main(
    encoder: str = defaults.ENCODER,
    templated: Annotated[bool, typer.Option(help="Also measure the templated sets.")] = True,
    captions: Annotated[bool, typer.Option(help="Also measure with the sets' captions.")] = True,
    ideas: Annotated[bool, typer.Option(help="Also turn each idea off in turn.")] = False,
    small: Annotated[list[str] | None, typer.Option(help="Measure SmolVLM's captions on this set.")] = None,
) -> None:
    if small:
        return small_model(small, encoder)
    sets = [LabelledSet(name, encoder) for name in (*FREE_FORM, *(TEMPLATED if templated else ()))]
    print(heading("No MLLM", "Vector sum", "Default", "Gain (95% interval)"))
    for one in sets:
        print(compared(f"`{one.name}`", one.precisions(Default()), one.precisions(Sum())), flush=True)
    if captions:
        print(heading("With the sets' captions", "SQAF", "Default", "Gain (95% interval)"))
        for one in (one for one in sets if one.captions):
            print(compared(f"`{one.name}`", one.precisions(Default(), True), one.precisions(Sqaf(), True)))
    if ideas:
        print(heading("Change without", *(one.name for one in sets)))
        for idea, off in IDEAS.items():
            changes = [
                one.precisions(Default(**off)).mean() - one.precisions(Default()).mean() for one in sets
            ]
            print(f"| {idea} | {' | '.join(f'{change:+z.1f}' for change in changes)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
