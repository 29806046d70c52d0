"""What is found in a file without decoding its pixels."""

import io
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

from PIL.ExifTags import Base as Tag

from square.facts.exif import Exif
from square.facts.source import Source
from square.pictures import tiff

# The most that is read of one block or sidecar.
MAX_BYTES = 16 << 20


@dataclass
class Header:
    # Upright, and zero where it cannot be read.
    size: tuple[int, int] = (0, 0)
    exif: list[Exif] = field(default_factory=list)
    xmp: list[bytes] = field(default_factory=list)
    iptc: list[bytes] = field(default_factory=list)
    # What the format says in a way of its own.
    own: Source = field(default_factory=Source)

    def set_size(self, width: int, height: int, orientation: object = 1) -> None:
        is_on_its_side = orientation in (5, 6, 7, 8)
        if 0 < width < 2**31 and 0 < height < 2**31:
            self.size = (height, width) if is_on_its_side else (width, height)

    def add_exif(self, tags: Exif) -> None:
        """The other two kinds of block may lie inside this one."""
        self.exif.append(tags)
        self.xmp.append(tags.data(Tag.XMLPacket))
        self.iptc += [tags.data(Tag.IPTCNAA), tags.data(Tag.ImageResources)]

    def add_exif_block(self, block: bytes) -> None:
        """Formats differ in what they put before the block's own signature."""
        starts = [block.find(signature, 0, 64) for signature in tiff.SIGNATURES]
        if (start := max(starts)) >= 0:
            with suppress(Exception):  # Its damage must not cost the other blocks.
                self.add_exif(Exif.read(io.BytesIO(block[start:])))

    def add_packet_in(self, file: IO[bytes]) -> None:
        """XMP is marked, so that it can be found without knowing the format around it."""
        _, mark, rest = file.read(MAX_BYTES).partition(b"<?xpacket begin")
        self.xmp.append(mark + rest.partition(b"<?xpacket end")[0])
