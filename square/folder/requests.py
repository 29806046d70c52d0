"""What a user asks of a folder, with pictures and products named by id, and a file of many such requests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from square.errors import SquareError
from square.folder.collection import FolderCollection
from square.folder.references import Pictures, as_files, make_query
from square.query import Query
from square.system.fields import as_keep, as_texts
from square.system.files import read_jsonl

# Gives the positions of a product's or a variant's pictures, or None. With True, those of its whole product.
Products = Callable[[str, bool], list[int] | None]

KEYS = ("id", "reference", "text", "exclude", "where", "avoid", "keep", "box")
_SYNONYMS = dict.fromkeys(("image", "images", "references", "product"), "reference")
# A data set's queries.jsonl has these too.
_UNUSED = ("targets", "group", "task")


@dataclass(frozen=True)
class Request:
    """The arguments of `Index.search` that make the query."""

    image: Pictures = None
    text: str | None = None
    avoid: str | Sequence[str] = ()
    keep: float | None = None
    box: Any = None
    like: Pictures = None
    unlike: Pictures = None
    product: str | Sequence[str] = ()
    exclude: str | Sequence[str] = ()

    def query(self, collection: FolderCollection, products: Products) -> Query:
        gallery = collection.gallery
        references, liked, unliked = (
            as_files(given, collection) for given in (self.image, self.like, self.unlike)
        )
        excluded: list[int] = []
        for name in _texts(self.product, "product"):
            if not (pictures := products(name, False)):
                problem = (
                    "no product has the id" if pictures is None else "no picture is indexed for the product"
                )
                raise SquareError(f"{problem} {name[:200]!r}")
            references.append(collection.folder / gallery.ids[pictures[0]])
            excluded += products(name, True) or ()
        # An id that is unknown is no result either, so it needs no word.
        for name in _texts(self.exclude, "exclude"):
            excluded += (
                [gallery.positions[name]] if name in gallery.positions else products(name, False) or ()
            )
        query = make_query(references, self.text, self.avoid, self.keep, self.box, liked, unliked)
        return replace(query, exclude=frozenset(gallery.ids[position] for position in excluded))


def request_of(record: Mapping[str, Any], collection: FolderCollection, products: Products) -> Request:
    """A reference is a picture in the folder, else a product, else a file."""
    images, named = [], []
    given = record.get("reference")
    for one in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(one, str | int | float | None):
            images.append(one)
            continue
        for name in _texts(one, "reference"):
            if (inside := name.replace("\\", "/")) in collection.gallery.positions:
                images.append(collection.folder / inside)
            elif products(name, False) is not None:
                named.append(name)
            elif Path(name).expanduser().is_file():
                images.append(name)
            else:
                raise SquareError(f"{name[:200]!r} is no picture in the folder, no product's id, and no file")
    text, avoid = " ".join(_texts(record.get("text"), "text")), _texts(record.get("avoid"), "avoid")
    keep = as_keep(record.get("keep"))
    return Request(
        images, text, avoid, keep, record.get("box"), product=named, exclude=record.get("exclude") or ()
    )


def checked(record: Mapping[str, Any]) -> dict[str, Any]:
    """With each key under its usual name. A misspelt one must not pass for none."""
    found: dict[str, Any] = {}
    for key, value in record.items():
        name = _SYNONYMS.get(key.strip().lower(), key.strip().lower())
        if name in found:
            raise SquareError(f'"{key}" repeats "{name}"; give one list')
        if name not in (*KEYS, *_UNUSED):
            meant = get_close_matches(name, KEYS, 1)
            raise SquareError(
                f"unknown key {key!r}; "
                + (f"did you mean {meant[0]!r}?" if meant else f"choose from {', '.join(KEYS)}")
            )
        # Data frames write an empty cell as NaN.
        found[name] = None if isinstance(value, float) and value != value else value
    if where := _texts(found.pop("where", None), "where"):
        found["where"] = both(*where)
    return found


def read_requests(path: Path) -> list[dict[str, Any]]:
    """Each has an `id`, which is its line's number unless it names its own."""
    records = []
    for number, record in read_jsonl(path):
        try:
            records.append(checked(record))
        except SquareError as error:
            raise SquareError(f"{path}, line {number}: {error}") from None
        if records[-1].get("id") is None:
            records[-1]["id"] = number
    if not records:
        raise SquareError(f"{path} holds no queries")
    return records


def both(*filters: str | None) -> str:
    given = [where for where in filters if where and where.strip()]
    # A filter may end in a comment.
    return given[0] if len(given) == 1 else " and ".join(f"({where}\n)" for where in given)


def _texts(given: Any, key: str) -> list[str]:
    return [text.strip() for text in as_texts(given, key)]
