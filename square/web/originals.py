"""Sends pictures' own files: one under its name, or several in a ZIP that is never held whole."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response, StreamingResponse

from square.system.progress import printable, readable


def originals(files: Mapping[str, Path | None]) -> Response:
    """A download of these files, by their names inside the folder. None stands for one that has gone."""
    paths = list(filter(None, files.values()))
    if not paths:
        raise HTTPException(404, f"{next(iter(files))[:200]} is no longer there")
    if len(files) == 1:
        (path,) = paths
        return FileResponse(path, filename=printable(path.name), media_type="application/octet-stream")
    headers = {"content-disposition": 'attachment; filename="pictures.zip"'}
    return StreamingResponse(_zipped(files), media_type="application/zip", headers=headers)


class _Buffer(io.RawIOBase):
    """Collects what is written. It cannot seek, so zipfile never goes back to what has been sent."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self.chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        data, self.chunks = b"".join(self.chunks), []
        return data


def _zipped(files: Mapping[str, Path | None]) -> Iterator[bytes]:
    buffer, missing = _Buffer(), []
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for name, path in files.items():
            if path and path.is_file():
                archive.write(path, readable(name).replace("\\", "_"))
                yield buffer.drain()
            else:
                missing.append(f"{printable(name)} is no longer there.\n")
        if missing:
            archive.writestr("missing.txt", "".join(missing))
    yield buffer.drain()
