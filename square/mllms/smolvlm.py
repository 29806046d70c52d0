"""SmolVLM. To spare a CPU, it caches each picture's tokens and computes a shared prompt prefix once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from more_itertools import ilen, longest_common_prefix

from square.mllms.base import Answer, Operation, Request
from square.mllms.local_runner import Runner, checked_logits, user_turn
from square.mllms.smolvlm_tree import PromptTree
from square.mllms.smolvlm_vision import ImageTokens
from square.system.hub import Checkpoint

# A tree's attention grows with the square of its size, and on a CPU soon outweighs what sharing saves.
# Generating gains more from large batches: each of its steps reads every weight, for one prompt or many.
TREE_TOKENS = {Operation.SCORE: 400, Operation.GENERATE: 1000}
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

    def precompute(self, requests: Sequence[Request]) -> None:
        scored = [request for request in requests if request.operation == Operation.SCORE]
        if images := [image for request in scored for image in request.images]:
            self.images.stored(images, rough=True)

    def prepare(self, request: Request) -> Prompt:
        ids = self.tokenizer.apply_chat_template(
            user_turn(request.parts),
            chat_template=self.processor.chat_template,
            add_generation_prompt=True,
            sanitize_control_tokens=True,
            return_dict=False,
        )
        # The template ends in "Assistant:", and the space after it belongs to the answer's first word.
        if request.prefill:
            ids += self.plain_ids(f" {request.prefill}")
        self.check_length(request, len(ids) + len(request.images) * (self.processor.image_seq_len + 2))
        rough = request.operation == Operation.SCORE
        pictures = [self.images(image, rough) for image in request.images]
        unplaced = iter(pictures)
        names: list[tuple[str, int]] = []
        for token in ids:
            if token == self._image:
                name, rows = next(unplaced)
                inside = [(name, row) for row in range(len(rows))]
                names += [("", self._edge), ("", self._whole), *inside, ("", self._edge)]
            else:
                names.append(("", token))
        embeddings = self._embed([self._image if name else token for name, token in names])
        if pictures:
            places = [place for place, (name, _) in enumerate(names) if name]
            embeddings[places] = torch.cat([rows for _, rows in pictures]).to(embeddings.device)
        return Prompt(request, names, embeddings)

    def batches(self, prepared: Mapping[int, Prompt]) -> Iterator[list[int]]:
        batch: list[int] = []
        size = 0
        # Sorted, so that each prompt follows the one with which it shares most.
        for key in sorted(prepared, key=lambda key: prepared[key].names):
            prompt = prepared[key]
            on_cpu = self.model.device.type == "cpu"
            limit = TREE_TOKENS[prompt.request.operation] if on_cpu else GPU_TREE_TOKENS
            previous = prepared[batch[-1]].names if batch else []
            shared = ilen(longest_common_prefix([prompt.names, previous]))
            new = len(prompt.names) - shared
            if shared >= new:
                limit *= 2  # Another tree would repeat the shared part, so this one may grow further.
            if batch and size + new > limit:
                yield batch
                batch, size, new = [], 0, len(prompt.names)
            batch.append(key)
            size += new
        if batch:
            yield batch

    def generate(self, batch: list[Prompt]) -> list[Answer]:
        tree = self._tree(batch, keep=True)
        new: list[list[int]] = [[] for _ in batch]
        unfinished = list(range(len(batch)))
        while unfinished:
            tokens = checked_logits(self.model.lm_head(tree.states)).argmax(dim=-1).tolist()
            continuing = []
            for row, (index, token) in enumerate(zip(unfinished, tokens, strict=True)):
                new[index].append(token)
                if token not in self.end_tokens and len(new[index]) < batch[index].request.max_tokens:
                    continuing.append(row)
            unfinished = [unfinished[row] for row in continuing]
            if unfinished:
                tree.extend(continuing, self._embed([tokens[row] for row in continuing]))
        return [
            self.decode_answer(prompt.request, len(prompt.names), ids)
            for prompt, ids in zip(batch, new, strict=True)
        ]

    def score(self, batch: list[Prompt]) -> list[Answer]:
        states = self._tree(batch, keep=False).states
        return self.scores_from_states(states, [len(prompt.names) for prompt in batch])

    def _tree(self, batch: list[Prompt], keep: bool) -> PromptTree:
        prompts = [(prompt.names, prompt.embeddings) for prompt in batch]
        return PromptTree(self.model.model.text_model, prompts, keep)

    def _embed(self, ids: list[int]) -> Any:
        return self.model.get_input_embeddings()(torch.tensor(ids, device=self.model.device))
