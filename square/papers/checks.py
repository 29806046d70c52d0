"""What an experiment can do on each of its data sets. All of it is settled before any work begins."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from square import defaults
from square.datasets import Dataset
from square.errors import SquareError
from square.evaluation.names import applicable, parse_metrics, require_applicable, require_depth
from square.papers.design import DatasetSpec, Design, FusionSpec, resolve_path
from square.sqaf.baselines import CaptionOnly, ImageOnly, OnePart, TextOnly
from square.sqaf.linear import Sqaf

_IMAGE_OR_TEXT: dict[str, OnePart] = {ImageOnly.name: ImageOnly(), TextOnly.name: TextOnly()}


def check_design(design: Design, base: Path, datasets: Sequence[Dataset]) -> None:
    require_applicable([dataset.protocol for dataset in datasets], parse_metrics(design.metrics))
    for data, dataset in zip(design.datasets, datasets, strict=True):
        require_applicable([dataset.protocol], parse_metrics(data.metrics))
        if any(len(part.items) > defaults.DEPTH for part in dataset.parts):
            require_depth(metrics_for(design, data, dataset), defaults.DEPTH)
        if data.captions and not resolve_path(base, data.captions).is_file():
            raise SquareError(f"the captions {resolve_path(base, data.captions)} are not a file")
        for fusion in design.fusions:
            if fusion.name == CaptionOnly.name and not fusion.captions:
                raise SquareError("the caption fusion cannot go with captions = false")
            if _lacks_captions(design, data, dataset, fusion) and not design.dataset_captions:
                raise SquareError(
                    f"{fusion.name} reads captions, and {data.name} has none; "
                    "give an mllm or a file of captions, or set captions = false"
                )


def metrics_for(design: Design, data: DatasetSpec, dataset: Dataset) -> list[str]:
    """The data set's columns. Where the design names none, it keeps its own."""
    wanted = parse_metrics(data.metrics or design.metrics)
    if not wanted:
        return []
    return applicable(dataset.protocol, wanted) or [dataset.protocol.headline]


def has_captions(design: Design, data: DatasetSpec, dataset: Dataset) -> bool:
    return bool(data.captions or design.mllm) or any(query.caption for query in dataset.queries)


def why_left_out(design: Design, data: DatasetSpec, dataset: Dataset, fusion: FusionSpec) -> str:
    """Why the fusion has no row for this data set, or nothing if it has one."""
    if _lacks_captions(design, data, dataset, fusion):
        return "it needs an mllm or a file of captions"
    baseline = _IMAGE_OR_TEXT.get(fusion.name)
    if baseline and not any(baseline.has_part(query, None) for query in dataset.queries):
        return f"no query has a {baseline.part}"
    return ""


def table_notes(design: Design, data: DatasetSpec, dataset: Dataset) -> Iterator[str]:
    """Which rows are missing, and which rest in part on something else than their name says."""
    for fusion in design.fusions:
        baseline = _IMAGE_OR_TEXT.get(fusion.name)
        if reason := why_left_out(design, data, dataset, fusion):
            yield f"{dataset.name} has no row for {fusion.label or fusion.name}: {reason}."
        elif baseline and (note := baseline.check(dataset.queries, {})):
            yield f"{dataset.name}: {note}"


def _lacks_captions(design: Design, data: DatasetSpec, dataset: Dataset, fusion: FusionSpec) -> bool:
    asks_for_them = design.dataset_captions and "captions" in fusion.model_fields_set
    needs_them = fusion.captions and (asks_for_them or fusion.name in (Sqaf.name, CaptionOnly.name))
    return needs_them and not has_captions(design, data, dataset)
