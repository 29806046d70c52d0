"""Photos as cameras write them, drawn for the tests."""

import io

import numpy as np
import tifffile
from PIL import Image


def scene(seed, size=(320, 240)):
    coarse = np.random.default_rng(seed).integers(20, 235, (5, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def exif(taken=None, make=None, model=None, orientation=None):
    tags = Image.Exif()
    tags.update({tag: value for tag, value in {271: make, 272: model, 274: orientation}.items() if value})
    if taken:
        tags.get_ifd(0x8769)[0x9003] = taken
    return tags


def write_dng(path, preview=None, orientation=1):
    """Its sensor saw only red. `preview` is what the camera made of it."""
    sensor = np.zeros((120, 160), np.uint16)
    sensor[::2, ::2] = 3000
    camera = [(271, "s", 0, "Acme"), (272, "s", 0, "Acme R1"), (274, "H", 1, orientation)]
    camera += [
        (306, "s", 0, "2021:05:06 07:08:09"),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Acme R1"),
    ]
    mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4095)]
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        if preview:
            options = {"compression": "jpeg", "rowsperstrip": preview.height, "subfiletype": 1, "subifds": 1}
            file.write(np.asarray(preview), photometric="rgb", extratags=camera, metadata=None, **options)
        file.write(sensor, photometric=32803, extratags=mosaic + camera * (not preview), metadata=None)
    path.write_bytes(buffer.getvalue())


def xmp(attributes="", elements="", prefix="xmp"):
    """A packet with one description. `prefix` is what it calls XMP's own namespace."""
    spaces = {prefix: "xap/1.0", "exif": "exif/1.0", "photoshop": "photoshop/1.0", "lr": "lightroom/1.0"}
    declared = " ".join(f'xmlns:{short}="http://ns.adobe.com/{path}/"' for short, path in spaces.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description {declared} xmlns:dc="http://purl.org/dc/elements/1.1/" {attributes}>{elements}'
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def keywords(*words, tag="dc:subject"):
    return f"<{tag}><rdf:Bag>{''.join(f'<rdf:li>{word}</rdf:li>' for word in words)}</rdf:Bag></{tag}>"
