"""Reranks by a plain function, which gives each candidate a number and asks no MLLM."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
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
from square.store.query_keys import further_keys, picture_keys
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
        described = described_weights(settings) if isinstance(settings, dict) else ""
        return f"{own_name(self.score)}@{self.options.topk}{described}"

    def settings(self, queries: Sequence[Query]) -> dict[str, Any] | None:
        return own_settings(self.score)

    def job(self, shortlist: Shortlist) -> Job[Order]:
        return Job([], lambda _: Order(self._cached_order(shortlist)))

    def _cached_order(self, shortlist: Shortlist) -> list[int]:
        settings = own_settings(self.score)
        if settings is None or self.options.cache is None:
            return self._order(shortlist)
        key = fingerprint([own_name(self.score), settings, _all_it_sees(shortlist, self.options.cache)])
        answer = self._answers.get(key)
        if answer is None:
            answer = Answer(json.dumps(self._order(shortlist)))
            self._answers.put(key, answer)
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


def _all_it_sees(shortlist: Shortlist, cache: Path) -> list[Any]:
    query = shortlist.query
    pictures = picture_keys([*query.references, *shortlist.items], cache)
    seen: list[Any] = [
        query.id,
        query.text,
        query.task,
        query.avoid,
        query.keep,
        len(query.references),
        pictures,
    ]
    if excluded := query.exclude - {item.id for item in query.pictures}:
        seen.append(sorted(excluded))
    return [*seen, *further_keys(query, cache)]
