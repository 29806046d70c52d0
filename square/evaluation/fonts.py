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
    missing = {ord(char) for char in text if _needs_glyph(char)}
    families = []

    def add_font(file: str, always: bool = False) -> None:
        font = font_manager.get_font(file)
        if always or not missing.isdisjoint(font.get_charmap()):
            font_manager.fontManager.addfont(file)
            families.append(font.family_name)
            missing.difference_update(font.get_charmap())

    if first:
        try:
            add_font(str(Path(first).expanduser()), always=True)
        except (OSError, RuntimeError):
            raise SquareError(f"cannot read the font {first}; name a .ttf or .otf file") from None
    add_font(font_manager.findfont(USUAL), always=True)
    for file in sorted(font_manager.findSystemFonts(), key=_preference) if missing else ():
        # Some fonts, such as those of coloured emoji, cannot be scaled.
        with suppress(OSError, RuntimeError):
            add_font(file)
        if not missing:
            break
    if missing:
        char = chr(min(missing))
        raise SquareError(
            f"no font on this machine has {char} ({unicodedata.name(char, 'unnamed')}); "
            "install the Noto fonts, or give --font FILE"
        )
    return families


def _needs_glyph(char: str) -> bool:
    """Control characters, spaces and variation selectors do not."""
    return unicodedata.category(char)[0] not in "CZ" and not "\ufe00" <= char <= "\ufe0f"


def _preference(file: str) -> tuple[bool, bool, str]:
    """Sorts regular fonts first, and of those the ones without serifs."""
    name = Path(file).name.lower()
    return any(word in name for word in ("bold", "italic", "oblique", "emoji")), "sans" not in name, name
