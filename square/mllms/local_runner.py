"""What every family of local MLLM shares: loading, the chat turn, and reading answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForImageTextToText, AutoProcessor

from square.errors import SquareError, first_line
from square.mllms.base import CUT_OFF, Answer, Request
from square.system.devices import best_device
from square.system.files import encodable
from square.system.hub import Checkpoint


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
            # Converting weights while placing them on an Apple GPU is reported to crash.
            first = "cpu" if best_device() == "mps" else best_device()
            model = checkpoint.load(
                AutoModelForImageTextToText, dtype=getattr(torch, dtype), device_map=first
            )
            self.model = (model if first == best_device() else model.to(best_device())).eval()
        except (RuntimeError, MemoryError) as error:
            raise SquareError(
                f"cannot load model {checkpoint.name} ({first_line(error)}); "
                "free some memory, or choose a smaller model with --mllm"
            ) from None
        except SafetensorError as error:
            raise SquareError(
                f"cannot load model {checkpoint.name}: its weights are damaged ({error}); download them again"
            ) from None
        ends = self.model.generation_config.eos_token_id
        self.ends = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self.context = getattr(self.model.config.get_text_config(), "max_position_embeddings", 32_768)
        self.yes, self.no = (self._spellings(word) for word in ("yes", "no"))

    def foresee(self, requests: Sequence[Request]) -> None:  # noqa: B027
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
        return self.tokenizer.encode(encodable(text), add_special_tokens=False, split_special_tokens=True)

    def check_length(self, request: Request, tokens: int) -> None:
        needed = tokens + (request.max_tokens if request.operation == "generate" else 0)
        if needed > self.context:
            raise ValueError(f"the request needs {needed:,} tokens, and the model takes {self.context:,}")

    def written(self, request: Request, input_tokens: int, new: Sequence[int]) -> Answer:
        """The answer that these new tokens spell, up to the request's limit or the end of the turn."""
        new = new[: request.max_tokens]
        end = next((index for index, token in enumerate(new) if token in self.ends), len(new))
        text = request.prefill + self.tokenizer.decode(new[:end], skip_special_tokens=True)
        error = CUT_OFF if request.usable and end == len(new) else None
        return Answer(text.strip(), 0.0, error, input_tokens, min(end + 1, len(new)))

    def log_odds(self, states: Any, input_tokens: Sequence[int]) -> list[Answer]:
        """Yes against no, from each request's last hidden state and just those rows of the output layer."""
        weight = self.model.get_output_embeddings().weight
        yes, no = (states.float() @ weight[ids].float().T for ids in (self.yes, self.no))
        return self.verdicts(yes, no, input_tokens)

    def verdicts(self, yes: Any, no: Any, input_tokens: Sequence[int]) -> list[Answer]:
        """From the logits of each spelling of the two words."""
        yes, no = yes.float().logsumexp(-1), no.float().logsumexp(-1)
        return [
            Answer(score=score, input_tokens=count)
            if math.isfinite(score)
            else Answer(error="the model's arithmetic overflowed")
            for score, count in zip((yes - no).tolist(), input_tokens, strict=True)
        ]

    def _spellings(self, word: str) -> list[int]:
        forms = [self.plain_ids(space + form) for space in ("", " ") for form in (word, word.title())]
        return sorted({ids[0] for ids in forms if len(ids) == 1})


def checked_logits(logits: Any) -> Any:
    """Half precision can overflow, and the largest of such numbers would still spell an answer."""
    if logits.isnan().any() or logits.isposinf().any():
        raise ValueError("the model's arithmetic overflowed")
    return logits


def chat(parts: Sequence[Any]) -> list[dict[str, Any]]:
    """One user turn. Neighbouring texts are joined first, or each could spell half of a control token."""
    content: list[dict[str, Any]] = []
    for part in parts:
        if not isinstance(part, str):
            content.append({"type": "image", "image": part})
        elif content and content[-1]["type"] == "text":
            content[-1]["text"] += encodable(part)
        else:
            content.append({"type": "text", "text": encodable(part)})
    return [{"role": "user", "content": content}]
