import random
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from fakes import main_colour
from footage import plain, write_video
from PIL import Image

from square.errors import ImageError
from square.facts.reader import read_photo
from square.facts.table import as_dict, as_row
from square.item import View
from square.pictures import images
from square.pictures.drawing import COLOURS
from square.pictures.video import Video

FORMATS = [
    ("mp4", "libx264"),
    ("mov", "libx265"),
    ("mkv", "libx264"),
    ("webm", "libvpx-vp9"),
    ("avi", "mpeg4"),
    ("avi", "libx264"),
    ("MTS", "libx264"),
]
SECONDS = [*COLOURS, *COLOURS]


@pytest.mark.parametrize(("extension", "codec"), FORMATS)
def test_each_second_gives_its_own_frame_in_any_order(tmp_path, extension, codec):
    path = write_video(tmp_path / f"a: clip.{extension}", list(map(plain, SECONDS)), codec)
    times = [second + part for second in range(len(SECONDS)) for part in (0, 0.9)]
    with closing(Video(path)) as video:
        for time in [*times, *random.Random(0).sample(times, len(times))]:
            assert main_colour(video.picture(time)) == SECONDS[int(time)], time
        assert video.frame_at(12.5) is None and video.next_time == pytest.approx(12)
        assert video.damage == video.cut_off == ""
    assert main_colour(images.load(path, View(time=8))) == SECONDS[8]
    with pytest.raises(ImageError, match="no frame at 1:00:00; it ends at 0:12"):
        images.load(path, View(time=3600))


def test_a_frame_stays_on_screen_until_the_next_however_late_the_first(tmp_path):
    frames = list(map(plain, ["red", "blue", "green", "yellow"]))
    path = write_video(tmp_path / "screen.mkv", frames, times=[100, 100.1, 107.5, 107.6])
    shown = [main_colour(images.load(path, View(time=time))) for time in (0, 1, 7.4, 7.5)]
    assert shown == ["red", "blue", "blue", "green"]


@pytest.mark.parametrize(
    ("degrees", "red_corner"), [(0, (0, 0)), (90, (0, -1)), (-90, (-1, 0)), (180, (-1, -1))]
)
def test_a_phones_rotation_is_applied(tmp_path, degrees, red_corner):
    stored = plain("blue")
    stored.paste(COLOURS["red"], (0, 0, 32, 32))
    path = write_video(
        tmp_path / "a.mov", [stored], prepare=lambda stream: stream.set_display_rotation(degrees)
    )
    upright = images.load(path)
    assert upright.size == ((64, 96) if degrees % 180 else (96, 64))
    assert upright.getpixel(red_corner) == pytest.approx(COLOURS["red"], abs=12)


def test_a_camcorders_wide_pixels_are_made_square(tmp_path):
    def anamorphic(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    assert images.load(write_video(tmp_path / "a.mts", [plain("red")], prepare=anamorphic)).size == (128, 64)


@pytest.mark.parametrize(("curve", "signal"), [(16, 0.58), (18, 0.75)])
def test_hdr_paper_white_comes_out_white(tmp_path, curve, signal):
    path = tmp_path / "hdr.mov"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 5, width=64, height=64, pix_fmt="yuv420p10le")
        frame = av.VideoFrame.from_image(Image.new("RGB", (64, 64), (round(255 * signal),) * 3))
        for tagged in (stream.codec_context, frame):
            tagged.color_primaries, tagged.color_trc = 9, curve
        container.mux([*stream.encode(frame), *stream.encode()])
    assert np.asarray(images.load(path)).min() > 225


def test_a_video_has_a_date_a_camera_and_a_size(tmp_path):
    utc = {"creation_time": "2024-06-30T22:30:00Z"}
    phone = {
        f"com.apple.quicktime.{key}": value for key, value in (("make", "Apple"), ("model", "iPhone 15"))
    }
    phone["com.apple.quicktime.creationdate"] = "2024-07-01T00:30:00+0200"
    paths = [
        write_video(tmp_path / "a.mp4", [plain("red")], tags=utc),
        write_video(tmp_path / "b.mov", [plain("red")], tags=utc | phone, movflags="use_metadata_tags"),
    ]
    size = {"width": 96, "height": 64, "taken_from": "video"}
    assert [as_dict(as_row(read_photo(path))) for path in paths] == [
        {"taken": "2024-06-30T22:30:00", **size},
        {"taken": "2024-07-01T00:30:00", "camera": "Apple iPhone 15", **size},
    ]


def test_a_playlist_that_is_named_like_a_video_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "private.mp4", [plain("red")])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(ImageError, match="no video that square reads"):
        images.load(tmp_path / "list.mp4")
