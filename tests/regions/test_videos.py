import json
import shutil
import sys
import time

import numpy as np
import pytest
from browser import serving
from footage import box_of, overlap, plain, street, write_video
from PIL import Image, ImageDraw

from square import Index
from square.data import unit
from square.errors import SquareError
from square.gallery.exact import Gallery
from square.gallery.scoring import Scorer
from square.item import clock_time
from square.regions.changes import ChangeDetector
from square.regions.finding import PartKind
from square.regions.places import Places
from square.regions.stretches import PersonStretches
from square.regions.table import PART
from square.web.service import Service

pytestmark = pytest.mark.usefixtures("encoder", "cache")

SHOTS = ["red"] * 3 + ["blue"] * 4 + ["green"] * 2 + ["blue"] * 2 + ["yellow"]


def drifting(colour, second):
    """A shot in which something moves, so that each of its frames is kept."""
    image = plain(colour)
    image.paste("white", (7 * second, 20, 7 * second + 6, 30 + second))
    return image


@pytest.fixture
def folder(tmp_path):
    write_video(tmp_path / "footage/clip.mp4", [drifting(colour, n) for n, colour in enumerate(SHOTS)])
    plain("purple").save(tmp_path / "footage/photo.png")
    return tmp_path / "footage"


def indexed(folder, **options):
    index = Index(folder, videos=True, **options)
    index.update()
    return index


def spans(hits):
    return [(hit.id, hit.time, hit.until) for hit in hits]


def test_videos_are_off_until_asked_for_and_are_then_remembered(folder, cli, cache):
    assert "`square index --videos` adds the 1 video" in cli("index", folder).out
    assert not list(cache.rglob("*regions*"))
    asked = cli("index", folder, "--videos")
    assert "1 image and 1 video in the index, with 12 frames" in asked.out
    assert "Reading 1 video, 0:12 in all: 12 frames" in asked.err
    assert "12 frames: 0 embedded now" in cli("index", folder).out
    assert "with 3 frames" in cli("index", folder, "--every", "4").out
    assert cli("index", folder, "--no-videos").out.startswith("1 image in the index")
    assert not list(cache.rglob("*.regions"))
    cli("index", folder, "--every", "2", fails="--every goes with --videos")
    cli("index", folder, "--videos", "--every", "0", fails="at least 0.1")


def test_neighbouring_frames_that_match_are_one_result(folder):
    index = indexed(folder)
    assert sorted(spans(index.search(text="blue", top=2))) == [("clip.mp4", 3, 7), ("clip.mp4", 9, 11)]
    assert spans(index.search(text="purple", top=1)) == [("photo.png", None, None)]
    everything = index.search(text="green", top=50)
    assert spans(everything)[0] == ("clip.mp4", 7, 9) and len(everything) == 6


def test_the_terminal_and_json_give_the_time(folder, cli):
    cli("index", folder, "--videos")
    assert "0:07-0:09" in cli("search", folder, "--text", "green", "--explain").out
    assert cli("search", folder, "--text", "green").out.startswith(f"{folder / 'clip.mp4'}\t0:07-0:09\n")
    best, *_ = map(json.loads, cli("search", folder, "--text", "green", "--json").out.splitlines())
    assert (best["box"], best["time"], best["until"]) == (None, 7, 9)
    assert clock_time(3723.9) == "1:02:03"


@pytest.mark.parametrize("at", [4, 4.5, "4", "0:04", "0:00:04.5"])
def test_a_frame_is_a_reference_and_only_its_own_stretch_is_left_out(folder, at):
    hits = indexed(folder).search(folder / "clip.mp4", at=at)
    assert spans(hits)[0] == ("clip.mp4", 9, 11) and ("clip.mp4", 3, 7) not in spans(hits)


