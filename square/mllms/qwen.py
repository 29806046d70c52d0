"""Qwen2.5-VL and Qwen3-VL."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from qwen_vl_utils import fetch_image
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from square.mllms.base import Answer, Request
from square.mllms.local_runner import Runner, chat
from square.system.hub import Checkpoint

# A grid of 1,536 px a side keeps every pixel, at about 3,000 tokens. The library's default allows 16,384.
MAX_PIXELS = 1536 * 1536
# Padded tokens in one batch. A batch that does not fit in memory is halved.
BATCH_TOKENS = 16_384
CPU_BATCH_TOKENS = 4096


@dataclass(frozen=True)
class Prompt:
    request: Request
    # The processor's outputs: those with a value for each token, and those that describe the images.
    tokens: dict[str, Any]
    images: dict[str, Any]

    def __len__(self) -> int:
        return len(self.tokens["input_ids"])


class Qwen(Runner):
    def __init__(self, checkpoint: Checkpoint, dtype: str, folder: Path) -> None:
        super().__init__(checkpoint, dtype, folder)
        # Checkpoints ask for sampling and a repetition penalty, which would skew a list of numbers.
        self.model.generation_config = GenerationConfig(
            do_sample=False, eos_token_id=sorted(self.ends), pad_token_id=self.tokenizer.pad_token_id
        )

    def prepare(self, request: Request) -> Prompt:
        inputs = self.processor.apply_chat_template(
            chat([part if isinstance(part, str) else self._resized(part) for part in request.parts]),
            add_generation_prompt=True,
            sanitize_control_tokens=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"do_resize": False},
        )
        prefill = self.plain_ids(request.prefill)
        ends = {
            "input_ids": prefill,
            "attention_mask": [1] * len(prefill),
            "mm_token_type_ids": [0] * len(prefill),
        }
        tokens = {name: torch.tensor(inputs.pop(name)[0].tolist() + end) for name, end in ends.items()}
        prompt = Prompt(request, tokens, dict(inputs))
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
        output = self.model.generate(**inputs, max_new_tokens=max(one.request.max_tokens for one in batch))
        new = output[:, inputs["input_ids"].shape[1] :].tolist()
        return [self.written(one.request, len(one), ids) for one, ids in zip(batch, new, strict=True)]

    def score(self, batch: list[Prompt]) -> list[Answer]:
        # The model remembers its last batch's image offsets, and would apply them to a batch without images.
        self.model.model.rope_deltas = None
        states = self.model.model(**self._collate(batch), use_cache=False).last_hidden_state
        return self.log_odds(states[:, -1], [len(one) for one in batch])

    def _resized(self, image: Image) -> Image:
        patch = self.model.config.vision_config.patch_size
        # The library refuses a strip 200 times as long as it is wide.
        image = image.resize([max(side, max(image.size) // 100) for side in image.size])
        return fetch_image({"image": image, "max_pixels": MAX_PIXELS}, image_patch_size=patch)

    def _collate(self, batch: list[Prompt]) -> dict[str, Any]:
        inputs = {
            name: pad_sequence(
                [one.tokens[name] for one in batch],
                batch_first=True,
                padding_value=self.tokenizer.pad_token_id if name == "input_ids" else 0,
                padding_side="left",
            )
            for name in batch[0].tokens
        }
        for name in {name for one in batch for name in one.images}:
            inputs[name] = torch.cat([one.images[name] for one in batch if name in one.images])
        return {name: value.to(self.model.device) for name, value in inputs.items()}
