"""Data sets by name or folder."""

from square.datasets.base import TASKS, Dataset, Label, Part, Protocol, Source
from square.datasets.loading import BENCHMARKS, load_dataset

__all__ = ["BENCHMARKS", "TASKS", "Dataset", "Label", "Part", "Protocol", "Source", "load_dataset"]
