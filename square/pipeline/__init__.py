"""focus -> caption -> fuse -> search -> rerank. A folder search, the server and a run all come here.

Each query travels as an `Outcome`, to which every stage adds its part. `run_stages` is the only driver.
"""

from square.pipeline.driver import BATCH, Stage, run_stages
from square.pipeline.focusing import FocusStage
from square.pipeline.fusing import FuseStage
from square.pipeline.mllm_stages import CaptionStage, MllmStage, RerankStage
from square.pipeline.outcome import Outcome
from square.pipeline.results import CutStage, VerdictStage
from square.pipeline.searching import SearchStage

__all__ = [
    "BATCH",
    "CaptionStage",
    "CutStage",
    "FocusStage",
    "FuseStage",
    "MllmStage",
    "Outcome",
    "RerankStage",
    "SearchStage",
    "Stage",
    "VerdictStage",
    "run_stages",
]
