"""An English text as words and phrases, from which the edit parser cuts what it has read."""

import re
from collections.abc import Container
from itertools import groupby

from square.sqaf import english

# A quotation is one word, since it is printed on something: "no entry" rejects nothing.
_WORD = re.compile(r""""[^"]*"|(?<!\w)'[^']*'(?!\w)|\w[\w'/-]*|\S""")
_LONGEST_CUE = 5
_ENDS_A_PHRASE = (
    english.NEGATIONS
    | english.DENIALS
    | english.REPLACEMENTS
    | english.NOBODY
    | english.LESS
    | english.FILLERS
) | {"or", "than"}
# What a cut may leave dangling at the start and at the end of a piece.
_LEADING = {"and", "but", "with", "from", "is", "are", "has", "have", "shows", "also", "there", "it", "this"}
_TRAILING = english.LINKS | english.VERBS | {"with", "there", "they", "that", "i", "the", "a", "of"}


class Sentence:
    """Positions count words and punctuation marks. One past either end reads as a blank."""

    def __init__(self, text: str) -> None:
        self.text = text.lower().replace("’", "'")
        self.spans = [match.span() for match in _WORD.finditer(self.text)]
        self.words = [self.text[start:end] for start, end in self.spans]
        self.cut: set[int] = set()

    def word(self, position: int) -> str:
        return self.words[position] if 0 <= position < len(self.words) else ""

    def between(self, first: int, last: int) -> str:
        return self.text[self.spans[first][0] : self.spans[last - 1][1]] if 0 <= first < last else ""

    def cue(self, start: int, cues: Container[str]) -> tuple[str, int]:
        """The longest of these cues that starts here, or a blank, and where it ends."""
        if re.match(r"non-\w", self.word(start)) and "non-" in cues:
            return "non-", start + 1
        for end in range(min(start + _LONGEST_CUE, len(self.words)), start, -1):
            if (phrase := " ".join(self.words[start:end])) in cues:
                return phrase, end
        return "", start

    def is_content(self, position: int) -> bool:
        word = self.word(position)
        if _is_mark(word) or word in english.FUNCTION_WORDS:
            return False
        return not self.cue(position, _ENDS_A_PHRASE)[0]

    def opens_clause(self, position: int) -> bool:
        return _is_mark(self.word(position - 1)) or self.word(position - 1) in english.LINKS | {"please"}

    def content_start(self, position: int) -> int:
        """Skips "be on the" in "should not be on the grass"."""
        while self.word(position) in english.EMPTY - english.LINKS - {"background"}:
            position += 1
        return position

    def phrase_end(self, position: int) -> int:
        """A phrase ends at punctuation, a cue or a function word, except within "black and white"."""
        while self.is_content(position) or self.words[position - 1 : position + 2] == [
            "black",
            "and",
            "white",
        ]:
            position += 1
        return position

    def clause_end(self, position: int) -> int:
        while self.is_content(position) or self.word(position) in english.PREPOSITIONS:
            position += 1
        return position

    def find(self, start: int, words: Container[str]) -> int | None:
        """The first of these words in the clause that goes on from here."""
        clause = range(start, self.clause_end(start + 1))
        return next((position for position in clause if self.word(position) in words), None)

    def drop(self, start: int, end: int) -> int:
        self.cut.update(range(start, end))
        return end

    def remainder(self) -> str:
        """What the cuts left, without the connectives that they left dangling."""
        pieces = []
        for is_cut, group in groupby(range(len(self.words)), self.cut.__contains__):
            positions = list(group)
            first, last = positions[0], positions[-1] + 1
            while first < last and (_is_mark(self.words[first]) or self.words[first] in _LEADING):
                first += 1
            while first < last and self._dangles(last - 1):
                last -= 1
            if not is_cut and not english.EMPTY.issuperset(self.words[first:last]):
                pieces.append(self.between(first, last))
        return ", ".join(dict.fromkeys(pieces))

    def _dangles(self, position: int) -> bool:
        word = self.words[position]
        if word == "it":
            return self.opens_clause(position)
        return _is_mark(word) or word in _TRAILING


def _is_mark(word: str) -> bool:
    return len(word) < 2 and not word.isalnum()
