"""Runs whatever an experiment still lacks, and gives its table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from square import mllms
from square.errors import SquareError
from square.evaluation.tables import Table
from square.mllms.cost import Cost
from square.papers.comparing import paper_table
from square.papers.design import Data, Method, Mllm, beside, local_or_named, read_design
from square.papers.systems import System, of_run
from square.runs.labels import reranker_label
from square.runs.plans import Plan
from square.runs.record import RUNS, RunFolder
from square.runs.run import Run
from square.system.cache import cache_dir
from square.system.files import fingerprint
from square.system.progress import log, plural


@dataclass(frozen=True)
class Outlay:
    """What one data set still needs."""

    name: str
    first_passes: int
    # At most: the cache may hold their vectors.
    pictures: int
    captions: Cost
    reranking: Cost

    def __str__(self) -> str:
        passes = plural(self.first_passes, "first pass", "first passes")
        passes += f", with up to {self.pictures:,} pictures to embed" if self.pictures else ""
        return f"{self.name}: {passes}. Captions: {self.captions}. Reranking: {self.reranking}."


class Experiment:
    """Its runs are ordinary ones under runs/, so those that the same settings made earlier are used."""

    def __init__(self, file: str | Path, *, cache: str | Path | None = None) -> None:
        path = Path(file).expanduser()
        self.design, self.base, self.cache = read_design(path), path.parent, cache_dir(cache)
        self.encoders = [local_or_named(self.base, name) for name in self.design.encoders]

    def run(self, *, intervals: bool = False, caveat_column: bool = False) -> Table:
        systems = [one for data, run in self._opened() for one in self._systems(data, run)]
        return paper_table(systems, ",".join(self.design.metrics) or None, intervals, caveat_column)

    def cost(self) -> list[Outlay]:
        """At most. Nothing is called, embedded or written."""
        return [self._outlay(data, run) for data, run in self._opened(annotations_only=True)]

    def _opened(self, annotations_only: bool = False) -> list[tuple[Data, Run]]:
        """Mistakes are named now, and not after hours of work on another data set."""
        opened = [
            (data, Run(data.source(self.base), cache=self.cache, annotations_only=annotations_only))
            for data in self.design.datasets
        ]
        protocols = [run.dataset.protocol for _, run in opened]
        known = {
            name.lower(): name for one in protocols for name in (*one.metrics, *["Avg"] * bool(one.summary))
        }
        if unknown := [name for name in self.design.metrics if name.lower() not in known]:
            raise SquareError(
                f"there is no metric {unknown[0]!r} here; choose from {', '.join(known.values())}"
            )
        for data in self.design.datasets:
            if data.captions and not beside(self.base, data.captions).is_file():
                raise SquareError(f"the captions {beside(self.base, data.captions)} are not a file")
        return opened

    def _systems(self, data: Data, run: Run) -> Iterator[System]:
        if data.captions:
            run.use_captions(beside(self.base, data.captions))
        elif self._asks_captions(data):
            run.caption(self._mllm, style=self._options.style)
        for encoder, method in product(self.encoders, self.design.fusions):
            run.retrieve(
                encoder=encoder,
                precision=self.design.precision,
                fusion=method.name,
                alpha=method.alpha,
                beta=method.beta,
                captions=self._captioned(data, method),
                label=method.label or None,
            )
            run.state.annotate("retrieve", asked=self._asked(data, encoder, method))
            (first,) = of_run(run, ["retrieve"])
            log.info(f"{run.dataset.name}, {first.names['method']}: {run.path}")
            yield replace(first, label=method.label)
            for topk in self.design.depths(method):
                self._reranking(run, topk, self._options.method).execute()
                (final,) = of_run(run, ["rerank"])
                log.info(f"{run.dataset.name}, {final.names['method']}: {run.path}")
                yield replace(final, label=method.label and f"{method.label}, {reranker_label(run.state)}")

    def _outlay(self, data: Data, run: Run) -> Outlay:
        captions = (
            run.plan_caption(self._mllm, style=self._options.style).cost()
            if self._asks_captions(data)
            else Cost()
        )
        reranking, passes, unseen = Cost(), 0, set(self.encoders)
        unranked: Counter[int] = Counter()
        for encoder, method in product(self.encoders, self.design.fusions):
            if done := self._finished(run, self._asked(data, encoder, method)):
                unseen.discard(encoder)
            if done and not (captions.calls and method.reads_captions):
                reranking = sum(
                    (self._rerank_cost(done, topk) for topk in self.design.depths(method)), reranking
                )
            else:
                passes += 1
                unranked.update(self.design.depths(method))
        with TemporaryDirectory() as nowhere:
            blank = Run(run.dataset.source, folder=nowhere, cache=self.cache, annotations_only=True)
            reranking = sum(
                (self._rerank_cost(blank, topk) * times for topk, times in unranked.items()), reranking
            )
        pictures = len(unseen) * sum(len(part.items) for part in run.dataset.parts)
        return Outlay(run.dataset.name, passes, pictures, captions, reranking)

    def _rerank_cost(self, run: Run, topk: int) -> Cost:
        """Without the two or three test grids, which are asked once for each model."""
        method = self._reranking(run, topk, self._options.method, dry_run=True).settings["method"]
        return Cost() if method == "none" else self._reranking(run, topk, method, dry_run=True).cost()

    def _finished(self, run: Run, asked: str) -> Run | None:
        """Found by what the file asked for, since even learning an encoder's revision may download it."""
        for folder in RunFolder.among(RUNS.glob("*/")):
            if folder.stage("retrieve").get("asked") == asked and run.dataset.source in folder.known_places:
                found = Run(folder=folder.path, cache=self.cache, annotations_only=True)
                if found.status("retrieve") == "current":
                    return found
        return None

    def _asked(self, data: Data, encoder: str, method: Method) -> str:
        captioner = (
            self._options.model_dump(exclude={"method"}) if self._asks_captions(data) else data.captions
        )
        captions = captioner if self._captioned(data, method) else None
        return fingerprint([encoder, self.design.precision, method.name, method.alpha, method.beta, captions])

    def _reranking(self, run: Run, topk: int, method: str, dry_run: bool = False) -> Plan:
        return run.plan_rerank(self._mllm, topk=topk, method=method, passes=1, dry_run=dry_run)

    def _asks_captions(self, data: Data) -> bool:
        return not data.captions and any(self._captioned(data, method) for method in self.design.fusions)

    def _captioned(self, data: Data, method: Method) -> bool:
        return method.reads_captions and bool(data.captions or self.design.mllm)

    @property
    def _options(self) -> Mllm:
        return self.design.mllm or Mllm(name="none")

    @cached_property
    def _mllm(self) -> mllms.MLLM:
        """One for all the runs, so that a local model is loaded once."""
        return mllms.load_mllm(self._options.model(self.base), self.cache)
