"""Sends pictures' own files: one under its name, or several in a ZIP that is never held whole."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response, StreamingResponse

from square.system.progress import printable, readable


def originals(files: Mapping[str, Path]) -> Response:
    """A download of these files, which are given by their names inside the folder."""
    for name, path in files.items():
        if not path.is_file():
            raise HTTPException(404, f"{name[:200]} is no longer there")
    if len(files) == 1:
        (path,) = files.values()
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


def _zipped(files: Mapping[str, Path]) -> Iterator[bytes]:
    buffer = _Buffer()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for name, path in files.items():
            archive.write(path, readable(name).replace("\\", "_"))
            yield buffer.drain()
    yield buffer.drain()
