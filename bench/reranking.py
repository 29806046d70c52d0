"""What reranking did in finished runs, and how good its verdicts were: python bench/reranking.py RUN..."""

import sys
from dataclasses import replace

import numpy as np

from square import Run
from square.evaluation import evaluate, paired_interval


def row(run: Run) -> str:
    first, final, labels = run.rankings("retrieve"), run.rankings("rerank"), run.dataset.labels
    settings = run.state.settings("rerank")
    topk = settings["topk"]
    perfect = {
        key: replace(
            one, ranking=sorted(one.ranking[:topk], key=lambda name: name not in labels[key].targets)
        )
        for key, one in first.items()
    }
    before, after, ceiling = (
        np.array(list(evaluate(run.dataset, rankings).per_query["mAP@10"].values()))
        for rankings in (first, final, perfect)
    )
    gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*paired_interval(after, before))
    cells = [f"`{run.dataset.name}`", f"{settings['method']}, {topk}", f"{before.mean():.1f}"]
    cells += [f"**{after.mean():.1f}**", gain, f"{ceiling.mean():.1f}"]
    said = {(key, name) for key, one in final.items() for name in one.fits or ()}
    shown = {(key, name) for key, one in first.items() for name in one.ranking[:topk]}
    right = {(key, name) for key, name in shown if name in labels[key].targets}
    cells += [f"{len(said & right) / len(of):.2f}" if said else "" for of in (said, right)]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Set | Method, K | Before | After | Gain (95% interval) | Ceiling | Precision | Recall |")
    print("|---|---|---:|---:|---:|---:|---:|---:|")
    for folder in sys.argv[1:]:
        print(row(Run(folder=folder)))
