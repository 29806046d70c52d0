"""EBR: shows an MLLM the candidates as a marked grid, and reads back their order and which of them fit."""

import math
import random
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from PIL.Image import Image

from square import defaults
from square.ebr.base import Options, Shortlist
from square.ebr.parsing import STATUSES, Order, consensus, parse_order
from square.mllms.base import Answer, Job, Request, together
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import query_fields, task_prompt
from square.pictures.images import thumbnail
from square.pictures.tiling import MAX_TILE, draw_grid
from square.query import Query

# Past one grid, each heat holds at most this many, and sends at least so many to a final of about this size.
HEAT, LEAST_PROMOTED, FINAL = 25, 4, 20
# People whose pictures are wider than this, for their height, are in a scene.
PORTRAIT = 0.75


@dataclass(frozen=True)
class Grid:
    options: Options
    needs_mllm: ClassVar[bool] = True

    @property
    def label(self) -> str:
        return f"grid@{self.options.topk}" + (f" x{self.options.passes}" if self.options.passes > 1 else "")

    def settings(self, queries: Sequence[Query]) -> dict[str, Any]:
        return {"prompts": self.options.prompts.hashes(["rerank", *map(task_prompt, queries)])}

    def job(self, shortlist: Shortlist) -> Job[Order]:
        everyone = list(range(len(shortlist.items)))
        if len(everyone) <= defaults.ONE_GRID:
            return self._round(shortlist, everyone, "")
        count = math.ceil(len(everyone) / HEAT)
        promoted = max(LEAST_PROMOTED, math.ceil(FINAL / count))

        def final(heats: Sequence[Order]) -> Order | Job[Order]:
            if any(heat.status == "unusable" for heat in heats):
                return Order(everyone, "unusable")
            finalists = sorted(position for heat in heats for position in heat.positions[:promoted])
            return together([self._round(shortlist, finalists, "-final")], lambda last: _merged(heats, *last))

        # Dealt like cards, so that the first pass's favourites do not knock each other out.
        heats = [self._round(shortlist, everyone[n::count], f"-heat{n + 1}") for n in range(count)]
        return replace(together(heats, final), later=self.options.passes)

    def _round(self, shortlist: Shortlist, positions: list[int], suffix: str) -> Job[Order]:
        """One grid for each pass over these candidates."""
        prompts, count = self.options.prompts, len(positions)
        items = {position: shortlist.items[position] for position in positions}
        tiles = {position: thumbnail(item.path, item.view, MAX_TILE) for position, item in items.items()}
        fields, person = query_fields(shortlist.query, prompts), shortlist.query.traits.person
        portrait = (
            person and statistics.median(tile.width / tile.height for tile in tiles.values()) < PORTRAIT
        )
        # The first grid keeps the first pass's order. The others are shuffled, the same way every time.
        layouts = [
            positions,
            *(random.Random(n).sample(positions, count) for n in range(1, self.options.passes)),
        ]
        requests = []
        for number, layout in enumerate(layouts, 1):
            laid = [tiles[position] for position in layout]
            grid = draw_grid(laid, portrait)
            shortlist.show(suffix + (f"-pass{number}" if number > 1 else ""), grid)
            request = grid_request(
                prompts, fields, grid, count, draw_grid(laid, True) if person != portrait else grid
            )
            requests.append(
                replace(request, usable=lambda text: parse_order(text, count).status != "unusable")
            )

        def read(answer: Answer, layout: list[int]) -> Order:
            order = parse_order(answer.text, count)
            listed = [layout[place] for place in order.positions[: order.listed]]
            fits = None if order.fits is None else frozenset(layout[place] for place in order.fits)
            return replace(order, positions=listed + sorted(set(layout) - set(listed)), fits=fits)

        return Job(requests, lambda answers: consensus(list(map(read, answers, layouts))))


def _merged(heats: Sequence[Order], final: Order) -> Order:
    """The final's order, then the others by their place in their heat."""
    places = {position: place for heat in heats for place, position in enumerate(heat.positions)}
    finalists, confirmed = set(final.positions), final.fits or frozenset()
    others = sorted(places.keys() - finalists, key=lambda position: (places[position], position))
    # Where the final confirms all that a heat sent, the heat had more that fit than it could send.
    trusted = [heat for heat in heats if finalists.intersection(heat.positions) <= confirmed]
    spare = [position for position in others if any(position in (heat.fits or ()) for heat in trusted)]
    cut = max(
        (place + 1 for place, position in enumerate(final.positions) if position in confirmed), default=0
    )
    order = [*final.positions[:cut], *spare, *final.positions[cut:], *(p for p in others if p not in spare)]
    status = max((one.status for one in (*heats, final)), key=STATUSES.index)
    return Order(order, status, fits=None if final.fits is None else confirmed.union(spare))


def grid_request(
    prompts: Prompts,
    fields: Mapping[str, str | list[Image]],
    grid: Image,
    count: int,
    released_grid: Image | None = None,
) -> Request:
    """An answer that the first release paid for serves too, although it gives no verdict."""

    def request(name: str, picture: Image, tokens_each: int) -> Request:
        parts = prompts.render(name, **fields, grid=[picture], count=str(count))
        return Request(parts, max_tokens=100 + tokens_each * count)

    released = request("rerank" if prompts.is_own("rerank") else "released/rerank", released_grid or grid, 4)
    return replace(request("rerank", grid, 8), equivalents=(released,))
