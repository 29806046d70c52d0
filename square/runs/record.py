"""A run's folder: its record, its stage files and its lock. It knows nothing of what the stages do."""

import json
import os
import platform
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, TypedDict

from square.datasets.base import Source
from square.errors import SquareError
from square.runs.places import guessed_places, known_places, relative_place
from square.runs.rows import Row
from square.system.files import (
    check_format,
    json_line,
    locked,
    read_json,
    read_jsonl,
    replacing,
    write_json,
)

FORMAT = 1
STAGES = ("caption", "retrieve", "rerank")
FILES = {"caption": "captions.jsonl", "retrieve": "retrieve.jsonl", "rerank": "rerank.jsonl"}
# A hash of the query that each caption was written for, and the captions that new ones have replaced.
CAPTIONED_QUERIES, REPLACED = "captions.queries.json", "captions.replaced.jsonl"
RUNS = Path("runs")
_PACKAGES = (
    "square-cir",
    "torch",
    "transformers",
    "open_clip_torch",
    "onnxruntime",
    "pillow",
    "numpy",
    "openai",
)


class StageRecord(TypedDict, total=False):
    """A stage's entry in run.json. All but the counts is written before the stage's first row."""

    # All that decides its rows: what the user chose, and a hash of what it read.
    settings: dict[str, Any]
    inputs: str
    # Its method in words, and the name that the user gave it.
    label: str
    title: str
    # For `retrieve`, a hash of the queries and pictures.
    data: str
    # A hash of the experiment's settings that made it, by which a dry run finds it.
    asked: str
    # What a later command needs to go on: the model, and the arguments that were given.
    mllm: dict[str, Any] | str
    options: dict[str, Any]
    packages: dict[str, str]
    # How many results `retrieve` kept for each query.
    depth: int
    finished: bool
    seconds: float
    usage: dict[str, int]
    answers: dict[str, int]