def test_a_result_names_its_own_frame(folder):
    index = indexed(folder)
    first, second = index.search(text="blue", top=2)
    assert spans(index.search(first, top=1)) == spans(index.search(first.item, top=1)) == spans([second])
    assert spans(index.search(text="blue", unlike=first.item, top=1)) == spans([second])
    assert spans(index.search(text="blue", exclude="clip.mp4")) == [("photo.png", None, None)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"image": "clip.mp4"}, "is a video; say with --at"),
        ({"image": "photo.png", "at": 3}, "give one for each reference that is a video"),
        ({"image": "clip.mp4", "at": "soon"}, "a number of seconds, or a time"),
        ({"image": "clip.mp4", "at": -1}, "a number of seconds, or a time"),
        ({"image": "clip.mp4", "at": 60}, "no frame at 1:00; it ends at 0:12"),
    ],
)
def test_a_wrong_second_is_named(folder, query, message):
    with pytest.raises(SquareError, match=message):
        indexed(folder).search(**query)


def test_filters_know_a_videos_date_and_length(folder):
    write_video(folder / "old/short.mkv", [plain("blue")] * 2, tags={"creation_time": "2019-05-01T10:00:00Z"})
    index = indexed(folder)

    def files(**filters):
        return {hit.id for hit in index.search(text="blue", **filters)}

    assert files(where="duration > 5") == {"clip.mp4"}
    assert files(where="duration is null") == {"photo.png"}
    assert files(where="year(taken) = 2019") == files(under="old") == {"old/short.mkv"}
    assert index.search(text="blue", under="old")[0].photo["duration"] == 2
    assert len(index.search(text="blue", group_by="folder")) == 2


def test_a_copy_costs_nothing_and_distinct_merges_its_moments(folder, encoder):
    index = indexed(folder)
    embedded = encoder.embedded()
    shutil.copy(folder / "clip.mp4", folder / "copy.mp4")
    index.update()
    assert encoder.embedded() == embedded
    assert sorted(spans(index.search(text="green", top=2))) == [("clip.mp4", 7, 9), ("copy.mp4", 7, 9)]
    best, following = index.search(text="green", top=2, distinct=True)
    assert best.time == 7 and len(best.others) == 1 and following.time != 7


