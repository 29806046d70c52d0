"""A data set taken through the three stages, with every result kept in a folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from square import defaults, encoders, mllms, pipeline
from square.cache import cache_dir
from square.data import Ranking, Vectors
from square.datasets import Dataset, Source, load_dataset
from square.ebr.probe import choose
from square.ebr.rerankers import Reranker
from square.errors import SquareError
from square.evaluation import Scores, evaluate
from square.files import fingerprint, write_json
from square.gallery.embedder import Embedder
from square.hub import pinned
from square.mllms.client import Client
from square.progress import bar, log, plural
from square.prompts import Prompts
from square.runs.asking import Plan, answer_status, caption_plan, rerank_plan
from square.runs.folder import FORMAT, RUNS, RunFolder
from square.runs.retrieving import part_gallery, rank_queries
from square.runs.state import RunState, ranking_row
from square.sqaf.captioning import Captioner, caption_from_row, read_caption_rows
from square.sqaf.custom import FusionLike, as_fusion, fusion_settings


@dataclass(frozen=True)
class Result:
    """A current stage's metrics."""

    # The fusion and the reranker, in words.
    method: str
    scores: Scores
    # How many queries lack a usable MLLM answer in this stage, and how many answers had to be repaired.
    unanswered: int
    repaired: int


