"""The commands that take a data set through the stages."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from square.cli import options as o
from square.cli.groups import command, flag
from square.cli.query_flags import RunQueryFlags, given_fields
from square.errors import SquareError
from square.system.progress import log, plural

if TYPE_CHECKING:
    from square.runs import Run
    from square.runs.mllm_plan import MllmPlan


@dataclass
class CallFlags:
    heading: ClassVar[str] = "Cost and batch files"
    dry_run: Annotated[
        bool, flag("Count the calls and tokens that are not cached, and make none.", None, "--dry-run")
    ] = False
    max_calls: Annotated[int | None, flag("Stop after this many calls.", "N", min=0)] = None
    export_batch: Annotated[
        Path | None, flag("Write the unanswered requests as an OpenAI batch.", "FILE")
    ] = None
    batch_tokens: Annotated[
        int | None, flag("Split an export into files of about this many input tokens at most.", "N", min=1)
    ] = None
    import_batch: Annotated[list[Path] | None, flag("Read a batch's output. Repeatable.", "FILE")] = None

    def __post_init__(self) -> None:
        if self.batch_tokens and not self.export_batch:
            raise SquareError("--batch-tokens goes with --export-batch")

    @property
    def batch(self) -> bool:
        return bool(self.export_batch or self.import_batch)

    def carry_out(self, plan: "MllmPlan", label: str | None = None) -> bool:
        """Counts, imports, exports or executes the plan. Says whether there are now results to show."""
        if self.dry_run:
            print(plan.cost())
            return False
        if self.import_batch:
            plan.import_answers(self.import_batch)
        if self.export_batch:
            for path, count in plan.export(self.export_batch, self.batch_tokens).items():
                print(f"{plural(count, 'request')} in {path}")
        elif not self.import_batch:
            plan.execute()
        plan.state.annotate(plan.stage, title=label)
        return not self.export_batch and plan.state.folder.stage(plan.stage).get("finished", False)


@command
def caption(
    data: o.RunFlags,
    model: o.MllmFlags,
    captions: o.CaptionFlags,
    server: o.PacedServerFlags,
    calls: CallFlags,
    label: o.Label = None,
) -> None:
    """Have an MLLM describe each query's wanted image."""
    from square.cli import models

    run = data.open(calls.dry_run)
    if _only_relabel(run, "caption", label, vars(model) | vars(captions) | vars(server) | vars(calls)):
        return
    chosen = models.model(
        model.mllm, run.model("caption"), calls.batch, thinking=model.thinking, **vars(server)
    )
    log.info(models.describe_model(chosen))
    plan = run.plan_caption(
        chosen, style=captions.style, prompts=model.prompts, max_calls=calls.max_calls, batch=calls.batch
    )
    if calls.carry_out(plan, label):
        count = len([written for written in run.captions().values() if written])
        print(f"{plural(count, 'caption')} in {run.path / 'captions.jsonl'}")


@command
def retrieve(
    data: o.RunFlags,
    fusion: o.FusionFlags,
    query: RunQueryFlags,
    regions: o.RegionFlags,
    encoder: o.Encoder = None,
    precision: o.Precision = None,
    captions: Annotated[Path | None, flag("Take the captions from this file.", "FILE")] = None,
    no_captions: Annotated[bool, flag("Leave the run's captions out.", None, "--no-captions")] = False,
    sweep: Annotated[
        bool, flag("Score sqaf over a grid of alpha and beta, and write nothing.", None, "--sweep")
    ] = False,
    label: o.Label = None,
) -> None:
    """Rank the gallery for each query."""
    from square.user_code import load_encoder

    if captions and no_captions:
        raise SquareError("give --captions or --no-captions, not both")
    run, fields = data.open(), given_fields(query)
    flags: dict[str, Any] = {"encoder": encoder, "precision": precision, "captions": captions}
    flags |= {"no_captions": no_captions, "sweep": sweep}
    if _only_relabel(run, "retrieve", label, vars(fusion) | vars(regions) | fields | flags):
        return
    shared: dict[str, Any] = {
        "encoder": load_encoder(encoder),
        "precision": precision,
        "captions": captions or not no_captions,
    }
    if sweep:
        if fusion.fusion not in (None, "sum", "sqaf") or fields or regions.regions:
            raise SquareError(
                "--sweep varies the weights of sum and sqaf, and takes no regions and no flag of a query's"
            )
        return _sweep(run, fusion.alpha, 0.0 if fusion.fusion == "sum" else fusion.beta, shared)
    run.retrieve(fusion=fusion.chosen(), **vars(regions), **fields, **shared, label=label)
    show_metrics(run, "retrieve")


