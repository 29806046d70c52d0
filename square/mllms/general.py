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
from square.mllms.local_runner import Runner, chat, checked_logits
from square.system.hub import Checkpoint

# Padded tokens in one batch. A batch that does not fit in memory is halved.
BATCH_TOKENS = 16_384
CPU_BATCH_TOKENS = 4096
# How families open and close their reasoning.
THOUGHTS = {"<think>": "</think>", "[THINK]": "[/THINK]", "<|channel>": "<channel|>"}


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
    processing: ClassVar[dict[str, Any]] = {}

    def __init__(self, checkpoint: Checkpoint, dtype: str, folder: Path) -> None:
        super().__init__(checkpoint, dtype, folder)
        self.pad = min(self.ends) if self.tokenizer.pad_token_id is None else self.tokenizer.pad_token_id
        # Checkpoints ask for sampling and a repetition penalty, which would skew a list of numbers.
        self.model.generation_config = GenerationConfig(
            do_sample=False, eos_token_id=sorted(self.ends), pad_token_id=self.pad
        )
        tokens = [self.tokenizer.eos_token or "</s>", *self.tokenizer.all_special_tokens]
        tokens += [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._placeholder = re.compile("|".join(map(re.escape, tokens)))
        self.thinks = any(tag in str(self.processor.chat_template) for tag in THOUGHTS)

    def prepare(self, request: Request) -> Prompt:
        direct = request.is_brief
        turn = chat([part if isinstance(part, str) else self._resized(part) for part in request.parts])
        # Not transformers' sanitize_control_tokens: Gemma's and InternVL's processors still find their
        # placeholders in such text, and Idefics3's fails on it.
        for part in turn[0]["content"]:
            if "text" in part:
                part["text"] = self._placeholder.sub(lambda found: " ".join(found[0]), part["text"])
        inputs = self.processor.apply_chat_template(
            turn,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs=dict(self.processing),
            **({"enable_thinking": False} if direct and self.thinks else {}),
        )
        ids = inputs["input_ids"]
        ending = self.tokenizer.decode(ids[0, -12:]).rstrip()
        opened = next((tag for tag in THOUGHTS if ending.endswith(tag)), "")
        more = self.plain_ids(request.prefill)
        if opened and direct:
            more, opened = (
                self.tokenizer.encode(f"\n{THOUGHTS[opened]}\n\n", add_special_tokens=False) + more,
                "",
            )
        if self.thinks and not direct:
            request = replace(request, max_tokens=request.max_tokens + self._room(request, ids.shape[1]))
        tensors = {name: value for name, value in inputs.items() if torch.is_tensor(value)}
        tokens = {name: value[0].tolist() for name, value in tensors.items() if value.shape == ids.shape}
        for name, values in tokens.items():
            values += more if name == "input_ids" else [int(name == "attention_mask")] * len(more)
        images = {name: value for name, value in tensors.items() if name not in tokens}
        prompt = Prompt(
            request, {name: torch.tensor(values) for name, values in tokens.items()}, images, opened
        )
        self.check_length(request, len(prompt))
        return prompt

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
            max_new_tokens=max(one.request.max_tokens for one in batch),
            logits_processor=LogitsProcessorList([lambda ids, logits: checked_logits(logits)]),
        )
        new = output[:, inputs["input_ids"].shape[1] :].tolist()
        return [self.concluded(one, ids) for one, ids in zip(batch, new, strict=True)]

    def score(self, batch: list[Prompt]) -> list[Answer]:
        # Each family places padded tokens in its own way, and only `generate` knows them all.
        options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
        (logits,) = self.model.generate(**self._collate(batch), **options).logits
        return self.verdicts(logits[:, self.yes], logits[:, self.no], [len(one) for one in batch])

    def concluded(self, prompt: Prompt, new: list[int]) -> Answer:
        """The answer without the reasoning before it. Reasoning that never ends is no answer."""
        answer = self.written(prompt.request, len(prompt), new)
        text = prompt.opened + self.tokenizer.decode(new[: answer.output_tokens])
        for opening, closing in THOUGHTS.items():
            if closing in text:
                rest = self.tokenizer.encode(text.rpartition(closing)[2], add_special_tokens=False)
                return replace(answer, text=self.tokenizer.decode(rest, skip_special_tokens=True).strip())
            if opening in text:
                return replace(answer, text="", error=CUT_OFF)
        return answer

    def _room(self, request: Request, tokens: int) -> int:
        return max(0, min(request.thinking, self.context - tokens - request.max_tokens))

    def _resized(self, image: Image) -> Image:
        return image

    def _collate(self, batch: list[Prompt]) -> dict[str, Any]:
        """Pictures that cannot be stacked fail here, and the batch is halved until they are apart."""
        inputs = {
            name: pad_sequence(
                [one.tokens.get(name, torch.zeros(len(one), dtype=torch.long)) for one in batch],
                batch_first=True,
                padding_value=self.pad if name == "input_ids" else 0,
                padding_side="left",
            )
            for name in {name for one in batch for name in one.tokens}
        }
        for name in {name for one in batch for name in one.images}:
            inputs[name] = torch.cat([one.images[name] for one in batch if name in one.images])
        return {
            name: value.to(self.model.device, self.model.dtype if value.is_floating_point() else None)
            for name, value in inputs.items()
        }
