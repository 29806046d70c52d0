"""Prompts, read from text files."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from PIL.Image import Image

from square.errors import SquareError
from square.system.files import encodable, fingerprint, read_text

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the files inside the package. A checkout keeps them beside it.
BUILT_IN = _PACKAGE / "prompt_files" if (_PACKAGE / "prompt_files").is_dir() else _PACKAGE.parent / "prompts"
_FIELD = re.compile(r"\$\{(\w+)\}")


class Prompts:
    """The built-in prompts, each replaced by the file of the same name in `folder` if there is one."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder) if folder else None
        self._read: dict[str, str] = {}
        if self.folder:
            if not self.folder.is_dir():
                raise SquareError(f"the prompts folder {self.folder} does not exist")
            if not any(
                (self.folder / path.relative_to(BUILT_IN)).exists() for path in BUILT_IN.rglob("*.txt")
            ):
                raise SquareError(f"{self.folder} holds no file named like a prompt in {BUILT_IN}")

    def is_own(self, name: str) -> bool:
        return self.folder is not None and (self.folder / f"{name}.txt").exists()

    def text(self, name: str) -> str:
        if name not in self._read:
            folder = self.folder if self.folder and self.is_own(name) else BUILT_IN
            self._read[name] = read_text(folder / f"{name}.txt").strip()
        return self._read[name]

    def hashes(self, names: list[str]) -> dict[str, str]:
        return {name: fingerprint(self.text(name)) for name in sorted(set(names))}

    def render(self, name: str, /, **fields: str | list[Image]) -> tuple[str | Image, ...]:
        """Fills each `${field}` with its text or images, in one pass, so a value is never read as a field."""
        for field, images in fields.items():
            if isinstance(images, list) and images and f"${{{field}}}" not in self.text(name):
                raise SquareError(f"prompt {name}.txt lacks ${{{field}}}, so the model would see no image")
        parts: list[str | Image] = [""]
        for index, piece in enumerate(_FIELD.split(self.text(name))):
            if index % 2 and piece not in fields:
                raise SquareError(f"prompt {name}.txt uses ${{{piece}}}; its fields are {', '.join(fields)}")
            value = fields[piece] if index % 2 else piece
            if isinstance(value, str):
                parts[-1] = f"{parts[-1]}{value}"
            else:
                for image in value:
                    parts += [image, ""]
        return tuple(part for part in parts if not isinstance(part, str) or part.strip())


def same_prompts(earlier: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Whether these hashes name the same prompts, where a built-in one counts as its released wording."""
    built_in = Prompts()

    def same(name: str) -> bool:
        if (BUILT_IN / "released" / f"{name}.txt").exists() and now[name] == fingerprint(built_in.text(name)):
            return earlier.get(name) in (now[name], fingerprint(built_in.text(f"released/{name}")))
        return earlier.get(name) == now[name]

    return all(map(same, now))


def quoted(text: str) -> str:
    """A user's text as one quoted line, which cannot pass for more of the prompt."""
    return json.dumps(encodable(text.strip()), ensure_ascii=False)
