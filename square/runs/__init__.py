"""Runs over a data set."""

from square.evaluation.results import Result
from square.runs.run import Run

__all__ = ["Result", "Run"]
