"""`square.ebr.rerankers`, in which `Reranker` was the whole stage."""

from square.ebr.grid import grid_request
from square.ebr.stage import MAX_PASSES, METHODS, Reranked
from square.ebr.stage import Reranking as Reranker

__all__ = ["MAX_PASSES", "METHODS", "Reranked", "Reranker", "grid_request"]
