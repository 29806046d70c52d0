"""EBR: shows an MLLM the candidates as a marked grid, and reads back their order and which of them fit."""

import math
import random
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from PIL.Image import Image

from square import defaults
from square.data import AnswerStatus
from square.ebr.base import Options, Shortlist
from square.ebr.parsing import RANKING_SCHEMA, Order, consensus, parse_order, worst_status
from square.item import Item
from square.mllms.base import Answer, Job, Request, together
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import query_fields, query_prompts
from square.pictures.boxes import with_surroundings
from square.pictures.images import thumbnail
from square.pictures.tiling import MAX_TILE, draw_grid
from square.query import Query

# Too many candidates for one grid are split into heats, whose best meet in a final. These are a heat's
# largest size, the fewest that it sends on, and the final's rough size.
HEAT, LEAST_PROMOTED, FINAL = 25, 4, 20
# Pictures of people get tall tiles if their width over their height is below this.
PORTRAIT = 0.75


@dataclass(frozen=True)
class Grid:
    options: Options
    needs_mllm: ClassVar[bool] = True

    @property
    def label(self) -> str:
        passes = f" x{self.options.passes}" if self.options.passes > 1 else ""
        return f"grid@{self.options.topk}{passes}"

    def settings(self, queries: Sequence[Query]) -> dict[str, Any]:
        names = [name for query in queries for name in query_prompts(query)]
        return {"prompts": self.options.prompts.hashes(["rerank", *names])}

    def job(self, shortlist: Shortlist) -> Job[Order]:
        everyone = list(range(len(shortlist.items)))
        if len(everyone) <= defaults.ONE_GRID:
            return self._round(shortlist, everyone, "")
        count = math.ceil(len(everyone) / HEAT)
        promoted = max(LEAST_PROMOTED, math.ceil(FINAL / count))

        def final(heats: Sequence[Order]) -> Order | Job[Order]:
            if worst_status(heats) == AnswerStatus.UNUSABLE:
                return Order(everyone, AnswerStatus.UNUSABLE)
            finalists = sorted(position for heat in heats for position in heat.positions[:promoted])
            return together([self._round(shortlist, finalists, "-final")], lambda last: _merged(heats, *last))

        # Dealt like cards, so that the first pass's favourites do not knock each other out.
        heats = [self._round(shortlist, everyone[n::count], f"-heat{n + 1}") for n in range(count)]
        return replace(together(heats, final), later=self.options.passes)

    def _round(self, shortlist: Shortlist, positions: list[int], suffix: str) -> Job[Order]:
        """One grid for each pass over these candidates."""
        prompts, query, count = self.options.prompts, shortlist.query, len(positions)
        items = {position: shortlist.items[position] for position in positions}
        tiles = {position: _tile(item) for position, item in items.items()}
        fields = query_fields(query, prompts)
        # The first grid keeps the first pass's order. The others are shuffled, the same way every time.
        shuffled = [random.Random(seed).sample(positions, count) for seed in range(1, self.options.passes)]
        layouts = [positions, *shuffled]

        def has_ranking(text: str) -> bool:
            return parse_order(text, count).status != AnswerStatus.UNUSABLE

        requests = []
        for number, layout in enumerate(layouts, 1):
            laid_out = [tiles[position] for position in layout]
            request, grid = ranking_request(prompts, fields, laid_out, query.traits.person)
            shortlist.show(suffix if number == 1 else f"{suffix}-pass{number}", grid)
            requests.append(replace(request, usable=has_ranking))
        return Job(requests, lambda answers: consensus(list(map(_read, answers, layouts))))


def ranking_request(
    prompts: Prompts, fields: Mapping[str, Any], tiles: Sequence[Image], person: bool = False
) -> tuple[Request, Image]:
    """The request to rank these tiles, and the grid that it shows."""
    grid = draw_grid(tiles, portrait=person and are_tall(tiles))
    parts = prompts.render("rerank", **fields, grid=[grid], count=str(len(tiles)))
    schema = None if prompts.is_own("rerank") else RANKING_SCHEMA
    return Request(parts, max_tokens=100 + 8 * len(tiles), schema=schema), grid


def _tile(item: Item) -> Image:
    return thumbnail(item.path, with_surroundings(item.view), MAX_TILE)


def are_tall(tiles: Sequence[Image]) -> bool:
    return statistics.median(tile.width / tile.height for tile in tiles) < PORTRAIT


def _read(answer: Answer, layout: list[int]) -> Order:
    """The answer's order, in positions of the first pass. `layout` holds that position for each tile."""
    order = parse_order(answer.text, len(layout))
    listed = [layout[tile] for tile in order.positions[: order.listed]]
    fits = None if order.fits is None else frozenset(layout[tile] for tile in order.fits)
    return replace(order, positions=listed + sorted(set(layout) - set(listed)), fits=fits)


def _merged(heats: Sequence[Order], final: Order) -> Order:
    """The final's order, then the others by their place in their heat."""
    places = {position: place for heat in heats for place, position in enumerate(heat.positions)}
    finalists, confirmed = set(final.positions), final.fits or frozenset()
    others = sorted(places.keys() - finalists, key=lambda position: (places[position], position))
    # If the final confirms all that a heat sent, that heat's other fits count too, and follow the final's.
    trusted = [heat for heat in heats if finalists.intersection(heat.positions) <= confirmed]
    trusted_fits = {position for heat in trusted for position in heat.fits or ()}
    extra_fits = [position for position in others if position in trusted_fits]
    rest = [position for position in others if position not in trusted_fits]
    cut = max((final.positions.index(position) + 1 for position in confirmed), default=0)
    order = final.positions[:cut] + extra_fits + final.positions[cut:] + rest
    fits = None if final.fits is None else confirmed.union(extra_fits)
    return Order(order, worst_status([*heats, final]), fits=fits)
