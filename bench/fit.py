"""Fits the default fusion's weights on the even queries of each set, and reports on the others.

python bench/fit.py. It takes about ten minutes on two cores once the sets are embedded.
"""

from dataclasses import replace
from itertools import product
from statistics import fmean

from labelled import FREE_FORM, TEMPLATED, LabelledSet

from square.sqaf.default import Default
from square.sqaf.linear import Sqaf, Sum

# The values that fitting chooses among. It starts from the first of each.
CHOICES = {
    "description": (1.45, 1.0, 2.0),
    "text": (0.15, 0.4),
    "whiten": (0, 0.25, 0.5),
    "whiten_person": (0, 0.75, 1.0),
    "centre": (0, 0.7, 1.0),
    "subject": (0, 1.25),
    "kept": (0, 2, 4),
    "bar": (0.5, 0.35, 0.65),
}
# These depend on each other, so every combination is tried.
CAPTION_CHOICES = {"long_caption": (2.5, 5), "change": (0, 0.15, 0.3), "caption_image": (0, 0.12, 0.24)}
# The free-form sets decide, and the templated ones only guard.
GUARD = 0.25
# A smaller gain is noise, and moves no weight.
LEAST_GAIN = 0.03


def merit(fusion: Default, sets: list[LabelledSet], captioned: bool) -> float:
    scores = [one.precisions(fusion, captioned, "even").mean() for one in sets]
    return fmean(scores, [GUARD if one.name in TEMPLATED else 1 for one in sets])


def fitted(sets: list[LabelledSet]) -> Default:
    """Coordinate ascent. The ideas that start off come first, since the other weights depend on them."""
    best = Default(**{name: values[0] for name, values in CHOICES.items()})
    for name in sorted(CHOICES, key=lambda name: CHOICES[name][0] != 0):
        for rival in [replace(best, **{name: value}) for value in CHOICES[name]]:
            if merit(rival, sets, False) > merit(best, sets, False) + LEAST_GAIN:
                best = rival
    combinations = (
        dict(zip(CAPTION_CHOICES, values, strict=True)) for values in product(*CAPTION_CHOICES.values())
    )
    captioned = [one for one in sets if one.captions]
    return max(
        (replace(best, **one) for one in combinations), key=lambda rival: merit(rival, captioned, True)
    )


def main() -> None:
    sets = [LabelledSet(name) for name in (*FREE_FORM, *TEMPLATED)]

    def row(label: str, fusions: list[Default], captioned: bool, half: str | None) -> None:
        cells = [
            f"{one.precisions(fusion, captioned, half).mean():.1f}" if one.captions or not captioned else ""
            for one, fusion in zip(sets, fusions, strict=True)
        ]
        print(f"| {label}{', with captions' * captioned} | {' | '.join(cells)} |", flush=True)

    whole = fitted(sets)
    print("Fitted:", {name: getattr(whole, name) for name in CHOICES | CAPTION_CHOICES})
    print("These are the shipped weights." if whole == Default() else "The shipped weights differ.")
    print(f"\n| mAP@10 | {' | '.join(one.name for one in sets)} |\n|---{'|---:' * len(sets)}|", flush=True)
    # Both groups of walkers leave together.
    without = [fitted([other for other in sets if other.dataset.name != one.dataset.name]) for one in sets]
    for captioned in (False, True):
        baseline = Sqaf() if captioned else Sum()
        row(f"Odd queries: `{baseline.name}`", [baseline] * len(sets), captioned, "odd")
        row("Odd queries: fitted on the even ones", [whole] * len(sets), captioned, "odd")
        row("All queries: fitted on the other sets", without, captioned, None)


if __name__ == "__main__":
    main()
