"""What the API takes and gives, with its limits."""

import json
from typing import Annotated, Any, Literal

from fastapi import UploadFile
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, field_validator

MAX_AVOID, MAX_MARKED, MAX_REFERENCES = 8, 32, 8

MAX_UPLOAD = 32_000_000
MAX_UPLOAD_PIXELS = 64_000_000
MAX_JSON = 200_000
MAX_TEXT = 2_000
MAX_AVOID_TEXT = 200
MAX_EXTRA = 8_000
MAX_EXTRA_TEXTS = 200
MAX_TOP = 200
MAX_OFFSET = 2_000
MAX_BATCH, MAX_BATCH_JSON, MAX_BATCH_RESULTS = 1_000, 2_000_000, 20_000
MAX_EXCLUDED = 1_000

Text = Annotated[str, Field(max_length=MAX_TEXT)]
Id = Annotated[str, Field(max_length=4096, coerce_numbers_to_str=True)]
Excluded = Annotated[
    list[Id], Field(max_length=MAX_EXCLUDED, description="Ids of pictures or products that are no results.")
]


def small_enough(extra: dict[str, Any]) -> bool:
    """A fusion may encode each of a caption's further texts."""
    text = json.dumps(extra, ensure_ascii=False)
    return len(text) <= MAX_EXTRA and text.count('"') <= 2 * MAX_EXTRA_TEXTS


class Written(BaseModel):
    """What an MLLM wrote about a query, or a person in its place."""

    caption: Text = Field(description="The wanted picture, in words.")
    reference_caption: Text = Field(default="", description="The reference, in words.")
    extra: dict[str, Any] = Field(default={}, description="Further fields of the model's answer.")

    @field_validator("extra")
    @classmethod
    def _bounded(cls, extra: dict[str, Any]) -> dict[str, Any]:
        if not small_enough(extra):
            raise ValueError(f"may hold at most {MAX_EXTRA_TEXTS} texts and {MAX_EXTRA} characters")
        return extra


class Wanted(BaseModel):
    # A misspelt filter must not pass for no filter.
    model_config = ConfigDict(extra="forbid")

    images: list[Id] = Field(
        default=[], max_length=MAX_REFERENCES, description="Ids of indexed or uploaded pictures."
    )
    product: Id = Field(default="", description="The id of a product in the catalogue, as a reference.")
    exclude: Excluded = []
    text: Text = Field(default="", description="What should differ; alone, what to find.")
    avoid: list[Annotated[str, Field(max_length=MAX_AVOID_TEXT)]] = Field(
        default=[], max_length=MAX_AVOID, description="What results should not show."
    )
    keep: float | None = Field(
        default=None, ge=0, le=1, description="From 0, any picture that fits the text, to 1, this very item."
    )
    under: Id = Field(default="", description="Only this subfolder.")
    where: Text | None = Field(
        default=None, description="A filter on what photos know and on the catalogue: `rating >= 4`."
    )
    group_by: Text | None = Field(default=None, description="One result for each value of this column.")
    like: list[Id] = Field(default=[], max_length=MAX_MARKED, description="Ids of results that were right.")
    unlike: list[Id] = Field(default=[], max_length=MAX_MARKED, description="Ids of results that were wrong.")
    distinct: bool = Field(default=False, description="One result for a burst or a set of copies.")
    strict: bool = Field(default=False, description="Leave out results that do not fit.")
    top: int = Field(default=20, ge=1, le=MAX_TOP, description="How many results.")
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET, description="How many of the best to skip.")


class Search(Wanted):
    box: list[float] | list[list[float] | Text | None] | Text | None = Field(
        default=None,
        description="Left, top, right and bottom, in fractions; or one box for each of `images`.",
    )
    caption: Written | None = Field(default=None, description="As /api/caption gave it, or edited.")


class FileSearch(Wanted):
    box: list[Text] = Field(default=[], description="`L,T,R,B`, for each of `images` and then each file.")
    file: list[UploadFile] = Field(max_length=MAX_REFERENCES, description="A reference picture. Repeatable.")


