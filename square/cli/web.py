"""The commands that show results in a browser."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from square.cli import options as o
from square.cli.groups import command, given
from square.errors import SquareError
from square.system.progress import log, printable


@command
def serve(
    folder: o.Folder,
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs a token.", metavar="H")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="The port; 0 takes a free one.", min=0, max=65535, metavar="P")] = 8000,
    allow_host: Annotated[
        list[str] | None,
        Option(
            help="Also answer to this name, as behind a proxy. Needs a token. Repeatable.", metavar="NAME"
        ),
    ] = None,
    no_update: o.NoUpdate = False,
    *,
    task: o.FolderTask = None,
    allow_downloads: Annotated[
        bool,
        Option("--allow-downloads", help="Give out originals and photos' GPS places behind a token too."),
    ] = False,
    settings: o.IndexFlags,
    catalogue: o.CatalogueFlags,
    fusion: o.FusionFlags,
    mllm: o.AssistantFlags,
    parts: o.PartFlags,
) -> None:
    """Serve a search page and a JSON API for a folder. A token is SQUARE_TOKEN, or is made and printed."""
    from square.catalogue.metadata import feed_in
    from square.web.server import Access, listen, make_server
    from square.web.service import Service

    chosen, access = fusion.chosen(), Access.of(host, allow_host or ())
    if no_update and given(**vars(parts)):
        raise SquareError("--regions and --videos change the index, so they go without --no-update")
    index = settings.open(folder, task, parts)
    with listen(host, port) as listener:
        assistant = mllm.open(settings.cache)
        # This also names a wrong encoder now, in the terminal.
        if not len(index.gallery) and no_update:
            raise SquareError(f"nothing in {folder} is indexed yet; leave out --no-update")
        if catalogue.source is not None or catalogue.path_column or catalogue.layout:
            index.use_catalogue(catalogue.source, catalogue.path_column, catalogue.layout)
        elif not index.options.settings.get("catalogue") and (feed := feed_in(index.folder)):
            log.info(f"To filter by the products in {feed.name}, add --metadata {shlex.quote(str(feed))}")
        service = Service(index, chosen, assistant, update=not no_update, downloads=allow_downloads or None)
        print(printable(access.address(listener.getsockname()[1])), flush=True)
        if access.token and not access.generated:
            log.info("In a browser, add ?token= and the value of SQUARE_TOKEN.")
        log.info(f"Serving {folder}. Ctrl-C stops.")
        with suppress(KeyboardInterrupt):
            make_server(service, access).run([listener])


@command
def report(
    out: Annotated[
        Path | None, Option(help="Where to write it. Default: in the first run.", metavar="FILE")
    ] = None,
    run: Annotated[
        list[Path] | None,
        Option(
            help="The run's folder. A second one is shown beside it. Default: the run last written.",
            metavar="DIR",
        ),
    ] = None,
    cache: o.Cache = None,
    *,
    data: o.DataFlags,
) -> None:
    """Write a run's metrics and pictures, or two runs' side by side, as one HTML file."""
    from square.report.page import write_report
    from square.values import as_list

    folders: list[Path | None] = as_list(run) or [None]
    if len(folders) > 2:
        raise SquareError("a report shows one run or two; `square compare` and `square figure` take more")
    first, *other = (o.open_run(o.source(**vars(data)), folder, cache) for folder in folders)
    name = f"report-{other[0].path.resolve().name}.html" if other else "report.html"
    path = out or first.path / name
    log.info(write_report(first, path, *other))
    print(printable(path))
