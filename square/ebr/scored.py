"""Reranks by a plain function, which gives each candidate a number and asks no MLLM."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from square.data import Vectors, check_arguments, own_name, own_settings
from square.ebr.base import Options, Shortlist
from square.ebr.candidate import Candidate
from square.ebr.parsing import Order
from square.errors import SquareError
from square.mllms.answers import AnswerCache
from square.mllms.base import Answer, Job
from square.query import Query
from square.sqaf.custom import described_weights
from square.store.query_keys import further_keys, picture_keys
from square.system.files import fingerprint

# Gives one number for each candidate. Higher is better.
Score = Callable[[Query, Sequence[Candidate]], ArrayLike]


@dataclass(frozen=True)
class Scored:
    score: Score
    options: Options
    needs_mllm: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_arguments(self.score, "reranker", "query", "candidates")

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
        asked = [own_name(self.score), settings, _query_and_pictures(shortlist, self.options.cache)]
        key = fingerprint([*asked, list(shortlist.scores), shortlist.written and asdict(shortlist.written)])
        answer = self.stored_order(key, asked)
        if answer is None:
            answer = Answer(json.dumps(self._order(shortlist)))
            self._answers.put(key, answer)
        return list(json.loads(answer.text))

    def stored_order(self, key: str, asked: list[Any]) -> Answer | None:
        # `_compat` wraps this: before rerankers saw scores and captions, `asked` alone made the key.
        return self._answers.get(key)

    @cached_property
    def _answers(self) -> AnswerCache:
        assert self.options.cache
        return AnswerCache(self.options.cache)

    def _order(self, shortlist: Shortlist) -> list[int]:
        query = replace(shortlist.query, caption=shortlist.written or shortlist.query.caption)
        given: Any = self.score(query, _candidates(shortlist))
        if isinstance(given, Iterator):
            given = list(given)  # An error in a generator is the user's to see.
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


def _candidates(shortlist: Shortlist) -> list[Candidate]:
    all_vectors = cache(partial(shortlist.vectors, shortlist.items))

    def vector_at(place: int) -> Vectors:
        return all_vectors()[place]

    scores = shortlist.scores or [math.nan] * len(shortlist.items)
    return [
        Candidate.of(item, scores[place], place + 1, partial(vector_at, place))
        for place, item in enumerate(shortlist.items)
    ]


def _query_and_pictures(shortlist: Shortlist, cache: Path) -> list[Any]:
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
