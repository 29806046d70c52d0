"""What every family of local MLLM shares: loading, the chat turn, and reading answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from more_itertools import always_iterable
from safetensors import SafetensorError
from transformers import AutoModelForImageTextToText, AutoProcessor

from square.errors import SquareError, first_line
from square.mllms.base import CUT_OFF, Answer, Operation, Request
from square.system.devices import best_device, may_use_several_gpus
from square.system.files import encodable
from square.system.hub import Checkpoint

OVERFLOW = "the model's arithmetic overflowed"


class Runner(ABC):
    def __init__(self, checkpoint: Checkpoint, dtype: str, folder: Path) -> None:
        """`folder` is for whatever the family keeps between runs."""
        self.processor = checkpoint.load(AutoProcessor)
        if not getattr(self.processor, "chat_template", None):
            raise SquareError(
                f"{checkpoint.name} has no chat template for pictures; choose its instruct version"
            )
        self.tokenizer = self.processor.tokenizer
        try:
            self.model = checkpoint.load(
                AutoModelForImageTextToText, dtype=getattr(torch, dtype), device_map=_device_map()
            ).eval()
            if best_device() == "mps":
                self.model.to("mps")
        except (RuntimeError, MemoryError) as error:
            raise SquareError(
                f"cannot load model {checkpoint.name} ({first_line(error)}); "
                "free some memory, or choose a smaller model with --mllm"
            ) from None
        except SafetensorError as error:
            raise SquareError(
                f"cannot load model {checkpoint.name}: its weights are damaged ({error}); download them again"
            ) from None
        ends = always_iterable(self.model.generation_config.eos_token_id)
        self.end_tokens = {self.tokenizer.eos_token_id, *ends} - {None}
        self.context = getattr(self.model.config.get_text_config(), "max_position_embeddings", 32_768)
        self.yes, self.no = self._spellings("yes"), self._spellings("no")

    def precompute(self, requests: Sequence[Request]) -> None:  # noqa: B027
        """Does whatever is quicker for all of these requests together than for each alone."""

    @abstractmethod
    def prepare(self, request: Request) -> Any:
        """One request as model inputs."""

    @abstractmethod
    def batches(self, prepared: Mapping[int, Any]) -> Iterator[list[int]]:
        """The keys, in groups that run well together."""

    @abstractmethod
    def generate(self, batch: list[Any]) -> list[Answer]: ...

    @abstractmethod
    def score(self, batch: list[Any]) -> list[Answer]: ...

    def plain_ids(self, text: str) -> list[int]:
        """The tokens of a text, in which the name of a control token is only text."""
        return self.tokenizer.encode(encodable(text), add_special_tokens=False, split_special_tokens=True)

    def check_length(self, request: Request, tokens: int) -> None:
        needed = tokens + (request.max_tokens if request.operation == Operation.GENERATE else 0)
        if needed > self.context:
            raise ValueError(f"the request needs {needed:,} tokens, and the model takes {self.context:,}")

    def decode_answer(self, request: Request, input_tokens: int, new: Sequence[int]) -> Answer:
        """The answer that these new tokens spell, up to the request's limit or the end of the turn."""
        new = new[: request.max_tokens]
        end = next((index for index, token in enumerate(new) if token in self.end_tokens), len(new))
        text = request.prefill + self.tokenizer.decode(new[:end], skip_special_tokens=True)
        error = CUT_OFF if request.usable and end == len(new) else None
        used = min(end + 1, len(new))
        return Answer(text.strip(), error=error, input_tokens=input_tokens, output_tokens=used)

    def scores_from_states(self, states: Any, input_tokens: Sequence[int]) -> list[Answer]:
        """Scores from each request's last hidden state, using only the output layer's rows for yes and no."""
        weight = self.model.get_output_embeddings().weight
        yes, no = (states.to(weight.device).float() @ weight[ids].float().T for ids in (self.yes, self.no))
        return self.scores_from_logits(yes, no, input_tokens)

    def scores_from_logits(self, yes: Any, no: Any, input_tokens: Sequence[int]) -> list[Answer]:
        """The log-odds of yes against no, from the logits of each spelling of the two words."""
        scores = yes.float().logsumexp(-1) - no.float().logsumexp(-1)
        return [
            Answer(score=score, input_tokens=count) if math.isfinite(score) else Answer(error=OVERFLOW)
            for score, count in zip(scores.tolist(), input_tokens, strict=True)
        ]

    def _spellings(self, word: str) -> list[int]:
        """The single tokens that spell a word, with or without a capital and a leading space."""
        forms = [self.plain_ids(space + form) for space in ("", " ") for form in (word, word.title())]
        return sorted({ids[0] for ids in forms if len(ids) == 1})


def _device_map() -> str:
    # Converting weights while placing them on an Apple GPU is reported to crash, so they are moved later.
    if best_device() == "mps":
        return "cpu"
    return "auto" if may_use_several_gpus() else best_device()


def checked_logits(logits: Any) -> Any:
    """Refuses logits that overflowed in half precision, which would decode to nonsense."""
    if logits.isnan().any() or logits.isposinf().any():
        raise ValueError(OVERFLOW)
    return logits


def user_turn(parts: Sequence[Any]) -> list[dict[str, Any]]:
    """The parts as a chat. Neighbouring texts are joined, or each could spell half of a control token."""
    content: list[dict[str, Any]] = []
    for part in parts:
        if not isinstance(part, str):
            content.append({"type": "image", "image": part})
        elif content and content[-1]["type"] == "text":
            content[-1]["text"] += encodable(part)
        else:
            content.append({"type": "text", "text": encodable(part)})
    return [{"role": "user", "content": content}]
