"""Which of a run's stages are current, and the bookkeeping around writing one."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from square.data import Ranking
from square.datasets import Dataset
from square.errors import SquareError
from square.query import Caption
from square.runs.hashes import Hashes
from square.runs.recalled import keep_labels
from square.runs.record import (
    ASKED,
    RELEASED_DEPTH,
    REPLACED,
    RUNS,
    STAGES,
    Row,
    RunFolder,
    StageRecord,
    note_run,
    package_versions,
)
from square.sqaf.captioning import caption_from_row
from square.system.files import fingerprint, json_line, read_json, write_json
from square.system.progress import log, plural


@dataclass
class Writing:
    """A stage being written."""

    # What is there already, and what `add` has added, by query id.
    rows: dict[str, Row]
    add: Callable[[Row], None]
    # Goes into run.json beside the settings.
    facts: StageRecord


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
        self._hashes = Hashes(dataset, cache)
        # Whether new settings replace a finished stage, or fork the run.
        self.in_place = in_place
        # Whether writing makes this the run that the next command continues.
        self.remember = remember
        # Where the data is not at hand, the error for whatever needs it. The stages' inputs are then trusted.
        self.lacking = lacking

    def require_data(self) -> None:
        if self.lacking:
            raise SquareError(self.lacking)

    def has_its_data(self) -> bool:
        """Whether the queries and pictures are the very ones that its stages read."""
        if recorded := self.folder.stage("retrieve").get("data"):
            return recorded == self._hashes.data
        stage = "retrieve" if self.folder.stage("retrieve") else "caption"
        entry = self.folder.stage(stage)
        return not entry or entry["inputs"] == self.inputs(stage, entry["settings"])

    def annotate(self, stage: str, **facts: str | None) -> None:
        """Adds to a stage's record what changes none of its rows."""
        given = {name: value for name, value in facts.items() if value is not None}
        if (entry := self.folder.stage(stage)) and not given.items() <= entry.items():
            with self.folder.lock():
                self.folder.refresh()
                self.folder.save(stage, {**self.folder.stage(stage), **given})

    def go_back(self, stage: str, settings: Mapping[str, Any]) -> None:
        """Turns to another run of this data, if that one has these settings after the same earlier stages."""
        settings = json.loads(json.dumps(settings))
        if self.in_place or self.settings(stage) == settings:
            return
        earlier = STAGES[: STAGES.index(stage)]
        same = [
            other
            for other in RunFolder.among(RUNS.glob("*/"))
            if other.stage(stage).get("settings") == settings
            and other.may_be_of(self.dataset.source)
            and other.stage(stage)["inputs"] == self.inputs(stage, settings)
            and all(other.stage(name).get("settings", {}) == self.settings(name) for name in earlier)
            and (not earlier or other.rows("caption") == self.folder.rows("caption"))
        ]
        if same:
            self.folder = max(same, key=lambda other: other.record["updated"])
            self.folder.located = self.dataset.source
            log.info(f"These are the settings of {self.folder.path}, so that run goes on.")

    def settings(self, stage: str) -> dict[str, Any]:
        return dict(self.folder.stage(stage).get("settings", {}))

    def status(self, stage: str) -> str:
        """`absent`, `stale`, `unfinished` or `current`."""
        entry = self.folder.stage(stage)
        if not entry:
            return "absent"
        if entry["inputs"] != self.inputs(stage, entry["settings"]):
            return "stale"
        if not entry["finished"]:
            return "unfinished"
        if stage == "caption":
            return "current"
        rows = self.folder.rows(stage)
        if any(query.id not in rows for query in self.dataset.queries):
            return "unfinished"
        return "stale" if stage == "retrieve" and self._lacks_ranks(rows) else "current"

    def require(self, stage: str) -> None:
        problems = {
            "absent": "has not been run",
            "unfinished": "is unfinished",
            "stale": "is stale: its inputs changed",
        }
        if problem := problems.get(self.status(stage)):
            raise SquareError(f"in {self.folder.path}, {stage} {problem}; run `square {stage}`")

    def captions(self) -> dict[str, Caption | None]:
        return {key: caption_from_row(row) for key, row in self.folder.rows("caption").items()}

    def captions_used(self) -> dict[str, Caption | None]:
        return self.captions() if self.settings("retrieve").get("captions") else {}

    def rankings(self, stage: str) -> dict[str, Ranking]:
        names = [field.name for field in fields(Ranking)]
        return {
            key: Ranking(**{n: row[n] for n in names if n in row}) for key, row in self._rows(stage).items()
        }

    def _rows(self, stage: str) -> dict[str, Row]:
        """With `target_ranks` by today's labels. One that lies below the ranking keeps its first rank."""
        rows = self.folder.rows(stage)
        if stage == "caption":
            return rows
        first = self.folder.rows("retrieve")
        for key, row in rows.items():
            rows[key] = {name: value for name, value in row.items() if name != "target_ranks"}
            if label := self.dataset.labels.get(key):
                ranks = first.get(key, {}).get("target_ranks", {})
                ranks = ranks | {name: n for n, name in enumerate(row["ranking"], 1) if name in label.targets}
                rows[key]["target_ranks"] = {name: n for name, n in ranks.items() if name in label.targets}
        return rows

    def _lacks_ranks(self, rows: Mapping[str, Row]) -> bool:
        """Whether a metric needs the rank of a new target, which lies below what was kept."""
        return not {"mAP", "mINP"}.isdisjoint(self.dataset.protocol.metrics) and bool(self._unranked(rows))

    def _unranked(self, rows: Mapping[str, Row]) -> set[str]:
        unranked = set()
        for part in self.dataset.parts:
            gallery = {item.id for item in part.items}
            for query in part.queries:
                if query.id in rows and query.id in self.dataset.labels and query.candidates is None:
                    targets = gallery.intersection(self.dataset.labels[query.id].targets) - query.exclude
                    if targets.difference(rows[query.id].get("target_ranks", ()), rows[query.id]["ranking"]):
                        unranked.add(query.id)
        return unranked

    def inputs(self, stage: str, settings: Mapping[str, Any]) -> str:
        """A hash of all that a stage reads, apart from its settings."""
        if self.lacking and stage != "rerank":
            return self.folder.stage(stage)["inputs"]
        if stage == "caption":
            return self._hashes.queries
        if stage == "retrieve":
            written = self.captions() if settings.get("captions") else {}
            captions = {key: [c.caption, c.reference_caption, c.extra] for key, c in written.items() if c}
            return fingerprint([self._hashes.queries, self._hashes.gallery, captions])
        # Keeping more results than it reads does not make a rerank stale.
        depth = max(RELEASED_DEPTH, settings.get("topk", 0))
        first = {
            key: [r.ranking[:depth], r.scores and r.scores[:depth], r.subset_ranking]
            for key, r in self.rankings("retrieve").items()
        }
        settings = self.settings("retrieve")
        return fingerprint([self.inputs("retrieve", settings), settings, first])

    def resumable(self, stage: str, settings: Mapping[str, Any]) -> dict[str, Row]:
        """The rows that a stage with these settings would keep."""
        if self.settings(stage) != json.loads(json.dumps(settings)):
            return {}
        if self.folder.stage(stage)["inputs"] == self.inputs(stage, settings):
            rows = self._rows(stage)
            lacking = self._unranked(rows) if stage == "retrieve" else set()
            return {key: row for key, row in rows.items() if key not in lacking}
        if stage != "caption" or not (self.folder.path / ASKED).exists():
            return {}
        # A caption, perhaps corrected by hand, stays for as long as its own query does.
        asked = read_json(self.folder.path / ASKED)
        rows = self.folder.rows(stage)
        return {
            key: rows[key]
            for key, now in self._hashes.each_query.items()
            if key in rows and asked.get(key) == now
        }

    def resumed(self, stage: str, model: str | None, batch: bool, **given: Any) -> dict[str, Any]:
        """The options that were given. A stage with work left keeps its earlier ones for the others."""
        entry = self.folder.stage(stage)
        work_left = (
            batch or not entry.get("finished") or entry.get("answers", {}).keys() & {"failed", "unusable"}
        )
        same_model = model in (None, entry.get("settings", {}).get("model"))
        # The first release, which recorded no labels, captioned in another style by default.
        earlier_default = "label" not in entry and entry.get("options") == {"style": "detailed"}
        kept = entry.get("options", {}) if (work_left or earlier_default) and same_model else {}
        return {**kept, **{name: value for name, value in given.items() if value is not None}}

    @contextmanager
    def writing(
        self, stage: str, settings: Mapping[str, Any], fresh: bool = False, facts: StageRecord | None = None
    ) -> Iterator[Writing]:
        """Locks the run, forks it if need be, and keeps every row that is added, whatever happens next."""
        settings = json.loads(json.dumps(settings))
        self.require_data()
        if not fresh:
            self.go_back(stage, settings)
        with ExitStack() as stack:
            stack.enter_context(self.folder.lock())
            self.folder.refresh()
            if self._must_fork(stage, settings, fresh):
                old, self.folder = self.folder, self.folder.fork(stage)
                stack.close()
                stack.enter_context(self.folder.lock())
                log.info(f"New settings, so {old.path} is kept and this is the new run {self.folder.path}.")
            rows = {} if fresh else self.resumable(stage, settings)
            entry: StageRecord = self.folder.stage(stage) if rows else {"seconds": 0.0}
            entry.update(
                {"settings": {**settings}, "inputs": self.inputs(stage, settings), "finished": False}
            )
            entry.update(facts or {})
            if stage == "retrieve":
                entry["data"] = self._hashes.data
            if self.settings(stage) == settings and (title := self.folder.stage(stage).get("title")):
                entry["title"] = title
            entry.setdefault("packages", package_versions())
            # In this order, no kill leaves old rows under new settings, or a finished stage without rows.
            if old_entry := self.folder.stage(stage):
                self.folder.save(stage, {**old_entry, "finished": False})
            (self.folder.path / "metrics.json").unlink(missing_ok=True)
            if stage == "caption":
                self._set_aside(rows)
            self.folder.write_rows(stage, rows.values())
            if stage == "caption":
                write_json(self.folder.path / ASKED, self._hashes.each_query)
            self.folder.save(stage, entry)
            keep_labels(self.folder, self.dataset)
            note_run(self.cache, self.folder.path)
            if self.remember:
                self.folder.remember()
            append = stack.enter_context(self.folder.appending(stage))

            def add(row: Row) -> None:
                append(row)
                rows[row["id"]] = row

            start = time.monotonic()
            try:
                yield Writing(rows, add, entry)
            finally:
                ids = [query.id for query in self.dataset.queries]
                entry["seconds"] = round(entry["seconds"] + time.monotonic() - start, 2)
                entry["finished"] = all(key in rows for key in ids)
                self.folder.write_rows(stage, (rows[key] for key in ids if key in rows))
                self.folder.save(stage, entry)

    def _set_aside(self, kept: Mapping[str, Row]) -> None:
        rows = self.folder.rows("caption")
        if leaving := [row for key, row in rows.items() if key not in kept and row.get("caption")]:
            with (self.folder.path / REPLACED).open("ab") as file:
                file.writelines(map(json_line, leaving))
            log.info(f"Moved {plural(len(leaving), 'earlier caption')} to {self.folder.path / REPLACED}.")

    def _must_fork(self, stage: str, settings: Mapping[str, Any], fresh: bool) -> bool:
        if self.in_place or (self.settings(stage) == settings and not fresh):
            return False
        # Captions from a file are a setting of `retrieve` too.
        later = STAGES[STAGES.index(stage) : 2] if "file" in settings else (stage,)
        return any(self.folder.stage(name).get("finished") for name in later)


def ranking_row(ranking: Ranking) -> Row:
    values = {field.name: getattr(ranking, field.name) for field in fields(Ranking)}
    return {name: value for name, value in values.items() if value is not None}
