"""What earlier releases passed to the stores, or left in them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from square.encoders.base import Encoder
from square.item import Item
from square.store.embedder import Embedder
from square.store.local import Batch, Compute, TransientFailure, encode_files

# A `compute` function ended a reason with this to have the file tried again.
PASSING = " (it will be tried again)"


def read_passing_suffix(
    embed: Callable[..., Any],
    embedder: Any,
    items: Any,
    on_batch: Callable[[Any], None] = lambda _: None,
    compute: Compute = encode_files,
) -> Any:
    def typed_compute(encoder: Encoder, uncached: Iterable[Item]) -> Iterator[Batch]:
        for batch in compute(encoder, uncached):
            yield {key: _typed(result) for key, result in batch.items()}

    return embed(embedder, items, on_batch, typed_compute)


def _typed(result: Any) -> Any:
    if isinstance(result, str) and result.endswith(PASSING):
        return TransientFailure(result.removesuffix(PASSING))
    return result


def take_over_loose_files(open_file_cache: Callable[..., Any], cache: Path, name: str, capacity: int) -> Any:
    """Version 1 of a file cache was loose files under web/v1/."""
    files = open_file_cache(cache, name, capacity)
    for path in (cache / "web" / "v1" / name).glob("*"):
        if re.fullmatch("[0-9a-f]{32}", path.name):
            files.put(path.name, path.read_bytes())
            path.unlink(missing_ok=True)
    return files


def unreadable(self: Embedder, items: Sequence[Item]) -> dict[int, str]:
    errors = self.embed(items).errors
    # The model that made a file of vectors encodes the pictures that the file lacks.
    if model := vars(self).get("_model"):
        lacking = list(errors)
        errors = {lacking[n]: why for n, why in unreadable(model, [items[at] for at in lacking]).items()}
    return errors
