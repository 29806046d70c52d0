"""The commands that work on a folder of pictures."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from square.cli import options as o
from square.errors import SquareError
from square.progress import log, shown

if TYPE_CHECKING:
    from square.data import Caption
    from square.index import Hit

Folder = Annotated[Path, Argument(help="The folder of pictures. It is never written to.", metavar="FOLDER")]
TopK = Annotated[int | None, Option(help="Have an MLLM rerank this many results, 2 to 36.", metavar="K")]
NoUpdate = Annotated[bool, Option("--no-update", help="Use the index as it is.")]


def demo(
    out: Annotated[Path, Option(help="Where to write the gallery and the pictures.", metavar="DIR")] = Path(
        "square-demo"
    ),
    encoder: o.Encoder = None,
    mllm: o.Mllm = None,
    cache: o.Cache = None,
) -> None:
    """Draw a small gallery, and search it with all three stages."""
    from square.demo import run_demo

    model = o.model(mllm)
    log.info(o.describe_model(model))
    for line in run_demo(out, encoder, model, cache):
        print(shown(line), flush=True)


def index(
    folder: Folder,
    encoder: o.Encoder = None,
    precision: o.Precision = None,
    exclude: o.Exclude = None,
    metadata: Annotated[
        Path | None, Option(help="A CSV file with a row for each picture. It is remembered.", metavar="FILE")
    ] = None,
    path_column: Annotated[
        str | None, Option(help="Its column of file names. Default: the one that has them.", metavar="NAME")
    ] = None,
    no_metadata: Annotated[bool, Option("--no-metadata", help="Forget the CSV file.")] = False,
    search: Annotated[
        str | None,
        Option(help="exact, or approximate for a large gallery. It is remembered.", metavar="KIND"),
    ] = None,
    ray: Annotated[
        str | None, Option(help="Embed on the Ray cluster at HOST:PORT; local starts one.", metavar="ADDRESS")
    ] = None,
    workers: Annotated[
        int | None, Option(help="Ray workers. Default: one for each GPU, else each core.", min=1, metavar="N")
    ] = None,
    cache: o.Cache = None,
) -> None:
    """Embed a folder's new and changed pictures."""
    from square.gallery.encoding import Compute, encode_files
    from square.index import Index

    if workers and ray is None:
        raise SquareError("--workers goes with --ray")
    if no_metadata and (metadata or path_column):
        raise SquareError("--no-metadata goes without --metadata and --path-column")
    pictures = Index(folder, encoder=encoder, precision=precision, exclude=exclude, cache=cache)
    compute: Compute = encode_files
    if ray is not None:
        from square.gallery.cluster import Cluster

        compute = Cluster(ray, pictures.cache, workers)
    summary = pictures.update(
        compute=compute, metadata=False if no_metadata else metadata, path_column=path_column, search=search
    )
    for name, reason in summary.skipped.items():
        log.warning(f"Skipped {name}: {reason}")
    print(shown(summary))


def search(
    folder: Folder,
    image: Annotated[
        list[Path] | None, Option(help="A reference picture. Repeatable.", metavar="FILE")
    ] = None,
    text: Annotated[
        str | None, Option("--text", help="What should differ; alone, what to find.", metavar="TEXT")
    ] = None,
    top: Annotated[int, Option(help="How many results.", min=1, metavar="N")] = 10,
    avoid: o.Avoid = None,
    keep: o.Keep = None,
    where: Annotated[
        str | None, Option(help='A condition on the catalogue: "price < 50 and in_stock".', metavar="FILTER")
    ] = None,
    group_by: Annotated[
        str | None, Option(help="One result for each value of this catalogue column.", metavar="COLUMN")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="One JSON object a line.")] = False,
    explain: Annotated[
        bool, Option("--explain", help="Show the captions and each term's part in the score.")
    ] = False,
    sheet: Annotated[Path | None, Option(help="Draw the query beside its results.", metavar="FILE")] = None,
    no_update: NoUpdate = False,
    exclude: o.Exclude = None,
    encoder: o.Encoder = None,
    precision: o.Precision = None,
    fusion: o.Fusion = None,
    alpha: o.Alpha = None,
    beta: o.Beta = None,
    mllm: o.Mllm = None,
    style: o.Style = None,
    topk: TopK = None,
    method: o.Method = None,
    passes: o.Passes = None,
    prompts: o.PromptsDir = None,
    base_url: o.BaseUrl = None,
    max_tokens: o.MaxTokens = None,
    detail: o.Detail = None,
    extra: o.Extra = None,
    timeout: o.Timeout = None,
    cache: o.Cache = None,
) -> None:
    """Search a folder by a picture, a text or both. --mllm adds a caption, and --topk reranking."""
    from square.images import check_output
    from square.index import Index, make_query
    from square.sqaf.custom import as_fusion

    query, chosen = make_query(image, text, avoid or (), keep), as_fusion(fusion, alpha, beta)
    server = {
        "base_url": base_url,
        "max_tokens": max_tokens,
        "detail": detail,
        "extra": extra,
        "timeout": timeout,
    }
    assistant = o.assistant(mllm, style, topk, method, passes, prompts, cache, **server)
    if sheet:
        check_output(sheet)
    if no_update and exclude:
        raise SquareError("--exclude changes the index, so it goes without --no-update")
    for item in query.references:
        if not item.path.is_file():
            raise SquareError(f"the reference {item.path} is not a file")
    pictures = Index(folder, encoder=encoder, precision=precision, exclude=exclude, cache=cache)
    if not no_update:
        summary = pictures.update(remember=False)
        if summary.embedded or summary.skipped:
            log.info(f"{summary}" + (" `square index` names the skipped." if summary.skipped else ""))
    pictures.check(where, group_by)
    written = assistant.caption(query) if assistant else None
    hits = pictures.rank(
        query, written, top=max(top, topk or 0), fusion=chosen, where=where, group_by=group_by
    )
    if not hits and where:
        log.info("No image meets the filter.")
    hits = (assistant.rerank(query, written, hits) if assistant else hits)[:top]
    _print_hits(hits, written, pictures.columns, as_json, explain)
    if sheet:
        from square.sheet import save_sheet

        save_sheet(sheet, [(query, "", hits)])


def _print_hits(
    hits: Sequence["Hit"], written: "Caption | None", columns: list[str], as_json: bool, explain: bool
) -> None:
    if explain and written:
        log.info(f"Caption: {written.caption}")
        log.info(f"Reference caption: {written.reference_caption}")
    if as_json:
        for hit in hits:
            more = ({"terms": hit.terms} if explain else {}) | ({"columns": hit.columns} if columns else {})
            print(json.dumps({"path": str(hit.path), "score": hit.score, **more}))
    elif explain or sys.stdout.isatty():
        from square.evaluation.tables import Cell, Table, terminal

        terms = list(hits[0].terms) if explain and hits else []
        rows: list[list[Cell]] = [
            [
                n,
                hit.score,
                *(hit.terms[term] for term in terms),
                str(hit.path),
                *(_cell(hit.columns.get(name)) for name in columns),
            ]
            for n, hit in enumerate(hits, 1)
        ]
        sys.stdout.write(terminal(Table(["#", "score", *terms, "path", *columns], rows)))
    else:
        # The very bytes of each name, so that the next program can open it.
        sys.stdout.buffer.write(b"".join(os.fsencode(hit.path) + b"\n" for hit in hits))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 40 else text[:39] + "…"
