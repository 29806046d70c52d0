"""The commands that take a data set through the stages."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from square import defaults
from square.cli import options as o
from square.errors import SquareError
from square.progress import log, plural

if TYPE_CHECKING:
    from square.runs import Run
    from square.runs.asking import Plan

DryRun = Annotated[bool, Option("--dry-run", help="Count the calls that are not cached, and make none.")]
MaxCalls = Annotated[int | None, Option(help="Stop after this many calls.", min=0, metavar="N")]
ExportBatch = Annotated[
    Path | None, Option(help="Write the unanswered requests as an OpenAI batch.", metavar="FILE")
]
ImportBatch = Annotated[list[Path] | None, Option(help="Read a batch's output. Repeatable.", metavar="FILE")]


def caption(
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    parts: o.Parts = None,
    limit: o.Limit = None,
    skip_missing: o.SkipMissing = False,
    variants: o.Variants = None,
    mllm: o.Mllm = None,
    style: o.Style = None,
    prompts: o.PromptsDir = None,
    base_url: o.BaseUrl = None,
    max_tokens: o.MaxTokens = None,
    detail: o.Detail = None,
    extra: o.Extra = None,
    concurrency: o.Concurrency = None,
    timeout: o.Timeout = None,
    retries: o.Retries = None,
    dry_run: DryRun = False,
    max_calls: MaxCalls = None,
    export_batch: ExportBatch = None,
    import_batch: ImportBatch = None,
    run: o.RunDir = None,
    cache: o.Cache = None,
) -> None:
    """Have an MLLM describe each query's wanted image."""
    current = o.open_run(o.source(dataset, root, split, parts, limit, skip_missing, variants), run, cache)
    server = {"base_url": base_url, "max_tokens": max_tokens, "detail": detail, "extra": extra}
    pace = {"concurrency": concurrency, "timeout": timeout, "retries": retries}
    model = o.model(mllm, current.model("caption"), bool(export_batch or import_batch), **server, **pace)
    log.info(o.describe_model(model))
    settings = _resumed(
        current, "caption", bool(export_batch or import_batch), mllm, style=style, prompts=prompts
    )
    plan = current.plan_caption(model, max_calls=max_calls, **settings)
    if _carry_out(plan, dry_run, export_batch, import_batch):
        written = sum(map(bool, current.state.captions().values()))
        print(f"{plural(written, 'caption')} in {current.path / 'captions.jsonl'}")


def retrieve(
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    parts: o.Parts = None,
    limit: o.Limit = None,
    skip_missing: o.SkipMissing = False,
    variants: o.Variants = None,
    encoder: o.Encoder = None,
    precision: o.Precision = None,
    fusion: o.Fusion = None,
    alpha: o.Alpha = None,
    beta: o.Beta = None,
    avoid: o.Avoid = None,
    keep: o.Keep = None,
    captions: Annotated[Path | None, Option(help="Take the captions from this file.", metavar="FILE")] = None,
    no_captions: Annotated[bool, Option("--no-captions", help="Leave the run's captions out.")] = False,
    sweep: Annotated[
        bool, Option("--sweep", help="Score sqaf over a grid of alpha and beta, and write nothing.")
    ] = False,
    run: o.RunDir = None,
    cache: o.Cache = None,
) -> None:
    """Rank the gallery for each query."""
    if captions and no_captions:
        raise SquareError("give --captions or --no-captions, not both")
    current = o.open_run(o.source(dataset, root, split, parts, limit, skip_missing, variants), run, cache)
    shared: dict[str, Any] = {
        "encoder": encoder,
        "precision": precision,
        "captions": captions or not no_captions,
    }
    if sweep:
        if fusion not in (None, "sum", "sqaf") or avoid or keep is not None:
            raise SquareError("--sweep varies the weights of sum and sqaf, which take no --avoid or --keep")
        return _sweep(current, alpha, 0.0 if fusion == "sum" else beta, shared)
    current.retrieve(fusion=fusion, alpha=alpha, beta=beta, avoid=avoid or (), keep=keep, **shared)
    show_metrics(current, "retrieve")


def rerank(
    topk: Annotated[
        int | None,
        Option(
            help=f"How many results to rerank, 2 to {defaults.MAX_TOPK}. Default: {defaults.TOPK}.",
            metavar="K",
        ),
    ] = None,
    method: o.Method = None,
    passes: o.Passes = None,
    save_grids: Annotated[bool, Option("--save-grids", help="Keep each grid in the run's grids/.")] = False,
    mllm: o.Mllm = None,
    prompts: o.PromptsDir = None,
    base_url: o.BaseUrl = None,
    max_tokens: o.MaxTokens = None,
    detail: o.Detail = None,
    extra: o.Extra = None,
    concurrency: o.Concurrency = None,
    timeout: o.Timeout = None,
    retries: o.Retries = None,
    dry_run: DryRun = False,
    max_calls: MaxCalls = None,
    export_batch: ExportBatch = None,
    import_batch: ImportBatch = None,
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    parts: o.Parts = None,
    limit: o.Limit = None,
    skip_missing: o.SkipMissing = False,
    variants: o.Variants = None,
    run: o.RunDir = None,
    cache: o.Cache = None,
) -> None:
    """Have an MLLM reorder each query's top results."""
    current = o.open_run(o.source(dataset, root, split, parts, limit, skip_missing, variants), run, cache)
    batch = bool(export_batch or import_batch)
    server = {"base_url": base_url, "max_tokens": max_tokens, "detail": detail, "extra": extra}
    pace = {"concurrency": concurrency, "timeout": timeout, "retries": retries}
    model = o.model(mllm, current.model("rerank"), batch, **server, **pace)
    log.info(o.describe_model(model))
    if batch and method in (None, "auto"):
        method = "grid"
    settings = _resumed(
        current,
        "rerank",
        bool(export_batch or import_batch),
        mllm,
        topk=topk,
        method=method,
        passes=passes,
        prompts=prompts,
    )
    plan = current.plan_rerank(model, save_grids=save_grids, max_calls=max_calls, dry_run=dry_run, **settings)
    if _carry_out(plan, dry_run, export_batch, import_batch):
        show_metrics(current)


