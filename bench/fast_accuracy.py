"""How far int8 strays from fp32 on the labelled sets: python bench/fast_accuracy.py [ENCODER [SET...]]"""

import sys

import numpy as np
from labelled import FREE_FORM, LabelledSet

from square import defaults
from square.sqaf.default import Default
from square.sqaf.linear import Sum


def main(encoder: str = defaults.ENCODER, *names: str) -> None:
    print("| Set | Image cosine, mean / min | Text cosine, mean / min | Vector sum | Default |")
    print("|---|---|---|---|---|")
    for name in names or FREE_FORM:
        both = [LabelledSet(name, encoder, precision=precision) for precision in ("fp32", "int8")]
        images = [one.gallery.vectors() for one in both]
        texts = [np.stack([evidence.text for evidence in one.evidence]) for one in both]
        cosines = [(exact * fast).sum(axis=1) for exact, fast in (images, texts)]
        cells = [f"{values.mean():.4f} / {values.min():.4f}" for values in cosines]
        for fusion in (Sum(), Default()):
            cells.append(" → ".join(f"{one.precisions(fusion).mean():.1f}" for one in both))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
