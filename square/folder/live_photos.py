"""An iPhone's Live Photo is a picture and a short MOV of the same name. The picture stands for both."""

from contextlib import closing
from pathlib import Path

from square.errors import ImageError
from square.folder.manifest import LIVE_PHOTO, PENDING, Manifest
from square.folder.scan import photo_stems
from square.pictures.images import as_image_error
from square.pictures.video import Video

# They last up to three seconds, and twice that where the phone has joined two.
MAX_SECONDS = 6.5


def mark_live_photos(manifest: Manifest, folder: Path) -> None:
    """Marks the new videos that belong to a picture, and frees those whose picture has gone."""
    movies = {at: name for at, name in enumerate(manifest.names) if name.lower().endswith(".mov")}
    stems = photo_stems(manifest.names) if movies else set()
    for position, name in movies.items():
        has_picture = name.lower().removesuffix(".mov") in stems
        if manifest.rows[position] == LIVE_PHOTO and not has_picture:
            manifest.rows[position] = PENDING
        elif manifest.rows[position] == PENDING and has_picture and _is_short(folder / name):
            manifest.rows[position] = LIVE_PHOTO


def _is_short(path: Path) -> bool:
    try:
        with as_image_error(path), closing(Video(path)) as video:
            return video.stated_length <= MAX_SECONDS
    except ImageError:  # Embedding it will name the cause.
        return False
