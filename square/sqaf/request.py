"""What a query asks for, in words: from an MLLM's lists if it gave them, and else from English rules."""

import re
from dataclasses import dataclass, replace
from typing import Any

from square.query import Caption, Query
from square.sqaf.edits import MAX_UNWANTED, Edit
from square.sqaf.small_model import quotes_reference
from square.sqaf.vocabulary import PEOPLE


@dataclass(frozen=True)
class Request:
    query: Query
    edit: Edit
    # The wanted picture and the reference in words. They are blank where they add nothing to the query.
    caption: str = ""
    reference_caption: str = ""
    # What an MLLM said must stay, such as "red colour".
    kept: tuple[str, ...] = ()
    # What an MLLM said must go. It may list more than the text rejects: whatever the change replaces.
    removed: tuple[str, ...] = ()

    @staticmethod
    def of(query: Query, written: Caption | None, edit: Edit) -> "Request":
        """`edit` is what the rules read in the text."""
        if written is None:
            return Request(query, edit)
        caption, reference_caption = _captions(query, written)
        if not isinstance(written.extra.get("remove"), str | list | tuple):
            return Request(query, edit, caption, reference_caption)
        removed, kept = _phrases(written.extra["remove"]), _phrases(written.extra.get("keep"))
        if edit.unwanted and not removed:
            # The MLLM found nothing to remove, so the rules cut the text by mistake.
            edit = replace(edit, wanted=query.text, unwanted=())
        edit = Edit(edit.wanted, edit.unwanted, comparisons=edit.comparisons, free=edit.free)
        return Request(query, edit, caption, reference_caption, kept, removed)

    @property
    def texts(self) -> list[str]:
        """All that must be encoded, besides the vocabulary."""
        edit = self.edit
        texts = [edit.wanted, *edit.unwanted, *edit.doubtful, *self.query.avoid, *self.kept, *self.removed]
        texts += [self.caption, self.reference_caption]
        texts += [text for comparison in edit.comparisons for text in comparison.texts]
        texts = [text for text in dict.fromkeys(texts) if text.strip()]
        return [*texts, *PEOPLE] if texts and self.query.traits.person else texts


def _captions(query: Query, written: Caption) -> tuple[str, str]:
    said, asked = (set(re.findall(r"\w+", text.lower())) for text in (written.caption, query.text))
    # Weak models repeat the instruction, negations and all, or describe the unchanged reference.
    if said <= asked or written.caption == written.reference_caption:
        return "", ""
    # "But" is for the reader, and only distracts an encoder.
    caption = written.caption.replace(", but ", ", ", 1) if quotes_reference(written) else written.caption
    return caption, written.reference_caption.strip()


def _phrases(value: Any) -> tuple[str, ...]:
    """The texts in a field that a user may have edited."""
    entries = value if isinstance(value, list | tuple) else [value]
    phrases = [entry.strip() for entry in entries if isinstance(entry, str) and entry.strip()]
    return tuple(dict.fromkeys(phrases))[:MAX_UNWANTED]
