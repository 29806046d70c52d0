"""Writes one stage of a run, so that a kill loses nothing and finished work is never overwritten."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from square import defaults
from square.errors import SquareError
from square.pipeline import Outcome
from square.runs.notes import note_run, vector_store_of
from square.runs.record import (
    CAPTIONED_QUERIES,
    REPLACED,
    RUNS,
    STAGES,
    RunFolder,
    StageRecord,
    as_json,
    package_versions,
)
from square.runs.rows import Row
from square.runs.saved_labels import save_labels
from square.runs.state import RunState
from square.system.files import json_line, write_json
from square.system.progress import bar, log, plural


@dataclass
class Writing:
    """A stage that is being written."""

    # What was there already, and what has been added, by query id.
    rows: dict[str, Row]
    add: Callable[[Row], None]
    # Goes into run.json beside the settings.
    facts: StageRecord
    stage: str = ""

    def record(self, outcomes: Iterable[Outcome], row: Callable[[Outcome], Row], total: int) -> None:
        """Adds each outcome's row. A query with an error gets none, so the stage is then unfinished."""
        failed = []
        with bar(self.stage, total, "query") as progress:
            for outcome in outcomes:
                if outcome.error:
                    failed.append(outcome)
                else:
                    self.add(row(outcome))
                progress.update()
        if failed:
            count, first = plural(len(failed), "query", "queries"), failed[0]
            raise SquareError(f"{count} failed, first {first.query.id}: {first.error}")


@contextmanager
def writing(
    state: RunState,
    stage: str,
    settings: Mapping[str, Any],
    fresh: bool = False,
    facts: StageRecord | None = None,
) -> Iterator[Writing]:
    """Locks the run, and forks it if need be. With `fresh`, no earlier row is kept."""
    settings = as_json(settings)
    state.require_data()
    if not fresh:
        switch_to_matching_run(state, stage, settings)
    with ExitStack() as stack:
        stack.enter_context(state.folder.lock())
        state.folder.refresh()
        if _must_fork(state, stage, settings, fresh):
            reason = _what_changed(state.settings(stage), settings)
            old, state.folder = state.folder, state.folder.fork(stage)
            stack.close()
            stack.enter_context(state.folder.lock())
            log.info(f"{reason}, so {old.path} is kept and this is the new run {state.folder.path}.")
        rows = {} if fresh else state.resumable(stage, settings)
        entry = _new_entry(state, stage, settings, facts or {}, is_resumed=bool(rows))
        _begin(state, stage, entry, rows)
        append = stack.enter_context(state.folder.appending(stage))

        def add(row: Row) -> None:
            append(row)
            rows[row["id"]] = row

        start = time.monotonic()
        try:
            yield Writing(rows, add, entry, stage)
        finally:
            ids = [query.id for query in state.dataset.queries]
            entry["seconds"] = round(entry["seconds"] + time.monotonic() - start, 2)
            entry["finished"] = all(key in rows for key in ids)
            state.folder.write_rows(stage, (rows[key] for key in ids if key in rows))
            state.folder.save(stage, entry)


def switch_to_matching_run(state: RunState, stage: str, settings: Mapping[str, Any]) -> None:
    """Turns to another run of this data, if that one has these settings after the same earlier stages."""
    settings = as_json(settings)
    if state.in_place or state.settings(stage) == settings:
        return
    earlier = STAGES[: STAGES.index(stage)]

    def matches(other: RunFolder) -> bool:
        return (
            other.stage(stage).get("settings") == settings
            and other.may_be_of(state.dataset.source)
            and other.stage(stage)["inputs"] == state.inputs(stage, settings)
            and all(other.stage(name).get("settings", {}) == state.settings(name) for name in earlier)
            and (stage == "caption" or other.rows("caption") == state.folder.rows("caption"))
        )

    if matching := list(filter(matches, RunFolder.among(RUNS.glob("*/")))):
        state.folder = max(matching, key=lambda other: other.record["updated"])
        state.folder.located = state.dataset.source
        log.info(f"These are the settings of {state.folder.path}, so that run goes on.")


def _must_fork(state: RunState, stage: str, settings: Mapping[str, Any], fresh: bool) -> bool:
    if state.in_place or (state.settings(stage) == settings and not fresh):
        return False
    # Captions from a file are a setting of `retrieve` too.
    affected = ("caption", "retrieve") if stage == "caption" and "file" in settings else (stage,)
    return any(state.folder.stage(name).get("finished") for name in affected)


def _what_changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Why a run forks. After an upgrade, the user may have changed nothing."""
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    if "fusion_version" in changed and "fusion" not in changed:
        return f"The {new['fusion']} fusion has changed since this run was made"
    if "fusion" in changed:
        # Each fusion has weights of its own, which the user did not change.
        changed = [name for name in changed if name in old and name in new]
    if old and changed:
        return f"New settings ({', '.join(name for name in changed if name != 'fusion_version')})"
    return "New settings"


def _new_entry(
    state: RunState, stage: str, settings: dict[str, Any], facts: StageRecord, is_resumed: bool
) -> StageRecord:
    old = state.folder.stage(stage)
    entry: StageRecord = old.copy() if is_resumed else {"seconds": 0.0}
    entry.update({"settings": settings, "inputs": state.inputs(stage, settings), "finished": False})
    entry.update(facts)
    entry.setdefault("packages", package_versions())
    if stage == "retrieve":
        entry["data"] = state.hashes.data
        entry.setdefault("depth", defaults.DEPTH)
    if old.get("settings") == settings and old.get("title"):
        entry["title"] = old["title"]
    return entry


def _begin(state: RunState, stage: str, entry: StageRecord, kept_rows: Mapping[str, Row]) -> None:
    """In this order, no kill leaves old rows under new settings, or a finished stage without rows."""
    folder = state.folder
    if old_entry := folder.stage(stage):
        folder.save(stage, {**old_entry, "finished": False})
    (folder.path / "metrics.json").unlink(missing_ok=True)
    if stage == "caption":
        _set_aside_captions(folder, kept_rows)
    folder.write_rows(stage, kept_rows.values())
    if stage == "caption":
        write_json(folder.path / CAPTIONED_QUERIES, state.hashes.each_query)
    folder.save(stage, entry)
    save_labels(folder, state.dataset)
    note_run(state.cache, folder.path, vector_store_of(folder))
    if state.remember:
        folder.remember()


def _set_aside_captions(folder: RunFolder, kept: Mapping[str, Row]) -> None:
    """They may have been corrected by hand, so they are never just deleted."""
    leaving = [row for key, row in folder.rows("caption").items() if key not in kept and row.get("caption")]
    if leaving:
        with (folder.path / REPLACED).open("ab") as file:
            file.writelines(map(json_line, leaving))
        log.info(f"Moved {plural(len(leaving), 'earlier caption')} to {folder.path / REPLACED}.")
