"""The frames of a video file, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UnusableFrameError

# Formats that hold their pictures themselves. A playlist, whatever its name, would open others.
_ONLY_THIS_FILE = {
    "format_whitelist": "mov,avi,matroska,webm,mpeg,mpegts,asf,flv,ogg",
    "protocol_whitelist": "none",
}
_USUAL_RATE = 25  # Frames a second, for a file that does not say.
_PIXELS_WORTH_A_THREAD = 500_000
_MISSING_SECONDS = 0.2  # Containers round their durations, and may leave out the last frame's.


class Video:
    """An open video. Its `frames` can be iterated once."""

    def __init__(self, container: Any) -> None:
        from av.video.reformatter import VideoReformatter

        self._container, self._stream = container, container.streams.best("video")
        if self._stream is None or self._stream.codec_context is None:
            raise UnusableFrameError("unreadable video (it has no pictures that can be decoded)")
        self._scaler = VideoReformatter()
        self.rate = float(self._stream.average_rate or self._stream.guessed_rate or _USUAL_RATE)
        self.missing_frames = 0  # Known once `frames` has ended.
        decoder = self._stream.codec_context
        _check_size(decoder.width, decoder.height)
        decoder.options = {"max_pixels": str(limits.FRAME_PIXELS)}
        decoder.thread_count = 2 if decoder.width * decoder.height > _PIXELS_WORTH_A_THREAD else 1
        decoder.thread_type = "AUTO"

    def frames(self) -> Iterator[tuple[float, Any]]:
        """Each frame as it is stored, with its time in seconds. None is repeated or made up."""
        import av

        seconds, end, damaged = -1 / self.rate, 0.0, 0
        for packet in self._packets():
            if packet and (packet.pts is not None or packet.dts is not None):
                ticks = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                end = max(end, float(ticks * packet.time_base))
            if packet is not None and packet.stream.index != self._stream.index:
                continue
            try:
                decoded = self._stream.decode(packet)
            except av.FFmpegError:
                damaged += 1
                continue
            for frame in decoded:
                is_timed = frame.time is not None and frame.time > seconds
                seconds = frame.time if is_timed else seconds + 1 / self.rate
                damaged += frame.is_corrupt
                if not frame.is_corrupt:
                    yield seconds, frame
        lacking = self._declared_end() - max(end, seconds + 1 / self.rate)
        self.missing_frames = damaged
        if lacking > _MISSING_SECONDS:
            self.missing_frames += round(lacking * self.rate)

    def _packets(self) -> Iterator[Any]:
        """All streams' packets, as far as they can be read, then None to empty the decoder."""
        import av

        with suppress(av.FFmpegError):
            yield from (packet for packet in self._container.demux() if packet.size)
        yield None

    def _declared_end(self) -> float:
        """The header's end time in seconds. Only this shows that a file was cut off."""
        container, stream = self._container, self._stream
        end = ((container.start_time or 0) + (container.duration or 0)) / 1e6
        if container.format.name == "avi":  # FFmpeg shortens its duration to fit the file.
            return max(end, float(stream.frames * stream.time_base))
        # In other formats, a duration may be counted from zero and not from the first picture.
        return min(end, container.duration / 1e6) if container.duration else 0.0

    def planes(self, frame: Any, most_side: int | None, colour: bool) -> Array:
        """uint8 (planes, height, width), upright: brightness, and with `colour` two more planes.

        The shorter side is scaled down to `most_side`.
        """
        _check_size(frame.width, frame.height)
        stored = self._stream.codec_context
        height = stored.height
        width = stored.width * float(self._stream.sample_aspect_ratio or 1)
        scale = min(1, most_side / min(height, width)) if most_side else 1
        size = [max(16, round(side * scale)) for side in (width, height)]
        _check_size(*size)
        layout = "yuv444p" if colour else "gray"
        scaled = self._scaler.reformat(
            frame, *size, layout, interpolation="AREA", dst_color_range="JPEG"
        )
        planes = scaled.to_ndarray().reshape(-1, size[1], size[0])
        return np.ascontiguousarray(np.rot90(planes, round(frame.rotation / 90), (1, 2)))


def _check_size(width: int, height: int) -> None:
    if width * height > limits.FRAME_PIXELS:
        raise GaitError(f"a frame is past the limit of {limits.FRAME_PIXELS:,} pixels")


@contextmanager
def open_video(file: IO[bytes]) -> Iterator[Video]:
    """The video in `file`. Nothing that the file refers to is opened."""
    try:
        import av
    except ImportError as error:
        raise GaitError(
            "reading video needs PyAV; install gaitcli[video], as with pip install '.[video]'"
        ) from error
    try:
        container = av.open(file, "r", container_options=_ONLY_THIS_FILE)
    except (av.FFmpegError, OSError) as error:
        raise UnusableFrameError("unreadable video (truncated, damaged or no video)") from error
    with container:
        yield Video(container)
