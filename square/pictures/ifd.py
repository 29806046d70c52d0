"""The directories of tags that TIFF files, most RAW files and EXIF blocks consist of."""

from collections.abc import Iterator
from typing import IO, Any

from more_itertools import always_iterable
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v1
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

# Olympus and Panasonic put other numbers where TIFF has 42, and are otherwise the same.
RAW_SIGNATURES = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0")
# A damaged file's directories may point to each other without end.
MAX_DIRECTORIES = 12


def directories(file: IO[bytes]) -> Iterator[Directory]:
    """The first directory, and then the EXIF directory and those of further pictures."""
    pending, seen = [_empty_directory(file).next], {0}
    while pending and len(seen) <= MAX_DIRECTORIES:
        offset = pending.pop(0)
        if not isinstance(offset, int) or offset in seen:
            continue
        seen.add(offset)
        directory = directory_at(file, offset)
        yield directory
        pending += [*values(directory, IFD.Exif), *values(directory, Base.SubIFDs), directory.next]


def directory_at(file: IO[bytes], offset: int) -> Directory:
    """It is empty if the file ends before it."""
    directory = _empty_directory(file)
    file.seek(offset)
    directory.load(file)
    return directory


def values(directory: Directory, tag: int) -> list[Any]:
    """Pillow gives a tag's values as a tuple, or by itself if there is one."""
    return list(always_iterable(directory.get(tag)))


def raw_bytes(directory: Directory, tag: int) -> bytes:
    return bytes(ImageFileDirectory_v1.from_v2(directory).tagdata[tag])


def _empty_directory(file: IO[bytes]) -> Directory:
    file.seek(0)
    head = file.read(16)
    if head.startswith(RAW_SIGNATURES):
        head = (b"II*\0" if head.startswith(b"II") else b"MM\0*") + head[4:]
    is_bigtiff = b"+" in head[2:4]
    return Directory(head if is_bigtiff else head[:8])
