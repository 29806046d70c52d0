"""Data sets by name or folder."""

from square.datasets.base import Dataset, Label, Part, Protocol, Source
from square.datasets.loading import BENCHMARKS, load_dataset

__all__ = ["BENCHMARKS", "Dataset", "Label", "Part", "Protocol", "Source", "load_dataset"]
