"""Keeps a folder's stored catalogue in step with its product file."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from square.catalogue.matching import ImageNames
from square.catalogue.table import FORMAT, store
from square.errors import SquareError
from square.feeds.values import PRICE, infer_types
from square.feeds.variants import Variants, read_variants
from square.folder.settings import FolderSettings
from square.system.progress import log


def refresh(
    settings: FolderSettings,
    copy: Path,
    metadata: str | Path | None,
    path_column: str | None,
    images: Callable[[], Sequence[str]],
) -> Path:
    """Stores the given or remembered file if it changed, and returns its path. A mistake changes nothing."""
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
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    # A file inside the folder moves with it.
    name = str(path.relative_to(settings.folder) if path.is_relative_to(settings.folder) else path)
    # A copy in an earlier format stays as it is, and so gives the same results, until its file changes.
    if metadata is None and not path_column and digest == known["stamp"][0] and _is_intact(copy):
        return path
    remembered = known["path_column"] if name == known.get("file") else None
    with read_variants(path, path_column, remembered) as variants:
        _require_a_match(path, variants, ImageNames(images()))
        columns = infer_types(variants)
        store(copy, variants, columns)
    for heading, column in columns.items():
        if column.doubtful or (column.note and PRICE.search(heading)):
            log.warning(f"{path}: {column.note}.")
    chosen = variants.picture_columns[0] if path_column and not variants.platform else remembered
    settings.save(catalogue={"file": name, "path_column": chosen, "stamp": [digest, FORMAT]})
    return path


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
    """Whether the file is there, and ends with Parquet's closing mark."""
    if not copy.exists():
        return False
    with copy.open("rb") as file:
        file.seek(max(0, copy.stat().st_size - 4))
        intact = file.read() == b"PAR1"
    if not intact:
        log.warning(f"{copy} is damaged, so the catalogue is read again.")
    return intact


def _absolute(path: str | Path) -> Path:
    # A link such as latest.csv stays a link, since it may point elsewhere tomorrow.
    path = Path(path).expanduser()
    return path.parent.resolve() / path.name
