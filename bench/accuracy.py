"""Prints the accuracy tables of docs/accuracy.md. Uncached, the SmolVLM rows take about an hour."""

import contextlib
import logging
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Annotated

import ablation
import small_model
import typer
from harness import REPO, SETS

import square
from square import defaults
from square.evaluation import Scores, paired_interval
from square.system.cache import cache_dir

NAMES = ("clothing", "grocery", "recolour")
FEW = 40
Results = dict[str, Scores]


def line(label: str, results: Results, baseline: Results | None = None) -> str:
    """Each set's mAP@10 and their mean, with the paired gain and its 95% interval."""
    cells = [f"{results[name].overall['mAP@10']:.1f}" for name in NAMES]
    cells.append(f"**{fmean(results[name].overall['mAP@10'] for name in NAMES):.1f}**")
    if baseline is None:
        return f"| {label} | {' | '.join(cells)} | |"

    def values(scores: Scores, weight: float = 1) -> list[float]:
        return [weight * value for value in scores.per_query["mAP@10"].values()]

    def pooled(by_set: Results) -> list[float]:
        # Each set counts the same, whatever its size.
        total = sum(len(values(scores)) for scores in by_set.values())
        return [v for s in by_set.values() for v in values(s, total / len(NAMES) / len(values(s)))]

    for n, name in enumerate(NAMES):
        if paired_interval(values(results[name]), values(baseline[name]))[2] < 0:
            cells[n] += " (worse)"
    gain, low, high = paired_interval(pooled(results), pooled(baseline))
    return f"| {label} | {' | '.join(cells)} | {gain:+.1f} ({low:+.1f} to {high:+.1f}) |"


def main(
    small: Annotated[bool, typer.Option(help="Measure SmolVLM-500M.")] = True,
    mllm: Annotated[str | None, typer.Option(help="Also measure this capable model.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Its server. Default: imported batch answers.")] = None,
) -> None:
    logging.basicConfig(level=logging.WARNING)
    cache = cache_dir(REPO / "cache")

    def runs(limit: int | None) -> dict[str, square.Run]:
        return {name: square.Run(square.Source(str(SETS / name), limit=limit), cache=cache) for name in NAMES}

    def retrieve(by_set: dict[str, square.Run], given: bool = False, **options: object) -> Results:
        for name, run in by_set.items():
            run.retrieve(**({"captions": SETS / name / "captions.jsonl"} if given else {}), **options)
        return {name: run.evaluate()["retrieve"].scores for name, run in by_set.items()}

    def stages(label: str, model: str | square.Server, method: str, baseline: Results) -> None:
        by_set = runs(FEW)
        for run in by_set.values():
            run.caption(model)
        first = retrieve(by_set)
        print(line(f"Captions from {label}", first, baseline), flush=True)
        for run in by_set.values():
            run.rerank(method=method)
        second = {name: run.evaluate()["rerank"].scores for name, run in by_set.items()}
        print(line(f"Then its {method} reranking, against the row above", second, first), flush=True)

    header = f"| mAP@10 | {' | '.join(NAMES)} | mean | gain (95% interval) |\n|---|---:|---:|---:|---:|---:|"
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(Path(work)):
        print(header)
        whole = runs(None)
        plain = retrieve(whole, fusion="sum", captions=False)
        print(line("No MLLM: `--fusion sum`", plain))
        print(line("No MLLM: default", retrieve(whole, captions=False), plain))
        sqaf = retrieve(whole, given=True, fusion="sqaf")
        print(line("The sets' captions: `--fusion sqaf`", sqaf))
        print(line("The sets' captions: default", retrieve(whole, given=True), sqaf))

        print(f"\nThe first {FEW} queries of each set:\n\n{header}")
        alone = retrieve(runs(FEW), captions=False)
        print(line("No MLLM: default", alone), flush=True)
        if small:
            stages("SmolVLM-500M", defaults.SMALL_MLLM, "pointwise", alone)
        if mllm:
            stages(mllm, square.Server(mllm, base_url), "grid", alone)
    print(f"\n{ablation.table(cache)}")
    if small:
        print(f"\n{small_model.table(cache)}")


if __name__ == "__main__":
    typer.run(main)
