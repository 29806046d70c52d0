"""The groups of flags that several commands share, and the values that they make."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from typer import Argument, Option

from square import defaults
from square.errors import SquareError
from square.system.progress import log, plural

if TYPE_CHECKING:
    from square.assistant import Assistant
    from square.datasets import Source
    from square.index import Index
    from square.mllms import Local, Server
    from square.runs import Run
    from square.sqaf.custom import FusionLike


def flag(help: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=False, **more)


def given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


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
        "A hub id, a folder, open_clip's ARCH:PRETRAINED, or an .npz file of vectors. "
        f"Default: the index's or run's own, else {defaults.ENCODER}.",
        "MODEL",
    ),
]
Precision = Annotated[
    str | None,
    flag("exact or fast; or fp32, fp16 or int8. Default: fast for a new index, exact for a run.", "NAME"),
]
PathColumn = Annotated[str | None, flag("The column that names pictures. Default: all that do.", "NAME")]
Label = Annotated[str | None, flag("The run's name in tables, from this stage on.", "TEXT")]
Style = Annotated[str, flag("terminal (the default), markdown, csv or latex.", "NAME", "--format")]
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

    def open(self, folder: Path) -> "Index":
        from square.index import Index

        return Index(
            folder, encoder=self.encoder, precision=self.precision, exclude=self.exclude, cache=self.cache
        )


@dataclass
class CatalogueFlags:
    heading: ClassVar[str] = "Catalogue"
    metadata: Annotated[
        Path | None, flag("A product file: CSV, TSV, JSONL, Parquet or XLSX. It is remembered.", "FILE")
    ] = None
    path_column: PathColumn = None
    no_metadata: Annotated[bool, flag("Forget the product file.", None, "--no-metadata")] = False

    def __post_init__(self) -> None:
        if self.no_metadata and (self.metadata or self.path_column):
            raise SquareError("--no-metadata goes without --metadata and --path-column")

    @property
    def source(self) -> Path | Literal[False] | None:
        return False if self.no_metadata else self.metadata


@dataclass
class FusionFlags:
    heading: ClassVar[str] = "Fusion"
    fusion: Annotated[str | None, flag("default, sum or sqaf.", "NAME")] = None
    alpha: Annotated[
        float | None, flag("The text's weight against the image, in sum (0.8) and sqaf (0.7).", "A")
    ] = None
    beta: Annotated[float | None, flag("The caption's weight, in sqaf (0.6).", "B")] = None

    def chosen(self) -> "FusionLike":
        from square.sqaf.custom import as_fusion

        return as_fusion(**vars(self)) if given(**vars(self)) else None


@dataclass
class SteeringFlags:
    heading: ClassVar[str] = "Query"
    avoid: Annotated[list[str] | None, flag("What results should not show. Repeatable.", "TEXT")] = None
    keep: Annotated[
        float | None, flag("From 0, any image that fits the text, to 1, this very item. Default: 0.5.", "K")
    ] = None


@dataclass
class MllmFlags:
    heading: ClassVar[str] = "MLLM"
    mllm: Mllm = None
    prompts: Annotated[
        Path | None, flag("Files here replace the built-in prompts of the same name.", "DIR")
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
        str | None, flag("grid, pointwise, or auto (the default), which tests the model.", "NAME")
    ] = None
    passes: Annotated[
        int | None, flag("Rerank this many shuffled grids and take the consensus. Default: 1.", "N")
    ] = None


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
        flags = vars(self.model) | vars(self.captions) | vars(self.reranking) | vars(self.server)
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


def model(
    name: str | None, previous: "str | Local | Server | None" = None, batch: bool = False, **options: Any
) -> "str | Local | Server":
    """The MLLM that the flags name. What they leave out is taken from `previous`."""
    import json

    from square.mllms import Local, Server, default_model

    chosen = given(**options)
    if "extra" in chosen:
        try:
            chosen["extra"] = {**json.loads(chosen["extra"])}
        except (ValueError, TypeError):
            raise SquareError("""--extra takes a JSON object, such as '{"seed": 1}'""") from None
    if isinstance(previous, Server) and name in (None, previous.model):
        return replace(previous, **chosen)
    if "base_url" in chosen and not name:
        raise SquareError("--base-url needs --mllm, the name of the model on that server")
    if "base_url" in chosen or batch:
        return Server(name or default_model(), **chosen)
    limit = chosen.pop("max_tokens", None)
    if chosen:
        raise SquareError(
            f"--{next(iter(chosen)).replace('_', '-')} is for a model on a server; add --base-url"
        )
    found = name or previous or default_model()
    return Local(found if isinstance(found, str) else found.model, limit) if limit else found


def needs_mllm(method: str | None) -> bool:
    from square.ebr.stage import Reranking
    from square.mllms.prompts import Prompts

    return Reranking(Prompts(), method or "auto").needs_mllm


def describe_model(chosen: "str | Local | Server") -> str:
    from square.mllms import Server

    if not isinstance(chosen, Server):
        name = chosen if isinstance(chosen, str) else chosen.model
        return f"MLLM: {name.partition('@')[0]}, on this machine."
    return f"MLLM: {chosen.model}, " + (
        f"at {chosen.base_url}." if chosen.base_url else "through batch files."
    )


def assistant(
    mllm: str | None,
    style: str | None,
    topk: int | None,
    method: str | None,
    passes: int | None,
    prompts: Path | None,
    cache: Path | None,
    **server: Any,
) -> "Assistant | None":
    """A search uses an MLLM only when asked: `mllm` for captions, `topk` for reranking."""
    if topk is None and (method or passes is not None):
        raise SquareError("--method and --passes go with --topk")
    if mllm is None and topk is None:
        if style or prompts or given(**server):
            raise SquareError("these options are for an MLLM; name one with --mllm")
        return None
    from square.assistant import Assistant

    chosen = model(mllm, **server)
    if mllm or needs_mllm(method):
        log.info(describe_model(chosen))
    options = given(style=style, method=method, passes=passes)
    return Assistant(chosen, captions=mllm is not None, topk=topk, prompts=prompts, cache=cache, **options)
