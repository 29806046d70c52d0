"""What the API answers, and how large a request may be."""

from datetime import date
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, Field

from square.item import Box
from square.query import FIELDS, RESPECTS, TASKS
from square.web.queries import Written

MAX_UPLOAD = 32_000_000
MAX_UPLOAD_PIXELS = 64_000_000
MAX_JSON = 200_000
MAX_BATCH_JSON = 2_000_000


class IndexState(StrEnum):
    INDEXING = "indexing"
    READY = "ready"
    FAILED = "failed"


class Upload(BaseModel):
    id: str = Field(description="Names the picture in a query.")
    thumbnail: str = Field(description="The address of a small JPEG.")
    large: str = Field(description="The address of a large JPEG.")


class Picture(Upload):
    item: str = Field(default="", description="Names just this region or frame in a query, or else the file.")
    name: str = Field(description="The file's path inside the folder.")
    path: str = Field(description="The file's path on the server.")
    columns: dict[str, Any] = Field(default={}, description="Its variant in the catalogue.")
    title: str | None = Field(default=None, description="The product's name.")
    price: float | None = None
    currency: str | None = Field(default=None, description="An ISO code or a symbol, if the file gives one.")
    filtered: list[str] = Field(default=[], description="The other columns that the filter names.")
    photo: dict[str, Any] = Field(default={}, description="Its date, camera, stars, keywords and so on.")
    modified: date | None = Field(default=None, description="When the file was saved. Only copies have it.")
    box: Box | None = Field(
        default=None, description="The region: left, top, right and bottom, in fractions."
    )
    time: float | None = Field(default=None, description="The second of a video that the JPEGs show.")
    until: float | None = Field(default=None, description="The second at which a video stops matching.")
    video: str | None = Field(default=None, description="The address of a video's own file.")


class Result(Picture):
    score: float = Field(description="The first pass's score. Reranking leaves it as it was.")
    first_rank: int = Field(
        description="Its place in the first pass, from 1. In a single grid, this is its mark."
    )
    fits: bool | None = Field(default=None, description="An MLLM's verdict, or else the encoder's.")
    others: list[Picture] = Field(default=[], description="The copies and burst frames that it stands for.")


class People(BaseModel):
    boxes: list[Box] = Field(description="Each person's box, from left to right.")


class Pictures(BaseModel):
    results: list[Picture]
    more: bool = Field(description="Whether a larger offset gives more.")
    total: int
    notes: list[str] = Field(default=[], description="What the filter left out for lack of a value.")


class Described(BaseModel):
    pictures: list[Picture | None] = Field(
        description="One for each id: under its new name if it was renamed, and null if it has gone."
    )


class Results(BaseModel):
    results: list[Result]
    more: bool = Field(description="Whether a larger offset gives more.")
    images: list[str] = Field(description="The ids of the references, uploaded ones included.")
    liked: list[Picture] = Field(
        default=[], description="The indexed pictures of `like`, which are no results."
    )
    nothing_fits: bool = Field(default=False, description="Whether results were judged, and none fits.")
    notes: list[str] = Field(default=[], description="What went wrong, if anything did.")


class Answer(BaseModel):
    id: str | None
    results: list[Result] = []
    nothing_fits: bool = False
    notes: list[str] = []
    error: str | None = Field(default=None, description="Why this query could not be asked.")


class Answers(BaseModel):
    answers: list[Answer] = Field(description="One for each query, in order.")


class Reranked(Results):
    method: str = Field(default="none", description="grid, pointwise, or none where the first pass was kept.")
    judged: bool = Field(default=False, description="Whether the MLLM gave the top results' `fits`.")
    grid: str | None = Field(default=None, description="The address of the last grid that the model saw.")
    heats: list[str] = Field(default=[], description="The addresses of the heats, if `grid` was a final.")


class Captioned(BaseModel):
    caption: Written | None
    notes: list[str] = Field(description="What went wrong, if anything did.")


class Folder(BaseModel):
    id: str = Field(description="A value for `under`.")
    name: str
    images: int


class FacetKind(StrEnum):
    CHOICE = "choice"
    # A choice, where one cell may list several values.
    LIST = "list"
    NUMBERS = "numbers"
    DATES = "dates"
    STARS = "stars"


class Facet(BaseModel):
    column: str = Field(description="Its name in `where`.")
    label: str
    kind: FacetKind
    values: list[str] = Field(default=[], description="What there is to choose from.")
    low: str = Field(default="", description="The least number or the first day.")
    high: str = Field(default="", description="The greatest number or the last day.")


class Status(BaseModel):
    name: str = Field(description="The folder's name.")
    state: IndexState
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
    why_no_filters: str = Field(default="", description="What `where` and `group_by` lack, if anything.")
    task: str = Field(default="general", description="The task of a query that names none.")
    people: bool = Field(default=False, description="Whether /api/people finds the people in a picture.")
    video_extensions: list[str] = Field(default=[], description="Empty unless videos are indexed.")
    max_upload: int = MAX_UPLOAD
    max_references: int | None = FIELDS["reference"].limit
    fields: list[str] = Field(default=list(FIELDS), description="The fields that a query may have.")
    limits: dict[str, int] = Field(
        default={name: field.limit for name, field in FIELDS.items() if field.limit},
        description="How many entries a query's lists may have.",
    )
    tasks: list[str] = Field(default=list(TASKS), description="The values of `task`.")
    respects: list[str] = Field(default=list(RESPECTS), description="What `borrow` can take.")


class Problem(BaseModel):
    error: str = Field(description="One line that names the cause.")
