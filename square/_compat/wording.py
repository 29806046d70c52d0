"""What the default fusion once used to count a text's words."""

import re

from square.sqaf import english
from square.sqaf.edits import Edit

DESCRIPTION_WORDS = 5
PORTUGUESE = frozenset({"um", "uma", "com", "em", "da", "de", "mas", "ele", "ela", "mesmo", "mesma"})


def _compared_share(edit: Edit) -> float:
    """How much of the text is comparison: all of "a thinner sole", and little of a long description."""
    phrases = [comparison.of for comparison in edit.comparisons]
    phrases += [f"{end} {comparatives}" for ends in english.SCALES for end, comparatives in ends]
    compared = {*" ".join(phrases).split(), "more", "bit"}
    others = set(re.findall(r"[\w'-]+", edit.wanted.lower())) - compared - english.EMPTY
    return 1 / (1 + len(others)) ** 2


compared_share = property(_compared_share)
