"""The page and its JSON API."""

import mimetypes
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, Form, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from square.errors import SquareError, first_line
from square.item import is_video
from square.query import FIELDS
from square.values import as_box
from square.web import queries
from square.web import schemas as s
from square.web.guard import Guard, problem
from square.web.library import UPLOAD, UnknownPicture, addresses
from square.web.names import name_of
from square.web.originals import originals
from square.web.searching import references_of
from square.web.service import Service
from square.web.work_queue import WorkQueue

STATIC = Path(__file__).with_name("static")
MLLM_WAITING = 8
# Windows' registry may call a script plain text, which browsers refuse to run.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".svg": "image/svg+xml"}


class Jpeg(Response):
    media_type = "image/jpeg"


def make_app(service: Service, token: str | None = None, hosts: Collection[str] = ()) -> FastAPI:
    client = service.assistant.client if service.assistant else None
    local = client is None or client.mllm.local
    if service.downloads is None:
        service.downloads = not token
    service.library.shows_places = service.downloads
    searching = WorkQueue("a search", 4, 256)
    batching = WorkQueue("a batch", 1, 8)
    drawing = WorkQueue("a picture", 4, 1024)
    asking = WorkQueue("the MLLM", 1 if local else 4, MLLM_WAITING, abandon=not local)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.start()
        yield
        service.stop()

    app = FastAPI(
        title="square",
        summary="Search a folder of pictures by a picture, a text or both.",
        version="1",
        lifespan=lifespan,
        # FastAPI's own pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        # The guard checks the token. This puts it in the schema.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
        responses={"default": {"model": s.Problem, "description": "A refusal or a failure"}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(Guard, token=token, hosts=hosts)
    for kind in (SquareError, ModuleNotFoundError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    for extension, media_type in _TYPES.items():
        mimetypes.add_type(media_type, extension)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    @app.get("/api/status")
    def status() -> s.Status:
        """How far indexing is, and what this server can do."""
        return service.status()

    @app.get("/api/folders")
    def folders() -> list[s.Folder]:
        """The subfolders; of more than 1,000, the shallowest."""
        return service.folders()

    @app.get("/api/facets")
    def facets() -> list[s.Facet]:
        """The columns that are worth filtering by, with their values or their ranges."""
        return service.facets()

    @app.post("/api/pictures")
    def pictures(wanted: queries.Ids) -> s.Described:
        """What has become of these pictures, whose files may have been renamed or deleted."""
        return service.describe(wanted.id)

    @app.get("/api/gallery")
    def gallery(
        under: queries.Id = "",
        where: queries.Text = "",
        group_by: queries.Text = "",
        offset: Annotated[int, Query(ge=0)] = 0,
        top: Annotated[int, Query(ge=1, le=queries.MAX_TOP)] = 60,
    ) -> s.Pictures:
        """The indexed pictures, a page at a time."""
        return service.browse(under, where, offset, top, group_by)

    @app.post("/api/search")
    async def search(request: Request, wanted: queries.Search) -> s.Results:
        """The first pass. It never waits for an MLLM."""
        return await searching.run(request, lambda: service.search(wanted))

    @app.post("/api/search/batch")
    async def search_batch(request: Request, batch: queries.Batch) -> s.Answers:
        """The first pass for many queries at once. One that cannot be asked gets an `error` of its own."""
        return await batching.run(request, lambda: service.search_many(batch))

    @app.post("/api/search/upload")
    async def search_upload(
        request: Request, form: Annotated[queries.FileSearch, Form(media_type="multipart/form-data")]
    ) -> s.Results:
        """The first pass, with the references sent along as files."""

        def work() -> s.Results:
            uploaded = [service.library.upload(file.file.read()) for file in form.file]
            fields: dict[str, Any] = dict.fromkeys(FIELDS["reference"].spellings)
            fields["reference"] = [*references_of(form), *uploaded]
            return service.search(form.model_copy(update=fields))

        return await searching.run(request, work)

    @app.post("/api/upload")
    async def upload(request: Request, file: UploadFile) -> s.Upload:
        """Keeps a reference picture for later searches."""
        picture_id = await searching.run(request, lambda: service.library.upload(file.file.read()))
        return s.Upload(**addresses(picture_id, picture_id[-12:]))

    @app.post("/api/caption")
    async def caption(request: Request, wanted: queries.Search) -> s.Captioned:
        """An MLLM's description of the wanted picture, to pass to /api/search and /api/rerank."""
        return await asking.run(request, lambda: service.caption(wanted))

    @app.post("/api/rerank")
    async def rerank(request: Request, wanted: queries.Search) -> s.Reranked:
        """The first pass, with its best results in an MLLM's order."""
        return await asking.run(request, lambda: service.rerank(wanted))

    @app.get("/api/image", response_class=Jpeg)
    async def image(
        request: Request,
        id: queries.Id,
        size: Literal["thumbnail", "large"] = "thumbnail",
        box: queries.Text = "",
        v: str = "",
    ) -> Jpeg:
        """An indexed or uploaded picture, upright and in sRGB. With `box`, only that part of it."""
        part = as_box(box) if box else None
        data = await drawing.run(request, lambda: service.library.jpeg(id, size, part))
        return Jpeg(data, headers={"cache-control": "private, max-age=31536000, immutable"} if v else None)

    @app.get("/api/people")
    async def people(request: Request, id: queries.Id) -> s.People:
        """The people in an indexed picture, a video's frame or an upload. Each box can go into a query."""
        return s.People(boxes=await searching.run(request, lambda: service.library.people(id)))

    def require_downloads() -> None:
        if not service.downloads:
            raise HTTPException(
                403, "originals may hold GPS data, so behind a token they need --allow-downloads"
            )

    @app.get("/api/video", response_class=FileResponse)
    def video(id: queries.Id, v: str = "") -> Response:
        """An indexed video's own file, for a browser to play. It answers range requests."""
        require_downloads()
        path = service.library.file(id)
        if path is None or not is_video(path):
            raise HTTPException(404, f"{name_of(id)[:200]} is no indexed video")
        # A browser tells the container by its content, once the type says that it is a video.
        return FileResponse(
            path, media_type="video/webm" if path.suffix.lower() in (".webm", ".mkv") else "video/mp4"
        )

    @app.get("/api/original", response_class=FileResponse)
    def original(
        id: Annotated[list[queries.Id], Query(min_length=1, max_length=queries.MAX_TOP)],
    ) -> Response:
        """An indexed picture's own file. Several ids give a ZIP, which names those that have gone."""
        require_downloads()
        if any(one.startswith(UPLOAD) for one in id):
            raise HTTPException(404, "only indexed pictures can be downloaded")
        return originals({name_of(one): service.library.file(one) for one in id})

    @app.get("/api/grid/{name}", response_class=Jpeg)
    def grid(name: str) -> Jpeg:
        """A marked grid that an MLLM was shown."""
        if path := service.library.grids.get(name):
            return Jpeg(path.read_bytes())
        raise HTTPException(404, "that grid is no longer kept; search again")

    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail)
    if isinstance(error, ModuleNotFoundError):
        return problem(501, first_line(error))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
            return problem(422, "the body must be JSON, sent as Content-Type: application/json")
        place = ".".join(map(str, first["loc"][1:] or first["loc"]))
        return problem(422, queries.describe_mistake(first, place))
    return problem(404 if isinstance(error, UnknownPicture) else 400, error)
