"""Writes and reads submission files. Both ways, every rule is checked here, before a server has to."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from square.data import Ranking
from square.datasets import BENCHMARKS, Dataset
from square.datasets.benchmark import Rankings, Submission
from square.datasets.loading import load_annotations
from square.datasets.reading import id_list
from square.errors import SquareError
from square.evaluation import trec
from square.system.files import read_jsonl, read_text, replacing
from square.system.progress import log, plural

FORMATS = ("native", "trec")


def native_format(dataset: Dataset) -> Submission | None:
    benchmark = BENCHMARKS.get(dataset.source.dataset)
    return benchmark.submission if benchmark else None


def export(dataset: Dataset, rankings: Rankings, folder: Path, kind: str | None = None) -> list[Path]:
    """Writes the benchmark's own files, or TREC files where it has none. A fault writes nothing."""
    native = native_format(dataset)
    if kind not in (None, *FORMATS):
        raise SquareError(f"unknown format {kind!r}; choose from {', '.join(FORMATS)}")
    if kind == "native" and not native:
        raise SquareError(f"{dataset.name} has no submission format of its own; use --format trec")
    if kind == "trec" or not native:
        files = trec.write(dataset, _validated(dataset, rankings, "the run"))
    else:
        files = _native_files(dataset, rankings, native)
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)
    return [folder / name for name in files]


def _native_files(dataset: Dataset, rankings: Rankings, native: Submission) -> dict[str, bytes]:
    if left_out := len(_with_all_queries(dataset).queries) - len(dataset.queries):
        flag = "--limit" if dataset.source.limit else "--skip-missing"
        raise SquareError(
            f"the run lacks {plural(left_out, 'query', 'queries')} that a submission needs;"
            f" run it without {flag}, or use --format trec"
        )
    cut = {}
    for key, found in _validated(dataset, rankings, "the run").items():
        subset = (found.subset_ranking or [])[: native.subset_depth]
        cut[key] = Ranking(key, found.ranking[: native.depth], subset_ranking=subset)
    fix = "; run it without --strict or a filter, or use --format trec"
    _check_lengths(cut.values(), native.depth, native.subset_depth, "the run", fix)
    files = native.write(dataset, cut)
    for name, content in files.items():
        _check_size(name, len(content), native)
    return files


def read_predictions(dataset: Dataset, paths: Sequence[Path]) -> tuple[Dataset, dict[str, Ranking]]:
    """Another system's rankings, and the data set cut to the parts that they cover.

    Where the labels are hidden, a benchmark's own files must also have the lengths that its server asks for.
    """
    everything = _with_all_queries(dataset)
    merged: dict[str, Ranking] = {}
    for path in paths:
        for found in _read(everything, path):
            # A query's ranking and its subset's may come from two files.
            old = merged.get(found.id, Ranking(found.id, []))
            if (old.ranking and found.ranking) or (old.subset_ranking and found.subset_ranking):
                fix = "give one system's files at a time"
                raise SquareError(f"{path}: query {found.id} is ranked twice; {fix}")
            subset = found.subset_ranking or old.subset_ranking
            merged[found.id] = replace(old if old.ranking else found, subset_ranking=subset)
    where = ", ".join(map(str, paths))
    known = {query.id for query in everything.queries}
    if unknown := [key for key in merged if key not in known]:
        raise SquareError(f"{where}: {dataset.name} has no query {unknown[0]!r}; check --dataset and --split")
    dataset = _covered_parts(dataset, merged)
    skipped = _image_ids(everything) - _image_ids(dataset) if dataset.source.skip_missing else set()
    return dataset, _validated(dataset, _without_excluded(dataset, merged, skipped), where)


def _image_ids(dataset: Dataset) -> set[str]:
    return {item.id for part in dataset.parts for item in part.items}


def _covered_parts(dataset: Dataset, rankings: Rankings) -> Dataset:
    parts = [part for part in dataset.parts if any(query.id in rankings for query in part.queries)]
    if len(parts) in (0, len(dataset.parts)):
        return dataset
    caveat = f"the files cover only {', '.join(part.name for part in parts)}"
    return replace(dataset, parts=parts, caveats=[*dataset.caveats, caveat]).trimmed()


def _with_all_queries(dataset: Dataset) -> Dataset:
    if not dataset.source.limit and not dataset.source.skip_missing:
        return dataset
    return load_annotations(replace(dataset.source, limit=None))[0]


