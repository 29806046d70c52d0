"""Options that several commands share, and the values that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from square import defaults
from square.errors import SquareError
from square.progress import log, plural

if TYPE_CHECKING:
    from square.assistant import Assistant
    from square.datasets import Source
    from square.mllms import Server
    from square.runs import Run


def _option(help: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, show_default=False, **more)


Cache = Annotated[Path | None, _option("The cache folder. Also SQUARE_CACHE.", metavar="DIR")]
RunDir = Annotated[Path | None, _option("The run's folder. Default: the run last written.", metavar="DIR")]

Dataset = Annotated[
    str | None,
    _option(
        "A folder with images/ and queries.jsonl, or a benchmark: "
        "cirr, l-cirr, circo, fashioniq, genecis, itcpr, pab or aicity.",
        metavar="NAME|FOLDER",
    ),
]
Root = Annotated[Path | None, _option("Where the benchmark was downloaded.", metavar="DIR")]
Split = Annotated[str | None, _option("The benchmark's split, such as val or test.", metavar="NAME")]
Parts = Annotated[
    list[str] | None,
    _option(
        "Only this FashionIQ category or GeneCIS task. Repeatable.",
        "--part",
        "--category",
        "--task",
        metavar="NAME",
    ),
]
Limit = Annotated[int | None, _option("Only the first N queries of each part.", metavar="N")]
SkipMissing = Annotated[bool, _option("Go on without missing and unreadable images.", "--skip-missing")]
Variants = Annotated[
    list[str] | None,
    _option("A named departure from the benchmark's protocol. Repeatable.", "--variant", metavar="NAME"),
]

Encoder = Annotated[
    str | None,
    _option(
        "A hub id, a folder, or open_clip's ARCH:PRETRAINED. "
        f"Default: the index's or run's own, else {defaults.ENCODER}.",
        metavar="MODEL",
    ),
]
Precision = Annotated[
    str | None, _option("exact or fast. Default: fast for a new index, exact for a run.", metavar="NAME")
]
Fusion = Annotated[str | None, _option("default, sum or sqaf.", metavar="NAME")]
Alpha = Annotated[
    float | None, _option("The text's weight against the image, in sum (0.8) and sqaf (0.7).", metavar="A")
]
Beta = Annotated[float | None, _option("The caption's weight, in sqaf (0.6).", metavar="B")]
Avoid = Annotated[list[str] | None, _option("What results should not show. Repeatable.", metavar="TEXT")]
Keep = Annotated[
    float | None,
    _option("From 0, any image that fits the text, to 1, this very item. Default: 0.5.", metavar="K"),
]
Exclude = Annotated[
    list[str] | None, _option("Leave out files and subfolders that match. Repeatable.", metavar="GLOB")
]

Mllm = Annotated[
    str | None, _option("A hub id or a folder; with --base-url, the server's model.", metavar="MODEL")
]
BaseUrl = Annotated[
    str | None, _option("An OpenAI-compatible server. Its key is read from OPENAI_API_KEY.", metavar="URL")
]
MaxTokens = Annotated[
    int | None, _option("A server's limit on each answer. Default: 2048.", min=1, metavar="N")
]
Detail = Annotated[str | None, _option("A server's image detail: low, high or auto.", metavar="LEVEL")]
Extra = Annotated[str | None, _option("More request fields for a server; null removes one.", metavar="JSON")]
Concurrency = Annotated[
    int | None, _option("Calls to a server at once. Default: 8.", min=1, max=256, metavar="N")
]
Timeout = Annotated[
    float | None, _option("How long a server's call may take. Default: 120.", min=0.01, metavar="SECONDS")
]
Retries = Annotated[
    int | None, _option("Retries of a server's failed call. Default: 3.", min=0, max=20, metavar="N")
]
PromptsDir = Annotated[
    Path | None, _option("Files here replace the built-in prompts of the same name.", metavar="DIR")
]
Style = Annotated[
    str | None,
    _option("plain, detailed, or describe (for small models). Default: by the model's size.", metavar="NAME"),
]
Method = Annotated[
    str | None, _option("grid, pointwise, or auto (the default), which tests the model.", metavar="NAME")
]
Passes = Annotated[
    int | None, _option("Rerank this many shuffled grids and take the consensus. Default: 1.", metavar="N")
]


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


def open_run(data: "Source | None", folder: Path | None, cache: Path | None) -> "Run":
    from square.runs import Run

    run = Run(data, folder=folder, cache=cache)
    log.info(f"Run {run.path}: {run.dataset.name}, {plural(len(run.dataset.queries), 'query', 'queries')}.")
    return run


def model(
    name: str | None, previous: "str | Server | None" = None, batch: bool = False, **options: Any
) -> "str | Server":
    """The MLLM that the flags name. What they leave out is taken from `previous`."""
    import json
    from dataclasses import replace

    from square.mllms import Server, default_model

    given = {key: value for key, value in options.items() if value is not None}
    if "extra" in given:
        try:
            given["extra"] = {**json.loads(given["extra"])}
        except (ValueError, TypeError):
            raise SquareError("""--extra takes a JSON object, such as '{"seed": 1}'""") from None
    if isinstance(previous, Server) and name in (None, previous.model):
        return replace(previous, **given)
    if "base_url" in given and not name:
        raise SquareError("--base-url needs --mllm, the name of the model on that server")
    if "base_url" in given or batch:
        return Server(name or default_model(), **given)
    if given:
        raise SquareError(
            f"--{next(iter(given)).replace('_', '-')} is for a model on a server; add --base-url"
        )
    return name or previous or default_model()


def describe_model(chosen: "str | Server") -> str:
    if isinstance(chosen, str):
        return f"MLLM: {chosen.partition('@')[0]}, on this machine."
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
        if style or prompts or any(value is not None for value in server.values()):
            raise SquareError("these options are for an MLLM; name one with --mllm")
        return None
    from square.assistant import Assistant

    chosen = model(mllm, **server)
    log.info(describe_model(chosen))
    given: dict[str, Any] = {"style": style, "method": method, "passes": passes}
    options = {name: value for name, value in given.items() if value is not None}
    return Assistant(chosen, captions=mllm is not None, topk=topk, prompts=prompts, cache=cache, **options)
