"""The commands that work on a folder of pictures."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from typer import Option

from square.cli import options as o
from square.cli.groups import command
from square.cli.options import flag
from square.errors import SquareError
from square.system.progress import log, shown

if TYPE_CHECKING:
    from square.data import Caption
    from square.folder.hits import Hit


@dataclass
class CatalogueFlags:
    heading: ClassVar[str] = "Catalogue"
    metadata: Annotated[
        Path | None, flag("A CSV file with a row for each picture. It is remembered.", "FILE")
    ] = None
    path_column: Annotated[
        str | None, flag("Its column of file names. Default: the one that has them.", "NAME")
    ] = None
    no_metadata: Annotated[bool, flag("Forget the CSV file.", None, "--no-metadata")] = False


@dataclass
class ScaleFlags:
    heading: ClassVar[str] = "Large galleries"
    search: Annotated[
        str | None, flag("exact, or approximate for a large gallery. It is remembered.", "KIND")
    ] = None
    ray: Annotated[
        str | None, flag("Embed on the Ray cluster at HOST:PORT; local starts one.", "ADDRESS")
    ] = None
    workers: Annotated[
        int | None, flag("Ray workers. Default: one for each GPU, else each core.", "N", min=1)
    ] = None


@dataclass
class QueryFlags:
    heading: ClassVar[str] = "Query"
    image: Annotated[list[Path] | None, flag("A reference picture. Repeatable.", "FILE")] = None
    text: Annotated[str | None, flag("What should differ; alone, what to find.", "TEXT", "--text")] = None
    box: Annotated[
        list[str] | None, flag("The part that counts, in fractions. One for each --image.", "L,T,R,B")
    ] = None
    like: Annotated[list[Path] | None, flag("A result that was right. Repeatable.", "FILE")] = None
    unlike: Annotated[list[Path] | None, flag("A result that was wrong. Repeatable.", "FILE")] = None
    distinct: Annotated[bool, flag("One result for a burst or a set of copies.", None, "--distinct")] = False
    strict: Annotated[bool, flag("Leave out results that do not fit.", None, "--strict")] = False
    where: Annotated[
        str | None, flag("""A condition: "taken >= '2024-06-01'", or a catalogue's "price < 50".""", "FILTER")
    ] = None
    group_by: Annotated[str | None, flag("One result for each value of this column.", "COLUMN")] = None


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
def demo(
    out: Annotated[Path, Option(help="Where to write the gallery and the pictures.", metavar="DIR")] = Path(
        "square-demo"
    ),
    encoder: o.Encoder = None,
    mllm: o.Mllm = None,
    cache: o.Cache = None,
    device: o.Device = None,
) -> None:
    """Draw a small gallery, and search it with all three stages."""
    from square.cli.demo import run_demo

    o.choose_device(device)
    model = o.model(mllm)
    log.info(o.describe_model(model))
    for line in run_demo(out, encoder, model, cache):
        print(shown(line), flush=True)


@command
def index(folder: o.Folder, settings: o.IndexFlags, catalogue: CatalogueFlags, scale: ScaleFlags) -> None:
    """Embed a folder's new and changed pictures."""
    from square.store.local import Compute, encode_files

    if scale.workers and scale.ray is None:
        raise SquareError("--workers goes with --ray")
    if catalogue.no_metadata and (catalogue.metadata or catalogue.path_column):
        raise SquareError("--no-metadata goes without --metadata and --path-column")
    pictures = settings.open(folder)
    compute: Compute = encode_files
    if scale.ray is not None:
        from square.store.cluster import Cluster

        compute = Cluster(scale.ray, pictures.cache, scale.workers)
    summary = pictures.update(
        compute=compute,
        metadata=False if catalogue.no_metadata else catalogue.metadata,
        path_column=catalogue.path_column,
        search=scale.search,
    )
    for name, reason in summary.skipped.items():
        log.warning(f"Skipped {name}: {reason}")
    print(shown(summary))


@command
def search(
    folder: o.Folder,
    query: QueryFlags,
    steering: o.SteeringFlags,
    output: OutputFlags,
    settings: o.IndexFlags,
    fusion: o.FusionFlags,
    mllm: o.AssistantFlags,
    no_update: o.NoUpdate = False,
) -> None:
    """Search a folder by a picture, a text or both. --mllm adds a caption, and --topk reranking."""
    from square.index import make_query
    from square.pictures.images import check_output

    # Mistakes are named now, before the folder is indexed.
    avoid, chosen, assistant = steering.avoid or (), fusion.chosen(), mllm.open(settings.cache)
    asked = make_query(query.image, query.text, avoid, steering.keep, query.box, query.like, query.unlike)
    for item in (*asked.references, *asked.liked, *asked.unliked):
        if not item.path.is_file():
            raise SquareError(f"the reference {item.path} is not a file")
    if output.sheet:
        check_output(output.sheet)
    if no_update and settings.exclude:
        raise SquareError("--exclude changes the index, so it goes without --no-update")
    pictures = settings.open(folder)
    if not no_update:
        summary = pictures.update(remember=False)
        if summary.embedded or summary.skipped:
            log.info(f"{summary}" + (" `square index` names the skipped." if summary.skipped else ""))
    hits = pictures.search(
        **vars(query), top=output.top, avoid=avoid, keep=steering.keep, fusion=chosen, assistant=assistant
    )
    if hits.outcome.nothing_fits:
        log.warning("Nothing here matches well." + " These are the nearest." * bool(hits))
    elif not hits and query.where:
        log.info("No image meets the filter.")
    _print_hits(hits, hits.outcome.caption, pictures.columns, output.as_json, output.explain)
    if output.sheet:
        from square.cli.sheet import save_sheet

        save_sheet(output.sheet, [(hits.outcome.query, "", hits)])


def _print_hits(
    hits: Sequence["Hit"], written: "Caption | None", columns: list[str], as_json: bool, explain: bool
) -> None:
    if explain and written:
        log.info(f"Caption: {written.caption}")
        log.info(f"Reference caption: {written.reference_caption}")
    if as_json:
        for hit in hits:
            more: dict[str, object] = ({"terms": hit.terms} if explain else {}) | (
                {"columns": hit.columns} if columns else {}
            )
            more |= {"others": _paths(hit)} if hit.others else {}
            print(json.dumps({"path": str(hit.path), "score": hit.score, "fits": hit.fits, **more}))
    elif explain or sys.stdout.isatty():
        from square.evaluation.tables import Cell, Table, terminal

        terms = list(hits[0].terms) if explain and hits else []
        verdict = ["fits"] if any(hit.fits is not None for hit in hits) else []
        rows: list[list[Cell]] = [
            [
                n,
                hit.score,
                *(hit.terms[term] for term in terms),
                *(_cell(hit.fits) for _ in verdict),
                str(hit.path) + f" (and {len(hit.others)} like it)" * bool(hit.others),
                *(_cell(hit.columns.get(name)) for name in columns),
            ]
            for n, hit in enumerate(hits, 1)
        ]
        sys.stdout.write(terminal(Table(["#", "score", *terms, *verdict, "path", *columns], rows)))
    else:
        # The very bytes of each name, so that the next program can open it.
        sys.stdout.buffer.write(b"".join(os.fsencode(hit.path) + b"\n" for hit in hits))


def _paths(hit: "Hit") -> list[str]:
    folder = hit.path.parents[hit.id.count("/")]
    return [str(folder / name) for name in hit.others]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 40 else text[:39] + "…"