class Run:
    """With `dataset`, resumes its newest run or starts one; without, continues the last one written.

    New settings for a finished stage fork the run, unless it was named by `folder`.
    """

    def __init__(
        self,
        dataset: str | Path | Source | None = None,
        *,
        folder: str | Path | None = None,
        cache: str | Path | None = None,
    ) -> None:
        self.cache = cache_dir(cache)
        path = Path(folder).expanduser() if folder else None
        if path and dataset is None and not path.exists() and (RUNS / path).exists():
            path = RUNS / path
        if dataset is None:
            found = RunFolder.read(path) if path else RunFolder.last()
            data = load_dataset(found.source, self.cache)
        else:
            data = load_dataset(dataset if isinstance(dataset, Source) else Source(str(dataset)), self.cache)
            if path and (path / "run.json").exists():
                found = RunFolder.read(path)
                if found.source != data.source:
                    raise SquareError(f"{path} is a run of other data, split or limit; name another --run")
            else:
                found = (None if path else RunFolder.newest(data.source)) or RunFolder.new(
                    data.source, data.name, path
                )
        self.state = RunState(found, data, self.cache, in_place=path is not None)

    @property
    def path(self) -> Path:
        return self.state.folder.path

    @property
    def dataset(self) -> Dataset:
        return self.state.dataset

    def caption(self, mllm: mllms.Model | None = None, **options: Any) -> None:
        """Takes the options of `plan_caption`."""
        self.plan_caption(mllm, **options).execute()

    def plan_caption(
        self,
        mllm: mllms.Model | None = None,
        *,
        style: str = "auto",
        prompts: str | Path | None = None,
        max_calls: int | None = None,
    ) -> Plan:
        captioner = Captioner(Prompts(prompts), style)
        return caption_plan(self.state, self.client("caption", mllm, max_calls), captioner)

    def use_captions(self, path: str | Path) -> None:
        """Takes the captions from a file, in place of the caption stage."""
        rows = read_caption_rows(Path(path))
        ids = [query.id for query in self.dataset.queries]
        if not rows.keys() & set(ids):
            raise SquareError(f"{path} has no caption for any query; their ids look like {ids[0]!r}")
        kept = [rows.get(key, {"id": key, "caption": "", "error": "not in the captions file"}) for key in ids]
        with self.state.writing("caption", {"file": fingerprint(kept)}) as out:
            out.facts["from"] = str(path)
            for row in kept:
                out.add(row)

    def retrieve(
        self,
        *,
        encoder: str | None = None,
        precision: str | None = None,
        fusion: FusionLike = None,
        alpha: float | None = None,
        beta: float | None = None,
        captions: bool | str | Path = True,
        avoid: Sequence[str] = (),
        keep: float | None = None,
    ) -> None:
        """`captions` is a file, or whether to use the run's own. The encoder defaults to the run's."""
        chosen, embedder = as_fusion(fusion, alpha, beta), self.embedder(encoder, precision)
        steered = {
            query.id: replace(query, avoid=(*query.avoid, *avoid), keep=query.keep if keep is None else keep)
            for query in self.dataset.queries
        }
        for query in steered.values():
            chosen.texts(query, None)  # Refuses what this fusion cannot do, before anything is written.
        written = self._captions(captions)
        info = embedder.encoder.info
        settings = {
            "encoder": info.name,
            "revision": info.revision,
            "precision": info.precision,
            "recipe": info.recipe,
            **fusion_settings(chosen),
            "captions": any(written.values()),
            "avoid": list(avoid),
            "keep": keep,
        }
        with self.state.writing("retrieve", settings, fresh="fusion_version" not in settings) as out:
            for part in self.dataset.parts:
                if queries := [steered[query.id] for query in part.queries if query.id not in out.rows]:
                    gallery = part_gallery(part, embedder)
                    with bar("ranking", len(queries), "query") as progress:
                        for ranking in rank_queries(
                            queries, written, self.dataset.labels, chosen, embedder, gallery
                        ):
                            out.add({**ranking_row(ranking), "text": steered[ranking.id].text})
                            progress.update()
        if embedder.chunked_texts:
            log.info(f"{plural(embedder.chunked_texts, 'long text')} went through the encoder in pieces.")

    def sweep(
        self,
        alphas: Sequence[float],
        betas: Sequence[float],
        *,
        encoder: str | None = None,
        precision: str | None = None,
        captions: bool | str | Path = True,
    ) -> Iterator[tuple[float, float, Scores]]:
        """SQAF's scores for each alpha and beta. Without captions, beta is 0. The run is not changed."""
        from square.runs.sweep import sweep

        if not self.dataset.labels:
            raise SquareError(f"{self.dataset.name} has no labels, so there is nothing to sweep on")
        if self.dataset.is_test:
            log.warning(
                f"{self.dataset.name} is a test split: choosing weights here is tuning on the test set."
            )
        written = self._captions(captions, store=False)
        weights = list(product(alphas, betas if any(written.values()) else [0.0]))
        return sweep(self.dataset, written, weights, self.embedder(encoder, precision))

    def rerank(self, mllm: mllms.Model | None = None, **options: Any) -> None:
        """Takes the options of `plan_rerank`."""
        self.plan_rerank(mllm, **options).execute()

    def plan_rerank(
        self,
        mllm: mllms.Model | None = None,
        *,
        topk: int = defaults.TOPK,
        method: str = "auto",
        passes: int = 1,
        prompts: str | Path | None = None,
        save_grids: bool = False,
        max_calls: int | None = None,
        dry_run: bool = False,
    ) -> Plan:
        """With `auto`, this tries the model on the test grids; with `dry_run`, only from the cache."""
        reranker = Reranker(Prompts(prompts), method, topk, passes)
        self.state.require("retrieve")
        client = self.client("rerank", mllm, max_calls)
        return rerank_plan(self.state, client, choose(reranker, client, dry_run), save_grids and not dry_run)

    def evaluate(self) -> dict[str, Result]:
        """The metrics of `retrieve` and, if it is current, `rerank`. They also go to metrics.json."""
        self.state.require("retrieve")
        results = {"retrieve": self._result("retrieve")}
        if (status := self.state.status("rerank")) == "current":
            results["rerank"] = self._result("rerank")
        elif status != "absent":
            log.warning(f"rerank is {status}, so it is left out; run `square rerank`.")
        stages = {
            stage: {**vars(r), "scores": r.scores.overall, "groups": r.scores.groups}
            for stage, r in results.items()
        }
        about = {"format": FORMAT, "dataset": self.dataset.name, "not_comparable": self.dataset.caveats}
        about["reference"] = self.dataset.protocol.reference
        write_json(self.path / "metrics.json", about | stages)
        return results

    def rankings(self, stage: str | None = None) -> dict[str, Ranking]:
        """A current stage's rankings by query id; by default the last stage that the run has."""
        stage = stage or ("retrieve" if self.state.status("rerank") == "absent" else "rerank")
        if stage not in ("retrieve", "rerank"):
            raise SquareError(f"unknown stage {stage}; choose retrieve or rerank")
        self.state.require(stage)
        return self.state.rankings(stage)

    def vectors(self) -> dict[str, Vectors]:
        """Each gallery image's unit vector by id, from the cache where it is there."""
        galleries = [part_gallery(part, self.embedder()) for part in self.dataset.parts]
        return {name: vector for g in galleries for name, vector in zip(g.ids, g.vectors(), strict=True)}

    def embedder(self, encoder: str | None = None, precision: str | None = None) -> Embedder:
        last = self.state.settings("retrieve")
        if encoder is None and last:
            encoder = pinned(last["encoder"], last["revision"])
            precision = precision or last["precision"]
        return Embedder(
            encoders.load_encoder(encoder or defaults.ENCODER, precision or "exact", self.cache), self.cache
        )

    def model(self, stage: str) -> str | mllms.Server | None:
        """The MLLM that this stage last used, else the one that wrote the captions."""
        record = self.state.folder.stage(stage).get("mllm") or self.state.folder.stage("caption").get("mllm")
        return mllms.Server(**record) if isinstance(record, dict) else record

    def client(self, stage: str, mllm: mllms.Model | None = None, max_calls: int | None = None) -> Client:
        return Client(mllms.load_mllm(mllm or self.model(stage), self.cache), self.cache, max_calls)

    def _captions(self, captions: bool | str | Path, store: bool = True) -> pipeline.Captions:
        if not isinstance(captions, bool):
            if not store:
                return {key: caption_from_row(row) for key, row in read_caption_rows(Path(captions)).items()}
            self.use_captions(captions)
        elif captions and self.state.status("caption") == "stale":
            raise SquareError(
                f"the captions in {self.path} are stale; write them again, or pass --no-captions"
            )
        written = self.state.captions() if captions else {}
        if captions and self.state.status("caption") == "unfinished":
            log.warning(
                "The captions are unfinished; `square caption`, or its --import-batch, completes them."
            )
        if not any(written.values()):
            log.info("No captions, so this uses the image and the text alone.")
        return written

    def _result(self, stage: str) -> Result:
        first = self.state.settings("retrieve")
        weights = "".join(
            f" {name}={first[name]:g}" for name in ("alpha", "beta", "keep") if first.get(name) is not None
        )
        used = first["captions"] and first["fusion"] != "sum"
        method = f"{first['fusion']} fusion{weights}" + (" with captions" if used else "")
        if stage == "retrieve":
            rows = self.state.folder.rows("caption")
            failed = sum(bool(rows.get(q.id, {"error": True}).get("error")) for q in self.dataset.queries)
            # If every call failed, the first pass went without captions for that reason.
            counts = Counter(failed=failed if used or (rows and failed == len(self.dataset.queries)) else 0)
        else:
            second = self.state.settings("rerank")
            passes = f" x{second['passes']}" if second["passes"] > 1 else ""
            how = (
                f"{second['method']}@{second['topk']}{passes}"
                if second["method"] != "none"
                else "not reranked"
            )
            method += f", {how}"
            counts = Counter(map(answer_status, self.state.folder.rows(stage).values()))
        scores = evaluate(self.dataset, self.state.rankings(stage))
        return Result(method, scores, counts["failed"] + counts["unusable"], counts["repaired"])
