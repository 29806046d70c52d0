"""Loads a data set from its source: the steps that all benchmarks, and a user's own data, share."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache as memoized
from pathlib import Path

from square.data import tie_key
from square.datasets import aicity, circo, cirr, damage, fashioniq, genecis, itcpr, lcirr, own, pab
from square.datasets.base import Dataset, Part, Protocol, Source
from square.datasets.benchmark import Annotations, Benchmark
from square.errors import SquareError, first_line
from square.system.progress import plural

BENCHMARKS: dict[str, Benchmark] = {
    "cirr": cirr.CIRR,
    "l-cirr": lcirr.LCIRR,
    "circo": circo.CIRCO,
    "fashioniq": fashioniq.FASHIONIQ,
    "genecis": genecis.GENECIS,
    "itcpr": itcpr.ITCPR,
    "pab": pab.PAB,
    "aicity": aicity.AICITY,
}
OWN = Benchmark(own.load, Protocol(), splits=(), official={})


def load_dataset(source: Source, cache: Path) -> Dataset:
    """Reads annotations only. With `skip_missing` it also tries each image, once."""
    dataset, lacks = load_annotations(source)
    if lacks:
        raise SquareError(lacks)
    return _skip_missing(dataset, cache) if source.skip_missing else dataset


def load_annotations(source: Source) -> tuple[Dataset, str]:
    """The data set, and what it lacks for a run, if anything. A submission can be scored even so."""
    source = resolve(source)
    benchmark = BENCHMARKS.get(source.dataset, OWN)
    found = _read(benchmark, source)
    names = tuple(part.name for part in found.parts)
    is_partial = benchmark.parts and names != benchmark.parts
    source = replace(source, parts=names if is_partial else ())
    caveats = [benchmark.variants[variant] for variant in source.variants]
    if source.parts:
        caveats.append(f"only {', '.join(names)}, where the published average is over {len(benchmark.parts)}")
    caveats += _count_caveats(source, found.parts)
    parts = [_in_hash_order(_first_queries(part, source.limit)) for part in found.parts]
    kept, total = sum(len(part.queries) for part in parts), sum(len(part.queries) for part in found.parts)
    if kept < total:
        caveats.append(f"only {kept:,} of {total:,} queries (--limit)")
    protocol = benchmark.protocol
    if "remove-reference" in source.variants:
        protocol = replace(protocol, reference=Protocol().reference)
    splits = [str(source.split)] if len(benchmark.splits) > 1 else []
    name = "-".join([Path(source.dataset).name, *splits, *source.parts])
    is_test = source.split not in (None, "val", "train")
    dataset = Dataset(source, name, parts, found.labels, caveats, protocol, is_test)
    return dataset.trimmed(), found.lacks


def benchmark_named(name: str) -> str | None:
    """The key in BENCHMARKS, whatever the letter case and hyphens of `name`."""
    return {key.replace("-", ""): key for key in BENCHMARKS}.get(name.lower().replace("-", ""))


def resolve(source: Source) -> Source:
    """The source, checked, with every default filled in and its paths made absolute."""
    if source.limit is not None and source.limit < 1:
        raise SquareError(f"--limit must be at least 1, not {source.limit}")
    name = benchmark_named(source.dataset)
    if name is None:
        folder = Path(source.dataset).expanduser()
        if not source.dataset or not folder.is_dir():
            raise SquareError(f"{source.dataset!r} is neither a folder nor one of {', '.join(BENCHMARKS)}")
        if source.root or source.split or source.parts or source.variants:
            raise SquareError(
                f"a root, split, part or variant goes with a benchmark, and {folder} is a folder"
            )
        return replace(source, dataset=str(folder.resolve()))
    benchmark = BENCHMARKS[name]
    if not source.root:
        raise SquareError(f"{name} needs --root, the folder that it was downloaded to")
    root = Path(source.root).expanduser().resolve()
    if not root.is_dir():
        raise SquareError(f"--root {source.root} is not a folder")
    split = source.split or benchmark.splits[0]
    if split.lower() == "test" and "test1" in benchmark.splits:
        split = "test1"
    return replace(
        source,
        dataset=name,
        root=str(root),
        split=_known_names(name, "split", [split], benchmark.splits)[0],
        parts=_known_names(name, "part", source.parts, benchmark.parts),
        variants=_known_names(name, "variant", source.variants, benchmark.variants),
    )


def _known_names(dataset: str, kind: str, given: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    """The given names as the benchmark spells and orders them."""
    spellings = {name.replace("_", "-"): name for name in known}
    chosen = set()
    for name in given:
        if not (match := spellings.get(name.lower().replace("_", "-"))):
            choices = f"choose from {', '.join(known)}" if known else f"it has no {kind}s"
            raise SquareError(f"{dataset} has no {kind} {name!r}; {choices}")
        chosen.add(match)
    return tuple(name for name in known if name in chosen)


def _read(benchmark: Benchmark, source: Source) -> Annotations:
    root = Path(source.root or source.dataset)
    try:
        found = benchmark.load(root, source)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        raise SquareError(
            f"the annotations in {root} are not as published ({cause}); download them again"
        ) from None
    for part in found.parts:
        if not part.queries:
            raise SquareError(f"the annotations in {root} hold no queries")
        for kind, members in (("query", part.queries), ("image", part.items)):
            ids = [member.id for member in members]
            if len(set(ids)) < len(ids):
                raise SquareError(f"{root} has the {kind} id {Counter(ids).most_common(1)[0][0]!r} twice")
    return found


def official_counts(source: Source, part: Part) -> tuple[int | None, int | None]:
    """The published numbers of queries and of gallery images, where there are any."""
    official = BENCHMARKS.get(source.dataset, OWN).official
    queries, images = official.get((str(source.split), part.name), (None, None))
    return queries, None if "val-gallery" in source.variants else images


def _count_caveats(source: Source, parts: list[Part]) -> list[str]:
    caveats = []
    for part in parts:
        queries, images = official_counts(source, part)
        where = "" if part.name == "all" else f" in {part.name}"
        if queries and queries != len(part.queries):
            caveats.append(f"{len(part.queries):,} queries{where}, where the benchmark has {queries:,}")
        if images and len(part.items) not in (0, images):
            caveats.append(f"{len(part.items):,} gallery images{where}, where the benchmark has {images:,}")
    return caveats


def _first_queries(part: Part, limit: int | None) -> Part:
    queries, items = part.queries[:limit], part.items
    if limit and all(query.candidates is not None for query in queries):
        wanted = {key for query in queries for key in query.candidates or ()}
        items = [item for item in items if item.id in wanted]
    return Part(part.name, items, queries)


def _in_hash_order(part: Part) -> Part:
    """Sorts ids by their hashes. Annotations often list targets first, and no stage may profit by that."""
    key = memoized(tie_key)

    def ordered(ids: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if ids is None else tuple(sorted(ids, key=key))

    queries = [replace(q, candidates=ordered(q.candidates), subset=ordered(q.subset)) for q in part.queries]
    return Part(part.name, sorted(part.items, key=lambda item: tie_key(item.id)), queries)


def _skip_missing(dataset: Dataset, cache: Path) -> Dataset:
    faults = damage.damaged(damage.needed(dataset.parts), cache)
    if not faults:
        return dataset
    parts = [damage.without(part, faults) for part in dataset.parts]
    if empty := [part for part in parts if not part.queries or not part.items]:
        what = empty[0].name if len(parts) > 1 else dataset.name
        raise SquareError(f"nothing is left of {what} without its missing images; `square check` lists them")
    dropped = len(dataset.queries) - sum(len(part.queries) for part in parts)
    caveat = (
        f"skipped {plural(len({item.path for item in faults}), 'missing or unreadable image')}"
        f" and {plural(dropped, 'query', 'queries')} left without a reference (--skip-missing)"
    )
    return replace(dataset, parts=parts, caveats=[*dataset.caveats, caveat]).trimmed()
