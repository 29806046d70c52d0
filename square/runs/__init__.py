"""Runs over a data set."""

from square.runs.run import Result, Run

__all__ = ["Result", "Run"]
