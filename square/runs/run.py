"""A data set taken through the three stages, with every result kept in a folder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from square import defaults, mllms, pipeline
from square.data import Ranking, Vectors, things
from square.datasets import Dataset, Source
from square.ebr.probe import choose
from square.ebr.stage import Method, Reranking
from square.encoders.base import EncoderInfo
from square.encoders.own import OWN, EncoderLike, OwnEncoder
from square.errors import SquareError
from square.evaluation import Scores, evaluate
from square.evaluation.results import Result
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.query import Caption
from square.runs.labels import given_label, method_label, models_used
from square.runs.opening import Opener
from square.runs.plans import Plan, caption_plan, rerank_plan
from square.runs.recalled import as_recorded, keep_labels
from square.runs.record import FORMAT, RUNS, answer_status
from square.runs.retrieving import part_gallery, rank_queries
from square.runs.state import ranking_row
from square.sqaf.captioning import Captioner, caption_from_row, read_caption_rows
from square.sqaf.custom import FusionLike, as_fusion, fusion_for, fusion_label, fusion_settings
from square.store import open_embedder
from square.store.embedder import Embedder, refuse_steering
from square.system.cache import cache_dir
from square.system.files import clean_text, fingerprint, write_json
from square.system.hub import pinned
from square.system.progress import bar, log, plural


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
        # The user's own encoder and MLLM, which a record can name and not bring back.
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
    ) -> Plan:
        """Options that are left out are the stage's own while it has work left, as it has with `batch`."""
        client = self.client("caption", mllm, max_calls)
        options = self.state.resumed(
            "caption", client.mllm.identity["model"], batch, style=style, prompts=prompts
        )
        return caption_plan(self.state, client, Captioner(Prompts(options.pop("prompts", None)), **options))

    def use_captions(self, path: str | Path) -> None:
        """Takes the captions from a file, in place of the caption stage."""
        self.require_data()
        rows = read_caption_rows(Path(path))
        ids = [query.id for query in self.dataset.queries]
        if not rows.keys() & set(ids):
            raise SquareError(f"{path} has no caption for any query; their ids look like {ids[0]!r}")
        kept = [rows.get(key, {"id": key, "caption": "", "error": "not in the captions file"}) for key in ids]
        facts: Any = {"from": str(path)}
        with self.state.writing("caption", {"file": fingerprint(kept)}, facts=facts) as out:
            for row in kept:
                out.add(row)

    def retrieve(
        self,
        *,
        encoder: EncoderLike | None = None,
        precision: str | None = None,
        fusion: FusionLike = None,
        alpha: float | None = None,
        beta: float | None = None,
        captions: bool | str | Path = True,
        avoid: str | Sequence[str] = (),
        keep: float | None = None,
        label: str | None = None,
    ) -> None:
        """`captions` is a file, or whether to use the run's own. The encoder defaults to the run's."""
        as_fusion(fusion, alpha, beta)  # A wrong name does not wait for the encoder.
        embedder = self.embedder(encoder, precision)
        chosen = fusion_for(fusion, embedder.whole_queries, alpha, beta)
        steered = {
            query.id: replace(query.avoiding(avoid), keep=query.keep if keep is None else keep)
            for query in self.dataset.queries
        }
        for query in steered.values():
            # Both refuse what cannot be done, before anything is written.
            if chosen:
                chosen.texts(query, None)
            else:
                refuse_steering(query)
        written = self._captions(captions) if chosen else {}
        info = embedder.encoder.info
        settings = {
            "encoder": info.name,
            "revision": info.revision,
            "precision": info.precision,
            "recipe": info.recipe,
            **fusion_settings(chosen),
            "captions": any(written.values()),
            "avoid": list(things(avoid)),
            "keep": keep,
        }
        fresh = "fusion_version" not in settings
        with self.state.writing("retrieve", settings, fresh, {"label": fusion_label(chosen)}) as out:
            if not out.rows:
                out.facts["depth"] = defaults.DEPTH
            # Rows that an earlier release cut short are made again.
            finished = set(out.rows) if out.facts.get("depth") == defaults.DEPTH else set()
            for part in self.dataset.parts:
                if queries := [steered[query.id] for query in part.queries if query.id not in finished]:
                    gallery = part_gallery(part, embedder)
                    with bar("ranking", len(queries), "query") as progress:
                        for ranking in rank_queries(
                            queries, written, self.dataset.labels, chosen, embedder, gallery
                        ):
                            out.add({**ranking_row(ranking), "text": steered[ranking.id].text})
                            progress.update()
            out.facts["depth"] = defaults.DEPTH
        self.label(label, "retrieve")
        if embedder.chunked_texts:
            log.info(f"{plural(embedder.chunked_texts, 'long text')} went through the encoder in pieces.")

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
    ) -> Plan:
        """Options resume as in `plan_caption`. `method` may be a function of a query and its candidates.

        With `auto`, this tries the model on the test grids; with `dry_run`, only from the cache.
        """

        def reranking(options: dict[str, Any]) -> Reranking:
            return Reranking(Prompts(options.pop("prompts", None)), **options, cache=self.cache)

        # A batch cannot wait for the answers to the test grids.
        method = "grid" if batch and method in (None, "auto") else method
        given = {"topk": topk, "method": method, "passes": passes, "prompts": prompts}
        chosen = reranking({name: value for name, value in given.items() if value is not None})
        if not dry_run:
            self.state.require("retrieve")
        client = self.client("rerank", mllm, max_calls) if chosen.needs_mllm else None
        if client:
            chosen = reranking(self.state.resumed("rerank", client.mllm.identity["model"], batch, **given))
            chosen = choose(chosen, client, dry_run)
        return rerank_plan(self.state, client, chosen, save_grids and not dry_run)

    def evaluate(self) -> dict[str, Result]:
        """The metrics of `retrieve` and, if it is current, `rerank`. They also go to metrics.json."""
        self.state.require("retrieve")
        results = {"retrieve": self._result("retrieve")}
        if (status := self.state.status("rerank")) == "current":
            results["rerank"] = self._result("rerank")
        elif status != "absent":
            log.warning(f"rerank is {status}, so it is left out; run `square rerank`.")
        if self.state.lacking:
            return results
        stages = {
            stage: {**vars(r), "scores": r.scores.overall, "groups": r.scores.groups}
            for stage, r in results.items()
        }
        about = {"format": FORMAT, "dataset": self.dataset.name, "not_comparable": self.dataset.caveats}
        about["reference"] = self.dataset.protocol.reference
        try:
            write_json(self.path / "metrics.json", about | stages)
            keep_labels(self.state.folder, self.dataset)
        except OSError as error:
            log.info(f"metrics.json is not written: {error.strerror}.")
        return results

    def rankings(self, stage: str | None = None) -> dict[str, Ranking]:
        """A current stage's rankings by query id; by default the last stage that the run has."""
        stage = stage or self.last_stage
        if stage not in ("retrieve", "rerank"):
            raise SquareError(f"unknown stage {stage}; choose retrieve or rerank")
        self.state.require(stage)
        return self.state.rankings(stage)

    @property
    def last_stage(self) -> str:
        return "retrieve" if self.status("rerank") == "absent" else "rerank"

    def require_data(self) -> None:
        """Raises unless the data set's pictures and queries are at hand."""
        self.state.require_data()

    def status(self, stage: str) -> str:
        """`absent`, `stale`, `unfinished` or `current`."""
        return self.state.status(stage)

    def captions(self, used: bool = False) -> dict[str, Caption | None]:
        """By query id. With `used`, none unless the first pass read them."""
        return self.state.captions_used() if used else self.state.captions()

    def answers(self, stage: str) -> dict[str, str]:
        """What became of each query in a stage: `clean`, `repaired`, `unusable` or `failed`."""
        return {key: answer_status(row) for key, row in self.state.folder.rows(stage).items()}

    def unanswered(self, stage: str) -> list[str]:
        """The queries that `retrieve` ranked without their caption, or `rerank` without a usable answer."""
        if stage == "rerank":
            return [key for key, status in self.answers(stage).items() if status in ("failed", "unusable")]
        answers, queries = self.answers("caption"), self.dataset.queries
        failed = [query.id for query in queries if answers.get(query.id, "failed") == "failed"]
        # If every call failed, the first pass went without captions for that reason.
        missed = "captions" in self.models(stage) or (answers and len(failed) == len(queries))
        return failed if missed else []

    def given_label(self, stage: str) -> str:
        return given_label(self.state, stage)

    def models(self, stage: str) -> dict[str, str]:
        """The `encoder` and its `precision`, and the models behind the `captions` and the `reranker`."""
        return models_used(self.state, stage)

    def vectors(self) -> dict[str, Vectors]:
        """Each gallery image's unit vector by id, from the cache where it is there."""
        galleries = [part_gallery(part, self.embedder()) for part in self.dataset.parts]
        return {name: vector for g in galleries for name, vector in zip(g.ids, g.vectors(), strict=True)}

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
        if isinstance(record, dict) and "local" in record:
            return mllms.Local(record["local"], record["max_tokens"])
        return mllms.Server(**record) if isinstance(record, dict) else record

    def client(self, stage: str, mllm: mllms.Model | None = None, max_calls: int | None = None) -> Client:
        if mllm is None:
            mllm = self.model(stage)
            mllm = self._mllms.get(mllm, mllm) if isinstance(mllm, str) else mllm
        elif not isinstance(mllm, str | mllms.Local | mllms.Server):
            self._mllms[pinned(mllm.identity["model"], mllm.identity.get("revision"))] = mllm
        return Client(mllms.load_mllm(mllm, self.cache), self.cache, max_calls)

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
        scores = evaluate(self.dataset, self.state.rankings(stage))
        if self.state.lacking:
            scores = as_recorded(self.state.folder, stage, scores)
        repaired = list(self.answers(stage).values()).count("repaired") if stage == "rerank" else 0
        return Result(method_label(self.state, stage), scores, len(self.unanswered(stage)), repaired)