class OneOfMany(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: Id | None = Field(default=None, description="Comes back with its results.")
    reference: Id | Annotated[list[Id], Field(max_length=MAX_REFERENCES)] = Field(
        default=[],
        validation_alias=AliasChoices("reference", "images", "product"),
        description="Ids of indexed or uploaded pictures, or of products.",
    )
    text: Text = ""
    exclude: Excluded = []
    where: Text | None = Field(default=None, description="A filter, beside that of the whole batch.")
    avoid: list[Annotated[str, Field(max_length=MAX_AVOID_TEXT)]] = Field(default=[], max_length=MAX_AVOID)
    keep: float | None = Field(default=None, ge=0, le=1)


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    queries: list[OneOfMany] = Field(max_length=MAX_BATCH)
    under: Id = ""
    where: Text | None = None
    group_by: Text | None = None
    distinct: bool = False
    strict: bool = False
    top: int = Field(default=20, ge=1, le=MAX_TOP, description="How many results for each query.")


class Upload(BaseModel):
    id: str = Field(description="Names the picture in `images`.")
    thumbnail: str = Field(description="The address of a small JPEG.")
    large: str = Field(description="The address of a large JPEG.")


class Picture(Upload):
    name: str = Field(description="The file's path inside the folder.")
    path: str = Field(description="The file's path on the server.")
    columns: dict[str, Any] = Field(default={}, description="Its variant in the catalogue.")
    title: str | None = Field(default=None, description="The product's name.")
    price: float | None = None
    currency: str | None = Field(default=None, description="An ISO code or a symbol, if the file gives one.")
    filtered: list[str] = Field(default=[], description="The other columns that the filter names.")
    photo: dict[str, Any] = Field(default={}, description="When and with what it was taken, and its size.")


class Result(Picture):
    score: float = Field(description="The first pass's score. Reranking leaves it as it was.")
    first_rank: int = Field(
        description="Its place in the first pass, from 1. In a single grid, this is its mark."
    )
    fits: bool | None = Field(default=None, description="An MLLM's verdict, or else the encoder's.")
    others: list[Picture] = Field(default=[], description="The copies and burst frames that it stands for.")


class Pictures(BaseModel):
    results: list[Picture]
    more: bool = Field(description="Whether a larger offset gives more.")
    total: int


class Results(BaseModel):
    results: list[Result]
    more: bool = Field(description="Whether a larger offset gives more.")
    images: list[str] = Field(description="The ids of the references, uploaded ones included.")
    nothing_fits: bool = Field(default=False, description="Whether results were judged, and none fits.")


class Answer(BaseModel):
    id: str | None
    results: list[Result] = []
    nothing_fits: bool = False
    error: str | None = Field(default=None, description="Why this query could not be asked.")


class Answers(BaseModel):
    answers: list[Answer] = Field(description="One for each query, in order.")


class Reranked(Results):
    method: str = Field(description="grid, pointwise, or none where the first pass was kept.")
    judged: bool = Field(default=False, description="Whether the MLLM gave the top results' `fits`.")
    grid: str | None = Field(description="The address of the last marked grid that the model saw.")
    notes: list[str] = Field(description="What went wrong, if anything did.")


class Captioned(BaseModel):
    caption: Written | None
    notes: list[str] = Field(description="What went wrong, if anything did.")


class Folder(BaseModel):
    id: str = Field(description="A value for `under`.")
    name: str
    images: int


class Status(BaseModel):
    name: str = Field(description="The folder's name.")
    state: Literal["indexing", "ready", "failed"]
    images: int = Field(description="How many pictures can be searched now.")
    done: int = Field(description="How many of the new and changed files have been read.")
    total: int = Field(description="How many files are new or changed.")
    message: str = Field(description="What indexing came to, or why it failed.")
    columns: list[str] = Field(description="The catalogue's columns.")
    steering: bool = Field(description="Whether the fusion takes `avoid` and `keep`.")
    captions: bool = Field(description="Whether /api/caption has an MLLM.")
    topk: int | None = Field(description="How many results /api/rerank reorders.")
    version: int = Field(default=0, description="Grows whenever the pictures or the catalogue have changed.")
    removed: int = Field(default=0, description="How many files have gone since the server started.")
    skipped: dict[str, str] = Field(default={}, description="Up to 100 unreadable files, with the reasons.")
    downloads: bool = Field(default=False, description="Whether /api/original gives out files.")
    max_upload: int = MAX_UPLOAD
    max_references: int = MAX_REFERENCES


class Problem(BaseModel):
    error: str = Field(description="One line that names the cause.")
