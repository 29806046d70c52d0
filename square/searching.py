"""Takes a folder's queries through the pipeline, with the stages that the user chose."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from square import defaults, pipeline
from square.assistant import Assistant
from square.ebr.scored import Score
from square.ebr.stage import Reranking
from square.errors import SquareError
from square.folder.collection import FolderCollection
from square.folder.hits import Hits, as_hits
from square.folder.requests import Products, request_of
from square.mllms.prompts import Prompts
from square.query import Caption, Query
from square.sqaf.custom import FusionLike, fusion_for
from square.system.progress import log


@dataclass(frozen=True)
class Stages:
    """The arguments of `Index.search` that say how to search."""

    top: int = 10
    fusion: FusionLike = None
    assistant: Assistant | None = None
    caption: Caption | Literal[False] | None = None
    rerank: Score | None = None
    topk: int = defaults.TOPK
    distinct: bool = False
    strict: bool = False

    def search(self, queries: Sequence[Query], collection: FolderCollection) -> Iterator[Hits]:
        if self.top < 1:
            raise SquareError(f"--top must be at least 1, not {self.top}")
        if not len(collection.gallery):
            raise SquareError(f"nothing in {collection.folder} is indexed yet; run `square index` on it")
        assistant, fusion = self.assistant, fusion_for(self.fusion, collection.embedder.whole_queries)
        reranking = assistant.reranker if assistant and assistant.topk and self.rerank is None else None
        if self.rerank is not None:
            reranking = Reranking(Prompts(), self.rerank, self.topk, cache=collection.embedder.cache)
        found = pipeline.search_each(
            queries,
            collection,
            self.top,
            fusion,
            captioner=assistant.captioner
            if assistant and self.caption is None and fusion
            else self.caption or None,
            reranking=reranking,
            client=assistant.client if assistant else None,
            distinct=self.distinct,
            strict=self.strict,
        )
        outcomes = list(found)
        for note in (note for outcome in outcomes for note in outcome.notes):
            log.warning(note)
        return as_hits(outcomes, collection) if outcomes else iter(())

    def answer(
        self, records: Mapping[int, Mapping[str, Any]], collection: FolderCollection, products: Products
    ) -> dict[int, Hits | SquareError]:
        """Searches them together. One that cannot be asked gets its error, and the others go on."""
        answers: dict[int, Hits | SquareError] = {}
        queries: dict[int, Query] = {}
        for number, record in records.items():
            try:
                query = request_of(record, collection, products).query(collection, products)
                queries[number] = replace(query, id=str(number))
            except SquareError as error:
                answers[number] = error
        for number, reason in _unreadable(queries, collection).items():
            answers[number] = SquareError(reason)
            del queries[number]
        return answers | dict(zip(queries, self.search(list(queries.values()), collection), strict=True))


def _unreadable(queries: Mapping[int, Query], collection: FolderCollection) -> dict[int, str]:
    references = [(number, item) for number, query in queries.items() for item in query.references]
    errors = collection.embedder.unreadable([item for _, item in references])
    return {
        references[n][0]: f"cannot read image {references[n][1].path}: {why}" for n, why in errors.items()
    }
