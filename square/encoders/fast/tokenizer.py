"""The token ids that transformers gives, from the small SentencePiece file."""

import string

from square.encoders.fast.siglip import Siglip
from square.errors import SquareError, first_line

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Tokenizer:
    def __init__(self, model: Siglip) -> None:
        from sentencepiece import SentencePieceProcessor

        try:
            self._pieces = SentencePieceProcessor(model_proto=model.vocabulary.read_bytes())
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
            return list(self._pieces.encode(text))
        # SigLIP 1 drops punctuation. transformers encodes it after a marker, which it then cuts off.
        words = " ".join(("▁" + text.replace("▁", " ")).translate(_NO_PUNCTUATION).split())
        return list(self._pieces.encode("<unk>" + words)[len(self._pieces.encode("<unk>")) :])
