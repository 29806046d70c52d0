"""The results of a folder search. A notebook shows them as pictures."""

import base64
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from square.errors import ImageError
from square.gallery.exact import Positions
from square.index.collection import FolderCollection
from square.item import Box, View, clock_time, part_id
from square.pictures.boxes import in_its_picture
from square.pictures.images import jpeg_bytes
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
    # What the photo says of itself, by the names that a filter uses: `taken`, `camera` and so on.
    photo: dict[str, Any] = field(default_factory=dict)
    # The region that matched, in fractions of the upright picture. None where the whole picture did.
    box: Box | None = None
    # In a video, the seconds at which the stretch begins and ends. The box is that of its first frame.
    time: float | None = None
    until: float | None = None

    @property
    def item(self) -> str:
        """The id of just what matched: a region, a frame or the file. A query takes it for a picture."""
        return part_id(self.id, self.box, self.time)

    @property
    def moment(self) -> str:
        """Its stretch as text, such as 1:02:03-1:02:10. It is empty for a photo."""
        if self.time is None or self.until is None:
            return ""
        return f"{clock_time(self.time)}-{clock_time(math.ceil(self.until))}"

    def _repr_html_(self) -> str:
        try:
            drawn = in_its_picture(self.path, View(box=self.box, time=self.time), SIDE)
            data = base64.b64encode(jpeg_bytes(drawn, 80)).decode()
            picture = f'<img src="data:image/jpeg;base64,{data}" alt="" style="margin:auto">'
        except ImageError as error:  # The drive may be away.
            picture = escape(error.reason)
        note = f"{self.moment} {self.score:.3f}".strip() + (", fits" if self.fits else "")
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
        boxes, files, hits = outcome.first.boxes or {}, _files(outcome, collection), []
        for place, _ in pairs:
            name = outcome.order[place]
            time, until = outcome.stretches.get(name, (None, None))
            hit = Hit(
                id=collection.gallery.ids[files[place]],
                path=collection.item(name).path,
                score=scores[name],
                terms=outcome.terms[place],
                columns=next(records),
                fits=outcome.fits.get(name),
                others=outcome.others.get(name, []),
                photo=selection.photo(files[place]),
                box=boxes.get(name),
                time=time,
                until=until,
            )
            hits.append(hit)
        yield Hits(hits, outcome, selection.named(outcome.query.where))


def _files(outcome: Outcome, collection: FolderCollection) -> Positions:
    return collection.layer(outcome.query).files(outcome.positions)


def _places_and_links(outcome: Outcome, collection: FolderCollection) -> list[tuple[int, int]]:
    """Each hit's place in the order, and its variant. A picture is a hit for each group that it leads."""
    selection, query = collection.selection, outcome.query
    if not (selection.sharing(query) and (sharing := collection.file_scope(query).sharing)):
        return list(enumerate(selection.links(_files(outcome, collection), query.where)))
    ranking = outcome.first.ranking
    files = collection.gallery.find(list(map(collection.file_id, ranking)))
    links = dict(zip(ranking, sharing.assign(files), strict=True))
    return [(place, link) for place, name in enumerate(outcome.order) for link in links[name]]
