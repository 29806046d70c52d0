"""Many prompts as one sequence, in which whatever they start with in common is computed once."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from transformers import DynamicCache


class PromptTree:
    """Each token sees only its own prompt's earlier tokens, at their own positions. So the result is
    that of running each prompt alone, with no padding and no work done twice."""

    def __init__(self, decoder: Any, prompts: Sequence[tuple[Sequence[Hashable], Any]], keep: bool) -> None:
        """A prompt is a name for each token, and their embeddings. With `keep`, `extend` can follow."""
        self._decoder = decoder
        self._cache = DynamicCache() if keep else None
        # Each distinct token is a node, and is found by its parent node and its name.
        nodes: dict[tuple[int, Hashable], int] = {}
        positions: list[int] = []
        paths, rows = [], []
        for names, embeddings in prompts:
            known, path = len(nodes), [-1]
            for name in names:
                path.append(nodes.setdefault((path[-1], name), len(nodes)))
            added = len(nodes) - known
            shared = len(names) - added
            rows.append(embeddings[shared:])
            positions += range(shared, len(names))
            paths.append(torch.tensor(path[1:]))
        visible = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
        for indices in paths:
            visible[indices[:, None], indices] = True
        # A parent always comes before its children.
        visible = visible.tril().to(decoder.device)
        last = [int(indices[-1]) for indices in paths]
        self._visible = visible[last]
        # The last hidden state of each prompt.
        self.states = self._run(torch.cat(rows), torch.tensor(positions), visible)[last]

    def extend(self, going: list[int], embeddings: Any) -> None:
        """Adds one token to each prompt in `going`, which are rows of `states`, and drops the others."""
        visible = self._visible[going]
        own = torch.eye(len(going), dtype=torch.bool, device=visible.device)
        self._visible = torch.cat([visible, own], dim=1)
        self.states = self._run(embeddings, visible.sum(dim=1), self._visible)

    def _run(self, embeddings: Any, positions: Any, visible: Any) -> Any:
        mask = embeddings.new_zeros(visible.shape).masked_fill(~visible, torch.finfo(embeddings.dtype).min)
        return self._decoder(
            inputs_embeds=embeddings[None],
            attention_mask=mask[None, None],
            position_ids=positions[None].to(embeddings.device),
            cache=self._cache,
            use_cache=self._cache is not None,
        ).last_hidden_state[0]