class RunFolder:
    def __init__(self, path: Path, record: dict[str, Any], claimed: bool = True) -> None:
        self.path = path
        self.record = record
        # Whether the folder is known to be this run's. A new run's name may yet be taken by another.
        self._claimed = claimed
        # Where its data has been found, which the next write records.
        self.located: Source | None = None
        self._rows: dict[str, tuple[object, dict[str, Row]]] = {}

    @classmethod
    def read(cls, path: Path) -> "RunFolder":
        # `_compat` wraps this, to fill in the `depth` and `label` that the first release left out.
        if not (path / "run.json").is_file():
            raise SquareError(f"{path} is not a run; start one with --dataset")
        record = read_json(path / "run.json")
        if not isinstance(record, dict) or not {"format", "source", "stages"} <= record.keys():
            raise SquareError(f"{path / 'run.json'} was not written by square; name another --run")
        check_format(f"the run {path}", record.get("format"), FORMAT)
        return cls(path, record)

    @classmethod
    def new(cls, source: Source, name: str, path: Path | None = None) -> "RunFolder":
        """Nothing is written until a stage begins."""
        if path and any((path / file).exists() for file in FILES.values()):
            raise SquareError(f"{path} is not a run, and holds files that a run would replace")
        record = {"format": FORMAT, "name": name, "source": asdict(source), "stages": {}}
        return cls(path or _free_path(name), as_json(record), claimed=path is not None)

    @classmethod
    def of(cls, source: Source, name: str, path: Path | None) -> "RunFolder":
        """The run at `path`, or without one the newest of this data; else a new one."""
        if path and (path / "run.json").exists():
            found = cls.read(path)
            if source not in found.known_places:
                raise SquareError(f"{path} is a run of other data, split or limit; name another --run")
            return found
        if path:
            return cls.new(source, name, path)
        return cls.newest(source) or cls.new(source, name)

    @classmethod
    def newest(cls, source: Source) -> "RunFolder | None":
        matching = [run for run in cls.among(RUNS.glob("*/")) if run.may_be_of(source)]
        return max(matching, key=lambda run: run.record["updated"], default=None)

    @classmethod
    def among(cls, folders: Iterable[Path]) -> Iterator["RunFolder"]:
        """Those of the folders that are runs of square's. Other tools write under runs/ too."""
        for folder in folders:
            with suppress(SquareError, OSError):
                yield cls.read(folder)

    @classmethod
    def last(cls) -> "RunFolder":
        if not (RUNS / ".last").exists():
            raise SquareError("there is no run to continue; start one with --dataset, or name one with --run")
        return cls.read(Path(os.fsdecode((RUNS / ".last").read_bytes())))

    @property
    def source(self) -> Source:
        """The data set, at the place where it is now if that is known."""
        return self.located or next(iter(self.known_places), self._recorded)

    @property
    def known_places(self) -> list[Source]:
        return known_places(self.path, self._recorded, self.record.get("data_from_run"))

    @property
    def guessed_places(self) -> list[Source]:
        return guessed_places(self.path, self._recorded)

    def may_be_of(self, source: Source) -> bool:
        return source in (self.known_places or self.guessed_places)

    @property
    def _recorded(self) -> Source:
        return Source(**with_tuples(self.record["source"]))

    def stage(self, stage: str) -> StageRecord:
        return self.record["stages"].get(stage, {}).copy()

    def lock(self) -> AbstractContextManager[None]:
        def busy() -> None:
            raise SquareError(
                f"another square is writing the run {self.path}; wait for it, or use another --run"
            )

        self._claim()
        return locked(self.path / ".lock", busy)

    def _claim(self) -> None:
        while not self._claimed:
            try:
                self.path.mkdir(parents=True)
                self._claimed = True
            except FileExistsError:
                self.path = _free_path(self.record["name"])

    def refresh(self) -> None:
        if (self.path / "run.json").exists():
            self.record = self.read(self.path).record

    def save(self, stage: str, entry: Mapping[str, Any]) -> None:
        self.record["stages"][stage] = dict(entry)
        self.record["updated"] = datetime.now(UTC).isoformat()
        self.write()

    def write(self) -> None:
        self.record |= {
            "source": as_json(asdict(self.source)),
            "data_from_run": relative_place(self.path, self.source),
        }
        write_json(self.path / "run.json", self.record)

    def remember(self) -> None:
        """Makes this the run that the next command continues."""
        with replacing(RUNS / ".last") as file:
            file.write(os.fsencode(self.path))

    def fork(self, before: str) -> "RunFolder":
        """A new run with copies of the stages that come before this one."""
        fork = self.new(self.source, self.record["name"])
        fork._claim()
        fork.record["forked_from"] = str(self.path)
        for stage in STAGES[: STAGES.index(before)]:
            if self.stage(stage) and (self.path / FILES[stage]).exists():
                shutil.copyfile(self.path / FILES[stage], fork.path / FILES[stage])
                fork.record["stages"][stage] = self.stage(stage)
        # A title that came with the captions names the old run as a whole.
        if before == "retrieve":
            fork.record["stages"].get("caption", {}).pop("title", None)
        if "caption" in fork.record["stages"] and (self.path / CAPTIONED_QUERIES).exists():
            shutil.copyfile(self.path / CAPTIONED_QUERIES, fork.path / CAPTIONED_QUERIES)
        return fork

    def rows(self, stage: str) -> dict[str, Row]:
        """A stage's rows by query id. A later row replaces an earlier one."""
        path = self.path / FILES[stage]
        if not path.exists():
            return {}
        status = path.stat()
        version = status.st_ino, status.st_size, status.st_mtime_ns
        if stage not in self._rows or self._rows[stage][0] != version:
            if stage == "caption":
                # Users edit this file. A kill can tear its last line, but only while the stage is unfinished.
                rows = [row for _, row in read_jsonl(path, torn=not self.stage(stage).get("finished"))]
            else:
                rows = list(_whole_rankings(path))
            self._rows[stage] = version, {str(row.get("id")): row for row in rows}
        return dict(self._rows[stage][1])

    def write_rows(self, stage: str, rows: Iterable[Row]) -> None:
        with replacing(self.path / FILES[stage]) as file:
            file.writelines(map(json_line, rows))

    @contextmanager
    def appending(self, stage: str) -> Iterator[Any]:
        with (self.path / FILES[stage]).open("ab", buffering=0) as file:
            yield lambda row: file.write(json_line(row))


def _whole_rankings(path: Path) -> Iterator[Row]:
    """A damaged line is left out, and its query is then ranked again."""
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(line), dict) and isinstance(row.get("ranking"), list):
                yield row


def as_json(value: Any) -> Any:
    """The value as it would be read back from a JSON file, so that the two compare equal."""
    return json.loads(json.dumps(value))


def with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def package_versions() -> dict[str, str]:
    found = {name: next(iter(distributions(name=name)), None) for name in _PACKAGES}
    return {"python": platform.python_version()} | {name: d.version for name, d in found.items() if d}


def _free_path(name: str) -> Path:
    stem = re.sub(r"[^\w.-]+", "-", name).strip("-.") or "run"
    taken = [path.name.removeprefix(f"{stem}-") for path in RUNS.glob(f"{stem}-*")]
    highest = max((int(number) for number in taken if number.isdecimal()), default=0)
    return RUNS / f"{stem}-{highest + 1:03}"
