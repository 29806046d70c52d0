"""Captions from a small MLLM, which describes a picture well and follows instructions badly."""

from collections.abc import Sequence

from square.data import Caption, Query
from square.images import thumbnail
from square.mllms.base import Answer, Job, Request
from square.prompts import Prompts
from square.sqaf.edits import parse

PROMPTS = ("describe_object", "describe_colour")


def describe_job(query: Query, prompts: Prompts) -> Job[Caption]:
    if not query.references or not query.text.strip():
        return Job([], lambda _: Caption(query.text.strip(), extra={"style": "describe"}))
    image = thumbnail(query.references[0].path, query.references[0].view, 512)

    def finish(answers: Sequence[Answer]) -> Caption:
        thing, colour = (answer.text.strip(" .").lower() for answer in answers)
        return Caption(f"{thing}, {parse(query.text).wanted}", f"{colour} {thing}", {"style": "describe"})

    return Job([Request(prompts.render(name, image=[image]), max_tokens=8) for name in PROMPTS], finish)
