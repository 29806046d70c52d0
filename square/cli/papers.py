"""The commands that turn runs into a paper's table and figure."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from square.cli import options as o
from square.cli.groups import command, flag
from square.errors import SquareError
from square.system.progress import log, printable

if TYPE_CHECKING:
    from square.evaluation.tables import Table

Runs = Annotated[
    list[Path],
    Argument(help="Run folders, or other systems' predictions. The first is the baseline.", metavar="RUN..."),
]
Intervals = Annotated[
    bool | None,
    flag(
        "Add each row's difference from the first. Default: for one data set.",
        None,
        "--intervals/--no-intervals",
    ),
]


@command
def compare(
    runs: Runs,
    metric: o.Metrics = None,
    style: o.Style = "terminal",
    cache: o.Cache = None,
    intervals: Intervals = None,
    predictions: Annotated[
        list[Path] | None, flag("Another system's file, as a last row. Repeatable.", "FILE")
    ] = None,
    paper: Annotated[
        bool, flag("Lay one data set out as several are: methods and scores.", None, "--paper")
    ] = False,
    *,
    data: o.DataFlags,
) -> None:
    """Put runs, their stages and other systems in one table, of one data set or several."""
    from square.papers import comparing

    _check_style(style)
    given, source = [*runs, *(predictions or ())], o.source(**vars(data))
    in_csv = style == "csv"  # A CSV file has no place for notes, so caveats get a column.
    table = comparing.compare(
        given, metric, cache=cache, caveat_column=in_csv, intervals=intervals, dataset=source, paper=paper
    )
    _print(table, style)


@command
def figure(
    runs: Runs,
    query: Annotated[list[str], flag("The id of a query to draw. Repeatable.", "ID")],
    out: Annotated[Path, flag("A .pdf or .png file. Default: figure.pdf.", "FILE")] = Path("figure.pdf"),
    top: Annotated[int, flag("How many results in a row. Default: 5.", "N")] = 5,
    font: Annotated[Path | None, flag("The font to try first.", "FILE")] = None,
    cache: o.Cache = None,
) -> None:
    """Draw chosen queries with each method's best results, for print."""
    from square.papers import comparing

    comparing.figure(runs, query, out, top=top, font=font, cache=cache)
    print(printable(out))


@command
def experiment(
    file: Annotated[Path, Argument(help="A TOML file, such as those in experiments/.", metavar="FILE")],
    dry_run: Annotated[
        bool, flag("Say what is missing and what it costs, and do nothing.", None, "--dry-run")
    ] = False,
    style: o.Style = "terminal",
    intervals: Annotated[
        bool, flag("Add each row's difference from the first.", None, "--intervals")
    ] = False,
    cache: o.Cache = None,
    device: o.Device = None,
    metrics: o.Metrics = None,
    captions: Annotated[Path | None, flag("The captions of --dataset.", "FILE")] = None,
    encoder: Annotated[
        list[str] | None, flag("In place of the file's encoders. Repeatable.", "MODEL")
    ] = None,
    *,
    data: o.DataFlags,
) -> None:
    """Run what an experiment still lacks, and print its table. --dataset replaces its data sets."""
    from square.mllms.cost import Cost
    from square.papers.experiment import Experiment

    _check_style(style)
    o.choose_device(device)
    dataset = o.source(**vars(data))
    # What a user's code prints must stay out of the table.
    with redirect_stdout(sys.stderr):
        planned = Experiment(
            file, cache=cache, dataset=dataset, captions=captions, metrics=metrics, encoders=encoder
        )
        table = None if dry_run else planned.run(intervals=intervals, caveat_column=style == "csv")
    if table is not None:
        return _print(table, style)
    remaining = planned.cost()
    print(*map(printable, remaining), sep="\n")
    log.info(
        "A stage whose earlier ones are missing is counted in full, though the cache may answer some of it."
    )
    print(f"In all: {sum((work.captions + work.reranking for work in remaining), Cost())}.")


def _check_style(style: str) -> None:
    from square.evaluation.tables import STYLES

    if style not in STYLES:
        raise SquareError(f"unknown format {style!r}; choose from {', '.join(STYLES)}")


def _print(table: "Table", style: str) -> None:
    from square.evaluation.tables import STYLES, terminal

    text = terminal(table, bold=sys.stdout.isatty()) if style == "terminal" else STYLES[style](table)
    sys.stdout.write(text)