@pytest.mark.parametrize(
    ("extension", "options"), [("mkv", {}), ("avi", {}), ("mp4", {"movflags": "faststart"})]
)
def test_a_cut_off_video_gives_its_frames_and_is_named(tmp_path, extension, options):
    rng = np.random.default_rng(0)
    seconds = [plain(colour) for colour in SHOTS]
    for picture in seconds:  # Noise makes each second take about as many bytes.
        picture.paste(Image.fromarray(rng.integers(0, 255, (30, 96, 3), np.uint8)))
    path = write_video(tmp_path / f"cut/clip.{extension}", seconds, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    (tmp_path / "cut/empty.mp4").touch()
    index = Index(path.parent, videos=True)
    for summary in (index.update(), index.update()):
        assert "where it is cut off" in summary.skipped[path.name] and "empty.mp4" in summary.skipped
    assert index.search(text="blue")[0].time == 3
    assert max(hit.until for hit in index.search(text="red")) < 9


def test_an_interrupted_video_goes_on_from_where_it_was(folder, encoder):
    def interrupt(done, total):
        if (done, total) == (8, 12):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Index(folder, videos=True).update(interrupt)
    totals = []
    assert Index(folder).update(lambda done, total: totals.append(total)).frames == 12
    assert totals[0] == 4
    assert spans(Index(folder).search(text="green", top=1)) == [("clip.mp4", 7, 9)]


def test_a_live_photo_is_one_result_until_its_picture_goes(folder):
    for name, seconds in (("IMG_1", 2), ("long", 8)):
        write_video(folder / f"{name}.MOV", [plain("black")] * seconds)
        plain("black").save(folder / f"{name}.JPG")
    index = Index(folder, videos=True)
    assert "1 .mov of a Live Photo" in str(index.update())
    assert "IMG_1.MOV" not in index.ids and "long.MOV" in index.ids
    (folder / "IMG_1.JPG").unlink()
    index.update()
    assert "IMG_1.MOV" in index.ids


def test_a_person_is_followed_through_the_frames_in_which_something_changes(tmp_path, detector):
    empty, walk = street(), [0.1, 0.3, 0.5, 0.7]
    seconds = [empty] * 5 + [street(("red", left), ("blue", 0.85)) for left in walk]
    seconds += [street(("blue", 0.85))] * 3 + [empty] * 6 + [street(("red", 0.4))] + [empty] * 3
    write_video(tmp_path / "gate/camera.mp4", seconds)
    index = indexed(tmp_path / "gate", regions="people", task="person")
    assert detector.pictures == 9
    red = sorted(index.search(text="red", top=2), key=lambda hit: hit.time)
    assert [(hit.time, hit.until) for hit in red] == [(5, 9), (18, 19)]
    assert overlap(red[0].box, box_of("red", walk[0])) > 0.7
    assert spans(index.search(text="blue", top=1)) == [("camera.mp4", 5, 12)]
    assert spans(index.search("camera.mp4", at=6, box=box_of("red", 0.3), top=1)) == [("camera.mp4", 18, 19)]


def camera_frames(count, clock=False, visitor=()):
    """A fixed camera's frames as they are compared, with noise and a slow change of light."""
    rng = np.random.default_rng(0)
    for second in range(count):
        frame = street(("black", 0.5, 0.04)) if second in visitor else street()
        if clock:
            ImageDraw.Draw(frame).text((4, 4), f"12:{second // 60:02}:{second % 60:02}", "black")
        pixels = np.asarray(frame) + rng.normal(second / 20, 2, (180, 320, 3))
        yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def kept_seconds(frames):
    detector = ChangeDetector()
    return [second for second, frame in enumerate(frames) if detector.is_new(frame)]


def test_noise_is_no_change_and_a_tiny_visitor_is():
    assert kept_seconds(camera_frames(40, visitor=range(20, 25))) == [0, 20, 25]


def test_a_burnt_in_clock_keeps_few_frames_and_hides_no_visitor():
    kept = kept_seconds(camera_frames(100, clock=True, visitor=range(53, 56)))
    assert len(kept) < 30 and {53, 56} <= set(kept)


def test_without_pyav_a_video_is_named_and_is_tried_again_once_it_is_installed(folder, monkeypatch):
    with monkeypatch.context() as light:
        light.setitem(sys.modules, "av", None)
        summary = Index(folder, videos=True).update()
    assert "run `pip install av`" in summary.skipped["clip.mp4"]
    assert Index(folder).update().frames == 12


def test_a_watched_folder_takes_up_a_new_video(folder):
    with serving(Service(indexed(folder))) as api:
        write_video(folder / "new.webm", [plain("red"), plain("black")], "libvpx-vp9")
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            (best,) = api.post("/api/search", json={"text": "black", "top": 1}).json()["results"]
            if best["id"] == "new.webm":
                break
            time.sleep(0.2)
    assert (best["id"], best["time"], best["until"]) == ("new.webm", 1, 2)


HERE, FAR = (0.1, 0.3, 0.15, 0.6), (0.9, 0.3, 0.95, 0.6)


def stretches_of(seen, query):
    """`seen` has a vector and a box for each second. A bystander follows them."""
    seen = [*seen, *[(np.eye(4, dtype=np.float32)[3], FAR)] * 20]
    parts = np.array([(PartKind.PERSON, box, at, at + 1) for at, (_, box) in enumerate(seen)], PART)
    vectors, count = np.array([vector for vector, _ in seen]), len(seen)
    gallery = Gallery(list(map(str, range(count))), vectors, np.arange(count), np.zeros(count, "S32"))
    return PersonStretches(gallery, Places(np.zeros(count, int), parts), Scorer(np.array([query], float)))


def test_a_stretch_does_not_run_on_to_a_stranger_who_looks_much_the_same():
    """Two visitors in turn at one spot, with a cosine of 0.94, and a twin of the second across the frame."""
    first, second = unit(np.array([[4, 1, 0, 0], [4, 0, 1, 0]], np.float32))
    twin = unit(second + np.array([0, 0, 0, 0.35], np.float32))
    seen = [(first, HERE)] * 2 + [(second, HERE)] * 2 + [(twin, FAR)]
    assert stretches_of(seen, query=[0, 0, 1, 0]).around(2) == [2, 3]


def test_a_stranger_who_takes_the_references_place_is_a_result():
    """Their cosine is 0.87, which is usual for two people before one camera."""
    reference, stranger = unit(np.array([[2.6, 1, 0, 0], [2.6, 0, 1, 0]], np.float32))
    stretches = stretches_of([(reference, HERE), (stranger, HERE)], query=reference)
    assert list(stretches.leaders(np.array([1]), excluded=np.array([0]))) == [0]
