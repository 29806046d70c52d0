"""XMP, the XML that editors put inside a photo or beside it."""

import math
import re
from collections import defaultdict
from typing import Any

from square.facts.dates import Date, parse_date
from square.facts.source import Source, as_place, as_rating, camera_name, degrees

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
# A file may give a namespace any prefix. Here each has its usual one.
_PREFIXES = {
    "http://ns.adobe.com/xap/1.0/": "xmp",
    "http://ns.adobe.com/exif/1.0/": "exif",
    "http://ns.adobe.com/tiff/1.0/": "tiff",
    "http://ns.adobe.com/photoshop/1.0/": "photoshop",
    "http://purl.org/dc/elements/1.1/": "dc",
    "http://ns.adobe.com/lightroom/1.0/": "lr",
    "http://www.digikam.org/ns/1.0/": "digiKam",
}
# Degrees, then perhaps minutes and seconds, then the hemisphere: "48,51.5N".
_COORDINATE = re.compile(r"([-+]?\d+(?:\.\d+)?(?:, ?\d+(?:\.\d+)?){0,2}) ?([NSEW]?)", re.IGNORECASE)


def read_xmp(packet: bytes, is_sidecar: bool = False) -> Source:
    """It raises ValueError if the packet is no XML at all, or is a sidecar that is cut short."""
    name = "XMP sidecar" if is_sidecar else "XMP"
    properties = _properties(packet, must_be_whole=is_sidecar)

    def text(key: str) -> str:
        return next(iter(properties.get(key, ())), "")

    def date(source: str, *keys: str) -> Date | None:
        return next(filter(None, (parse_date(text(key), source) for key in keys)), None)

    return Source(
        taken=date(name, "exif:DateTimeOriginal", "photoshop:DateCreated"),
        digitised=date(f"{name} (digitised)", "xmp:CreateDate", "exif:DateTimeDigitized"),
        camera=camera_name(text("tiff:Make"), text("tiff:Model")),
        rating=as_rating(text("xmp:Rating")),
        keywords=properties.get("dc:subject") or _tree_keywords(properties),
        place=as_place(_coordinate(text("exif:GPSLatitude")), _coordinate(text("exif:GPSLongitude"))),
    )


def _tree_keywords(properties: dict[str, list[str]]) -> list[str] | None:
    """Lightroom writes a keyword's place in its tree as "Places|Italy|Rome", and digiKam with slashes."""
    paths = [path.split("|") for path in properties.get("lr:hierarchicalSubject", ())]
    paths += [path.split("/") for path in properties.get("digiKam:TagsList", ())]
    # darktable keeps notes of its own among them.
    keywords = [keyword for path in paths if path[0] != "darktable" for keyword in path]
    return keywords or properties.get("dc:subject")


def _properties(packet: bytes, must_be_whole: bool) -> dict[str, list[str]]:
    """The values of each property, which may be an attribute, an element or a list."""
    from lxml import etree

    # Writers leave padding and small mistakes, which `recover` passes over.
    parser = etree.XMLParser(recover=True, resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(packet, parser)
    except etree.XMLSyntaxError:
        root = None
    if root is None:
        raise ValueError("it is not XML")
    has_open_tags = bool(parser.error_log.filter_types([etree.ErrorTypes.ERR_TAG_NOT_FINISHED]))
    if must_be_whole and (has_open_tags or not packet.rstrip(b" \t\r\n\0").endswith(b">")):
        raise ValueError("it is cut short")
    # Descriptions that lie deeper are about other pictures, such as those that were pasted into this one.
    descriptions = list(next(root.iter(f"{_RDF}RDF"), ()))
    if not descriptions:  # It is a fragment without RDF's frame, so any element may be a property.
        frame = etree.Element("fragment")
        frame.append(root)
        descriptions = list(frame.iter("*"))
    properties = defaultdict(list)
    for description in descriptions:
        for name, value in description.attrib.items():
            properties[_usual_name(name)].append(value.strip())
        for element in description.iterchildren("*"):
            properties[_usual_name(element.tag)] += _texts(element)
    return properties


def _texts(element: Any) -> list[str]:
    items = list(element.iter(f"{_RDF}li")) or [element]
    return [text for item in items if (text := "".join(item.itertext()).strip())]


def _usual_name(name: str) -> str:
    """lxml writes a name as {namespace}name, or as prefix:name if the file has not declared that prefix."""
    namespace, _, local_name = name.removeprefix("{").rpartition("}")
    return f"{_PREFIXES[namespace]}:{local_name}" if namespace in _PREFIXES else name


def _coordinate(text: str) -> float:
    found = _COORDINATE.fullmatch(text)
    return degrees([float(part) for part in found[1].split(",")], found[2]) if found else math.nan
