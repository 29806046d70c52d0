"""The commands that make or index a folder of pictures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from typer import Argument, Exit, Option

from square.cli import options as o
from square.cli.groups import command, flag
from square.errors import SquareError
from square.system.progress import log, plural, printable

# The usual exit code for a failure that may pass, EX_TEMPFAIL.
TRY_LATER = 75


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
    from square.cli import models
    from square.cli.demo import run_demo

    o.choose_device(device)
    model = models.model(mllm)
    log.info(models.describe_model(model))
    for line in run_demo(out, encoder, model, cache):
        print(printable(line), flush=True)


@command
def index(
    folder: o.Folder,
    settings: o.IndexFlags,
    catalogue: o.CatalogueFlags,
    scale: ScaleFlags,
    parts: o.PartFlags,
    task: o.FolderTask = None,
) -> None:
    """Embed a folder's new and changed pictures."""
    from square.store.local import Compute, encode_files

    if scale.workers and scale.ray is None:
        raise SquareError("--workers goes with --ray")
    pictures = settings.open(folder, task, parts)
    compute: Compute = encode_files
    if scale.ray is not None:
        from square.store.cluster import Cluster

        compute = Cluster(scale.ray, pictures.cache, scale.workers)
    summary = pictures.update(
        compute=compute,
        metadata=catalogue.source,
        path_column=catalogue.path_column,
        search=scale.search,
        layout=catalogue.layout,
    )
    for name, reason in summary.skipped.items():
        log.warning(f"Skipped {name}: {reason}")
    print(printable(summary))


@command
def download(
    feed: Annotated[Path, Argument(help="The product file.", metavar="FEED")],
    folder: Annotated[Path, Argument(help="Where its pictures go.", metavar="FOLDER")],
    path_column: o.PathColumn = None,
    layout: Annotated[Path | None, flag("How to read the product file.", "FILE.toml")] = None,
    base_url: Annotated[str | None, flag("Where the pictures are that have no full address.", "URL")] = None,
    concurrency: Annotated[int, flag("Pictures at once. Default: 8.", "N", min=1, max=64)] = 8,
    retries: Annotated[int, flag("Retries of a passing failure. Default: 2.", "N", min=0, max=10)] = 2,
) -> None:
    """Fetch the pictures that a product file names, and that the folder lacks."""
    from square.feeds.download import download as fetch

    done = fetch(
        feed,
        folder,
        path_column=path_column,
        base_url=base_url,
        concurrency=concurrency,
        retries=retries,
        layout=layout,
    )
    for name, reason in done.dead.items():
        print(printable(f"dead: {name}: {reason}"))
    for name, reason in done.later.items():
        print(printable(f"later: {name}: {reason}"))
    print(done)
    if done.later:
        log.warning(f"square: {plural(len(done.later), 'picture')} left to fetch; run this again later")
        raise Exit(TRY_LATER)
    if done.dead and not done.fetched + done.kept:
        raise SquareError("no picture could be fetched; check the addresses and the network")
