"""What the cache remembers about a folder: its encoder, precision and exclusions."""

from pathlib import Path
from typing import Any

from square.system.files import check_format, fingerprint, read_json, write_json

FORMAT = 1


class FolderSettings:
    def __init__(self, folder: Path, cache: Path) -> None:
        self.folder = str(folder.resolve())
        self.path = cache / "folders" / f"{fingerprint(self.folder)}.json"
        self._values = _read(self.path) if self.saved else self._before_move()

    @property
    def saved(self) -> bool:
        return self.path.exists()

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def save(self, **changes: Any) -> None:
        saved = _read(self.path) if self.saved else None
        self._values = {**(saved or self._values), **changes, "format": FORMAT, "folder": self.folder}
        if self._values != saved:
            write_json(self.path, self._values)

    def _before_move(self) -> dict[str, Any]:
        """The settings of a folder that is gone and whose files are here, so that its vectors still serve."""
        for path in self.path.parent.glob("*.json"):
            values = _read(path)
            landmarks = {Path(self.folder, name): size for name, size in values.get("landmarks", {}).items()}
            here = sum(file.is_file() and file.stat().st_size == size for file, size in landmarks.items())
            if 2 * here > len(landmarks) and not any(
                Path(values["folder"], n).exists() for n in values["landmarks"]
            ):
                return values
        return {}


def _read(path: Path) -> dict[str, Any]:
    values = dict(read_json(path))
    check_format(f"the index {path}", values.get("format"), FORMAT)
    return values
