"""Takes a folder's queries through the pipeline, with the stages that the user chose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from more_itertools import chunked

from square import defaults, pipeline
from square.assistant import Assistant
from square.ebr.scored import Score
from square.ebr.stage import Reranking
from square.errors import SquareError
from square.index.collection import FolderCollection
from square.index.finder import FolderFinder
from square.index.hits import Hits, as_hits
from square.mllms.prompts import Prompts
from square.parsing import Record, all_filters, named_fields, parse_query, usual_name
from square.query import Query
from square.sqaf.custom import FusionLike, fusion_for
from square.system.progress import log
from square.values import as_text, as_texts

# With an MLLM, each query keeps its grids in memory and takes seconds, so batches are smaller.
MLLM_BATCH = 64
# A data set's line may be searched as it is. These keys are for its evaluation.
_LABEL_KEYS = ("targets", "group")


@dataclass(frozen=True)
class Searcher:
    """How to search. The arguments are those of `Index.search`."""

    top: int = 10
    fusion: FusionLike = None
    assistant: Assistant | None = None
    rerank: Score | None = None
    topk: int | None = None

    def __post_init__(self) -> None:
        if self.top < 1:
            raise SquareError(f"--top must be at least 1, not {self.top}")
        if self.topk is not None and not self.assistant and self.rerank is None:
            log.warning("topk has no effect without an assistant or a function to rerank with.")

    def search_one(self, record: Record, finder: FolderFinder) -> Hits:
        (result,) = self.search([record], finder)
        if isinstance(result, SquareError):
            raise result
        return result

    def search(
        self, records: Iterable[Record], finder: FolderFinder, shared: Record | None = None
    ) -> Iterator[Hits | SquareError]:
        """Each query's hits or its own error. `shared` holds fields for all the queries."""
        collection, shared = finder.collection, named_fields(shared or {})
        if not len(collection.gallery):
            raise SquareError(f"nothing in {collection.folder} is indexed yet; run `square index` on it")
        where = all_filters(*as_texts(shared.get("where"), "where"))
        # A mistake in the shared filter is not any one query's.
        collection.filtered("", where, as_text(shared.get("group_by"), "group_by"))
        for batch in chunked(records, MLLM_BATCH if self.assistant else pipeline.BATCH):
            parsed = [_query_or_error(record, finder, shared) for record in batch]
            results = self.search_queries([query for query in parsed if isinstance(query, Query)], collection)
            for query in parsed:
                yield next(results) if isinstance(query, Query) else query

    def search_queries(
        self, queries: Sequence[Query], collection: FolderCollection
    ) -> Iterator[Hits | SquareError]:
        if not (collection.view.pad or collection.people) and any(query.traits.person for query in queries):
            log.info(
                "Persons are found better once the folder is indexed with --task person, "
                "and with --regions people unless each picture is a crop of one person."
            )
        outcomes = list(pipeline.run_stages(map(pipeline.Outcome.of, queries), self._stages(collection)))
        for note in dict.fromkeys(note for outcome in outcomes for note in outcome.notes):
            log.warning(note)
        hits = as_hits([outcome for outcome in outcomes if not outcome.error], collection, self.top)
        for outcome in outcomes:
            yield outcome.error or next(hits)

    def _stages(self, collection: FolderCollection) -> list[pipeline.Stage]:
        fusion = fusion_for(self.fusion, collection.embedder.whole_queries)
        client = self.assistant.client if self.assistant else None
        reranking = self._reranking(collection)
        stages: list[pipeline.Stage] = [pipeline.FocusStage(collection)]
        if fusion and self.assistant and self.assistant.captioner:
            stages.append(pipeline.CaptionStage(client, self.assistant.captioner))
        stages.append(pipeline.FuseStage(collection, fusion))
        stages.append(pipeline.SearchStage(collection, max(self.top, reranking.topk if reranking else 0)))
        stages.append(pipeline.VerdictStage(collection))
        if reranking:
            stages.append(
                pipeline.RerankStage(
                    client,
                    reranking,
                    lambda _, name: collection.item(name),
                    keep_grids=True,
                    vectors=collection.vectors,
                )
            )
        stages.append(pipeline.CutStage(collection, self.top))
        return stages

    def _reranking(self, collection: FolderCollection) -> Reranking | None:
        if self.rerank is not None:
            topk = defaults.TOPK if self.topk is None else self.topk
            return Reranking(Prompts(), self.rerank, topk, cache=collection.embedder.cache)
        if self.assistant and self.topk is not None:
            return replace(self.assistant.reranker, topk=self.topk)
        if self.assistant and self.assistant.topk:
            return self.assistant.reranker
        return None


def folder_query(record: Record, finder: FolderFinder, shared: Record) -> Query:
    """A query's own fields take the place of the shared ones, but it must pass both filters."""
    if not hasattr(record, "items"):
        raise SquareError(f"a query is an object with fields, not {str(record)[:60]}")
    own = named_fields({key: value for key, value in record.items() if usual_name(key) not in _LABEL_KEYS})
    where = all_filters(*as_texts(shared.get("where"), "where"), *as_texts(own.get("where"), "where"))
    query = parse_query({"task": finder.collection.task, **shared, **own, "where": where}, finder)
    # A wrong filter is named now, so that no MLLM is asked in vain.
    finder.collection.filtered(query.under, query.where, query.group_by)
    return query


def _query_or_error(record: Record, finder: FolderFinder, shared: Record) -> Query | SquareError:
    try:
        return folder_query(record, finder, shared)
    except SquareError as error:
        return error
