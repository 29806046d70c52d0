"""IPTC's older, binary records (IIM), which agencies, Photoshop and Picasa write."""

import re
from collections import defaultdict

from square.facts.dates import Date, parse_date
from square.facts.source import Source

# By record and number.
CHARSET, KEYWORDS = (1, 90), (2, 25)
DATE_CREATED, TIME_CREATED, DATE_DIGITISED, TIME_DIGITISED = (2, 55), (2, 60), (2, 62), (2, 63)
_UTF8, _FIELD_MARK = b"\x1b%G", 0x1C
# The head of the Photoshop resource that holds them: its number, and the length of its name.
_RESOURCE = re.compile(rb"8BIM\x04\x04(.)", re.DOTALL)


def read_iptc(data: bytes) -> Source:
    """`data` is the records, or Photoshop's resources with the records among them."""
    fields = _fields(data)
    encoding = "utf-8" if fields[CHARSET] == [_UTF8] else "cp1252"

    def texts(field: tuple[int, int]) -> list[str]:
        return [value.decode(encoding, "replace").rstrip("\0") for value in fields[field]]

    def date(day: tuple[int, int], time: tuple[int, int], source: str) -> Date | None:
        return parse_date(" ".join(texts(day)[:1] + texts(time)[:1]), source) if fields[day] else None

    return Source(
        taken=date(DATE_CREATED, TIME_CREATED, "IPTC"),
        digitised=date(DATE_DIGITISED, TIME_DIGITISED, "IPTC (digitised)"),
        keywords=texts(KEYWORDS),
    )


def _fields(data: bytes) -> dict[tuple[int, int], list[bytes]]:
    position = 0
    if resource := _RESOURCE.search(data):
        # The name is padded to an odd length, and four bytes of size follow it.
        position = resource.end() + (ord(resource[1]) | 1) + 4
    fields = defaultdict(list)
    while position + 5 <= len(data) and data[position] == _FIELD_MARK:
        record, number = data[position + 1 : position + 3]
        start = position + 5
        position = start + int.from_bytes(data[position + 3 : start])
        fields[record, number].append(data[start:position])
    return fields
