"""Prints the first-pass tables of docs/accuracy.md: python bench/accuracy.py [--encoder MODEL] [--small]"""

from typing import Annotated

import numpy as np
import rewordings
import typer
import wording
from labelled import CACHE, FREE_FORM, TEMPLATED, LabelledSet

from square import defaults
from square.evaluation import paired_interval
from square.mllms import load_mllm
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.pipeline import CaptionStage, Outcome, run_stages
from square.sqaf.captioning import Captioner
from square.sqaf.default import Default
from square.sqaf.evidence import Fusion
from square.sqaf.linear import Sqaf, Sum

FEW = 60
GAIN = "Gain (95% interval)"
# Each idea, with the setting that turns it off.
IDEAS = {
    "the English rules": {"parse": False},
    "a steeper slope for descriptions": {"description": Default.text},
    "whitening": {"whiten": 0, "whiten_person": 0, "whiten_tiles": 0},
    "centring texts": {"centre": 0},
    "a test's nearest words": {"gist": 0},
    "the gallery's matches": {"matches": 0},
    "words for the subject": {"subject": 0},
    "words for what is kept": {"kept": 0},
}
CAPTION_IDEAS = {
    "the direction of the change": {"direction": 0},
    "subtracting the reference's caption": {"change": 0},
    "more weight on the image": {"caption_image": 0},
}


def heading(*columns: str) -> str:
    return f"\n| {' | '.join(columns)} |\n|---{'|---:' * (len(columns) - 1)}|"


def compared(label: str, ours: np.ndarray, baseline: np.ndarray) -> str:
    gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*paired_interval(ours, baseline))
    return f"| {label} | {baseline.mean():.1f} | **{ours.mean():.1f}** | {gain} |"


def first_pass(title: str, sets: list[LabelledSet], name: str, baseline: Fusion, captioned: bool) -> None:
    print(heading(title, f"Odd queries: {name}", "Default", GAIN, f"All queries: {name}", "Default"))
    for labelled in sets:
        ours, theirs = (labelled.precisions(fusion, captioned) for fusion in (Default(), baseline))
        odd = compared(f"`{labelled.name}`", ours[labelled.is_odd], theirs[labelled.is_odd])
        print(f"{odd} {theirs.mean():.1f} | {ours.mean():.1f} |", flush=True)


def by_wording(sets: list[LabelledSet], each: bool) -> None:
    print(heading("All queries", "Wordings", "Mean: vector sum", "Default", "Worst: vector sum", "Default"))
    for labelled in sets:
        groups = labelled.groups
        scores = [labelled.precisions(fusion) for fusion in (Sum(), Default())]
        means = {group: [score[groups == group].mean() for score in scores] for group in groups}
        table = np.array(list(means.values()))
        cells = [f"{value:.1f}" for value in (*table.mean(axis=0), *table.min(axis=0))]
        print(f"| `{labelled.name}` | {len(means)} | {' | '.join(cells)} |", flush=True)
        if each:
            print(
                "\n".join(
                    f"| - {group} | | {old:.1f} | {new:.1f} | | |" for group, (old, new) in means.items()
                )
            )


def borrowing(clothing: LabelledSet) -> None:
    typed = rewordings.typed_colours(clothing).precisions(Default()).mean()
    borrowed = rewordings.borrowed_colours(clothing).precisions(Default()).mean()
    print(heading("A change of colour", "Typed", "Borrowed", "Share"))
    print(f"| `clothing` | {typed:.1f} | {borrowed:.1f} | {borrowed / typed:.0%} |", flush=True)


def without_each(ideas: dict[str, dict], sets: list[LabelledSet], captioned: bool) -> None:
    title = "With captions, change without" if captioned else "Change without"
    print(heading(title, *(labelled.name for labelled in sets)))
    usual = np.array([labelled.precisions(Default(), captioned).mean() for labelled in sets])
    for idea, off in ideas.items():
        changes = [labelled.precisions(Default(**off), captioned).mean() for labelled in sets] - usual
        print(f"| {idea} | {' | '.join(f'{change:+z.1f}' for change in changes)} |", flush=True)


def small_model(names: list[str], encoder: str) -> None:
    client = Client(load_mllm(defaults.SMALL_MLLM, CACHE), CACHE)
    stage = CaptionStage(client, Captioner(Prompts(), "describe"))
    print(heading(f"First {FEW} queries", "No MLLM", "SmolVLM-500M's captions", GAIN))
    pairs = []
    for name in names:
        labelled = LabelledSet(name, encoder, FEW)
        outcomes = run_stages(map(Outcome, labelled.queries), [stage])
        labelled.captions = {outcome.query.id: outcome.caption for outcome in outcomes}
        pairs.append((labelled.precisions(Default(), captioned=True), labelled.precisions(Default())))
        print(compared(f"`{name}`", *pairs[-1]), flush=True)
    print(compared("Mean", *map(np.concatenate, zip(*pairs, strict=True))))


def main(
    encoder: str = defaults.ENCODER,
    only: Annotated[list[str] | None, typer.Option(help="Measure this set, and no other table.")] = None,
    each: Annotated[bool, typer.Option(help="Also print each wording's score.")] = False,
    ideas: Annotated[bool, typer.Option(help="Only turn each idea off in turn.")] = False,
    small: Annotated[list[str] | None, typer.Option(help="Measure SmolVLM's captions on this set.")] = None,
) -> None:
    if small:
        return small_model(small, encoder)
    if only:
        return first_pass(
            "No MLLM", [LabelledSet(name, encoder) for name in only], "vector sum", Sum(), False
        )

    named = {name: LabelledSet(name, encoder) for name in (*FREE_FORM, *TEMPLATED)}
    clothing = named["clothing"]
    wordings = [rewordings.reworded(clothing), rewordings.in_wordings(clothing, "development")]
    changes = [rewordings.style_set(encoder), rewordings.bare_changes(named["scenes"])]
    two_things = [rewordings.garment_named(clothing), rewordings.both_changed(clothing)]
    sets = [*named.values(), *changes, *two_things, *wordings]
    captioned = [labelled for labelled in sets if labelled.captions]
    if ideas:
        without_each(IDEAS, [*named.values(), *changes, wordings[0]], captioned=False)
        return without_each(CAPTION_IDEAS, captioned, captioned=True)
    first_pass("No MLLM", sets, "vector sum", Sum(), captioned=False)
    first_pass("With the sets' captions", captioned, "SQAF", Sqaf(), captioned=True)
    borrowing(clothing)
    if encoder == defaults.ENCODER:
        print(f"\n{wording.table()}")
    by_wording([*wordings, rewordings.in_wordings(clothing, "set_aside")], each)


if __name__ == "__main__":
    typer.run(main)
