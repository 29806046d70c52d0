"""SmolVLM, run so that a CPU does nothing twice: see `ImageTokens` and `PromptTree`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

import torch

from square.mllms.base import Answer, Request
from square.mllms.local_runner import Runner, chat, checked_logits
from square.mllms.smolvlm_tree import PromptTree
from square.mllms.smolvlm_vision import ImageTokens
from square.system.hub import Checkpoint

# A tree's attention grows with the square of its size, and on a CPU soon outweighs what sharing saves.
# Writing gains more from company than scoring does: each step reads every weight, for one prompt or many.
TREE_TOKENS = {"score": 400, "generate": 1000}
GPU_TREE_TOKENS = 4096


@dataclass(frozen=True)
class Prompt:
    request: Request
    # A text token is ("", its id), and an image token is (the picture's name, its row).
    names: list[tuple[str, int]]
    embeddings: Any


class SmolVLM(Runner):
    def __init__(self, checkpoint: Checkpoint, dtype: str, folder: Path) -> None:
        super().__init__(checkpoint, dtype, folder)
        self.images = ImageTokens(self.model, self.processor.image_processor, folder, checkpoint)
        self._image, self._edge, self._whole = self.tokenizer.convert_tokens_to_ids(
            ["<image>", "<fake_token_around_image>", "<global-img>"]
        )

    def foresee(self, requests: Sequence[Request]) -> None:
        scored = [part for one in requests if one.operation == "score" for part in one.parts]
        if pictures := [part for part in scored if not isinstance(part, str)]:
            self.images.stored(pictures, rough=True)

    def prepare(self, request: Request) -> Prompt:
        ids = self.tokenizer.apply_chat_template(
            chat(request.parts),
            chat_template=self.processor.chat_template,
            add_generation_prompt=True,
            sanitize_control_tokens=True,
            return_dict=False,
        )
        # The template ends in "Assistant:", and the space after it belongs to the answer's first word.
        ids += self.plain_ids(f" {request.prefill}") if request.prefill else []
        images = [part for part in request.parts if not isinstance(part, str)]
        self.check_length(request, len(ids) + len(images) * (self.processor.image_seq_len + 2))
        pictures = [self.images(image, rough=request.operation == "score") for image in images]
        waiting = iter(pictures)
        names: list[tuple[str, int]] = []
        for token in ids:
            if token == self._image:
                name, rows = next(waiting)
                inside = [(name, row) for row in range(len(rows))]
                names += [("", self._edge), ("", self._whole), *inside, ("", self._edge)]
            else:
                names.append(("", token))
        embeddings = self._embed([self._image if name else token for name, token in names])
        if pictures:
            places = [place for place, (name, _) in enumerate(names) if name]
            embeddings[places] = torch.cat([rows for _, rows in pictures])
        return Prompt(request, names, embeddings)

    def batches(self, prepared: Mapping[int, Prompt]) -> Iterator[list[int]]:
        batch: list[int] = []
        size = 0
        # Sorted, so that each prompt follows the one with which it shares most.
        for key in sorted(prepared, key=lambda key: prepared[key].names):
            prompt = prepared[key]
            on_cpu = self.model.device.type == "cpu"
            limit = TREE_TOKENS[prompt.request.operation] if on_cpu else GPU_TREE_TOKENS
            shared = _shared(prompt.names, prepared[batch[-1]].names) if batch else 0
            new = len(prompt.names) - shared
            # Starting another tree would repeat the shared part, so wait for a prompt that shares little.
            if batch and size + new > limit * (1 if shared < new else 2):
                yield batch
                batch, size, new = [], 0, len(prompt.names)
            batch.append(key)
            size += new
        if batch:
            yield batch

    def generate(self, batch: list[Prompt]) -> list[Answer]:
        tree = self._tree(batch, keep=True)
        new: list[list[int]] = [[] for _ in batch]
        live = list(range(len(batch)))
        while live:
            tokens = checked_logits(self.model.lm_head(tree.states)).argmax(dim=-1).tolist()
            going = []
            for row, (index, token) in enumerate(zip(live, tokens, strict=True)):
                new[index].append(token)
                if token not in self.ends and len(new[index]) < batch[index].request.max_tokens:
                    going.append(row)
            live = [live[row] for row in going]
            if live:
                tree.extend(going, self._embed([tokens[row] for row in going]))
        return [self.written(one.request, len(one.names), ids) for one, ids in zip(batch, new, strict=True)]

    def score(self, batch: list[Prompt]) -> list[Answer]:
        return self.log_odds(self._tree(batch, keep=False).states, [len(one.names) for one in batch])

    def _tree(self, batch: list[Prompt], keep: bool) -> PromptTree:
        return PromptTree(self.model.model.text_model, [(one.names, one.embeddings) for one in batch], keep)

    def _embed(self, ids: list[int]) -> Any:
        return self.model.get_input_embeddings()(torch.tensor(ids, device=self.model.device))


def _shared(one: list[tuple[str, int]], other: list[tuple[str, int]]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))
