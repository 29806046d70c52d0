"""The groups of flags that several commands share, and the indexes and runs that they open."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from typer import Argument

from square import defaults
from square.cli.groups import flag, given
from square.errors import SquareError
from square.system.progress import log, plural

if TYPE_CHECKING:
    from square.assistant import Assistant
    from square.datasets import Source
    from square.index import Index
    from square.runs import Run
    from square.sqaf.custom import FusionLike


Folder = Annotated[Path, Argument(help="The folder of pictures. It is never written to.", metavar="FOLDER")]
Cache = Annotated[Path | None, flag("The cache folder. Also SQUARE_CACHE.", "DIR")]
Device = Annotated[
    str | None, flag("cpu, cuda, cuda:N or mps. Also SQUARE_DEVICE. Default: the best.", "NAME")
]
RunDir = Annotated[Path | None, flag("The run's folder. Default: the run last written.", "DIR")]
NoUpdate = Annotated[bool, flag("Use the index as it is.", None, "--no-update")]
Encoder = Annotated[
    str | None,
    flag(
        "A hub id, a folder, open_clip's ARCH:PRETRAINED, an .npz file of vectors, or your FILE.py:NAME. "
        f"Default: the index's or run's own, else {defaults.ENCODER}.",
        "MODEL",
    ),
]
Precision = Annotated[
    str | None,
    flag("exact or fast; or fp32, fp16 or int8. Default: fast for a new index, exact for a run.", "NAME"),
]
FolderTask = Annotated[
    str | None, flag("The folder's default task, such as person. It is remembered.", "NAME")
]
PathColumn = Annotated[str | None, flag("The column that names pictures. Default: all that do.", "NAME")]
Label = Annotated[str | None, flag("The run's name in tables, from this stage on.", "TEXT")]
Style = Annotated[str, flag("terminal (the default), markdown, csv or latex.", "NAME", "--format")]
Metrics = Annotated[
    list[str] | None,
    flag(
        "Such as R@50,nDCG@10: R, P, mAP or nDCG at any cut-off, or MRR. Default: the data set's own.",
        "NAMES",
        "--metrics",
        "--metric",
    ),
]
Mllm = Annotated[str | None, flag("A hub id or a folder; with --base-url, the server's model.", "MODEL")]


@dataclass
class DataFlags:
    heading: ClassVar[str] = "Data set"
    dataset: Annotated[
        str | None,
        flag(
            "A folder with images/ and queries.jsonl, or a benchmark: "
            "cirr, l-cirr, circo, fashioniq, genecis, itcpr, pab or aicity.",
            "NAME|FOLDER",
        ),
    ] = None
    root: Annotated[Path | None, flag("Where the benchmark was downloaded.", "DIR")] = None
    split: Annotated[str | None, flag("The benchmark's split, such as val or test.", "NAME")] = None
    parts: Annotated[
        list[str] | None,
        flag(
            "Only this FashionIQ category or GeneCIS task. Repeatable.",
            "NAME",
            "--part",
            "--category",
            "--task",
        ),
    ] = None
    variants: Annotated[
        list[str] | None,
        flag("A named departure from the benchmark's protocol. Repeatable.", "NAME", "--variant"),
    ] = None


@dataclass
class RunFlags(DataFlags):
    heading: ClassVar[str] = "Data set and run"
    limit: Annotated[int | None, flag("Only the first N queries of each part.", "N")] = None
    skip_missing: Annotated[
        bool, flag("Go on without missing and unreadable images.", None, "--skip-missing")
    ] = False
    run: RunDir = None
    cache: Cache = None
    device: Device = None

    def __post_init__(self) -> None:
        choose_device(self.device)

    def source(self) -> "Source | None":
        return source(
            self.dataset, self.root, self.split, self.parts, self.limit, self.skip_missing, self.variants
        )

    def open(self, dry_run: bool = False) -> "Run":
        return open_run(self.source(), self.run, self.cache, dry_run)


@dataclass
class IndexFlags:
    heading: ClassVar[str] = "Index"
    encoder: Encoder = None
    precision: Precision = None
    exclude: Annotated[
        list[str] | None, flag("Leave out a name, a path or a glob. Repeatable.", "PATTERN")
    ] = None
    cache: Cache = None
    device: Device = None

    def __post_init__(self) -> None:
        choose_device(self.device)

    def open(self, folder: Path, task: str | None = None, parts: "PartFlags | None" = None) -> "Index":
        from square.index import Index
        from square.user_code import load_encoder

        options = {
            "encoder": load_encoder(self.encoder),
            "precision": self.precision,
            "exclude": self.exclude,
        }
        return Index(folder, cache=self.cache, task=task, **given(**options, **vars(parts or PartFlags())))


@dataclass
class RegionFlags:
    heading: ClassVar[str] = "Regions"
    regions: Annotated[
        list[str] | None,
        flag("Also embed each picture's people or tiles; none ends that. Repeatable.", "KIND"),
    ] = None
    detector: Annotated[
        str | None, flag(f"The object detector that finds people. Default: {defaults.DETECTOR}.", "MODEL")
    ] = None


@dataclass
class PartFlags(RegionFlags):
    heading: ClassVar[str] = "Regions and videos, which a folder remembers"
    videos: Annotated[bool | None, flag("Also index videos.", None, "--videos/--no-videos")] = None
    every: Annotated[
        float | None, flag(f"At most one frame in so many seconds. Default: {defaults.EVERY:g}.", "SECONDS")
    ] = None


@dataclass
class CatalogueFlags:
    heading: ClassVar[str] = "Catalogue"
    metadata: Annotated[
        Path | None, flag("A product file: CSV, JSON, XML, Parquet or XLSX. It is remembered.", "FILE")
    ] = None
    path_column: PathColumn = None
    layout: Annotated[
        Path | None, flag("How to read the product file. It is remembered; auto forgets it.", "FILE.toml")
    ] = None
    no_metadata: Annotated[bool, flag("Forget the product file.", None, "--no-metadata")] = False

    def __post_init__(self) -> None:
        if self.no_metadata and (self.metadata or self.path_column or self.layout):
            raise SquareError("--no-metadata goes without --metadata, --path-column and --layout")

    @property
    def source(self) -> Path | Literal[False] | None:
        return False if self.no_metadata else self.metadata


@dataclass
class FusionFlags:
    heading: ClassVar[str] = "Fusion"
    fusion: Annotated[
        str | None,
        flag("default, sum, sqaf, image, text, caption, product, slerp, or your FILE.py:NAME.", "NAME"),
    ] = None
    alpha: Annotated[
        float | None, flag("The text's weight against the image, in sum, slerp (0.8) and sqaf (0.7).", "A")
    ] = None
    beta: Annotated[float | None, flag("The caption's weight, in sqaf (0.6).", "B")] = None

    def chosen(self) -> "FusionLike":
        from square.sqaf.custom import as_fusion
        from square.user_code import load_stage

        return as_fusion(load_stage(self.fusion), self.alpha, self.beta) if given(**vars(self)) else None


@dataclass
class MllmFlags:
    heading: ClassVar[str] = "MLLM"
    mllm: Mllm = None
    prompts: Annotated[
        Path | None, flag("Files here replace the built-in prompts of the same name.", "DIR")
    ] = None
    thinking: Annotated[
        bool | None,
        flag("Have a local model reason before it answers. Default: no.", None, "--thinking/--no-thinking"),
    ] = None


@dataclass
class CaptionFlags:
    heading: ClassVar[str] = "MLLM"
    style: Annotated[
        str | None,
        flag("brief, plain, detailed, or describe (for small models). Default: by the model's size.", "NAME"),
    ] = None


@dataclass
class RerankFlags:
    heading: ClassVar[str] = "Reranking"
    topk: Annotated[
        int | None,
        flag(f"Rerank this many results, 2 to {defaults.MAX_TOPK}. A run's default: {defaults.TOPK}.", "K"),
    ] = None
    method: Annotated[
        str | None,
        flag("grid, pointwise, auto (the default), which tests the model, or your FILE.py:NAME.", "NAME"),
    ] = None
    passes: Annotated[
        int | None, flag("Rerank this many shuffled grids and take the consensus. Default: 1.", "N")
    ] = None

    def chosen(self) -> dict[str, Any]:
        from square.user_code import load_stage

        return vars(self) | {"method": load_stage(self.method)}


@dataclass
class ServerFlags:
    heading: ClassVar[str] = "MLLM on a server"
    base_url: Annotated[
        str | None, flag("An OpenAI-compatible server. Its key is read from OPENAI_API_KEY.", "URL")
    ] = None
    max_tokens: Annotated[
        int | None,
        flag("The limit on each answer, from a local model too. A server's default: 2048.", "N", min=1),
    ] = None
    detail: Annotated[str | None, flag("The image detail: low, high or auto.", "LEVEL")] = None
    extra: Annotated[str | None, flag("More request fields; null removes one.", "JSON")] = None
    timeout: Annotated[float | None, flag("How long a call may take. Default: 120.", "SECONDS", min=0.01)] = (
        None
    )


@dataclass
class PacedServerFlags(ServerFlags):
    concurrency: Annotated[int | None, flag("Calls at once. Default: 8.", "N", min=1, max=256)] = None
    retries: Annotated[int | None, flag("Retries of a failed call. Default: 3.", "N", min=0, max=20)] = None


@dataclass
class AssistantFlags:
    heading: ClassVar[str] = "MLLM"
    model: MllmFlags = field(default_factory=MllmFlags)
    captions: CaptionFlags = field(default_factory=CaptionFlags)
    reranking: RerankFlags = field(default_factory=RerankFlags)
    server: ServerFlags = field(default_factory=ServerFlags)

    def open(self, cache: Path | None) -> "Assistant | None":
        from square.cli.models import assistant

        flags = vars(self.model) | vars(self.captions) | self.reranking.chosen() | vars(self.server)
        return assistant(cache=cache, **flags)


def choose_device(name: str | None) -> None:
    if name:
        from square.system.devices import use_device

        use_device(name)


def source(
    dataset: str | None,
    root: Path | None = None,
    split: str | None = None,
    parts: list[str] | None = None,
    limit: int | None = None,
    skip_missing: bool = False,
    variants: list[str] | None = None,
) -> "Source | None":
    from square.datasets import Source

    if dataset is None:
        if root or split or parts or limit is not None or skip_missing or variants:
            raise SquareError(
                "--root, --split, --part, --limit, --skip-missing and --variant go with --dataset"
            )
        return None
    where = str(root) if root else None
    return Source(dataset, where, split, tuple(parts or ()), limit, skip_missing, tuple(variants or ()))


def open_run(data: "Source | None", folder: Path | None, cache: Path | None, dry_run: bool = False) -> "Run":
    from square.runs import Run

    run = Run(data, folder=folder, cache=cache, remember=True, annotations_only=dry_run)
    log.info(f"Run {run.path}: {run.dataset.name}, {plural(len(run.dataset.queries), 'query', 'queries')}.")
    return run
