"""Dates as metadata and file names write them. They are read by the local clock, without their time zone."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from more_itertools import padded


class Precision(IntEnum):
    """How much of a date is known. File lists store these numbers."""

    YEAR = 1
    MONTH = 2
    DAY = 3
    TIME = 4


class Date(NamedTuple):
    # The first moment of its year, month or day, where no more is known.
    moment: datetime
    precision: Precision
    # Where it was read, in the words that a result shows.
    source: str


# EXIF and IPTC write the parts that they do not know as zeros or spaces.
_TAG_DATE = re.compile(
    r"""\s*(?P<year>[12]\d{3})
    (?:[-:/.]?(?P<month>[ \d]?\d) (?:[-:/.]?(?P<day>[ \d]?\d)
    (?:[ T]+(?P<hour>\d\d?):?(?P<minute>\d\d) (?::?(?P<second>\d\d))?)?)?)?""",
    re.VERBOSE,
)
# As in IMG-20190615-WA0007, PXL_20190615_120000123 and "Screenshot 2019-06-15 at 1.05.09 PM".
_NAME_DATE = re.compile(
    r"""(?<!\d)(?P<year>(?:19|20)\d\d) (?P<separator>[-_.]?) (?P<month>[01]\d) (?P=separator) (?P<day>[0-3]\d)
    (?:(?:[-_T ]|[ ][^\W\d]{1,3}[ ])?
       (?P<hour>\d\d|\d(?=\.)) [-_.:]? (?P<minute>\d\d) [-_.:]? (?P<second>\d\d) (?:\d{3})?
       (?:\s(?P<half>[AaPp])\.?\s?[Mm]\b)?)?
    (?!\d)""",
    re.VERBOSE,
)
# Facebook and WeChat count milliseconds since 1970.
_NAME_TIMESTAMP = re.compile(r"(?:FB_IMG_|mmexport)(\d{10})\d{3}(?!\d)")
_PARTS = ("year", "month", "day", "hour", "minute", "second")


def parse_date(text: str, source: str) -> Date | None:
    """As much of it as is valid. The zeros of a clock that was never set give None."""
    found = _TAG_DATE.match(text)
    return _date_of([int(part) for part in found.group(*_PARTS) if part], source) if found else None


def date_in_name(name: str) -> Date | None:
    """Only a whole day counts, with the year first. A number such as that of IMG_2019 is seldom a year."""
    source = "file name"
    if found := _NAME_TIMESTAMP.search(name):
        return date_of_timestamp(int(found[1]), source)
    for found in _NAME_DATE.finditer(name):
        parts = [int(part) for part in found.group(*_PARTS) if part]
        if found["half"]:
            parts[3] = parts[3] % 12 + (12 if found["half"] in "Pp" else 0)
        date = _date_of(parts, source)
        if date and date.precision >= Precision.DAY and date.moment.year <= datetime.now().year + 1:
            return date
    return None


def date_of_timestamp(seconds: int, source: str) -> Date | None:
    """In UTC, since it names no zone. Zero stands for no date."""
    if not seconds:
        return None
    since_1970 = timedelta(seconds=seconds)
    return Date(datetime(1970, 1, 1) + since_1970, Precision.TIME, source)


def _date_of(parts: list[int], source: str) -> Date | None:
    """From the year downwards, it keeps the parts that make a real date."""
    year, month, day, hour, minute, second = padded(parts, 0, len(_PARTS))
    date = None
    with suppress(ValueError):
        date = Date(datetime(year, 1, 1), Precision.YEAR, source)
        date = Date(datetime(year, month, 1), Precision.MONTH, source)
        date = Date(datetime(year, month, day), Precision.DAY, source)
        # Midnight is what programs write for a time that they were not told.
        if hour or minute or second:
            date = Date(datetime(year, month, day, hour, minute, second), Precision.TIME, source)
    return date
