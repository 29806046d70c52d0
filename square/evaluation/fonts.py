"""Finds fonts that have every letter of a text, whatever its script."""

import unicodedata
from contextlib import suppress
from pathlib import Path

from matplotlib import font_manager

from square.errors import SquareError

# It comes with matplotlib.
USUAL = "DejaVu Sans"


def families_for(text: str, first: str | Path | None = None) -> list[str]:
    """The user's font, the usual one, and as many of the machine's as are needed."""
    lacking = {
        ord(char)
        for char in text
        if unicodedata.category(char)[0] not in "CZ" and not "\ufe00" <= char <= "\ufe0f"
    }
    families = []

    def take(file: str, always: bool = False) -> None:
        font = font_manager.get_font(file)
        if always or not lacking.isdisjoint(font.get_charmap()):
            font_manager.fontManager.addfont(file)
            families.append(font.family_name)
            lacking.difference_update(font.get_charmap())

    if first:
        try:
            take(str(Path(first).expanduser()), always=True)
        except (OSError, RuntimeError):
            raise SquareError(f"cannot read the font {first}; name a .ttf or .otf file") from None
    take(font_manager.findfont(USUAL), always=True)
    for file in sorted(font_manager.findSystemFonts(), key=_plainest) if lacking else ():
        # Some fonts, such as those of coloured emoji, cannot be scaled.
        with suppress(OSError, RuntimeError):
            take(file)
        if not lacking:
            break
    if lacking:
        char = chr(min(lacking))
        raise SquareError(
            f"no font on this machine has {char} ({unicodedata.name(char, 'unnamed')}); "
            "install the Noto fonts, or give --font FILE"
        )
    return families


def _plainest(file: str) -> tuple[bool, bool, str]:
    name = Path(file).name.lower()
    return any(word in name for word in ("bold", "italic", "oblique", "emoji")), "sans" not in name, name
