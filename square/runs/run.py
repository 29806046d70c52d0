"""A data set taken through the three stages, with every result kept in a folder."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from square import defaults, mllms
from square.data import AnswerStatus, Ranking, Vectors
from square.datasets import Dataset, Source
from square.ebr.probe import choose
from square.ebr.stage import Method, Reranking
from square.encoders.base import EncoderInfo
from square.encoders.own import OWN, EncoderLike, OwnEncoder
from square.errors import SquareError
from square.evaluation import Scores
from square.evaluation.names import Metrics
from square.evaluation.results import Result
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.parsing import named_fields, parse_value, takes_fields
from square.query import RUN_FIELDS, Caption
from square.regions.options import NO_REGIONS
from square.runs import first_pass
from square.runs.collection import check_filter, part_gallery
from square.runs.labels import given_label, models_used
from square.runs.mllm_plan import MllmPlan
from square.runs.notes import note_run, vector_store_of
from square.runs.opening import Opener
from square.runs.planning import caption_plan, rerank_plan
from square.runs.record import RUNS
from square.runs.results import evaluate_run, unanswered_queries
from square.runs.rows import answer_status
from square.runs.state import Status, with_run_fields
from square.runs.writing import writing
from square.sqaf.baselines import OnePart
from square.sqaf.captioning import Captioner, caption_from_row, read_caption_rows
from square.sqaf.custom import FusionLike, as_fusion, fusion_for
from square.store import open_embedder
from square.store.embedder import Embedder, refuse_steering
from square.system.cache import cache_dir
from square.system.files import clean_text, fingerprint
from square.system.hub import pinned
from square.system.progress import log


class Run:
    """With `dataset`, resumes its newest run or starts one; without, continues the last one written.

    New settings for a finished stage fork the run, unless it was named by `folder`. A folder outside runs/
    becomes the last one written only with `remember`. With `annotations_only`, pictures may be lacking, as
    they may for a dry run. A run whose data is not at hand can still be evaluated and compared.
    """

    def __init__(
        self,
        dataset: str | Path | Source | None = None,
        *,
        folder: str | Path | None = None,
        cache: str | Path | None = None,
        remember: bool = False,
        annotations_only: bool = False,
    ) -> None:
        self.cache = cache_dir(cache)
        path = Path(folder).expanduser() if folder else None
        if path and dataset is None and not path.exists() and (RUNS / path).exists():
            path = RUNS / path

        opener = Opener(path, self.cache, remember, annotations_only)
        if dataset is None:
            self.state = opener.of_folder()
        else:
            self.state = opener.of_dataset(dataset if isinstance(dataset, Source) else Source(str(dataset)))
        if store := vector_store_of(self.state.folder):  # It may have been moved, or be older than the notes.
            note_run(self.cache, self.path, store)
        # The user's own encoder and MLLMs. The record has their names, but cannot load them again.
        self._encoder: EncoderLike | None = None
        self._mllms: dict[str, mllms.MLLM] = {}

    @property
    def path(self) -> Path:
        return self.state.folder.path

    @property
    def dataset(self) -> Dataset:
        return self.state.dataset

    def caption(self, mllm: mllms.Model | None = None, *, label: str | None = None, **options: Any) -> None:
        """Takes the options of `plan_caption`."""
        self.plan_caption(mllm, **options).execute()
        self.label(label, "caption")

    def label(self, text: str | None, stage: str | None = None) -> None:
        """Names a stage in tables; by default the last. The later stages are named after it."""
        self.state.annotate(stage or self.last_stage, title=text and clean_text(text))

    def plan_caption(
        self,
        mllm: mllms.Model | None = None,
        *,
        style: str | None = None,
        prompts: str | Path | None = None,
        max_calls: int | None = None,
        batch: bool = False,
    ) -> MllmPlan:
        """While the stage has work left, or with `batch`, options that are left out stay as they were."""
        client = self.client("caption", mllm, max_calls)
        options = self.state.resumed_options(
            "caption", client.mllm.identity["model"], batch, style=style, prompts=prompts
        )
        return caption_plan(self.state, client, Captioner(Prompts(options.pop("prompts", None)), **options))

    def use_captions(self, path: str | Path) -> None:
        """Takes the captions from a file, in place of the caption stage."""
        self.state.require_data()
        rows = read_caption_rows(Path(path))
        ids = [query.id for query in self.dataset.queries]
        if not rows.keys() & set(ids):
            raise SquareError(f"{path} has no caption for any query; their ids look like {ids[0]!r}")
        kept = [rows.get(key, {"id": key, "caption": "", "error": "not in the captions file"}) for key in ids]
        facts: Any = {"from": str(path)}
        with writing(self.state, "caption", {"file": fingerprint(kept)}, facts=facts) as out:
            for row in kept:
                out.add(row)

    @takes_fields(RUN_FIELDS)
    def retrieve(
        self,
        *,
        encoder: EncoderLike | None = None,
        precision: str | None = None,
        fusion: FusionLike = None,
        alpha: float | None = None,
        beta: float | None = None,
        captions: bool | str | Path = True,
        label: str | None = None,
        regions: str | Sequence[str] | None = None,
        detector: str | None = None,
        **fields: Any,
    ) -> None:
        """`captions` is a file, or whether to use the run's own. `fields` hold for every query."""
        # What cannot be done is refused before anything is loaded or written.
        fields, parts = _run_fields(fields), NO_REGIONS.changed(regions, detector)
        as_fusion(fusion, alpha, beta)  # Raises on a wrong name.
        embedder = self.embedder(encoder, precision)
        chosen = fusion_for(fusion, embedder.whole_queries, alpha, beta)
        for query in (with_run_fields(query, fields) for query in self.dataset.queries):
            if chosen:
                chosen.texts(query, None)  # Raises on a field that this fusion cannot obey.
            else:
                refuse_steering(query)
        written = self._captions(captions) if chosen else {}
        if isinstance(chosen, OnePart) and (note := chosen.check(self.dataset.queries, written)):
            log.warning(note)
        first_pass.retrieve(self.state, embedder, chosen, written, fields, parts)
        self.label(label, "retrieve")

    def sweep(
        self,
        alphas: Sequence[float],
        betas: Sequence[float],
        *,
        encoder: EncoderLike | None = None,
        precision: str | None = None,
        captions: bool | str | Path = True,
    ) -> Iterator[tuple[float, float, Scores]]:
        """SQAF's scores for each alpha and beta. Without captions, beta is 0. The run is not changed."""
        if not self.dataset.labels:
            raise SquareError(f"{self.dataset.name} has no labels, so there is nothing to sweep on")
        if self.dataset.is_test:
            log.warning(
                f"{self.dataset.name} is a test split: choosing weights here is tuning on the test set."
            )
        if isinstance(captions, bool):
            written = self._captions(captions)
        else:
            written = {key: caption_from_row(row) for key, row in read_caption_rows(Path(captions)).items()}
        weights = list(product(alphas, betas if any(written.values()) else [0.0]))
        return first_pass.sweep(self.dataset, written, weights, self.embedder(encoder, precision))

    def rerank(self, mllm: mllms.Model | None = None, *, label: str | None = None, **options: Any) -> None:
        """Takes the options of `plan_rerank`."""
        self.plan_rerank(mllm, **options).execute()
        self.label(label, "rerank")

    def plan_rerank(
        self,
        mllm: mllms.Model | None = None,
        *,
        topk: int | None = None,
        method: Method | None = None,
        passes: int | None = None,
        prompts: str | Path | None = None,
        save_grids: bool = False,
        max_calls: int | None = None,
        dry_run: bool = False,
        batch: bool = False,
    ) -> MllmPlan:
        """Options resume as in `plan_caption`. `method` may be a function of a query and its candidates.

        With `auto`, this tries the model on the test grids; with `dry_run`, only from the cache.
        """

        def reranking(options: dict[str, Any]) -> Reranking:
            return Reranking(Prompts(options.pop("prompts", None)), **options, cache=self.cache)

        if batch and method in (None, "auto"):
            method = "grid"  # A batch cannot wait for the answers to the test grids.
        given = {"topk": topk, "method": method, "passes": passes, "prompts": prompts}
        chosen = reranking({name: value for name, value in given.items() if value is not None})
        if not dry_run:
            self.state.require("retrieve")
        client = self.client("rerank", mllm, max_calls) if chosen.needs_mllm else None
        if client:
            chosen = reranking(
                self.state.resumed_options("rerank", client.mllm.identity["model"], batch, **given)
            )
            chosen = choose(chosen, client, dry_run)
        embedder = cache(self.embedder)  # It is opened only if a reranker asks for a vector.
        save_grids = save_grids and not dry_run
        return rerank_plan(self.state, client, chosen, save_grids, lambda items: embedder().images(items))

    def evaluate(self, metrics: Metrics = None) -> dict[str, Result]:
        """Scores `retrieve` and, if current, `rerank`. The data set's own metrics go to metrics.json."""
        return evaluate_run(self.state, metrics)

    def rankings(self, stage: str | None = None) -> dict[str, Ranking]:
        """A current stage's rankings by query id; by default the last stage that the run has."""
        stage = stage or self.last_stage
        if stage not in ("retrieve", "rerank"):
            raise SquareError(f"unknown stage {stage}; choose retrieve or rerank")
        self.state.require(stage)
        return self.state.rankings(stage)

    @property
    def last_stage(self) -> str:
        return "retrieve" if self.status("rerank") is Status.ABSENT else "rerank"

    def require_data(self) -> None:
        """Raises unless the data set's pictures and queries are at hand."""
        self.state.require_data()

    def status(self, stage: str) -> Status:
        return self.state.status(stage)

    def captions(self, used: bool = False) -> dict[str, Caption | None]:
        """By query id. With `used`, none unless the first pass read them."""
        return self.state.captions_used() if used else self.state.captions()

    def answers(self, stage: str) -> dict[str, AnswerStatus]:
        """What became of each query in a stage."""
        return {key: answer_status(row) for key, row in self.state.folder.rows(stage).items()}

    def unanswered(self, stage: str) -> list[str]:
        """The queries that `retrieve` ranked without their caption, or `rerank` without a usable answer."""
        return unanswered_queries(self.state, stage)

    def given_label(self, stage: str) -> str:
        return given_label(self.state, stage)

    def models(self, stage: str) -> dict[str, str]:
        """The `encoder` and its `precision`, and the models behind the `captions` and the `reranker`."""
        return models_used(self.state, stage)

    def vectors(self) -> dict[str, Vectors]:
        """Each gallery image's unit vector by id, from the cache where it is there."""
        vectors: dict[str, Vectors] = {}
        for part in self.dataset.parts:
            gallery = part_gallery(part, self.embedder())
            vectors.update(zip(gallery.ids, gallery.vectors(), strict=True))
        return vectors

    def embedder(self, encoder: EncoderLike | None = None, precision: str | None = None) -> Embedder:
        """Without `encoder`, the one that the run last used."""
        self.state.require_data()
        last = self.state.settings("retrieve")
        if encoder is None and last:
            if last["revision"].startswith(OWN):
                info = EncoderInfo(last["encoder"], last["revision"], last["precision"])
                encoder = self._encoder or OwnEncoder(None, info)
            else:
                encoder, precision = pinned(last["encoder"], last["revision"]), precision or last["precision"]
        if not isinstance(encoder, str | Path | None):
            self._encoder = encoder
        return open_embedder(
            defaults.ENCODER if encoder is None else encoder, precision or "exact", self.cache
        )

    def model(self, stage: str) -> str | mllms.Local | mllms.Server | None:
        """The MLLM that this stage last used, else the one that wrote the captions."""
        record = self.state.folder.stage(stage).get("mllm") or self.state.folder.stage("caption").get("mllm")
        if not isinstance(record, dict):
            return record
        if "local" in record:
            return mllms.Local(record["local"], record["max_tokens"], record.get("thinking", False))
        return mllms.Server(**record)

    def client(self, stage: str, mllm: mllms.Model | None = None, max_calls: int | None = None) -> Client:
        """Without `mllm`, for the one that `model` gives."""
        if mllm is None:
            mllm = self.model(stage)
            mllm = self._mllms.get(mllm, mllm) if isinstance(mllm, str) else mllm
        elif not isinstance(mllm, str | mllms.Local | mllms.Server):
            self._mllms[pinned(mllm.identity["model"], mllm.identity.get("revision"))] = mllm
        return Client(mllms.load_mllm(mllm, self.cache), self.cache, max_calls)

    def _captions(self, captions: bool | str | Path) -> first_pass.Captions:
        """The captions for a first pass: none, the run's own, or a file's, which become the run's own."""
        if not isinstance(captions, bool):
            self.use_captions(captions)
        status = self.status("caption") if captions else Status.ABSENT
        if status is Status.STALE:
            raise SquareError(
                f"the captions in {self.path} are stale; write them again, or pass --no-captions"
            )
        if status is Status.UNFINISHED:
            log.warning(
                "The captions are unfinished; `square caption`, or its --import-batch, completes them."
            )
        written = self.state.captions() if captions else {}
        if captions and not any(written.values()):
            log.info("There are no captions, so the queries are ranked without them.")
        return written


def _run_fields(given: dict[str, Any]) -> dict[str, Any]:
    """Those that are set, as a run's settings hold them."""
    fields = {}
    for name, value in named_fields(given).items():
        if name not in RUN_FIELDS:
            raise SquareError(f"{name} belongs in each line; a whole run takes {', '.join(RUN_FIELDS)}")
        parsed = parse_value(RUN_FIELDS[name], value)
        if parsed is not False:
            fields[name] = parsed
    check_filter(fields.get("where", ""), fields.get("group_by", ""))
    return fields
