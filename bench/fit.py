"""Moves each weight of the default fusion down and up, and scores the even queries: python bench/fit.py

A weight is well chosen where neither move gains much. The odd queries are left for bench/accuracy.py.
"""

from dataclasses import asdict, replace
from statistics import fmean

import rewordings
from labelled import FREE_FORM, TEMPLATED, LabelledSet

from square import defaults
from square.sqaf.default import Default

FACTORS = (2 / 3, 3 / 2)
CAPTION_WEIGHTS = ("caption", "long_caption", "change", "caption_image")
# No set here has a small model's captions.
NOT_FITTED = ("small_caption", "parse")
# The free-form sets decide, and the others guard.
GUARD = 0.25


def merit(fusion: Default, sets: list[LabelledSet], captioned: bool) -> float:
    sets = [labelled for labelled in sets if labelled.captions or not captioned]
    scores = [labelled.precisions(fusion, captioned, only_even=True).mean() for labelled in sets]
    return fmean(scores, [1 if labelled.name in FREE_FORM else GUARD for labelled in sets])


def main() -> None:
    named = {name: LabelledSet(name) for name in (*FREE_FORM, *TEMPLATED)}
    sets = [*named.values(), rewordings.reworded(named["clothing"]), rewordings.style_set(defaults.ENCODER)]
    usual = {captioned: merit(Default(), sets, captioned) for captioned in (False, True)}
    print("| Weight | Value | Change at two thirds of it | At one and a half times |\n|---|---:|---:|---:|")
    for name, value in asdict(Default()).items():
        if name not in NOT_FITTED:
            captioned = name in CAPTION_WEIGHTS
            rivals = [replace(Default(), **{name: factor * value}) for factor in FACTORS]
            changes = [f"{merit(rival, sets, captioned) - usual[captioned]:+z.1f}" for rival in rivals]
            print(f"| `{name}` | {value:g} | {' | '.join(changes)} |", flush=True)


if __name__ == "__main__":
    main()