def _read(dataset: Dataset, path: Path) -> list[Ranking]:
    start, native = read_text(path)[:1000].lstrip(), native_format(dataset)
    if re.match(r"\S+[ \t]+Q0[ \t]", start):
        return trec.read(dataset, path)
    if path.suffix.lower() == ".jsonl":
        return [_ranking_from_json(path, record) for _, record in read_jsonl(path)]
    if not native:
        raise SquareError(f'{path}: expected a TREC run, or a .jsonl file of {{"id", "ranking"}} lines')
    found = native.read(dataset, path)
    if not dataset.labels:
        # CIRR's two files each hold one kind of list.
        subsets = any(ranking.subset_ranking is not None for ranking in found)
        depths = (0, native.subset_depth) if subsets else (native.depth, 0)
        _check_lengths(found, *depths, str(path))
        _check_size(str(path), path.stat().st_size, native)
    return found


def _ranking_from_json(path: Path, record: dict[str, Any]) -> Ranking:
    key = str(record.get("id"))
    ranking = id_list(path, key, record.get("ranking"))
    return Ranking(key, ranking, subset_ranking=id_list(path, key, record.get("subset_ranking") or []))


def _without_excluded(dataset: Dataset, rankings: Rankings, skipped: set[str]) -> Rankings:
    """Takes out the skipped images, and a reference that the protocol removes, as the usual scorers do."""
    if not dataset.labels:
        return rankings
    cleaned, with_reference = {}, 0
    for query in dataset.queries:
        if found := rankings.get(query.id):
            dropped = query.exclude | skipped
            ranking = [key for key in found.ranking if key not in dropped]
            subset = [key for key in found.subset_ranking or () if key not in dropped]
            cleaned[query.id] = replace(found, ranking=ranking, subset_ranking=subset)
            if query.exclude.intersection(found.ranking):
                with_reference += 1
    if with_reference:
        log.info("Removed the reference from %s, as the protocol asks.", plural(with_reference, "ranking"))
    return cleaned


def _validated(dataset: Dataset, rankings: Rankings, where: str) -> dict[str, Ranking]:
    """Every query's ranking, in the data set's order, each made of distinct ids that it may hold."""
    queries = dataset.queries
    if lacking := [query.id for query in queries if query.id not in rankings]:
        raise SquareError(
            f"{where} lacks {len(lacking):,} of {len(queries):,} queries, first {lacking[0]!r};"
            " every query needs a ranking"
        )
    for part in dataset.parts:
        gallery = {item.id for item in part.items} or None
        for query in part.queries:
            found, name = rankings[query.id], f"{where}, query {query.id}"
            if listed := query.exclude.intersection((*found.ranking, *(found.subset_ranking or ()))):
                raise SquareError(f"{name}: it lists its own reference {min(listed)!r}")
            if query.candidates is None:
                _check_ids(found.ranking, gallery, name, "in the gallery")
            else:
                _check_ids(found.ranking, query.candidates, name, "one of its candidates")
            _check_ids(found.subset_ranking or [], query.subset or (), name, "in its subset")
    return {query.id: rankings[query.id] for query in queries}


def _check_ids(ids: list[str], allowed: Collection[str] | None, where: str, place: str) -> None:
    if len(set(ids)) < len(ids):
        raise SquareError(f"{where}: the image {Counter(ids).most_common(1)[0][0]!r} is listed twice")
    if allowed is not None and (unknown := [key for key in ids if key not in allowed]):
        raise SquareError(f"{where}: the image {unknown[0]!r} is not {place}")


def _check_lengths(rankings: Iterable[Ranking], depth: int, subset: int, where: str, fix: str = "") -> None:
    for found in rankings:
        lists = (("image", found.ranking, depth), ("subset image", found.subset_ranking or [], subset))
        for kind, ids, wanted in lists:
            if len(ids) != wanted:
                problem = f"it ranks {plural(len(ids), kind)}, and a submission needs {wanted}"
                raise SquareError(f"{where}, query {found.id}: {problem}{fix}")


def _check_size(name: str, size: int, native: Submission) -> None:
    limit = native.max_bytes
    if limit and size > limit:
        raise SquareError(f"{name} has {size:,} bytes, over the server's {limit:,}; do not indent it")
