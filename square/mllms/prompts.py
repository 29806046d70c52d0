"""Prompts, read from text files."""

import json
import re
from collections.abc import Mapping, Sequence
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
            names = (path.relative_to(BUILT_IN) for path in BUILT_IN.rglob("*.txt"))
            if not any((self.folder / name).exists() for name in names):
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

    def render(self, name: str, /, **fields: str | Sequence[str | Image]) -> tuple[str | Image, ...]:
        """Fills each `${field}` with its text or images, in one pass, so a value is never read as a field."""
        # Splitting on a group gives a text, a field's name, a text, and so on.
        opening, *pieces = _FIELD.split(self.text(name))
        used, texts_after = pieces[::2], pieces[1::2]
        for field, value in fields.items():
            if value and not isinstance(value, str) and field not in used:
                raise SquareError(f"prompt {name}.txt lacks ${{{field}}}, so the model would see no image")
        parts: list[str | Image] = [opening]
        for field, text_after in zip(used, texts_after, strict=True):
            if field not in fields:
                raise SquareError(f"prompt {name}.txt uses ${{{field}}}; its fields are {', '.join(fields)}")
            value = fields[field]
            for part in [value, text_after] if isinstance(value, str) else [*value, text_after]:
                if isinstance(part, str) and isinstance(parts[-1], str):
                    parts[-1] += part
                else:
                    parts.append(part)
        return tuple(part for part in parts if not isinstance(part, str) or part.strip())


def same_prompts(earlier: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Whether these hashes name the same prompts, where a built-in one counts as its released wording."""
    built_in = Prompts()

    def is_reworded(name: str) -> bool:
        if not (BUILT_IN / "released" / f"{name}.txt").exists():
            return False
        was_released = earlier.get(name) == fingerprint(built_in.text(f"released/{name}"))
        return was_released and now[name] == fingerprint(built_in.text(name))

    return all(earlier.get(name) == now[name] or is_reworded(name) for name in now)


def quoted(text: str) -> str:
    """A user's text as one quoted line, which cannot pass for more of the prompt."""
    return json.dumps(encodable(text.strip()), ensure_ascii=False)
