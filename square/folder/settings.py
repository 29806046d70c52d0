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
        self._values = self._recovered() if self.saved else self._before_move()

    @property
    def saved(self) -> bool:
        return self.path.exists()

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
            write_json(self.path.with_suffix(".copy"), self._values)
            write_json(self.path, self._values)

    def _recovered(self) -> dict[str, Any]:
        if values := read_settings(self.path):
            return values
        if values := read_settings(self.path.with_suffix(".copy")):
            log.warning(f"{self.path} is damaged, so its copy takes its place.")
            write_json(self.path, values)
        else:
            log.warning(
                f"{self.path} is damaged. Give --exclude, --encoder and --metadata again, if you did."
            )
        return values

    def _before_move(self) -> dict[str, Any]:
        """The settings of a folder that is gone and whose files are here, so that its vectors still serve."""
        for path in self.path.parent.glob("*.json"):
            values = read_settings(path)
            landmarks = {Path(self.folder, name): size for name, size in values.get("landmarks", {}).items()}
            here = sum(file.is_file() and file.stat().st_size == size for file, size in landmarks.items())
            if 2 * here > len(landmarks) and not any(
                Path(values["folder"], n).exists() for n in values["landmarks"]
            ):
                return values
        return {}


def read_settings(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        values = dict(read_json(path))
    except (SquareError, TypeError, ValueError):
        return {}
    check_format(f"the index {path}", values.get("format"), FORMAT)
    return values
