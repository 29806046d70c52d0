"""A run's first pass: the pipeline's stages over each part of the data set, with a row for each outcome."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from square import defaults, pipeline
from square.datasets import Dataset
from square.evaluation import Scores, evaluate
from square.pipeline import Outcome
from square.query import Caption, Query
from square.runs.collection import PartCollection
from square.runs.rows import first_pass_row
from square.runs.state import RunState, with_run_fields
from square.runs.target_ranks import TargetRankStage
from square.runs.writing import writing
from square.sqaf.custom import fusion_label, fusion_settings
from square.sqaf.evidence import Fusion
from square.sqaf.linear import Sqaf
from square.store.embedder import Embedder
from square.system.progress import bar, log, plural

Captions = Mapping[str, Caption | None]

# No metric with a cut-off looks deeper.
SWEEP_DEPTH = 50


def retrieve(
    state: RunState, embedder: Embedder, fusion: Fusion | None, captions: Captions, fields: Mapping[str, Any]
) -> None:
    """Ranks the queries that have no row yet. `fields` hold for all of them."""
    info = embedder.encoder.info
    settings = {
        "encoder": info.name,
        "revision": info.revision,
        "precision": info.precision,
        "recipe": info.recipe,
        **fusion_settings(fusion),
        "captions": any(captions.values()),
        "avoid": [],
        "keep": None,
        **fields,
    }
    # A user's function that has no `settings` may have changed since its rows were written.
    fresh = "fusion_version" not in settings
    with writing(state, "retrieve", settings, fresh, {"label": fusion_label(fusion)}) as out:
        if not out.rows:
            out.facts["depth"] = defaults.DEPTH
        # Rows that hold fewer results are made again.
        finished = set(out.rows) if out.facts["depth"] == defaults.DEPTH else set()
        queries = {
            query.id: with_run_fields(query, fields)
            for query in state.dataset.queries
            if query.id not in finished
        }
        outcomes = _rank(state.dataset, queries, captions, fusion, embedder)
        out.record(outcomes, first_pass_row, len(queries))
        out.facts["depth"] = defaults.DEPTH
    unjudged = [row for row in out.rows.values() if "unfiltered" in row and not row["unfiltered"]["fits"]]
    if unjudged:
        log.warning(f"--strict had nothing to go by in {plural(len(unjudged), 'query', 'queries')}.")
    if embedder.chunked_texts:
        log.info(f"{plural(embedder.chunked_texts, 'long text')} went through the encoder in pieces.")


def _rank(
    dataset: Dataset,
    queries: Mapping[str, Query],
    captions: Captions,
    fusion: Fusion | None,
    embedder: Embedder,
) -> Iterator[Outcome]:
    for part in dataset.parts:
        outcomes = [Outcome(queries[q.id], captions.get(q.id)) for q in part.queries if q.id in queries]
        if not outcomes:
            continue
        collection = PartCollection(part, embedder)
        stages: list[pipeline.Stage] = [
            pipeline.FuseStage(collection, fusion),
            pipeline.SearchStage(collection, defaults.DEPTH),
        ]
        if any(outcome.query.strict for outcome in outcomes):
            stages.append(pipeline.VerdictStage(collection))
        stages.append(TargetRankStage(dataset.labels, collection.gallery))
        yield from pipeline.run_stages(outcomes, stages)


def sweep(
    dataset: Dataset, captions: Captions, weights: Sequence[tuple[float, float]], embedder: Embedder
) -> Iterator[tuple[float, float, Scores]]:
    """Scores SQAF at each alpha and beta, with each query's vectors fetched once."""
    parts = []
    for part in dataset.parts:
        collection = PartCollection(part, embedder)
        outcomes = [Outcome(query, captions.get(query.id)) for query in part.queries]
        fused = pipeline.run_stages(outcomes, [pipeline.FuseStage(collection, Sqaf())])
        parts.append((collection, [outcome.or_raise() for outcome in fused]))
    with bar("sweeping", len(weights), "setting") as progress:
        for alpha, beta in weights:
            rankings = {}
            for collection, outcomes in parts:
                for outcome in _rank_again(dataset, collection, outcomes, Sqaf(alpha, beta)):
                    rankings[outcome.query.id] = outcome.or_raise().first
            progress.update()
            yield alpha, beta, evaluate(dataset, rankings)


def _rank_again(
    dataset: Dataset, collection: PartCollection, outcomes: list[Outcome], fusion: Fusion
) -> Iterator[Outcome]:
    stages: list[pipeline.Stage] = [pipeline.SearchStage(collection, SWEEP_DEPTH)]
    if dataset.protocol.headline in ("mAP", "mINP"):
        stages.append(TargetRankStage(dataset.labels, collection.gallery))
    rescored = [replace(outcome, scorer=fusion(outcome.evidence)) for outcome in outcomes if outcome.evidence]
    return pipeline.run_stages(rescored, stages)
