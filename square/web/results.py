"""Pictures and hits as the API gives them."""

from collections.abc import Sequence
from datetime import date
from typing import Any
from urllib.parse import quote

from square.index.collection import FolderCollection
from square.index.hits import Hits
from square.item import is_video, part_id
from square.web import schemas
from square.web.library import Library, UnknownPicture, addresses
from square.web.names import id_of, readable


def results(library: Library, hits: Hits, part: slice = slice(None)) -> list[schemas.Result]:
    collection = library.collection()
    ranks = {name: rank for rank, name in enumerate(hits.outcome.first.ranking, 1)}
    found = [
        schemas.Result(
            **picture_fields(collection, hit.item),
            **product_fields(collection, hit.columns, hits.filtered),
            score=hit.score,
            first_rank=ranks[hit.id if hit.time is None else hit.item],
            until=hit.until,
            fits=hit.fits,
            photo=hit.photo,
            others=pictures(collection, hit.others, hits.outcome.query.where),
        )
        for hit in hits[part]
    ]
    # A copy has often lost the date on which it was taken.
    for result in found:
        for copy in [result, *result.others] if result.others else []:
            copy.modified = _modified(library, copy.id)
    return found


def _modified(library: Library, picture_id: str) -> date | None:
    try:
        return date.fromtimestamp(library.find(picture_id)[0].stat().st_mtime)
    except (OSError, ValueError, UnknownPicture):  # It may have gone since it was found.
        return None


def pictures(collection: FolderCollection, names: Sequence[str], where: str = "") -> list[schemas.Picture]:
    """Those of these pictures that are indexed, each with its facts and the variant that passed `where`."""
    gallery, selection = collection.gallery, collection.selection
    names = [name for name in names if collection.file_id(name) in gallery.positions]
    if not names:
        return []
    positions, filtered = gallery.find(list(map(collection.file_id, names))), selection.named(where)
    return [
        schemas.Picture(
            **picture_fields(collection, name),
            **product_fields(collection, columns, filtered),
            photo=selection.photo(position),
        )
        for name, position, columns in zip(names, positions, selection.records(positions, where), strict=True)
    ]


def picture_fields(collection: FolderCollection, name: str) -> dict[str, Any]:
    """`name` is a file's id, or that of a region or a frame."""
    file, item = collection.file_id(name), collection.item(name)
    box, time = item.view.box, item.view.time
    if is_video(file) and time is None:
        time = 0.0
    # It may have left the index since it was found.
    position = collection.gallery.positions.get(file)
    key = "" if position is None else collection.gallery.keys[position].decode()
    file_id = id_of(file)
    return {
        **addresses(part_id(file_id, time=time), key),
        "id": file_id,
        "item": part_id(file_id, box, time),
        "name": readable(file),
        "path": readable(item.path.absolute()),
        "box": box,
        "time": time,
        "video": f"/api/video?id={quote(file_id)}&v={key[:12]}" if is_video(file) else None,
    }


def product_fields(
    collection: FolderCollection, columns: dict[str, Any], filtered: Sequence[str]
) -> dict[str, Any]:
    """What a tile shows of a variant. `filtered` are the columns that the filter named."""
    if collection.selection.catalogue is None:
        return {}
    table = collection.selection.catalogue.table
    title = columns.get(table.title or "")
    return {
        "columns": columns,
        "filtered": [name for name in filtered if name not in (table.title, table.price)],
        "title": None if title is None else str(title),
        "price": columns.get(table.price or ""),
        "currency": table.currency(columns),
    }
