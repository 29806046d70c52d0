"""A local MLLM's speed against plain transformers: same weights, pixels and prompts, and no answer cache."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import torch
from harness import SETS, Row, interleave

from square import defaults
from square.ebr.pointwise import pointwise_job
from square.item import Item
from square.mllms.base import Request
from square.mllms.local import LocalMLLM, load_local
from square.mllms.prompts import Prompts
from square.query import Query
from square.sqaf.small_model import describe_job
from square.system.files import read_jsonl

QUERIES = 3
CANDIDATES = 5


def rows(work: Path) -> Iterator[Row]:
    folder = SETS / "clothing"
    queries = [
        Query(row["id"], (Item(row["reference"], folder / "images" / row["reference"]),), row["text"])
        for _, row in read_jsonl(folder / "queries.jsonl")
    ]
    (work / "mllm").mkdir(parents=True)
    mllm = load_local(defaults.SMALL_MLLM, work / "mllm")
    plain = Plain(mllm.runner)
    plain.generate(Request(("Hello",), max_tokens=2))  # Pages the weights in.

    def captions(start: int) -> list[Request]:
        return [one for query in queries[start:][:QUERIES] for one in describe_job(query, Prompts()).requests]

    # One round, because a second would find the references' image tokens on disk.
    requests, expected, found = captions(0), [], []
    seconds = interleave(
        lambda: expected.extend(map(plain.generate, requests)),
        lambda: found.extend(answer.text for answer in mllm.generate(requests)),
        rounds=1,
        warm_up=False,
    )
    same = sum(one == other for one, other in zip(expected, found, strict=True))
    yield Row(
        "Caption one query with SmolVLM-500M, new reference",
        "one `generate` call for each prompt",
        *(total / QUERIES for total in seconds),
        f"{same} of {len(requests)} answers identical",
    )

    candidates = [query.references[0] for query in queries[:CANDIDATES]]

    def questions(query: Query) -> list[Request]:
        return list(pointwise_job(query, None, candidates, [0.0] * CANDIDATES, Prompts()).requests)

    mllm.score(questions(queries[CANDIDATES]))  # The images have now been seen.
    yield unseen(mllm)
    slow, fast = (map(questions, queries[CANDIDATES + 1 :]) for _ in range(2))
    expected, found = [], []
    seconds = interleave(
        lambda: expected.append([plain.score(request) for request in next(slow)]),
        lambda: found.append([answer.score for answer in mllm.score(next(fast))]),
        rounds=3,
        warm_up=False,
    )
    wanted, got = torch.tensor(expected), torch.tensor(found)
    yield Row(
        f"Score {CANDIDATES} candidates seen before, new query",
        "one full forward pass for each",
        *seconds,
        f"log-odds within {(wanted - got).abs().max():.2f}",
    )


def unseen(mllm: LocalMLLM) -> Row:
    photos = iter(sorted((SETS / "scenes" / "images").iterdir()))
    query, images = Query("q", text="a dog that runs through the snow"), mllm.runner.images

    def requests() -> list[Request]:
        items = [Item(path.name, path) for path in islice(photos, CANDIDATES)]
        return list(pointwise_job(query, None, items, [0.0] * CANDIDATES, Prompts()).requests)

    def in_fp32() -> None:
        with patch.object(images, "_int8", None):
            mllm.score(requests())

    seconds = interleave(in_fp32, lambda: mllm.score(requests()), warm_up=False)
    return Row(f"Score {CANDIDATES} new candidates", "the same with fp32 vision", *seconds)


class Plain:
    """transformers as its documentation uses it, with image splitting off."""

    def __init__(self, runner) -> None:
        self.model, self.processor, self.images = runner.model, runner.processor, runner.images
        self.yes, self.no = (
            [runner.plain_ids(form)[0] for form in (word, word.title(), f" {word}", f" {word.title()}")]
            for word in ("yes", "no")
        )

    def inputs(self, request: Request):
        content = [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
            for part in request.parts
        ]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        return self.processor(
            text=f"{text} {request.prefill}".rstrip(),
            images=[self.images.view(part) for part in request.parts if not isinstance(part, str)] or None,
            do_image_splitting=False,
            size={"longest_edge": self.images.side},
            return_tensors="pt",
        ).to(self.model.device)

    def generate(self, request: Request) -> str:
        inputs = self.inputs(request)
        output = self.model.generate(**inputs, max_new_tokens=request.max_tokens, do_sample=False)
        new = self.processor.decode(output[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        return (request.prefill + new).strip()

    @torch.inference_mode()
    def score(self, request: Request) -> float:
        logits = self.model(**self.inputs(request)).logits[0, -1].float()
        return float(logits[self.yes].logsumexp(0) - logits[self.no].logsumexp(0))
