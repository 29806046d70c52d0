"""What a run holds, and which of its stages are still current."""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from square.data import AnswerStatus, Ranking
from square.datasets import Dataset
from square.errors import SquareError
from square.parsing import all_filters
from square.query import RUN_FIELDS, Caption, Query
from square.runs.hashes import Hashes
from square.runs.record import CAPTIONED_QUERIES, RunFolder, as_json
from square.runs.rows import Row, ranking_from_row, unfiltered_ranking
from square.runs.target_ranks import rankable_targets, ranks_in
from square.sqaf.captioning import caption_from_row
from square.system.files import fingerprint, read_json

# The hash of a reranking's inputs covers at least so many results of each query.
HASHED_DEPTH = 50


class Status(StrEnum):
    ABSENT = "absent"
    # What it read has changed since.
    STALE = "stale"
    UNFINISHED = "unfinished"
    CURRENT = "current"


class RunState:
    def __init__(
        self,
        folder: RunFolder,
        dataset: Dataset,
        cache: Path,
        in_place: bool,
        remember: bool = True,
        lacking: str = "",
    ) -> None:
        self.folder = folder
        self.dataset = dataset
        self.cache = cache
        self.hashes = Hashes(dataset, cache)
        # Whether new settings replace a finished stage, or fork the run.
        self.in_place = in_place
        # Whether writing makes this the run that the next command continues.
        self.remember = remember
        # Empty if the data is at hand. Otherwise the error for whatever needs it, and no stage is stale.
        self.lacking = lacking

    def require_data(self) -> None:
        if self.lacking:
            raise SquareError(self.lacking)

    def has_its_data(self) -> bool:
        """Whether the queries and pictures are the very ones that its stages read."""
        if recorded := self.folder.stage("retrieve").get("data"):
            return recorded == self.hashes.data
        stage = "retrieve" if self.folder.stage("retrieve") else "caption"
        entry = self.folder.stage(stage)
        return not entry or entry["inputs"] == self.inputs(stage, entry["settings"])

    def annotate(self, stage: str, **facts: str | None) -> None:
        """Adds facts, such as a title, to a stage's record. They change none of its rows."""
        entry = self.folder.stage(stage)
        changes = {name: value for name, value in facts.items() if value not in (None, entry.get(name))}
        if entry and changes:
            with self.folder.lock():
                self.folder.refresh()
                self.folder.save(stage, {**self.folder.stage(stage), **changes})

    def settings(self, stage: str) -> dict[str, Any]:
        return dict(self.folder.stage(stage).get("settings", {}))

    def status(self, stage: str) -> Status:
        entry = self.folder.stage(stage)
        if not entry:
            return Status.ABSENT
        if entry["inputs"] != self.inputs(stage, entry["settings"]):
            return Status.STALE
        if not entry["finished"]:
            return Status.UNFINISHED
        if stage == "caption":
            return Status.CURRENT
        rows = self.folder.rows(stage)
        if any(query.id not in rows for query in self.dataset.queries):
            return Status.UNFINISHED
        needs_every_rank = not {"mAP", "mINP"}.isdisjoint(self.dataset.protocol.metrics)
        if stage == "retrieve" and needs_every_rank and self.with_unranked_targets(rows):
            return Status.STALE
        return Status.CURRENT

    def require(self, stage: str) -> None:
        problems = {
            Status.ABSENT: "has not been run",
            Status.UNFINISHED: "is unfinished",
            Status.STALE: "is stale: its inputs changed",
        }
        if problem := problems.get(self.status(stage)):
            raise SquareError(f"in {self.folder.path}, {stage} {problem}; run `square {stage}`")

    def captions(self) -> dict[str, Caption | None]:
        """By query id: the caption stage's, and where it has none, the query's own."""
        captions = {key: caption_from_row(row) for key, row in self.folder.rows("caption").items()}
        for query in self.dataset.queries:
            if query.caption and query.caption.caption and not captions.get(query.id):
                captions[query.id] = query.caption
        return captions

    def captions_used(self) -> dict[str, Caption | None]:
        return self.captions() if self.settings("retrieve").get("captions") else {}

    def rankings(self, stage: str) -> dict[str, Ranking]:
        return {key: ranking_from_row(row) for key, row in self.rows(stage).items()}

    def rows(self, stage: str) -> dict[str, Row]:
        """By query id, with `target_ranks` worked out again in case the labels were corrected."""
        rows = self.folder.rows(stage)
        if stage == "caption":
            return rows
        first_pass = self.folder.rows("retrieve")
        for key, row in rows.items():
            rows[key] = {name: value for name, value in row.items() if name != "target_ranks"}
            if label := self.dataset.labels.get(key):
                # A target below this ranking keeps its rank in the first pass, unless `strict` dropped it.
                first = first_pass.get(key, {})
                was_strict = "unfiltered" in first
                earlier = {} if was_strict else first.get("target_ranks", {})
                ranks = earlier | ranks_in(row["ranking"], label.targets)
                rows[key]["target_ranks"] = {name: n for name, n in ranks.items() if name in label.targets}
        return rows

    def with_unranked_targets(self, rows: Mapping[str, Row]) -> set[str]:
        """The queries that have gained a target which lies below the results that were kept."""
        found, run_fields = set(), self.settings("retrieve")
        for part in self.dataset.parts:
            gallery = {item.id for item in part.items}
            for query in part.queries:
                if row := rows.get(query.id):
                    targets = rankable_targets(
                        with_run_fields(query, run_fields), self.dataset.labels, gallery
                    )
                    if set(targets).difference(row.get("target_ranks", ()), row["ranking"]):
                        found.add(query.id)
        return found

    def inputs(self, stage: str, settings: Mapping[str, Any]) -> str:
        """A hash of all that a stage reads, apart from its settings."""
        if self.lacking and stage != "rerank":
            return self.folder.stage(stage)["inputs"]
        if stage == "caption":
            return self.hashes.queries
        if stage == "retrieve":
            captions = self.captions() if settings.get("captions") else {}
            texts = {key: [c.caption, c.reference_caption, c.extra] for key, c in captions.items() if c}
            return fingerprint([self.hashes.queries, self.hashes.gallery, texts])
        # Keeping more results than it reads does not make a rerank stale.
        depth = max(HASHED_DEPTH, settings.get("topk", 0))
        first_pass = {}
        for key, row in self.folder.rows("retrieve").items():
            first = unfiltered_ranking(row)
            first_pass[key] = [
                first.ranking[:depth],
                first.scores and first.scores[:depth],
                first.subset_ranking,
            ]
        first_settings = self.settings("retrieve")
        return fingerprint([self.inputs("retrieve", first_settings), first_settings, first_pass])

    def resumable(self, stage: str, settings: Mapping[str, Any]) -> dict[str, Row]:
        """The rows that a stage with these settings would keep."""
        if self.settings(stage) != as_json(settings):
            return {}
        rows = self.rows(stage)
        if self.folder.stage(stage)["inputs"] == self.inputs(stage, settings):
            outdated = self.with_unranked_targets(rows) if stage == "retrieve" else set()
            return {key: row for key, row in rows.items() if key not in outdated}
        if stage != "caption" or not (self.folder.path / CAPTIONED_QUERIES).exists():
            return {}
        # A caption, perhaps corrected by hand, stays for as long as its own query does.
        then, now = read_json(self.folder.path / CAPTIONED_QUERIES), self.hashes.each_query
        return {key: row for key, row in rows.items() if key in now and then.get(key) == now[key]}

    def resumed_options(self, stage: str, model: str | None, batch: bool, **given: Any) -> dict[str, Any]:
        """The given options. While the stage has work left, its saved ones fill in those that are None."""
        # `_compat` wraps this for runs of the first release.
        entry = self.folder.stage(stage)
        has_failures = entry.get("answers", {}).keys() & {AnswerStatus.FAILED, AnswerStatus.UNUSABLE}
        has_work_left = batch or has_failures or not entry.get("finished")
        is_same_model = model in (None, self.settings(stage).get("model"))
        earlier = entry.get("options", {}) if has_work_left and is_same_model else {}
        return earlier | {name: value for name, value in given.items() if value is not None}


def with_run_fields(query: Query, settings: Mapping[str, Any]) -> Query:
    """With the fields that were given for the whole run. Filters and things to avoid add to its own."""
    changes = {name: settings[name] for name in RUN_FIELDS if settings.get(name) not in (None, [])}
    if "avoid" in changes:
        changes["avoid"] = (*query.avoid, *changes["avoid"])
    if "where" in changes:
        changes["where"] = all_filters(query.where, changes["where"])
    return replace(query, **changes) if changes else query
