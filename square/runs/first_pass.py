"""A run's first pass: the pipeline's stages over each part of the data set, with a row for each outcome."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from square import defaults, pipeline
from square.datasets import Dataset, Label
from square.evaluation import Scores, evaluate
from square.pipeline import Outcome
from square.query import Caption, Query
from square.regions.options import NO_REGIONS, RegionOptions
from square.regions.people import People
from square.runs.collection import PartCollection
from square.runs.rows import first_pass_row, ranking_from_row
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
    state: RunState,
    embedder: Embedder,
    fusion: Fusion | None,
    captions: Captions,
    fields: Mapping[str, Any],
    regions: RegionOptions = NO_REGIONS,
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
        **_region_settings(regions, state.cache),
    }
    # A user's function without `settings` has no version, and may have changed since its rows were written.
    discard_rows = "fusion_version" not in settings
    with writing(state, "retrieve", settings, discard_rows, {"label": fusion_label(fusion)}) as out:
        # If the earlier rows hold fewer results than are kept now, they are made again.
        finished = set(out.rows) if out.facts["depth"] == defaults.DEPTH else set()
        queries = {
            query.id: with_run_fields(query, fields)
            for query in state.dataset.queries
            if query.id not in finished
        }
        outcomes = _rank(state.dataset, queries, captions, fusion, embedder, regions)
        out.record(outcomes, first_pass_row, len(queries))
        out.facts["depth"] = defaults.DEPTH
    unjudged = [row for row in out.rows.values() if "unfiltered" in row and not row["unfiltered"]["fits"]]
    if unjudged:
        log.warning(f"--strict had nothing to go by in {plural(len(unjudged), 'query', 'queries')}.")
    if embedder.chunked_texts:
        log.info(f"{plural(embedder.chunked_texts, 'long text')} went through the encoder in pieces.")


def _region_settings(options: RegionOptions, cache: Path) -> dict[str, Any]:
    """A run without regions records none."""
    settings: dict[str, Any] = {"regions": list(options.regions)} if options else {}
    if options.people:
        detector = People(options.detector, cache).detector
        settings |= {"detector": detector.name, "detections": detector.key}
    return settings


def _rank(
    dataset: Dataset,
    queries: Mapping[str, Query],
    captions: Captions,
    fusion: Fusion | None,
    embedder: Embedder,
    regions: RegionOptions,
) -> Iterator[Outcome]:
    for part in dataset.parts:
        if waiting := [queries[query.id] for query in part.queries if query.id in queries]:
            collection = PartCollection(part, embedder, regions)
            yield from _rank_part(collection, waiting, captions, fusion, defaults.DEPTH, dataset.labels)


def _rank_part(
    collection: PartCollection,
    queries: Sequence[Query],
    captions: Captions,
    fusion: Fusion | None,
    depth: int,
    labels: Mapping[str, Label],
) -> Iterator[Outcome]:
    stages: list[pipeline.Stage] = [
        pipeline.FocusStage(collection),
        pipeline.FuseStage(collection, fusion),
        pipeline.SearchStage(collection, depth),
    ]
    if any(query.strict for query in queries):
        stages.append(pipeline.VerdictStage(collection))
    stages.append(TargetRankStage(labels, collection))
    return pipeline.run_stages((Outcome(query, captions.get(query.id)) for query in queries), stages)


def sweep(
    dataset: Dataset, captions: Captions, weights: Sequence[tuple[float, float]], embedder: Embedder
) -> Iterator[tuple[float, float, Scores]]:
    """Scores SQAF at each alpha and beta."""
    collections = [PartCollection(part, embedder) for part in dataset.parts]
    # Ranking the deep targets takes a second scan, which only these metrics need.
    labels = dataset.labels if dataset.protocol.headline in ("mAP", "mINP") else {}
    with bar("sweeping", len(weights), "setting") as progress:
        for alpha, beta in weights:
            fusion, rankings = Sqaf(alpha, beta), {}
            for collection in collections:
                for outcome in _rank_part(
                    collection, collection.part.queries, captions, fusion, SWEEP_DEPTH, labels
                ):
                    rankings[outcome.query.id] = ranking_from_row(first_pass_row(outcome.or_raise()))
            progress.update()
            yield alpha, beta, evaluate(dataset, rankings)
