"""What evaluating a stage of a run gives."""

from dataclasses import dataclass

from square.evaluation.metrics import Scores


@dataclass(frozen=True)
class Result:
    """The metrics of one stage of a run."""

    # The fusion and the reranker, in words.
    method: str
    scores: Scores
    # How many queries lack a usable MLLM answer in this stage, and how many answers had to be repaired.
    unanswered: int
    repaired: int
