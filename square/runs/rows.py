"""The row that each stage writes for an outcome, and the way back. docs/runs.md describes the files."""

from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any

from square.data import AnswerStatus, Ranking
from square.ebr.stage import Reranked
from square.mllms.base import Failure
from square.pipeline import Outcome
from square.query import Caption, Query
from square.runs.target_ranks import ranks_in
from square.sqaf import captioning

Row = dict[str, Any]


def caption_row(outcome: Outcome) -> Row:
    assert isinstance(outcome.reply, Caption | Failure)
    return captioning.caption_row(outcome.query.id, outcome.reply)


def first_pass_row(outcome: Outcome) -> Row:
    first = outcome.first
    row = {**ranking_row(first), "text": outcome.query.text}
    if copies := {name: others for name, others in outcome.others.items() if others}:
        row["others"] = copies
    if outcome.query.strict:
        # A reranker is shown the whole first pass, because its verdict overrides the encoder's.
        row["unfiltered"] = {"ranking": first.ranking, "scores": first.scores, "fits": outcome.fits}
        scores = dict(zip(first.ranking, first.scores or (), strict=True))
        row["ranking"] = outcome.results
        row["scores"] = [scores[name] for name in outcome.results]
    return row


def first_pass_outcome(query: Query, caption: Caption | None, row: Row) -> Outcome:
    """The outcome that `first_pass_row` recorded, as far as a reranker reads it."""
    first, fits = unfiltered_ranking(row), row.get("unfiltered", {}).get("fits", {})
    return Outcome(query, caption, first, first.ranking).with_fits(fits)


def unfiltered_ranking(row: Row) -> Ranking:
    """The first pass in a row, with the results that `strict` left out."""
    return replace(ranking_from_row(row | row.get("unfiltered", {})), fits=None)


def rerank_row(outcome: Outcome, targets: Collection[str] | None) -> Row:
    reply = outcome.reply
    if not isinstance(reply, Reranked):
        assert isinstance(reply, Failure)
        return {**first_pass_row(outcome), "error": reply.reason}
    ranking = replace(reply.ranking, ranking=outcome.results, boxes=outcome.first.boxes)
    if targets is not None:
        earlier_ranks = {} if outcome.query.strict else outcome.first.target_ranks or {}
        ranking = replace(ranking, target_ranks=earlier_ranks | ranks_in(outcome.results, targets))
    return {**ranking_row(ranking), "status": reply.status, "answers": reply.answers}


def ranking_row(ranking: Ranking) -> Row:
    values = {field.name: getattr(ranking, field.name) for field in fields(Ranking)}
    return {name: value for name, value in values.items() if value is not None}


def ranking_from_row(row: Row) -> Ranking:
    values = {field.name: row[field.name] for field in fields(Ranking) if field.name in row}
    if "boxes" in row:
        values["boxes"] = {name: tuple(box) for name, box in row["boxes"].items()}
    return Ranking(**values)


def answer_status(row: Row) -> AnswerStatus:
    # A user may have written a caption where the model's failed.
    if row.get("error") and not row.get("caption"):
        return AnswerStatus.FAILED
    # A user's file of captions may have a `status` of its own.
    status = row.get("status")
    return AnswerStatus(status) if status in list(AnswerStatus) else AnswerStatus.CLEAN


def lacks_answer(row: Row) -> bool:
    return answer_status(row) in (AnswerStatus.FAILED, AnswerStatus.UNUSABLE)
