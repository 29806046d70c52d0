"""The commands around a run: checking its data, exporting it, and scoring another system."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from square.cli import options as o
from square.cli.groups import command, flag
from square.errors import SquareError
from square.system.progress import log, plural, printable

if TYPE_CHECKING:
    from square.datasets import Dataset, Source


@command
def export(
    data: o.RunFlags,
    stage: Annotated[str | None, flag("retrieve or rerank. Default: the last that was run.", "NAME")] = None,
    kind: Annotated[
        str | None, flag("native or trec. Default: native, if the benchmark has one.", "NAME", "--format")
    ] = None,
    out: Annotated[Path | None, flag("Where to write. Default: export/STAGE in the run.", "DIR")] = None,
) -> None:
    """Write a run's rankings as a benchmark's submission, or as TREC files."""
    from square.data import AnswerStatus
    from square.evaluation import submissions

    current = data.open()
    current.require_data()
    stage = stage or current.last_stage
    folder = out or current.path / "export" / stage
    for path in submissions.export(current.dataset, current.rankings(stage), folder, kind):
        print(printable(path))
        log.info(f"{path.name}: {stage}'s rankings, checked, {path.stat().st_size:,} bytes.")
    if failed := list(current.answers(stage).values()).count(AnswerStatus.FAILED):
        log.warning(f"{plural(failed, 'query', 'queries')} kept the first pass; `square rerank` tries again.")
    for warning in current.dataset.warnings:
        log.warning(warning)
    if kind != "trec" and (advice := _upload_advice(current.dataset)):
        log.warning(advice)


@command
def check(flags: o.DataFlags, cache: o.Cache = None) -> None:
    """Count a data set and list its missing and unreadable images, without a model."""
    from square.evaluation import checkup
    from square.evaluation.tables import Cell, Table
    from square.system.cache import cache_dir

    if (source := o.source(**vars(flags))) is None:
        raise SquareError("name the data set to check with --dataset")
    found = checkup.check(source, cache_dir(cache))
    data = found.dataset
    counts = [
        *found.counts,
        checkup.Count("labelled queries", len(data.labels), None),
        checkup.Count("image files", found.files, None),
    ]
    header = [data.name, "found", "official"] if any(c.official for c in counts) else [data.name, "found"]
    rows: list[list[Cell]] = [[count.what, count.found, count.official or math.nan] for count in counts]
    notes = [f"Reference image: {data.protocol.reference}.", *data.warnings]
    print(Table(header, [row[: len(header)] for row in rows], notes), end="")
    if found.files > 1 and len(found.missing) == found.files:
        print(printable(f"missing: every image, such as {found.missing[0]}"))
    else:
        for path in found.missing:
            print(printable(f"missing: {path}"))
    for path, reason in found.unreadable.items():
        print(printable(f"unreadable: {path}: {reason}"))
    if found.lacks:
        raise SquareError(found.lacks)
    if found.missing or found.unreadable:
        raise SquareError(
            f"{len(found.missing):,} missing and {len(found.unreadable):,} unreadable of"
            f" {plural(found.files, 'image')}; replace them, or run with --skip-missing"
        )
    if not found.ready:
        raise SquareError("the counts are not the official ones; download the annotations again")
    print("Every image is there and decodes.")


def score_predictions(
    source: "Source", files: list[Path], cache: Path, metrics: list[str] | None = None
) -> None:
    """Scores another system's files or, where the labels are hidden, checks them."""
    from square.datasets.loading import load_annotations, load_dataset
    from square.evaluation import evaluate
    from square.evaluation.submissions import read_predictions
    from square.evaluation.tables import Cell, Table

    dataset = load_dataset(source, cache) if source.skip_missing else load_annotations(source)[0]
    dataset, rankings = read_predictions(dataset, files)
    if not dataset.labels:
        for path in files:
            print(printable(f"{path}: valid for {dataset.name}, {path.stat().st_size:,} bytes."))
        if not all(part.items for part in dataset.parts):
            print("The gallery's listing is not under --root, so the image ids were not checked against it.")
        print(_upload_advice(dataset) or "There are no labels, so there are no metrics.")
        return
    scores = evaluate(dataset, rankings, metrics)
    if not scores.overall:
        raise SquareError(f"some rankings are too short for any of {', '.join(dataset.protocol.metrics)}")
    groups = [("average" if len(dataset.parts) > 1 else "all", scores.overall), *scores.groups.items()]
    rows: list[list[Cell]] = [[name, *values.values()] for name, values in groups]
    absent = [metric for metric in dataset.protocol.metrics if metric not in scores.overall]
    notes = [f"Deeper than the file, so left out: {', '.join(absent)}."] if absent and not metrics else []
    print(Table(["queries", *scores.overall], rows, notes + dataset.warnings), end="")


def _upload_advice(dataset: "Dataset") -> str:
    from square.evaluation.submissions import native_format

    native = native_format(dataset)
    if not native or dataset.labels:
        return ""
    return f"The labels are hidden, so there are no metrics here. {native.upload}"
