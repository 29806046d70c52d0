"""`square search`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from square.cli import options as o
from square.cli.groups import command, flag
from square.cli.query_flags import QueryFlags, given_fields
from square.errors import SquareError
from square.item import Item, split_id
from square.query import SHARED_FIELDS
from square.system.files import read_jsonl
from square.system.progress import log

if TYPE_CHECKING:
    from square.index import Index
    from square.parsing import Found


@dataclass
class OutputFlags:
    heading: ClassVar[str] = "Output"
    top: Annotated[int, flag("How many results. Default: 10.", "N", min=1)] = 10
    as_json: Annotated[bool, flag("One JSON object a line.", None, "--json")] = False
    explain: Annotated[
        bool, flag("Show the captions and each term's part in the score.", None, "--explain")
    ] = False
    sheet: Annotated[Path | None, flag("Draw the query beside its results.", "FILE")] = None


@command
def search(
    folder: o.Folder,
    query: QueryFlags,
    output: OutputFlags,
    settings: o.IndexFlags,
    fusion: o.FusionFlags,
    mllm: o.AssistantFlags,
    no_update: o.NoUpdate = False,
    queries: Annotated[
        Path | None, flag("Many searches, as JSON lines. Each gets one JSON line of results.", "FILE")
    ] = None,
) -> None:
    """Search a folder by a picture, a text or both. --mllm adds a caption, and --topk reranking."""
    from square.cli.results import print_batch

    # Mistakes are named now, before the folder is indexed.
    options: dict[str, Any] = {
        "top": output.top,
        "fusion": fusion.chosen(),
        "assistant": mllm.open(settings.cache),
    }
    fields = given_fields(query)
    if queries:
        records = _read_queries(queries, fields, output)
    else:
        _check(fields, folder, output)
    if no_update and settings.exclude:
        raise SquareError("--exclude changes the index, so it goes without --no-update")
    index = settings.open(folder)
    if not no_update:
        summary = index.update(remember=False)
        if summary.embedded or summary.skipped:
            log.info(summary.in_passing())
    if queries:
        print_batch(records, index.search_many(records, **options, **fields), index, output.explain)
    else:
        _search_once(index, options | fields, output)


def _search_once(index: "Index", arguments: dict[str, Any], output: OutputFlags) -> None:
    from square.cli.results import print_hits

    hits = index.search(**arguments)
    if hits.outcome.nothing_fits:
        log.warning(
            "Nothing here matches well. These are the nearest." if hits else "Nothing here matches well."
        )
    elif not hits and hits.outcome.query.where:
        log.info("No image meets the filter.")
    print_hits(hits, index, output.as_json, output.explain)
    if output.sheet:
        from square.cli.sheet import save_sheet

        save_sheet(output.sheet, [(hits.outcome.query, "", hits)])


def _read_queries(path: Path, fields: dict[str, Any], output: OutputFlags) -> list[dict[str, Any]]:
    """Each has an `id`, which is its line's number unless it names its own."""
    from square.parsing import usual_name
    from square.values import is_blank

    if output.sheet:
        raise SquareError("--queries goes without --sheet")
    if own := [name for name in fields if name not in SHARED_FIELDS]:
        raise SquareError(f"--queries goes without a flag for {own[0]}; give it in each line")
    records = []
    for number, line in read_jsonl(path):
        record = {"id" if usual_name(key) == "id" else key: value for key, value in line.items()}
        if is_blank(record.get("id")):
            record["id"] = number
        records.append(record)
    if not records:
        raise SquareError(f"{path} holds no queries")
    return records


def _check(fields: dict[str, Any], folder: Path, output: OutputFlags) -> None:
    from square.parsing import parse_query
    from square.pictures.images import check_output

    parse_query(fields, _FileCheck(folder))
    if output.sheet:
        check_output(output.sheet)


@dataclass(frozen=True)
class _FileCheck:
    """A finder that needs no index. It only checks that each file is there."""

    folder: Path

    def find(self, picture: Any) -> "Found":
        if os.path.isfile(os.path.expanduser(picture)) or os.path.isfile(self.folder / picture):
            return self.find_product(str(picture))
        file, _, time = split_id(picture)
        if not os.path.isfile(self.folder / file):
            raise SquareError(f"the picture {picture} is not a file; words go in --text")
        found = self.find_product(file)
        return found._replace(item=found.item.with_view(time=0.0 if time else None))

    def find_product(self, name: str) -> "Found":
        from square.parsing import Found

        return Found(Item(name, Path(name)))

    def ids_of(self, name: str) -> list[str]:
        return []
