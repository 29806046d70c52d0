"""Drawn street scenes and videos whose content is known, and a detector that sees their figures."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from square.pictures.drawing import COLOURS

GROUND = (170, 170, 170)


def street(*figures, size=(320, 180), ground=GROUND):
    """Each figure is a colour and the left side of its box, and perhaps its height, both in fractions."""
    image = Image.new("RGB", size, ground)
    for figure in figures:
        ImageDraw.Draw(image).rectangle(np.multiply(box_of(*figure), size * 2).tolist(), COLOURS[figure[0]])
    return image


def box_of(colour, left, height=0.4):
    return left, 0.3, left + height / 4, 0.3 + height


def plain(colour, size=(96, 64)):
    return Image.new("RGB", size, COLOURS[colour])


def overlap(box, other):
    """Intersection over union."""
    both = np.prod(np.clip(np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2]), 0, None))
    areas = [np.prod(np.subtract(each[2:], each[:2])) for each in (box, other)]
    return both / (sum(areas) - both)


def write_video(path, seconds, codec="libx264", rate=5, times=None, tags=None, prepare=None, **options):
    """`seconds` holds the picture of each second. With `times`, it holds single frames, shown at those."""
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = seconds if times else [picture for picture in seconds for _ in range(rate)]
    with av.open(str(path), "w", options=options) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(codec, rate, options={"g": "10", "threads": "1"})
        stream.width, stream.height = frames[0].size
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, picture in enumerate(frames):
            frame = av.VideoFrame.from_image(picture)
            if times:
                frame.pts, frame.time_base = round(1000 * times[number]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


class FigureDetector:
    """Takes every patch of strong colour for a person."""

    batch_size, decode_side = 2, None

    def __init__(self):
        self.name = self.key = "figures"
        self.pictures = 0

    def prepare(self, image):
        return np.ptp(np.asarray(image), axis=2) > 60

    def encode_images(self, prepared):
        self.pictures += len(prepared)
        return list(map(self._boxes, prepared))

    @staticmethod
    def _boxes(coloured):
        patches = ndimage.find_objects(ndimage.label(coloured)[0])
        boxes = [(across.start, down.start, across.stop, down.stop) for down, across in patches]
        return np.reshape(boxes, (-1, 4)) / (coloured.shape[::-1] * 2)
