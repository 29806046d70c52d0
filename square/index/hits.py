"""The results of a folder search. A notebook shows them as pictures."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from square.errors import ImageError
from square.folder.facts import as_dict
from square.index.collection import FolderCollection
from square.item import WHOLE
from square.pictures.images import jpeg_bytes, thumbnail
from square.pipeline import Outcome
from square.system.progress import printable

SIDE = 160
MAX_SHOWN = 60


@dataclass(frozen=True)
class Hit:
    # Its name in the index: the file's path inside the folder.
    id: str
    path: Path
    # The first pass's score. Reranking changes the order and not the scores.
    score: float
    # The named parts that add up to the score.
    terms: dict[str, float] = field(default_factory=dict)
    # The image's variant in the catalogue: text, numbers, booleans and None. Empty if it has no row.
    columns: dict[str, Any] = field(default_factory=dict)
    # Whether it really fits, by an MLLM's verdict or else the encoder's. None where neither could judge.
    fits: bool | None = None
    # With `distinct`, the ids of the copies and burst frames that it stands for.
    others: list[str] = field(default_factory=list)
    # What the photo says of itself: `taken`, `camera`, `rating`, `width` and `height`.
    photo: dict[str, Any] = field(default_factory=dict)

    def _repr_html_(self) -> str:
        try:
            data = base64.b64encode(jpeg_bytes(thumbnail(self.path, WHOLE, SIDE), 80)).decode()
            picture = f'<img src="data:image/jpeg;base64,{data}" alt="" style="margin:auto">'
        except ImageError as error:  # The drive may be away.
            picture = escape(error.reason)
        note = f"{self.score:.3f}" + (", fits" if self.fits else "")
        return (
            f'<figure style="width:{SIDE}px;margin:4px;font-size:12px;overflow-wrap:anywhere">'
            f'<div style="height:{SIDE}px;display:flex">{picture}</div>'
            f"<figcaption>{escape(printable(self.id))}<br>{note}</figcaption></figure>"
        )


class Hits(list[Hit]):
    """A list of hits, best first, with the `outcome` that they came from."""

    def __init__(self, hits: Iterable[Hit], outcome: Outcome, filtered: Sequence[str] = ()) -> None:
        super().__init__(hits)
        self.outcome = outcome
        # The catalogue's columns that the search's filter named.
        self.filtered = filtered

    def _repr_html_(self) -> str:
        figures = "".join(hit._repr_html_() for hit in self[:MAX_SHOWN]) or "No results."
        more = f"<p>And {len(self) - MAX_SHOWN:,} more.</p>" if len(self) > MAX_SHOWN else ""
        return f'<div style="display:flex;flex-wrap:wrap">{figures}</div>{more}'


def as_hits(
    outcomes: Sequence[Outcome], collection: FolderCollection, top: int | None = None
) -> Iterator[Hits]:
    selection = collection.selection
    shown = [_places_and_links(outcome, collection)[:top] for outcome in outcomes]
    # The catalogue is asked once for all the queries.
    records = iter(selection.records_of([link for pairs in shown for _, link in pairs]))
    for outcome, pairs in zip(outcomes, shown, strict=True):
        scores = dict(zip(outcome.first.ranking, outcome.first.scores or (), strict=True))
        hits = []
        for place, _ in pairs:
            name = outcome.order[place]
            hit = Hit(
                id=name,
                path=collection.item(name).path,
                score=scores[name],
                terms=outcome.terms[place],
                columns=next(records),
                fits=outcome.fits.get(name),
                others=outcome.others.get(name, []),
                photo=as_dict(selection.facts[outcome.positions[place]]),
            )
            hits.append(hit)
        yield Hits(hits, outcome, selection.named(outcome.query.where))


def _places_and_links(outcome: Outcome, collection: FolderCollection) -> list[tuple[int, int]]:
    """Each hit's place in the order, and its variant. A picture is a hit for each group that it leads."""
    selection, query = collection.selection, outcome.query
    if not (selection.sharing(query) and (sharing := collection.scope(query).sharing)):
        return list(enumerate(selection.links(outcome.positions, query.where)))
    ranking = outcome.first.ranking
    links = dict(zip(ranking, sharing.assign(collection.gallery.find(ranking)), strict=True))
    return [(place, link) for place, name in enumerate(outcome.order) for link in links[name]]
