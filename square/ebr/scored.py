"""Reranks by a plain function, which gives each candidate a number and asks no MLLM."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from square.data import own_name, own_settings
from square.ebr.base import Options, Shortlist
from square.ebr.parsing import Order
from square.errors import SquareError
from square.item import Item
from square.mllms.answers import AnswerCache
from square.mllms.base import Answer, Job
from square.query import Query
from square.sqaf.custom import described_weights
from square.system.digests import file_digests
from square.system.files import fingerprint

# Gives one number for each candidate. Higher is better.
Score = Callable[[Query, Sequence[Item]], ArrayLike]


@dataclass(frozen=True)
class Scored:
    score: Score
    options: Options
    needs_mllm: ClassVar[bool] = False

    @property
    def label(self) -> str:
        settings = getattr(self.score, "settings", None)
        shown = described_weights(settings) if isinstance(settings, dict) else ""
        return f"{own_name(self.score)}@{self.options.topk}{shown}"

    def settings(self, queries: Sequence[Query]) -> dict[str, Any] | None:
        return own_settings(self.score)

    def job(self, shortlist: Shortlist) -> Job[Order]:
        return Job([], lambda _: Order(self._cached(shortlist)))

    def _cached(self, shortlist: Shortlist) -> list[int]:
        settings, query = own_settings(self.score), shortlist.query
        if settings is None or self.options.cache is None:
            return self._order(shortlist)
        items = [*query.references, *shortlist.items]
        digests = map(str, file_digests([item.path for item in items], self.options.cache))
        pictures = [[i.id, digest, *i.view.identity] for i, digest in zip(items, digests, strict=True)]
        asked = [query.id, query.text, query.task, query.avoid, query.keep, len(query.references), pictures]
        key = fingerprint([own_name(self.score), settings, asked])
        if (answer := self._answers.get(key)) is None:
            self._answers.put(key, answer := Answer(json.dumps(self._order(shortlist))))
        return list(json.loads(answer.text))

    @cached_property
    def _answers(self) -> AnswerCache:
        assert self.options.cache
        return AnswerCache(self.options.cache)

    def _order(self, shortlist: Shortlist) -> list[int]:
        given: Any = self.score(shortlist.query, list(shortlist.items))
        try:
            numbers = np.array([float(number) for number in given])
        except (TypeError, ValueError):
            numbers = np.empty(0)
        if len(numbers) != len(shortlist.items) or np.isnan(numbers).any():
            raise SquareError(
                f"the reranker {own_name(self.score)} must return one number for each of the "
                f"{len(shortlist.items)} candidates of query {shortlist.query.id}, and no NaN"
            )
        return np.argsort(-numbers, kind="stable").tolist()
