"""Runs whatever an experiment still lacks, and gives its table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from square import mllms
from square.errors import SquareError
from square.evaluation.comparison import check_metrics
from square.evaluation.metrics import metric_names
from square.evaluation.tables import Table
from square.mllms.cost import Cost
from square.papers.comparing import paper_table
from square.papers.design import DatasetSpec, FusionSpec, MllmSpec, read_design, resolve_model, resolve_path
from square.papers.systems import System, systems_of_run
from square.runs.labels import reranker_label
from square.runs.mllm_plan import MllmPlan
from square.runs.record import RUNS, RunFolder
from square.runs.run import Run
from square.runs.state import Status
from square.system.cache import cache_dir
from square.system.files import fingerprint
from square.system.progress import log, plural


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

    def __init__(self, file: str | Path, *, cache: str | Path | None = None) -> None:
        path = Path(file).expanduser()
        self.design, self.base, self.cache = read_design(path), path.parent, cache_dir(cache)
        self.encoders = [resolve_model(self.base, name) for name in self.design.encoders]

    def run(self, *, intervals: bool = False, caveat_column: bool = False) -> Table:
        systems = [system for data, run in self._open_runs() for system in self._execute(data, run)]
        return paper_table(systems, ",".join(self.design.metrics) or None, intervals, caveat_column)

    def cost(self) -> list[RemainingWork]:
        """An upper bound on the work that each data set needs. Nothing is called, embedded or written."""
        return [self._remaining_work(data, run) for data, run in self._open_runs(annotations_only=True)]

    def _open_runs(self, annotations_only: bool = False) -> list[tuple[DatasetSpec, Run]]:
        """A run for each data set. It checks them all first, so that no mistake shows only after hours."""
        opened = [
            (data, Run(data.source(self.base), cache=self.cache, annotations_only=annotations_only))
            for data in self.design.datasets
        ]
        known = [name for _, run in opened for name in metric_names(run.dataset.protocol)]
        check_metrics(self.design.metrics, list(dict.fromkeys(known)))
        for data in self.design.datasets:
            if data.captions and not resolve_path(self.base, data.captions).is_file():
                raise SquareError(f"the captions {resolve_path(self.base, data.captions)} are not a file")
        return opened

    def _execute(self, data: DatasetSpec, run: Run) -> Iterator[System]:
        """Runs every encoder, fusion and depth on one data set, and yields the table's rows."""
        if data.captions:
            run.use_captions(resolve_path(self.base, data.captions))
        elif self._needs_mllm_captions(data):
            run.caption(self._mllm, style=self._mllm_spec.style)
        for encoder, method in product(self.encoders, self.design.fusions):
            run.retrieve(
                encoder=encoder,
                precision=self.design.precision,
                fusion=method.name,
                alpha=method.alpha,
                beta=method.beta,
                captions=self._uses_captions(data, method),
                label=method.label or None,
            )
            run.state.annotate("retrieve", asked=self._settings_key(data, encoder, method))
            (first,) = systems_of_run(run, ["retrieve"])
            log.info(f"{run.dataset.name}, {first.names['method']}: {run.path}")
            yield replace(first, label=method.label)
            for topk in self.design.depths(method):
                self._reranking(run, topk, self._mllm_spec.method).execute()
                (final,) = systems_of_run(run, ["rerank"])
                log.info(f"{run.dataset.name}, {final.names['method']}: {run.path}")
                label = f"{method.label}, {reranker_label(run.state)}" if method.label else ""
                yield replace(final, label=label)

    def _remaining_work(self, data: DatasetSpec, run: Run) -> RemainingWork:
        captions, reranking = Cost(), Cost()
        if self._needs_mllm_captions(data):
            captions = run.plan_caption(self._mllm, style=self._mllm_spec.style).cost()
        first_passes, unused_encoders = 0, set(self.encoders)
        # How many of the missing first passes are to be reranked at each depth.
        pending: Counter[int] = Counter()
        for encoder, method in product(self.encoders, self.design.fusions):
            finished = self._finished_run(run, self._settings_key(data, encoder, method))
            if finished:
                unused_encoders.discard(encoder)
            if finished and not (captions.calls and method.reads_captions):
                for topk in self.design.depths(method):
                    reranking += self._rerank_cost(finished, topk)
            else:
                first_passes += 1
                pending.update(self.design.depths(method))
        with TemporaryDirectory() as folder:
            empty_run = Run(run.dataset.source, folder=folder, cache=self.cache, annotations_only=True)
            for topk, times in pending.items():
                reranking += self._rerank_cost(empty_run, topk) * times
        pictures = len(unused_encoders) * sum(len(part.items) for part in run.dataset.parts)
        return RemainingWork(run.dataset.name, first_passes, pictures, captions, reranking)

    def _rerank_cost(self, run: Run, topk: int) -> Cost:
        """Without the two or three test grids, which are asked once for each model."""
        method = self._reranking(run, topk, self._mllm_spec.method, dry_run=True).settings["method"]
        return Cost() if method == "none" else self._reranking(run, topk, method, dry_run=True).cost()

    def _finished_run(self, run: Run, asked: str) -> Run | None:
        """The run with this `_settings_key`. Its real settings are not compared: that may load a model."""
        for folder in RunFolder.among(RUNS.glob("*/")):
            if folder.stage("retrieve").get("asked") == asked and run.dataset.source in folder.known_places:
                found = Run(folder=folder.path, cache=self.cache, annotations_only=True)
                if found.status("retrieve") == Status.CURRENT:
                    return found
        return None

    def _settings_key(self, data: DatasetSpec, encoder: str, method: FusionSpec) -> str:
        captions: Any = None
        if self._uses_captions(data, method):
            # Without thinking, the key is the one that runs had before that setting existed.
            left_out = {"method"} if self._mllm_spec.thinking else {"method", "thinking"}
            captions = data.captions or self._mllm_spec.model_dump(exclude=left_out)
        return fingerprint([encoder, self.design.precision, method.name, method.alpha, method.beta, captions])

    def _reranking(self, run: Run, topk: int, method: str, dry_run: bool = False) -> MllmPlan:
        return run.plan_rerank(self._mllm, topk=topk, method=method, passes=1, dry_run=dry_run)

    def _needs_mllm_captions(self, data: DatasetSpec) -> bool:
        return not data.captions and any(self._uses_captions(data, method) for method in self.design.fusions)

    def _uses_captions(self, data: DatasetSpec, method: FusionSpec) -> bool:
        return method.reads_captions and bool(data.captions or self.design.mllm)

    @property
    def _mllm_spec(self) -> MllmSpec:
        return self.design.mllm or MllmSpec(name="none")

    @cached_property
    def _mllm(self) -> mllms.MLLM:
        """One for all the runs, so that a local model is loaded once."""
        return mllms.load_mllm(self._mllm_spec.model(self.base), self.cache)
