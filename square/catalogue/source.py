"""Keeps a folder's stored catalogue in step with its product file and its layout."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path

from square.catalogue.computed import FIELDS
from square.catalogue.matching import ImageNames
from square.catalogue.table import FORMAT, store
from square.errors import SquareError
from square.feeds.cells import check_size
from square.feeds.values import PRICE, infer_types
from square.feeds.variants import Variants, read_variants
from square.folder.settings import FolderSettings
from square.system import checksums
from square.system.progress import log

# As a layout, it forgets the one that was given before.
AUTO = "auto"


def refresh(
    settings: FolderSettings,
    copy: Path,
    metadata: str | Path | None,
    path_column: str | None,
    images: Callable[[], Sequence[str]],
    layout: str | Path | None = None,
) -> Path:
    """Stores the given or remembered file if it changed, and returns its path. A mistake changes nothing."""
    known = settings.get("catalogue") or {}
    if metadata is None and not known:
        raise SquareError(f"{'--layout' if layout else '--path-column'} goes with --metadata")
    is_given = bool(metadata or path_column or layout)
    path = Path(settings.folder, known["file"]) if metadata is None else _absolute(metadata)
    if layout:
        layout_path = None if str(layout) == AUTO else _absolute(layout)
    else:
        layout_path = Path(settings.folder, known["layout"]) if known.get("layout") else None
    for what, file, given, advice in (
        ("catalogue", path, metadata, "another --metadata, or --no-metadata"),
        ("layout", layout_path, layout, f"another --layout, or --layout {AUTO}"),
    ):
        if file and not file.is_file():
            if is_given or not copy.exists():
                raise SquareError(f"the {what} {file} is not a file" + ("" if given else f"; give {advice}"))
            log.warning(f"{file} is not there; using the catalogue as it was last read.")
            return path
    digest = "".join(_digest(file) for file in (path, layout_path) if file)
    today = date.today().isoformat()
    # A copy in an earlier format stays as it is, and so gives the same results, until its file changes.
    is_current = not is_given and digest == known["stamp"][0] and known.get("valid_on") in (None, today)
    if is_current and _is_intact(copy):
        return path
    name = _remembered_name(settings, path)
    remembered = known["path_column"] if name == known.get("file") and not layout else None
    with read_variants(path, path_column, remembered, layout_path) as variants:
        _require_a_match(path, variants, ImageNames(images()))
        columns = infer_types(variants)
        computed = store(copy, variants, columns)
    for heading, column in columns.items():
        matters = column.doubtful or (column.note and PRICE.search(heading))
        if matters and not variants.is_internal(heading):
            log.warning(f"{path}: {column.note}.")
    if not variants.export:
        _explain_plain_table(path, variants)
    settings.save(
        catalogue={
            "file": name,
            "path_column": path_column.strip() if path_column else remembered,
            "layout": layout_path and _remembered_name(settings, layout_path),
            "stamp": [digest, FORMAT],
            "valid_on": today if computed.depends_on_today else None,
        }
    )
    return path


def _digest(path: Path) -> str:
    check_size(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remembered_name(settings: FolderSettings, path: Path) -> str:
    """A file inside the folder moves with it."""
    return str(path.relative_to(settings.folder) if path.is_relative_to(settings.folder) else path)


def _explain_plain_table(path: Path, variants: Variants) -> None:
    absent = [name for name in FIELDS if name not in map(str.lower, variants.columns)]
    log.warning(
        f"{path.name} is no export that square knows, so it is read as a plain table: each row is a variant, "
        f"with its pictures in {', '.join(variants.picture_columns)}, and none is hidden. "
        + (f"It has no column {' or '.join(absent)}. " if absent else "")
        + "To read it another way, give a --layout."
    )


def _require_a_match(path: Path, variants: Variants, names: ImageNames) -> None:
    if names.names and not any(map(names.find, variants.pictures())):
        example = next(variants.pictures(), "")
        fix = "fetch its pictures with `square download`, or " if "://" in example else ""
        raise SquareError(
            f"no row of {path} names an image: its column {variants.picture_columns[0]} holds "
            f"{example[:80]!r}, and the folder {names.names[0]!r}; {fix}name the right column with "
            "--path-column"
        )


def _is_intact(copy: Path) -> bool:
    """Whether the file is there, ends with Parquet's closing mark, and has its checksum."""
    if not copy.exists():
        return False
    with copy.open("rb") as file:
        file.seek(max(0, copy.stat().st_size - 4))
        intact = file.read() == b"PAR1" and not checksums.is_garbled(copy)
    if not intact:
        log.warning(f"{copy} is damaged, so the catalogue is read again.")
    return intact


def _absolute(path: str | Path) -> Path:
    # A link such as latest.csv stays a link, since it may point elsewhere tomorrow.
    path = Path(path).expanduser()
    return path.parent.resolve() / path.name
