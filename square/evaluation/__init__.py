"""Scores, comparisons and submission files."""

from square.evaluation.intervals import paired_interval
from square.evaluation.metrics import Scores, evaluate

__all__ = ["Scores", "evaluate", "paired_interval"]
