"""Reads a video's frames by time, through PyAV."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from square.item import clock_time
from square.pictures.decoding import Admit

# FFmpeg goes by a file's content, and would follow a playlist that is named like a video to other files.
CONTAINERS = "mov,matroska,avi,mpegts"
# To reach a frame that is this many seconds ahead or fewer, decoding on is quicker than seeking.
NEAR = 3.0
# Timestamps are rounded, in some containers to milliseconds.
ROUNDING = 0.001
# A video whose data ends this many seconds before its stated end has been cut off.
MISSING_END = 1.0

_TURNS = {90: Image.Transpose.ROTATE_90, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_270}


class Frame(NamedTuple):
    # In seconds from the video's start.
    time: float
    data: Any


class Video:
    """An open video. Asking for frames in order decodes each part of it once, in constant memory."""

    def __init__(self, path: Path) -> None:
        import av

        self.path = path
        if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
            raise ValueError("not a regular file")
        with ExitStack() as stack:
            file = stack.enter_context(open(path, "rb"))
            try:
                options = {"format_whitelist": CONTAINERS, "export_xmp": "1"}
                self._container = stack.enter_context(
                    av.open(file, "r", container_options=options, metadata_errors="replace")
                )
            except av.FFmpegError:
                raise ValueError("it is no video that square reads, or its index has been cut off") from None
            stream: Any = self._container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise ValueError("it holds no video track that square reads")
            self._closing = stack.pop_all()
        stream.thread_type = "AUTO"
        self._stream = stream
        self._start = float((stream.start_time or 0) * stream.time_base)
        self._frame_length = 1 / float(stream.guessed_rate or 25)
        # The frame that was asked for last, the one that follows it, and the source of the rest.
        self._shown: Frame | None = None
        self._following: Frame | None = None
        self._frames: Iterator[Frame] | None = None
        # How far the data of any track has been read, and where the first damage was met, in seconds.
        self._read_to = 0.0
        self._damaged_at: float | None = None

    def close(self) -> None:
        self._closing.close()

    @property
    def tags(self) -> dict[str, str]:
        return {key.lower(): value for key, value in self._container.metadata.items()}

    @property
    def stated_length(self) -> float:
        """In seconds, as the header gives it. It is 0 where the header does not say."""
        if self._container.format.name == "avi":  # FFmpeg shortens a cut-off AVI's duration to fit.
            return float(self._stream.frames * self._stream.time_base)
        return (self._container.duration or 0) / 1e6

    @property
    def next_time(self) -> float:
        """When the frame that was asked for last gives way to another, or the video ends."""
        if self._following:
            return self._following.time
        return round(self._shown.time + self._frame_length, 6) if self._shown else 0.0

    @property
    def damage(self) -> str:
        """In words, the frames that have been met so far and could not be decoded."""
        if self._damaged_at is None:
            return ""
        return f"its damaged frames, the first of them at {clock_time(self._damaged_at)}"

    @property
    def cut_off(self) -> str:
        """In words, what is missing from its end. It can be told only once it has been read that far."""
        if self._read_to >= self.stated_length - MISSING_END:
            return ""
        return f"the part after {clock_time(self.next_time)}, where it is cut off"

    def frame_at(self, time: float) -> Frame | None:
        """The frame that is on screen at this second, or None if the video has ended by then."""
        time += ROUNDING
        is_behind = self._shown is not None and time < self._shown.time
        if self._frames is None or is_behind or time > self.next_time + NEAR:
            self._seek(time)
        assert self._frames
        # A time before the first frame gives the first frame.
        while self._following and (self._following.time <= time or self._shown is None):
            self._shown, self._following = self._following, next(self._frames, None)
        return self._shown if time < self.next_time else None

    def picture(self, time: float, side: int | None = None, admit: Admit | None = None) -> Image.Image:
        """The upright frame at this second. With `side`, it is shrunk to that short side."""
        stored = self._stream.codec_context
        if admit:
            admit(stored.width * stored.height, stored.width * stored.height)
        frame = self.frame_at(time)
        if frame is None and self._shown is None:
            raise ValueError("none of its frames can be decoded")
        if frame is None:
            raise ValueError(
                f"it has no frame at {clock_time(time)}; it ends at {clock_time(self.next_time)}"
            )
        data = frame.data
        # Camcorders and DVDs store pixels that are not square.
        width, height = data.width * float(self._stream.sample_aspect_ratio or 1), data.height
        scale = min(1.0, side / min(width, height)) if side else 1.0
        size = {"width": math.ceil(width * scale), "height": math.ceil(height * scale)}
        image = Image.fromarray(data.to_ndarray(format="rgb24", interpolation="AREA", **size))
        if turn := _TURNS.get(round(data.rotation / 90) * 90 % 360):
            image = image.transpose(turn)
        image.info["cicp"] = data.color_primaries, data.color_trc
        return image

    def _seek(self, time: float) -> None:
        """Goes to a key frame at or before this second."""
        import av

        back = 0.0
        while True:
            target = time - back
            # In a transport stream, even a seek to the first frame's time lands behind it.
            offset = (self._start + target) / self._stream.time_base if target > ROUNDING else 0
            if self._frames is not None or offset:
                try:
                    self._container.seek(int(offset), stream=self._stream)
                except av.FFmpegError:  # It has no usable index, so it is read from where it stands.
                    offset = 0
            self._frames = self._decoded()
            self._shown, self._following = None, next(self._frames, None)
            if not offset or (self._following and self._following.time <= time):
                return
            back = max(1.0, 4 * back)  # The seek went too far.

    def _decoded(self) -> Iterator[Frame]:
        """The frames from here on, without those that are damaged."""
        import av

        time = -self._frame_length
        for packet in self._packets():
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self._note_damage()
                continue
            for data in frames:
                stamped = self._time_of(data)
                time = time + self._frame_length if stamped is None else stamped
                if data.is_corrupt:
                    self._note_damage()
                yield Frame(time, data)

    def _time_of(self, data: Any) -> float | None:
        stamp, delay = data.pts, 0
        if self._container.format.name == "avi":
            # An AVI only numbers its frames as they are stored, and the decoder holds some back to sort them.
            stamp, delay = data.dts, self._stream.codec_context.reorder_depth
        if stamp is None:
            return None
        return float(stamp * self._stream.time_base) - self._start - delay * self._frame_length

    def _packets(self) -> Iterator[Any]:
        """The video track's packets, and then None, which makes the decoder give up its last frames."""
        import av

        try:
            for packet in self._container.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = (stamp + (packet.duration or 0)) * packet.time_base
                    self._read_to = max(self._read_to, float(end) - self._start)
                if packet.stream_index == self._stream.index and packet.size:
                    if packet.is_corrupt:
                        self._note_damage()
                    yield packet
        except av.FFmpegError:
            self._note_damage()
        yield None

    def _note_damage(self) -> None:
        if self._damaged_at is None:
            self._damaged_at = self.next_time


class VideoReader:
    """Keeps the last video open, so that its frames can be read one after another."""

    def __init__(self) -> None:
        self._video: Video | None = None

    def open(self, path: Path) -> Video:
        if self._video is None or self._video.path != path:
            self.close()
            self._video = Video(path)
        return self._video

    def close(self) -> None:
        if self._video:
            self._video.close()
            self._video = None
