"""The commands that work on a folder of pictures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from typer import Argument, Option

from square.cli import options as o
from square.cli.groups import command
from square.cli.options import flag
from square.errors import SquareError
from square.system.progress import log, printable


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
    product: Annotated[
        list[str] | None, flag("The id of a product in the catalogue, as the reference. Repeatable.", "ID")
    ] = None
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
        print(printable(line), flush=True)


@command
def index(folder: o.Folder, settings: o.IndexFlags, catalogue: o.CatalogueFlags, scale: ScaleFlags) -> None:
    """Embed a folder's new and changed pictures."""
    from square.store.local import Compute, encode_files

    if scale.workers and scale.ray is None:
        raise SquareError("--workers goes with --ray")
    pictures = settings.open(folder)
    compute: Compute = encode_files
    if scale.ray is not None:
        from square.store.cluster import Cluster

        compute = Cluster(scale.ray, pictures.cache, scale.workers)
    summary = pictures.update(
        compute=compute,
        metadata=catalogue.source,
        path_column=catalogue.path_column,
        search=scale.search,
    )
    for name, reason in summary.skipped.items():
        log.warning(f"Skipped {name}: {reason}")
    print(printable(summary))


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
    queries: Annotated[
        Path | None, flag("Many searches, as JSON lines. Each gets one JSON line of results.", "FILE")
    ] = None,
) -> None:
    """Search a folder by a picture, a text or both. --mllm adds a caption, and --topk reranking."""
    from square.cli.results import print_answers, print_hits
    from square.folder.requests import read_requests

    # Mistakes are named now, before the folder is indexed.
    options: dict[str, Any] = {
        "top": output.top,
        "fusion": fusion.chosen(),
        "assistant": mllm.open(settings.cache),
    }
    _check(query, steering, output, many=queries is not None)
    records = read_requests(queries) if queries else []
    if no_update and settings.exclude:
        raise SquareError("--exclude changes the index, so it goes without --no-update")
    pictures = settings.open(folder)
    if not no_update:
        summary = pictures.update(remember=False)
        if summary.embedded or summary.skipped:
            log.info(f"{summary}" + (" `square index` names the skipped." if summary.skipped else ""))
    if records:
        options |= {name: getattr(query, name) for name in ("where", "group_by", "distinct", "strict")}
        asked = (o.given(**vars(steering)) | o.given(**record) for record in records)
        return print_answers(
            records, pictures.search_many(asked, **options), bool(pictures.columns), output.explain
        )
    hits = pictures.search(**o.given(**vars(query), **vars(steering)), **options)
    if hits.outcome.nothing_fits:
        log.warning("Nothing here matches well." + " These are the nearest." * bool(hits))
    elif not hits and query.where:
        log.info("No image meets the filter.")
    print_hits(hits, pictures, output.as_json, output.explain)
    if output.sheet:
        from square.cli.sheet import save_sheet

        save_sheet(output.sheet, [(hits.outcome.query, "", hits)])


def _check(query: QueryFlags, steering: o.SteeringFlags, output: OutputFlags, many: bool) -> None:
    from square.index import make_query
    from square.pictures.images import check_output

    if many:
        if any((query.image, query.text, query.product, query.box, query.like, query.unlike, output.sheet)):
            raise SquareError(
                "--queries goes without --image, --text, --product, --box, --like, --unlike and --sheet"
            )
        return
    images = query.image or []
    references = [*images, *map(Path, query.product or ())]
    make_query(
        references, query.text, steering.avoid or (), steering.keep, query.box, query.like, query.unlike
    )
    for path in (*images, *(query.like or ()), *(query.unlike or ())):
        if not path.is_file():
            raise SquareError(f"the reference {path} is not a file")
    if output.sheet:
        check_output(output.sheet)


@command
def download(
    feed: Annotated[Path, Argument(help="The product file.", metavar="FEED")],
    folder: Annotated[Path, Argument(help="Where its pictures go.", metavar="FOLDER")],
    path_column: o.PathColumn = None,
    base_url: Annotated[str | None, flag("Where the pictures are that have no full address.", "URL")] = None,
    concurrency: Annotated[int, flag("Pictures at once. Default: 8.", "N", min=1, max=64)] = 8,
    retries: Annotated[int, flag("Retries of a passing failure. Default: 2.", "N", min=0, max=10)] = 2,
) -> None:
    """Fetch the pictures that a product file names, and that the folder lacks."""
    from square.feeds.download import download as fetch

    done = fetch(
        feed, folder, path_column=path_column, base_url=base_url, concurrency=concurrency, retries=retries
    )
    for name, reason in done.dead.items():
        print(printable(f"dead: {name}: {reason}"))
    print(done)
    if done.dead and not done.fetched + done.kept:
        raise SquareError("no picture could be fetched; check the addresses and the network")
