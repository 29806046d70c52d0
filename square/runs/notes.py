"""The cache has a note of each run, wherever that is, so that pruning spares its vectors."""

from pathlib import Path
from typing import NamedTuple

from square.encoders.base import EncoderInfo
from square.errors import SquareError
from square.runs.record import RunFolder
from square.system.files import fingerprint, read_json, write_json

FORMAT = 1


class RunNote(NamedTuple):
    path: Path
    # None if the note is damaged.
    run: Path | None = None
    # What `vector_store_of` gave for the run. None in a note of an earlier release.
    store: str | None = None


def vector_store_of(run: RunFolder) -> str:
    """The name of the folder that holds its vectors. Empty if it has ranked nothing."""
    used = run.stage("retrieve").get("settings")
    return EncoderInfo("", used["revision"], used["precision"], used["recipe"]).key if used else ""


def note_run(cache: Path, folder: Path, store: str | None = None) -> None:
    folder = folder.resolve()
    path = cache / "runs" / f"{fingerprint(str(folder))}.json"
    if _read_note(path) != RunNote(path, folder, store):
        write_json(path, {"format": FORMAT, "run": str(folder), "store": store})


def read_notes(cache: Path) -> list[RunNote]:
    return [_read_note(path) for path in sorted(cache.glob("runs/*.json"))]


def _read_note(path: Path) -> RunNote:
    try:
        values = read_json(path)
        return RunNote(path, Path(values["run"]), values.get("store"))
    except (SquareError, KeyError, TypeError):
        return RunNote(path)
