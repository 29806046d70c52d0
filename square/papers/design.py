"""An experiment's TOML file: which data sets, encoders, fusions and depths of reranking it crosses."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from square import defaults
from square.datasets import Source
from square.datasets.loading import benchmark_named
from square.errors import SquareError
from square.mllms import Local, Server
from square.sqaf.fusions import make_fusion
from square.system.files import read_text

FORMAT = 1


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_listed)]
Depths = Annotated[list[Annotated[int, Field(ge=2, le=defaults.MAX_TOPK)]], BeforeValidator(_listed)]


class _Strict(BaseModel):
    # A misspelt key must not pass for none.
    model_config = ConfigDict(extra="forbid")


class Data(_Strict):
    name: str
    root: str | None = None
    split: str | None = None
    parts: Names = []
    variants: Names = []
    limit: int | None = Field(default=None, ge=1)
    skip_missing: bool = False
    # A file that takes the place of the MLLM's captions.
    captions: str | None = None

    def source(self, base: Path) -> Source:
        name = self.name if benchmark_named(self.name) else str(beside(base, self.name))
        root = str(beside(base, self.root)) if self.root else None
        return Source(
            name, root, self.split, tuple(self.parts), self.limit, self.skip_missing, tuple(self.variants)
        )


class Method(_Strict):
    name: str
    alpha: float | None = None
    beta: float | None = None
    captions: bool = True
    topk: Depths | None = None
    label: str = ""

    @property
    def reads_captions(self) -> bool:
        return self.captions and self.name != "sum"


class Mllm(_Strict):
    name: str = Field(min_length=1)
    base_url: str | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    # Further fields of each request to a server.
    extra: dict[str, Any] = {}
    style: str | None = None
    method: str = "auto"

    def model(self, base: Path) -> str | Local | Server:
        if self.base_url:
            limit: dict[str, Any] = {"max_tokens": self.max_tokens} if self.max_tokens else {}
            return Server(self.name, self.base_url, extra=self.extra, **limit)
        name = local_or_named(base, self.name)
        return Local(name, self.max_tokens) if self.max_tokens else name


class Design(_Strict):
    format: int = Field(default=FORMAT, ge=1, le=FORMAT)
    datasets: Annotated[
        list[Annotated[Data, BeforeValidator(_named)]], BeforeValidator(_listed), Field(min_length=1)
    ]
    encoders: Names = Field(default=[defaults.ENCODER], min_length=1)
    precision: str = "exact"
    fusions: Annotated[
        list[Annotated[Method, BeforeValidator(_named)]], BeforeValidator(_listed), Field(min_length=1)
    ] = [Method(name="default")]
    topk: Depths = []
    mllm: Annotated[Mllm, BeforeValidator(_named)] | None = None
    # The table's columns, for the data sets that have them.
    metrics: Names = []

    def depths(self, method: Method) -> list[int]:
        return self.topk if method.topk is None else method.topk


def read_design(path: Path) -> Design:
    try:
        design = Design.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        fix = "text goes in straight quotes, and a Windows path in single ones"
        raise SquareError(f"{path} is not valid TOML: {error}; {fix}") from None
    except ValidationError as error:
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        key = ".".join(str(part) for part in first["loc"] if isinstance(part, str))
        problem = "there is no such key here" if first["type"] == "extra_forbidden" else first["msg"]
        raise SquareError(f"{path}, {key}: {problem}") from None
    for method in design.fusions:
        make_fusion(method.name, method.alpha, method.beta)
        if design.depths(method) and not design.mllm:
            raise SquareError(f"{path} has topk, so it needs an mllm to rerank with")
        uncaptioned = [data.name for data in design.datasets if not (data.captions or design.mllm)]
        if method.name == "sqaf" and method.captions and uncaptioned:
            raise SquareError(
                f"{path}: sqaf reads captions, and {uncaptioned[0]} has none; "
                "give an mllm or a file of captions, or set captions = false"
            )
    return design


def beside(base: Path, path: str) -> Path:
    """A path in the file starts from the file's own folder."""
    return base / Path(path).expanduser()


def local_or_named(base: Path, name: str) -> str:
    return str(path.resolve()) if (path := beside(base, name)).exists() else name
