"""What the cache remembers about a folder: its encoder, precision and exclusions."""

from pathlib import Path
from typing import Any

from square.errors import SquareError
from square.system.files import check_format, fingerprint, read_json, write_json
from square.system.progress import log

FORMAT = 1


class FolderSettings:
    def __init__(self, folder: Path, cache: Path) -> None:
        self.folder = str(folder.resolve())
        self.path = cache / "folders" / f"{fingerprint(self.folder)}.json"
        self._values = self._read_or_recover() if self.saved else self._find_moved()

    @property
    def saved(self) -> bool:
        return self.path.exists() or self.path.with_suffix(".copy").exists()

    def reload(self) -> None:
        """Takes up what another process has saved."""
        self._values = read_settings(self.path) or self._values

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def save(self, **changes: Any) -> None:
        saved = read_settings(self.path)
        self._values = {**(saved or self._values), **changes, "format": FORMAT, "folder": self.folder}
        if self._values != saved:
            # Exclusions guard privacy and cannot be derived again, so they are kept twice.
            _write_settings(self.path.with_suffix(".copy"), self._values)
            _write_settings(self.path, self._values)

    def _read_or_recover(self) -> dict[str, Any]:
        if values := read_settings(self.path):
            return values
        if values := read_settings(self.path.with_suffix(".copy")):
            log.warning(f"{self.path} is damaged or missing, so its copy takes its place.")
            _write_settings(self.path, values)
        else:
            advice = "Give --exclude, --encoder and --metadata again, if you did."
            log.warning(f"{self.path} is damaged. {advice}")
        return values

    def _find_moved(self) -> dict[str, Any]:
        """The settings that this folder had before it was moved here, so that its vectors still serve."""
        for values in all_settings(self.path.parent).values():
            # Landmarks are the names and sizes of a few of a folder's files.
            landmarks = values.get("landmarks", {})
            here = [name for name, size in landmarks.items() if _has_size(Path(self.folder, name), size)]
            most_are_here = len(here) > len(landmarks) / 2
            if most_are_here and not any(Path(values["folder"], name).exists() for name in landmarks):
                return values
        return {}


def _has_size(file: Path, size: int) -> bool:
    return file.is_file() and file.stat().st_size == size


def all_settings(folder: Path) -> dict[str, dict[str, Any]]:
    """Each indexed folder's settings, from either copy, by the key that names its files in the cache."""
    paths = [*sorted(folder.glob("*.copy")), *sorted(folder.glob("*.json"))]
    return {path.stem: values for path in paths if (values := read_settings(path))}


def read_settings(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    values, is_intact = _read_and_check(path)
    if is_intact or not values:
        return values
    # An edit, by hand or by an earlier release, also leaves the checksum behind. Garbling keeps the length.
    twin = path.with_suffix(".copy" if path.suffix == ".json" else ".json")
    _, is_twin_intact = _read_and_check(twin)
    return {} if is_twin_intact and twin.stat().st_size == path.stat().st_size else values


def _read_and_check(path: Path) -> tuple[dict[str, Any], bool]:
    try:
        values = dict(read_json(path))
    except (SquareError, TypeError, ValueError):
        return {}, False
    check_format(f"the index {path}", values.get("format"), FORMAT)
    checksum = values.pop("checksum", None)  # Earlier releases kept none.
    return (values, checksum in (None, fingerprint(values))) if "folder" in values else ({}, False)


def _write_settings(path: Path, values: dict[str, Any]) -> None:
    write_json(path, {**values, "checksum": fingerprint(values)})
