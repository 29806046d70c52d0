"""Reads an experiment's TOML file: its data sets, encoders, fusions and rerankers."""

import tomllib
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from square import defaults
from square.datasets import Source
from square.datasets.loading import benchmark_named, resolve
from square.errors import SquareError
from square.mllms import Local, Server
from square.sqaf.fusions import ignores_captions, make_fusion
from square.system.files import read_text
from square.user_code import is_code

FORMAT = 1


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_table(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


# In the file, one value may stand for a list of one, and a name for a table with only that name.
T = TypeVar("T")
OneOrMore = Annotated[list[T], BeforeValidator(_as_list)]
NameOrTable = Annotated[T, BeforeValidator(_as_table)]
Names = OneOrMore[str]
Depths = OneOrMore[Annotated[int, Field(ge=2, le=defaults.MAX_TOPK)]]


class _Strict(BaseModel):
    # A misspelt key is an error, and is never ignored.
    model_config = ConfigDict(extra="forbid")


class DatasetSpec(_Strict):
    name: str
    root: str | None = None
    split: str | None = None
    parts: Names = []
    variants: Names = []
    limit: int | None = Field(default=None, ge=1)
    skip_missing: bool = False
    # A file that takes the place of the MLLM's captions.
    captions: str | None = None
    metrics: Names = []

    def source(self, base: Path) -> Source:
        name = self.name if benchmark_named(self.name) else str(resolve_path(base, self.name))
        root = str(resolve_path(base, self.root)) if self.root else None
        parts, variants = tuple(self.parts), tuple(self.variants)
        return Source(name, root, self.split, parts, self.limit, self.skip_missing, variants)

    def captions_in_folder(self, base: Path) -> str | None:
        path = resolve_path(base, self.root or self.name) / "captions.jsonl"
        return str(path.resolve()) if path.is_file() else None


class FusionSpec(_Strict):
    name: str
    alpha: float | None = None
    beta: float | None = None
    captions: bool = True
    topk: Depths | None = None
    method: Names = []
    label: str = ""

    @property
    def reads_captions(self) -> bool:
        return self.captions and not ignores_captions(self.name)


class MllmSpec(_Strict):
    name: str = Field(min_length=1)
    base_url: str | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    # Further fields of each request to a server.
    extra: dict[str, Any] = {}
    # Whether a local model reasons before it answers.
    thinking: bool = False
    style: str | None = None
    method: str = "auto"

    def model(self, base: Path) -> str | Local | Server:
        if self.base_url and self.thinking:
            raise SquareError("thinking is for a local model; give a server its own switch with extra")
        if self.base_url:
            limit: dict[str, Any] = {"max_tokens": self.max_tokens} if self.max_tokens else {}
            return Server(self.name, self.base_url, extra=self.extra, **limit)
        name = resolve_model(base, self.name)
        return Local(name, self.max_tokens, self.thinking) if self.max_tokens or self.thinking else name


class Design(_Strict):
    format: int = Field(default=FORMAT, ge=1, le=FORMAT)
    datasets: OneOrMore[NameOrTable[DatasetSpec]] = Field(min_length=1)
    encoders: Names = Field(default=[defaults.ENCODER], min_length=1)
    precision: str = "exact"
    fusions: OneOrMore[NameOrTable[FusionSpec]] = Field(default=[FusionSpec(name="default")], min_length=1)
    topk: Depths = []
    # The rerankers. Without any, the MLLM's own `method`.
    method: Names = []
    mllm: NameOrTable[MllmSpec] | None = None
    # Whether a captions.jsonl in a data set's folder is used, and rows that lack captions are left out.
    dataset_captions: bool = False
    # The table's columns, for the data sets that have them.
    metrics: Names = []

    def depths(self, method: FusionSpec) -> list[int]:
        if method.topk is not None:
            return method.topk
        return self.topk or ([defaults.TOPK] if method.method else [])

    def rerankings(self, fusion: FusionSpec) -> list[tuple[str, int]]:
        """Each reranker and depth that follows this fusion."""
        rerankers = fusion.method or self.method or [self.mllm.method if self.mllm else "auto"]
        return list(product(rerankers, self.depths(fusion)))


def read_design(path: Path) -> Design:
    try:
        design = Design.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        fix = "text goes in straight quotes, and a Windows path in single ones"
        raise SquareError(f"{path} is not valid TOML: {error}; {fix}") from None
    except ValidationError as error:
        # A misspelt key also makes the right one seem missing, so it is reported first.
        unknown_keys = [fault for fault in error.errors() if fault["type"] == "extra_forbidden"]
        first = (unknown_keys or error.errors())[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        problem = "there is no such key here" if unknown_keys else first["msg"]
        raise SquareError(f"{path}, {key}: {problem}") from None
    for fusion in design.fusions:
        if not is_code(fusion.name):
            make_fusion(fusion.name, fusion.alpha, fusion.beta)
        if not design.mllm and not all(is_code(name) for name, _ in design.rerankings(fusion)):
            raise SquareError(f"{path} has topk, so it needs an mllm to rerank with, or a method of your own")
    if design.method and not any(map(design.depths, design.fusions)):
        raise SquareError(f"{path} has a method, so it needs topk, the number of results to rerank")
    return design


def with_dataset(design: Design, source: Source, captions: str | Path | None) -> Design:
    """The design for this data set alone. Its paths start from the working folder, and not from the file."""
    found = asdict(resolve(source))
    path = str(Path(captions).expanduser().resolve()) if captions else None
    data = DatasetSpec(name=found.pop("dataset"), captions=path, **found)
    return design.model_copy(update={"datasets": [data]})


def resolve_path(base: Path, path: str) -> Path:
    """A path in the file starts from the file's own folder."""
    return base / Path(path).expanduser()


def resolve_model(base: Path, name: str) -> str:
    """The absolute path if `name` is a file or folder, and otherwise the name, as one on the hub."""
    path = resolve_path(base, name)
    return str(path.resolve()) if path.exists() else name