def evaluate(
    predictions: Annotated[
        list[Path] | None,
        Option(help="Score another system's submission file, with --dataset. Repeatable.", metavar="FILE"),
    ] = None,
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    parts: o.Parts = None,
    limit: o.Limit = None,
    skip_missing: o.SkipMissing = False,
    variants: o.Variants = None,
    run: o.RunDir = None,
    cache: o.Cache = None,
) -> None:
    """Print a run's metrics, overall and by group."""
    data = o.source(dataset, root, split, parts, limit, skip_missing, variants)
    if not predictions:
        return show_metrics(o.open_run(data, run, cache), groups=True)
    if data is None:
        raise SquareError("--predictions needs --dataset")
    from square.cache import cache_dir
    from square.cli.benchmarks import score_predictions

    score_predictions(data, predictions, cache_dir(cache))


def show_metrics(run: "Run", only: str | None = None, groups: bool = False) -> None:
    from square.evaluation.tables import Cell, Table, terminal

    results = {stage: result for stage, result in run.evaluate().items() if only in (None, stage)}
    metrics = list(next(iter(results.values())).scores.overall)
    rows: list[list[Cell]] = []
    notes = []
    for stage, result in results.items():
        several = len(run.dataset.parts) > 1
        listed = {name: g for name, g in result.scores.groups.items() if groups or several}
        for name, scores in [("average" if several else "all", result.scores.overall), *listed.items()]:
            rows.append([stage, name, *(scores[metric] for metric in metrics)])
        lacking = f"{plural(result.unanswered, 'query', 'queries')} without a usable MLLM answer"
        counts = [lacking] if result.unanswered or stage == "rerank" else []
        counts += [f"{result.repaired:,} repaired"] if stage == "rerank" else []
        notes.append("; ".join([f"{stage}: {result.method}", *counts]))
    notes += run.dataset.warnings
    if metrics:
        sys.stdout.write(terminal(Table(["stage", "queries", *metrics], rows, notes)))
    else:
        advice = f"No labels, so no metrics. The rankings are in {run.path}; `square export` writes them out."
        print("\n".join([*notes, advice]))


def _resumed(run: "Run", stage: str, batch: bool, mllm: str | None, **flags: Any) -> dict[str, Any]:
    """The flags that were given. A stage with work left keeps its settings for the others."""
    entry = run.state.folder.stage(stage)
    work_left = batch or not entry.get("finished") or entry.get("answers", {}).get("failed")
    same_model = mllm in (None, entry.get("settings", {}).get("model"))
    kept = entry.get("options", {}) if work_left and same_model else {}
    return {**kept, **{name: value for name, value in flags.items() if value is not None}}


def _carry_out(plan: "Plan", dry_run: bool, export_to: Path | None, import_from: list[Path] | None) -> bool:
    """Whether the stage now has results to show."""
    if dry_run:
        print(f"{plural(plan.count(), 'call')} to make")
        return False
    if import_from:
        plan.take(import_from)
    if export_to:
        for path, count in plan.export(export_to).items():
            print(f"{plural(count, 'request')} in {path}")
        return False
    if not import_from:
        plan.execute()
    return True


def _sweep(run: "Run", alpha: float | None, beta: float | None, options: dict[str, Any]) -> None:
    from square.evaluation.tables import Cell, Table, terminal
    from square.sqaf.linear import Sqaf

    alphas = [n / 10 for n in range(11)] if alpha is None else [alpha]
    betas = [n / 5 for n in range(6)] if beta is None else [beta]
    grid = {(a, b): scores.overall[scores.headline] for a, b, scores in run.sweep(alphas, betas, **options)}
    betas = sorted({b for _, b in grid})
    # Of equally good weights, those nearest the defaults.
    best = max(grid, key=lambda at: (grid[at], -abs(at[0] - Sqaf.alpha) - abs(at[1] - Sqaf.beta)))
    rows: list[list[Cell]] = [[f"{a:g}", *(grid[a, b] for b in betas)] for a in alphas]
    note = f"{run.dataset.protocol.headline} of sqaf fusion; best {grid[best]:.2f}"
    note += f" at --alpha {best[0]:g} --beta {best[1]:g}"
    sys.stdout.write(terminal(Table(["alpha", *(f"beta={b:g}" for b in betas)], rows, [note])))