@command
def rerank(
    reranking: o.RerankFlags,
    model: o.MllmFlags,
    server: o.PacedServerFlags,
    calls: CallFlags,
    data: o.RunFlags,
    save_grids: Annotated[bool, flag("Keep each grid in the run's grids/.", None, "--save-grids")] = False,
    label: o.Label = None,
) -> None:
    """Have an MLLM, or your own function, reorder each query's top results."""
    from square.cli import models

    run = data.open(calls.dry_run)
    flags = vars(reranking) | vars(model) | vars(server) | vars(calls) | {"save_grids": save_grids}
    if _only_relabel(run, "rerank", label, flags):
        return
    chosen = models.model(
        model.mllm, run.model("rerank"), calls.batch, thinking=model.thinking, **vars(server)
    )
    options = reranking.chosen()
    if models.needs_mllm(options["method"]):
        log.info(models.describe_model(chosen))
    plan = run.plan_rerank(
        chosen,
        **options,
        prompts=model.prompts,
        save_grids=save_grids,
        max_calls=calls.max_calls,
        dry_run=calls.dry_run,
        batch=calls.batch,
    )
    if calls.carry_out(plan, label):
        show_metrics(run)


@command
def evaluate(
    data: o.RunFlags,
    predictions: Annotated[
        list[Path] | None, flag("Score another system's submission file, with --dataset. Repeatable.", "FILE")
    ] = None,
    metrics: o.Metrics = None,
) -> None:
    """Print a run's metrics, overall and by group."""
    if not predictions:
        run = data.open()
        if run.state.lacking:
            log.info(f"Going by the labels that the run kept, since {run.state.lacking}.")
        return show_metrics(run, groups=True, metrics=metrics)
    if (source := data.source()) is None:
        raise SquareError("--predictions needs --dataset")
    from square.cli.benchmarks import score_predictions
    from square.system.cache import cache_dir

    score_predictions(source, predictions, cache_dir(data.cache), metrics)


def _only_relabel(run: "Run", stage: str, label: str | None, flags: dict[str, Any]) -> bool:
    """Handles `--run DIR --label TEXT` with no other flag, which must not redo a finished stage."""
    from square.runs.state import Status

    has_other_flags = any(value is not None and value is not False for value in flags.values())
    if label is None or has_other_flags or not run.state.in_place or run.status(stage) is not Status.CURRENT:
        return False
    run.label(label, stage)
    log.info(f"Named the {stage} stage of {run.path}. Its settings and results stay as they are.")
    return True


def show_metrics(
    run: "Run", only: str | None = None, groups: bool = False, metrics: list[str] | None = None
) -> None:
    from square.evaluation.tables import Cell, Table, terminal

    results = {stage: result for stage, result in run.evaluate(metrics).items() if only in (None, stage)}
    metrics = list(next(iter(results.values())).scores.overall)
    rows: list[list[Cell]] = []
    notes = []
    has_parts = len(run.dataset.parts) > 1
    for stage, result in results.items():
        sections = [("average" if has_parts else "all", result.scores.overall)]
        if groups or has_parts:
            sections += result.scores.groups.items()
        rows += [[stage, name, *(scores[metric] for metric in metrics)] for name, scores in sections]
        note = f"{stage}: {result.method}"
        asked_mllm = stage == "rerank" and "model" in run.state.settings(stage)
        if result.unanswered or asked_mllm:
            note += f"; {plural(result.unanswered, 'query', 'queries')} without a usable MLLM answer"
        if asked_mllm:
            note += f"; {result.repaired:,} repaired"
        notes.append(note)
    notes += run.dataset.warnings
    if metrics:
        sys.stdout.write(terminal(Table(["stage", "queries", *metrics], rows, notes)))
    else:
        advice = f"No labels, so no metrics. The rankings are in {run.path}; `square export` writes them out."
        print("\n".join([*notes, advice]))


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
