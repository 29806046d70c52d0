"""Videos that are made of the labelled sets' photos, so that it is known what each second shows."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from harness import SETS
from PIL import Image, ImageOps

SHOT_SECONDS, SLIDE_SIZE, SLIDE_RATE = 3, (640, 480), 10
FULL_HD, CAMERA_RATE = (1920, 1080), 25
# Someone walks through the camera's view for this many seconds of every minute.
VISIT_SECONDS = 6


def write_video(path: Path, frames: Iterable[Image.Image], size: tuple[int, int], rate: int) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "g": str(2 * rate)})
        stream.width, stream.height = size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return path


def slideshow(path: Path, photos: Sequence[Path]) -> Path:
    """Each photo in turn, as the view closes in on it by a fifth and drifts towards one corner."""

    def frames() -> Iterator[Image.Image]:
        rng, (width, height) = np.random.default_rng(0), SLIDE_SIZE
        for photo in photos:
            slide = ImageOps.pad(Image.open(photo).convert("RGB"), SLIDE_SIZE)
            across, down = rng.random(2)
            for cut in np.linspace(0, 0.2, SHOT_SECONDS * SLIDE_RATE):
                left, top = cut * across * width, cut * down * height
                box = left, top, left + (1 - cut) * width, top + (1 - cut) * height
                yield slide.resize(SLIDE_SIZE, Image.Resampling.BILINEAR, box)

    return write_video(path, frames(), SLIDE_SIZE, SLIDE_RATE)


def camera_minute(path: Path, visitor: Path) -> Path:
    """A minute of an empty square with a camera's noise, through which one of `walkers` passes."""
    frames = sorted((SETS / "streets/images").iterdir())[:41]
    # People are in other places in each frame, so the median shows none.
    square = np.median([np.asarray(Image.open(frame).convert("RGB")) for frame in frames], axis=0)
    ground = np.asarray(Image.fromarray(square.astype(np.uint8)).resize(FULL_HD))
    rng = np.random.default_rng(0)
    grounds = [(ground + rng.normal(0, 3, ground.shape)).clip(0, 255).astype(np.uint8) for _ in range(7)]
    person = Image.open(visitor).resize((160, 320))

    def frame(number: int) -> Image.Image:
        picture = Image.fromarray(grounds[number % len(grounds)])
        progress = (number / CAMERA_RATE - 20) / VISIT_SECONDS
        if 0 <= progress < 1:
            picture.paste(person, (round(progress * (FULL_HD[0] - person.width)), 600))
        return picture

    return write_video(path, map(frame, range(60 * CAMERA_RATE)), FULL_HD, CAMERA_RATE)


def repeated(path: Path, minute: Path, count: int) -> Path:
    """A video of a minute, so many times over. Its frames are copied, not encoded again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(minute)) as source, av.open(str(path), "w") as container:
        stream = container.add_stream_from_template(source.streams.video[0])
        for number in range(count):
            source.seek(0)
            for packet in source.demux():
                if packet.size:
                    shift = int(60 * number / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    container.mux(packet)
    return path
