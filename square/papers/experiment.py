"""Runs whatever an experiment still lacks, and gives its table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from square import mllms
from square.datasets import Source
from square.ebr.stage import Reranking
from square.errors import SquareError
from square.evaluation.names import Metrics, parse_metrics
from square.evaluation.tables import Table
from square.mllms.cost import Cost
from square.mllms.prompts import Prompts
from square.papers.checks import check_design, has_captions, metrics_for, table_notes, why_left_out
from square.papers.comparing import paper_table
from square.papers.design import (
    DatasetSpec,
    FusionSpec,
    MllmSpec,
    read_design,
    resolve_model,
    resolve_path,
    with_dataset,
)
from square.papers.systems import System, systems_of_run
from square.runs.labels import reranker_label
from square.runs.mllm_plan import MllmPlan
from square.runs.record import RUNS, RunFolder
from square.runs.run import Run
from square.runs.state import Status
from square.sqaf.custom import as_fusion
from square.system.cache import cache_dir
from square.system.files import fingerprint
from square.system.progress import log, plural
from square.user_code import is_code, load_encoder, load_stage


@dataclass(frozen=True)
class RemainingWork:
    """What one data set still needs."""

    name: str
    first_passes: int
    # How many pictures are to be embedded, at most: the cache may hold some of their vectors.
    pictures: int
    captions: Cost
    reranking: Cost

    def __str__(self) -> str:
        passes = plural(self.first_passes, "first pass", "first passes")
        passes += f", with up to {self.pictures:,} pictures to embed" if self.pictures else ""
        return f"{self.name}: {passes}. Captions: {self.captions}. Reranking: {self.reranking}."


class Experiment:
    """Its runs are ordinary ones under runs/. It reuses any that were made with the same settings."""

    def __init__(
        self,
        file: str | Path,
        *,
        cache: str | Path | None = None,
        dataset: str | Path | Source | None = None,
        captions: str | Path | None = None,
        metrics: Metrics = None,
        encoders: Sequence[str] | None = None,
    ) -> None:
        """`dataset`, with its `captions`, `metrics` and `encoders` take the place of the file's."""
        path = Path(file).expanduser()
        self.design, self.base, self.cache = read_design(path), path.parent, cache_dir(cache)
        if dataset is not None:
            source = dataset if isinstance(dataset, Source) else Source(str(dataset))
            self.design = with_dataset(self.design, source, captions)
        elif captions:
            raise SquareError("--captions goes with --dataset")
        if chosen := parse_metrics(metrics):
            self.design.metrics = chosen
        for data in self.design.datasets:
            if self.design.dataset_captions and not data.captions:
                data.captions = data.captions_in_folder(self.base)
            if chosen:
                data.metrics = []
        start = Path() if encoders else self.base
        self.encoders = [resolve_model(start, name) for name in encoders or self.design.encoders]
        self._encoders = {name: load_encoder(name, start) for name in self.encoders}
        self._load_stages()

    def _load_stages(self) -> None:
        """Imports the user's code, and refuses a wrong name. A built-in name stands for itself."""
        self._stages: dict[str, Any] = {}
        for fusion in self.design.fusions:
            rerankers = [name for name, _ in self.design.rerankings(fusion)]
            for name in (fusion.name, *rerankers):
                if name not in self._stages:
                    self._stages[name] = load_stage(name, self.base)
            as_fusion(self._stages[fusion.name], fusion.alpha, fusion.beta)
            for name in rerankers:
                _ = Reranking(Prompts(), self._stages[name]).reranker

    def run(self, *, intervals: bool = False, caveat_column: bool = False) -> Table:
        systems: list[System] = []
        notes: list[str] = []
        for data, run in self._open_runs():
            systems += self._execute(data, run)
            notes += table_notes(self.design, data, run.dataset)
        if not systems:
            raise SquareError(notes[0])
        table = paper_table(systems, None, intervals, caveat_column)
        return replace(table, notes=[*table.notes, *notes])

    def cost(self) -> list[RemainingWork]:
        """An upper bound on the work that each data set needs. Nothing is called, embedded or written."""
        return [self._remaining_work(data, run) for data, run in self._open_runs(annotations_only=True)]

    def _open_runs(self, annotations_only: bool = False) -> list[tuple[DatasetSpec, Run]]:
        """A run for each data set. It checks them all first, so that no mistake shows only after hours."""
        opened = [
            (data, Run(data.source(self.base), cache=self.cache, annotations_only=annotations_only))
            for data in self.design.datasets
        ]
        check_design(self.design, self.base, [run.dataset for _, run in opened])
        return opened

    def _first_passes(self, data: DatasetSpec, run: Run) -> list[tuple[str, FusionSpec]]:
        fusions = [
            one for one in self.design.fusions if not why_left_out(self.design, data, run.dataset, one)
        ]
        return list(product(self.encoders, fusions))

    def _execute(self, data: DatasetSpec, run: Run) -> Iterator[System]:
        """Runs every encoder, fusion and reranker on one data set, and yields the table's rows."""
        metrics = metrics_for(self.design, data, run.dataset)
        if data.captions:
            run.use_captions(resolve_path(self.base, data.captions))
        elif self._needs_mllm_captions(data):
            run.caption(self._mllm, style=self._mllm_spec.style)
        for encoder, fusion in self._first_passes(data, run):
            run.retrieve(
                encoder=self._encoders[encoder],
                precision=self.design.precision,
                fusion=self._stages[fusion.name],
                alpha=fusion.alpha,
                beta=fusion.beta,
                captions=self._wants_captions(fusion) and has_captions(self.design, data, run.dataset),
                label=fusion.label or None,
            )
            run.state.annotate("retrieve", asked=self._settings_key(data, encoder, fusion))
            (first,) = systems_of_run(run, ["retrieve"], metrics)
            log.info(f"{run.dataset.name}, {first.names['method']}: {run.path}")
            yield replace(first, label=fusion.label)
            for reranker, topk in self.design.rerankings(fusion):
                self._reranking(run, topk, reranker).execute()
                (final,) = systems_of_run(run, ["rerank"], metrics)
                log.info(f"{run.dataset.name}, {final.names['method']}: {run.path}")
                label = f"{fusion.label}, {reranker_label(run.state)}" if fusion.label else ""
                yield replace(final, label=label)

    def _remaining_work(self, data: DatasetSpec, run: Run) -> RemainingWork:
        captions, reranking = Cost(), Cost()
        if self._needs_mllm_captions(data):
            captions = run.plan_caption(self._mllm, style=self._mllm_spec.style).cost()
        first_passes, unused_encoders = 0, set(self.encoders)
        # How many of the missing first passes are to be reranked by each method at each depth.
        pending: Counter[tuple[str, int]] = Counter()
        for encoder, fusion in self._first_passes(data, run):
            finished = self._finished_run(run, self._settings_key(data, encoder, fusion))
            if finished:
                unused_encoders.discard(encoder)
            # A user's function that has no version is run again each time.
            is_reused = finished and "fusion_version" in finished.state.settings("retrieve")
            if finished and is_reused and not (captions.calls and self._wants_captions(fusion)):
                for reranker, topk in self.design.rerankings(fusion):
                    reranking += self._rerank_cost(finished, topk, reranker)
            else:
                first_passes += 1
                pending.update(self.design.rerankings(fusion))
        with TemporaryDirectory() as folder:
            empty_run = Run(run.dataset.source, folder=folder, cache=self.cache, annotations_only=True)
            for (reranker, topk), times in pending.items():
                reranking += self._rerank_cost(empty_run, topk, reranker) * times
        pictures = len(unused_encoders) * sum(len(part.items) for part in run.dataset.parts)
        return RemainingWork(run.dataset.name, first_passes, pictures, captions, reranking)

    def _rerank_cost(self, run: Run, topk: int, reranker: str) -> Cost:
        """Without the two or three test grids, which are asked once for each model."""
        if is_code(reranker):
            return Cost()
        method = self._reranking(run, topk, reranker, dry_run=True).settings["method"]
        return Cost() if method == "none" else self._reranking(run, topk, method, dry_run=True).cost()

    def _finished_run(self, run: Run, asked: str) -> Run | None:
        """The run with this `_settings_key`. Its real settings are not compared: that may load a model."""
        for folder in RunFolder.among(RUNS.glob("*/")):
            if folder.stage("retrieve").get("asked") == asked and run.dataset.source in folder.known_places:
                found = Run(folder=folder.path, cache=self.cache, annotations_only=True)
                if found.status("retrieve") == Status.CURRENT:
                    return found
        return None

    def _settings_key(self, data: DatasetSpec, encoder: str, fusion: FusionSpec) -> str:
        captions: Any = None
        if self._wants_captions(fusion) and (data.captions or self.design.mllm):
            # Without thinking, the key is the one that runs had before that setting existed.
            left_out = {"method"} if self._mllm_spec.thinking else {"method", "thinking"}
            captions = data.captions or self._mllm_spec.model_dump(exclude=left_out)
        return fingerprint([encoder, self.design.precision, fusion.name, fusion.alpha, fusion.beta, captions])

    def _reranking(self, run: Run, topk: int, method: str, dry_run: bool = False) -> MllmPlan:
        if is_code(method):
            return run.plan_rerank(topk=topk, method=self._stages[method], passes=1)
        return run.plan_rerank(self._mllm, topk=topk, method=method, passes=1, dry_run=dry_run)

    def _needs_mllm_captions(self, data: DatasetSpec) -> bool:
        if data.captions or not self.design.mllm:
            return False
        return any(map(self._wants_captions, self.design.fusions))

    def _wants_captions(self, fusion: FusionSpec) -> bool:
        """A user's reranker gets the captions of its first pass, even if the fusion ignores them."""
        has_own_reranker = any(is_code(name) for name, _ in self.design.rerankings(fusion))
        return fusion.reads_captions or (fusion.captions and has_own_reranker)

    @property
    def _mllm_spec(self) -> MllmSpec:
        return self.design.mllm or MllmSpec(name="none")

    @cached_property
    def _mllm(self) -> mllms.MLLM:
        """One for all the runs, so that a local model is loaded once."""
        return mllms.load_mllm(self._mllm_spec.model(self.base), self.cache)
