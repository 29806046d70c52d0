"""Keeps a folder's stored catalogue in step with its CSV file."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from square.catalogue.matching import Names, is_image_name
from square.catalogue.reading import Sheet, read_sheet
from square.catalogue.table import FORMAT, find_column, write_table
from square.catalogue.values import typed_columns
from square.errors import SquareError
from square.folder.settings import FolderSettings
from square.system.progress import log


def refresh(
    settings: FolderSettings,
    copy: Path,
    metadata: str | Path | None,
    path_column: str | None,
    images: Callable[[], Sequence[str]],
) -> Path:
    """Reads the given or the remembered CSV if it changed, and gives its path. A mistake changes nothing."""
    known = settings.get("catalogue") or {}
    if metadata is None and not known:
        raise SquareError("--path-column goes with --metadata")
    path = Path(settings.folder, known["file"]) if metadata is None else _absolute(metadata)
    if not path.is_file():
        if metadata is not None or path_column or not copy.exists():
            advice = "" if metadata else "; give `square index` another --metadata, or --no-metadata"
            raise SquareError(f"the catalogue {path} is not a file{advice}")
        log.warning(f"{path} is not there; using the catalogue as it was last read.")
        return path
    with path.open("rb") as file:
        stamp = [hashlib.file_digest(file, "sha256").hexdigest(), FORMAT]
    # A CSV inside the folder moves with it.
    name = str(path.relative_to(settings.folder) if path.is_relative_to(settings.folder) else path)
    if metadata is None and not path_column and stamp == known["stamp"] and _is_whole(copy):
        return path
    sheet, names = read_sheet(path), Names(images())
    same = name == known.get("file") and known["path_column"] in sheet.cells
    column = find_column(path_column, list(sheet.cells)) if path_column else None
    column = column or (known["path_column"] if same else _path_column(sheet, names))
    columns = typed_columns(sheet, column)
    join = names.join(next(each.values for each in columns if each.name == column), sheet.lines)
    if join.conflict:
        raise SquareError(f"{path}, {join.conflict}")
    if names.names and (join.rows < 0).all():
        example = next(filter(None, sheet.cells[column]), "")
        raise SquareError(
            f"no row of {path} names an image: its column {column} holds {example[:80]!r}, and the folder "
            f"{names.names[0]!r}; name the right column with --path-column"
        )
    write_table(copy, sheet.lines, columns, column)
    settings.save(catalogue={"file": name, "path_column": column, "stamp": stamp})
    return path


def _is_whole(copy: Path) -> bool:
    """A Parquet file ends as it begins."""
    if not copy.exists():
        return False
    with copy.open("rb") as file:
        file.seek(max(0, copy.stat().st_size - 4))
        if not (whole := file.read() == b"PAR1"):
            log.warning(f"{copy} is damaged, so the catalogue is read again.")
    return whole


def _absolute(path: str | Path) -> Path:
    # A link such as latest.csv stays a link, since it may point elsewhere tomorrow.
    path = Path(path).expanduser()
    return path.parent.resolve() / path.name


def _path_column(sheet: Sheet, names: Names) -> str:
    """The one column that holds names of image files."""
    found = [name for name, cells in sheet.cells.items() if any(map(is_image_name, cells))]
    if len(found) > 1:
        found = [n for n in found if any(map(names.find, filter(is_image_name, sheet.cells[n])))] or found
    if len(found) != 1:
        raise SquareError(
            f"cannot tell which column of {sheet.path} names the images; "
            f"give --path-column one of {', '.join(found or sheet.cells)}"
        )
    return found[0]
