"""Any vision model that transformers can chat with, through its auto classes and its chat template."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from PIL.Image import Image
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LogitsProcessorList

from square.mllms.base import CUT_OFF, Answer, Request
from square.mllms.local_runner import Runner, checked_logits, user_turn
from square.mllms.reading import THOUGHTS, without_thoughts
from square.system.hub import Checkpoint

# Padded tokens in one batch. A batch that does not fit in memory is halved.
BATCH_TOKENS = 16_384
CPU_BATCH_TOKENS = 4096


@dataclass(frozen=True)
class Prompt:
    request: Request
    # The processor's outputs: those with a value for each token, and those that describe the images.
    tokens: dict[str, Any]
    images: dict[str, Any]
    # The tag with which the chat template has already opened the model's reasoning, if it has.
    opened: str = ""

    def __len__(self) -> int:
        return len(self.tokens["input_ids"])


class General(Runner):
    # A family's options for its processor.
    processing: ClassVar[dict[str, Any]] = {}

    def __init__(self, checkpoint: Checkpoint, dtype: str, folder: Path) -> None:
        super().__init__(checkpoint, dtype, folder)
        pad = self.tokenizer.pad_token_id
        self.pad = min(self.end_tokens) if pad is None else pad
        # Checkpoints ask for sampling and a repetition penalty, which would skew a list of numbers.
        self.model.generation_config = GenerationConfig(
            do_sample=False, eos_token_id=sorted(self.end_tokens), pad_token_id=self.pad
        )
        tokens = [self.tokenizer.eos_token or "</s>", *self.tokenizer.all_special_tokens]
        tokens += [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._control_token = re.compile("|".join(map(re.escape, tokens)))
        template = str(self.processor.chat_template)
        self._has_thinking_switch = "enable_thinking" in template
        self.thinks = self._has_thinking_switch or any(tag in template for tag in THOUGHTS)

    def prepare(self, request: Request) -> Prompt:
        inputs = self._processed(request)
        ids = inputs["input_ids"]
        ending = self.tokenizer.decode(ids[0, -12:]).rstrip()
        opened = next((tag for tag in THOUGHTS if ending.endswith(tag)), "")
        answer_start = self.plain_ids(request.prefill)
        if opened and request.is_brief:
            closing = self.tokenizer.encode(f"\n{THOUGHTS[opened]}\n\n", add_special_tokens=False)
            answer_start, opened = closing + answer_start, ""
        is_switched_off = self._has_thinking_switch and not request.enable_thinking and not opened
        if self.thinks and not request.is_brief and not is_switched_off:
            room = max(0, self.context - ids.shape[1] - request.max_tokens)
            request = replace(request, max_tokens=request.max_tokens + min(request.thinking, room))

        tensors = {name: value for name, value in inputs.items() if torch.is_tensor(value)}
        images = {name: value for name, value in tensors.items() if value.shape != ids.shape}
        # The start of the answer lengthens every per-token input. Those not named here get zeros.
        additions = {"input_ids": answer_start, "attention_mask": [1] * len(answer_start)}
        tokens = {
            name: torch.tensor(value[0].tolist() + additions.get(name, [0] * len(answer_start)))
            for name, value in tensors.items()
            if name not in images
        }
        prompt = Prompt(request, tokens, images, opened)
        self.check_length(request, len(prompt))
        return prompt

    def _processed(self, request: Request) -> Any:
        turn = user_turn([part if isinstance(part, str) else self._resized(part) for part in request.parts])
        # Control tokens in the user's text are spaced out. With transformers' sanitize_control_tokens,
        # Gemma's and InternVL's processors would still find them, and Idefics3's would fail.
        for part in turn[0]["content"]:
            if "text" in part:
                part["text"] = self._control_token.sub(lambda found: " ".join(found[0]), part["text"])
        options = {"enable_thinking": request.enable_thinking and not request.is_brief} if self.thinks else {}
        return self.processor.apply_chat_template(
            turn,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs=dict(self.processing),
            **options,
        )

    def batches(self, prepared: Mapping[int, Prompt]) -> Iterator[list[int]]:
        limit = CPU_BATCH_TOKENS if self.model.device.type == "cpu" else BATCH_TOKENS
        keys = sorted(prepared, key=lambda key: -len(prepared[key]))
        while keys:
            count = max(1, limit // len(prepared[keys[0]]))
            yield keys[:count]
            keys = keys[count:]

    def generate(self, batch: list[Prompt]) -> list[Answer]:
        inputs = self._collate(batch)
        output = self.model.generate(
            **inputs,
            max_new_tokens=max(prompt.request.max_tokens for prompt in batch),
            logits_processor=LogitsProcessorList([lambda ids, logits: checked_logits(logits)]),
        )
        new = output[:, inputs["input_ids"].shape[1] :].tolist()
        return [self.answer_without_reasoning(prompt, ids) for prompt, ids in zip(batch, new, strict=True)]

    def score(self, batch: list[Prompt]) -> list[Answer]:
        # Each family places padded tokens in its own way, and only `generate` knows them all.
        options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
        (logits,) = self.model.generate(**self._collate(batch), **options).logits
        return self.scores_from_logits(
            logits[:, self.yes], logits[:, self.no], [len(prompt) for prompt in batch]
        )

    def answer_without_reasoning(self, prompt: Prompt, new: list[int]) -> Answer:
        """The text after the model's reasoning. Reasoning that never ends counts as cut off."""
        answer = self.decode_answer(prompt.request, len(prompt), new)
        text = prompt.opened + self.tokenizer.decode(new[: answer.output_tokens])
        if not any(opening in text or closing in text for opening, closing in THOUGHTS.items()):
            return answer
        rest = without_thoughts(text)
        if rest is None:
            return replace(answer, text="", error=CUT_OFF)
        # Some markers are special tokens, so those were kept until now.
        ids = self.tokenizer.encode(rest, add_special_tokens=False)
        return replace(answer, text=self.tokenizer.decode(ids, skip_special_tokens=True).strip())

    def _resized(self, image: Image) -> Image:
        return image

    def _collate(self, batch: list[Prompt]) -> dict[str, Any]:
        """Pads and stacks a batch. If its pictures cannot be stacked it fails, and the caller halves it."""
        inputs = {
            name: pad_sequence(
                [prompt.tokens.get(name, torch.zeros(len(prompt), dtype=torch.long)) for prompt in batch],
                batch_first=True,
                padding_value=self.pad if name == "input_ids" else 0,
                padding_side="left",
            )
            for name in {name for prompt in batch for name in prompt.tokens}
        }
        for name in {name for prompt in batch for name in prompt.images}:
            inputs[name] = torch.cat([prompt.images[name] for prompt in batch if name in prompt.images])
        return {
            name: value.to(self.model.device, self.model.dtype if value.is_floating_point() else None)
            for name, value in inputs.items()
        }
