"""The token ids that transformers gives, from the small SentencePiece file."""

import re
import string

from square.encoders.fast.siglip import Siglip
from square.errors import SquareError, first_line

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
# Control tokens that SentencePiece would read out of a user's text.
_CONTROLS = re.compile(rb"<mask>|<start_of_turn>|<end_of_turn>")


class Tokenizer:
    def __init__(self, model: Siglip) -> None:
        from sentencepiece import SentencePieceProcessor

        # Texts are lowered, so they cannot spell a token in capitals.
        vocabulary = _CONTROLS.sub(lambda match: match[0].upper(), model.vocabulary.read_bytes())
        try:
            self._pieces = SentencePieceProcessor(model_proto=vocabulary)
        except RuntimeError as error:
            raise SquareError(f"cannot load the tokenizer {model.vocabulary}: {first_line(error)}") from None
        self._gemma = model.tokenizer_class == "GemmaTokenizer"
        self._length = model.text.max_position_embeddings
        self._end = self._pieces.eos_id()
        self._pad = self._pieces.pad_id() if self._gemma else self._end

    def fits(self, text: str) -> bool:
        return len(self._ids(text)) < self._length

    def padded(self, text: str) -> list[int]:
        ids = [*self._ids(text)[: self._length - 1], self._end]
        return ids + [self._pad] * (self._length - len(ids))

    def _ids(self, text: str) -> list[int]:
        text = text.lower()
        if self._gemma:
            # transformers keeps a run of this character apart from the spaces beside it.
            return [i for part in re.split("(▁{2,31})", text) for i in self._pieces.encode(part)]
        # SigLIP 1 drops punctuation. transformers encodes it after a marker, which it then cuts off.
        words = " ".join(("▁" + text.replace("▁", " ")).translate(_NO_PUNCTUATION).split())
        return list(self._pieces.encode("<unk>" + words)[len(self._pieces.encode("<unk>")) :])
