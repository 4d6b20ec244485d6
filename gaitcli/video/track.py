"""The walker's masks in a whole video, which is decoded once and never held in memory.

`masks_in` segments each frame, then judges each figure by how it moves while it is in view.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, compress, dropwhile, islice, takewhile
from typing import IO, Any, NamedTuple

import cv2
import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import NOT_CROSSING, GaitError, UnusableFrameError
from gaitcli.core.settings import TemplateSettings
from gaitcli.masks.hashes import shape_hashes
from gaitcli.masks.threshold import foreground
from gaitcli.video.background import CAMERA_MOVES, Camera, with_backgrounds
from gaitcli.video.decode import Video, open_video
from gaitcli.video.segment import SEVERAL, Figure, figure_in

NOT_WALKING = "something other than a walker"

# A reason that holds for this share of the frames spoils the rest: the background is smeared by
# the camera's motion, or the people overlap.
_SPOILING_SHARES = {CAMERA_MOVES: 0.5, SEVERAL: 0.15}
_STEP_SECONDS = 0.5
_LEAST_SPEED = 0.15  # Heights a second. People walk at about 0.8.
_LEAST_SWING = 0.02  # The deviation of the figure's width, in heights.
_LONGEST_ABSENCE = 4  # Frames, within one crossing.
_EMPTY_SCENE_STEP = 4  # While the scene is empty, only one frame in so many is segmented.

# The first frames, scaled down, show whether a video holds masks and whether it has colour.
_FRAMES_PEEKED, _PEEK_SIDE = 5, 240
_NEAR_BLACK, _NEAR_WHITE = 24, 231
_LEAST_COLOUR = 4  # In levels from grey.

NumberedFrames = Iterator[tuple[int, tuple[float, Any]]]  # Number, then time and PyAV's frame.


class Sighting(NamedTuple):
    """A frame in which the scene is not empty. It has a figure, or else a `reason`."""

    number: int  # Counted from 1.
    seconds: float
    reason: str = ""
    mask: bytes = b""  # Of the whole frame, as PNG.
    centre: float = 0  # The column of the upper half.
    width: int = 0
    height: int = 0
    is_cut: bool = False  # By the side of the picture.
    picture_hash: int = 0  # Of the decoded picture.


class VideoMasks(NamedTuple):
    """A video's sightings. Frames of the empty scene are only counted."""

    sightings: list[Sighting]
    frame_count: int
    missing_frames: int
    rate: float

    def times(self) -> Array:
        """(sightings,), in frames from 0. They run ahead of the numbers where frames were lost."""
        numbers = np.array([sighting.number for sighting in self.sightings], np.int64)
        counted = np.diff(numbers)
        elapsed = np.diff([sighting.seconds for sighting in self.sightings])
        period = np.median(elapsed / counted) if len(counted) else 1 / self.rate
        # A frame that is only late leaves no gap.
        steps = np.maximum(counted, (elapsed / period + 0.25).astype(np.int64))
        return np.concatenate([numbers[:1] - 1, steps]).cumsum()


def masks_in(
    file: IO[bytes], settings: TemplateSettings, span: tuple[int | None, int | None]
) -> VideoMasks:
    """The walker's masks. `span` holds the numbers of the first and last frame, if not all."""
    first, last = span
    frames_before = max((first or 1) - 1, 0)
    with open_video(file) as video:
        count = 0

        def counted() -> NumberedFrames:
            nonlocal count
            for numbered in enumerate(video.frames(), 1):
                count = numbered[0]
                yield numbered

        to_last = takewhile(lambda item: last is None or item[0] <= last, counted())
        frames, shows_masks, colour = _peek(video, islice(to_last, frames_before, None))
        if shows_masks or not settings.segmenter:
            stream = _thresholded(video, frames, settings)
        else:
            stream = _judge_runs(_segmented(video, frames, settings, colour))
        sightings = _within_limit(stream)
        in_span = max(0, min(count, last or count) - frames_before)
        return VideoMasks(sightings, in_span, video.missing_frames, video.rate)


def shows_silhouettes(file: IO[bytes]) -> bool:
    """Whether the video's frames are already masks."""
    with open_video(file) as video:
        return _peek(video, enumerate(video.frames(), 1))[1]


def pictures_at(file: IO[bytes], numbers: list[int], settings: TemplateSettings) -> list[Array]:
    """The frames with these rising `numbers` as RGB (height, width, 3), at their masks' size."""
    with open_video(file) as video:
        frames, shows_masks, _ = _peek(video, enumerate(video.frames(), 1))
        side = None if shows_masks or not settings.segmenter else settings.video_side
        wanted = (frame for number, (_, frame) in frames if number in numbers)
        planes = [video.planes(frame, side, True) for frame in islice(wanted, len(numbers))]
    return [cv2.cvtColor(np.dstack([y, v, u]), cv2.COLOR_YCrCb2RGB) for y, u, v in planes]


def _peek(video: Video, frames: Iterable[Any]) -> tuple[NumberedFrames, bool, bool]:
    """The frames from the first that is not blank, and whether they show masks, and colour."""

    def small(numbered: Any) -> Array:
        return video.planes(numbered[1][1], _PEEK_SIDE, colour=True)

    rest = dropwhile(lambda numbered: _is_blank(small(numbered)[0]), frames)
    start = list(islice(rest, _FRAMES_PEEKED))
    if not start:
        return iter(start), False, False
    planes = np.array(list(map(small, start)))
    dark, light = (planes[:, 0] < _NEAR_BLACK).mean(), (planes[:, 0] > _NEAR_WHITE).mean()
    # A room in the dark is black too, but has nothing white in it.
    shows_masks = dark + light > 0.9 and planes[:, 0].max() > 127 > planes[:, 0].min()
    colour = np.abs(planes[:, 1:].astype(int) - 128).max() > _LEAST_COLOUR
    return chain(start, rest), bool(shows_masks), bool(colour)


def _is_blank(brightness: Array) -> bool:
    """Compression leaves faint traces of the frames before, which are no figure."""
    return bool(brightness.max() < _NEAR_BLACK or brightness.min() > _NEAR_WHITE)


def _thresholded(
    video: Video, frames: NumberedFrames, settings: TemplateSettings
) -> Iterator[Sighting]:
    for number, (seconds, frame) in frames:
        (brightness,) = video.planes(frame, None, colour=False)
        if _is_blank(brightness):
            continue
        try:
            patch = foreground(brightness, settings.mask_level)
        except UnusableFrameError as unusable:
            yield Sighting(number, seconds, str(unusable))
        else:
            [picture_hash] = shape_hashes(brightness[None])
            yield Sighting(number, seconds, mask=_png(patch.whole()), picture_hash=picture_hash)


def _segmented(
    video: Video, frames: NumberedFrames, settings: TemplateSettings, colour: bool
) -> Iterator[Sighting]:
    pending: deque[tuple[int, float, int]] = deque()
    camera = Camera()

    def planes() -> Iterator[Array]:
        for number, (seconds, frame) in frames:
            scaled = video.planes(frame, settings.video_side, colour)
            pending.append((number, seconds, shape_hashes(scaled[:1])[0]))
            camera.watch(seconds, scaled[0])
            yield scaled

    absent = 0
    for fit_background in with_backgrounds(planes(), video.rate):
        number, seconds, picture_hash = pending.popleft()
        if camera.moves(seconds):
            yield Sighting(number, seconds, CAMERA_MOVES)
            continue
        absent += 1
        # Whoever enters is cut by the side at first, so skipping a few frames loses nothing.
        if absent > _LONGEST_ABSENCE and absent % _EMPTY_SCENE_STEP:
            continue
        pair = fit_background()
        try:
            figure = figure_in(pair, settings.video_sensitivity)
        except UnusableFrameError as unusable:
            absent = 0
            yield Sighting(number, seconds, str(unusable))
        else:
            if figure:
                absent = 0
                sighting = _sighting(number, seconds, figure, pair.frame.shape[1:])
                yield sighting._replace(picture_hash=picture_hash)


def _sighting(number: int, seconds: float, figure: Figure, shape: tuple[int, ...]) -> Sighting:
    (height, width), left = figure.mask.shape, figure.left
    whole = np.zeros(shape, np.uint8)
    whole[figure.top : figure.top + height, left : left + width] = figure.mask
    upper = cv2.moments(figure.mask[: height // 2])
    centre = left + (upper["m10"] / upper["m00"] if upper["m00"] else width / 2)
    is_cut = left == 0 or left + width == shape[1]
    return Sighting(number, seconds, "", _png(whole), centre, width, height, is_cut)


def _png(mask: Array) -> bytes:
    return bytes(cv2.imencode(".png", mask)[1])


def _judge_runs(sightings: Iterator[Sighting]) -> Iterator[Sighting]:
    run: list[Sighting] = []
    for sighting in sightings:
        has_ended = bool(run) and sighting.number - run[-1].number > _LONGEST_ABSENCE + 1
        if has_ended or len(run) == limits.SEQUENCE_FRAMES:
            yield from _judge_run(run)
            run = []
        run.append(sighting)
    yield from _judge_run(run)


def _judge_run(sightings: list[Sighting]) -> list[Sighting]:
    """Gives a reason to each sighting of an unbroken run that does not show one walker."""
    for reason, share in _SPOILING_SHARES.items():
        if sum(sighting.reason == reason for sighting in sightings) > share * len(sightings):
            return [_rejected(sighting, reason) for sighting in sightings]
    # Figures cut by the side say nothing about their speed or shape, and are dropped later.
    whole = [sighting for sighting in sightings if not sighting.reason and not sighting.is_cut]
    if not whole:
        return sightings
    seconds, centres, widths, heights = np.array(
        [(s.seconds, s.centre, s.width, s.height) for s in whole]
    ).T
    moving = _speeds(seconds, centres) >= _LEAST_SPEED * np.median(heights)
    if 2 * moving.sum() < min(len(moving), 20):
        return [_rejected(sighting, NOT_CROSSING) for sighting in sightings]
    shapes = (widths / heights)[moving]
    if np.median(shapes) > 1 or shapes.std() < _LEAST_SWING:
        return [_rejected(sighting, NOT_WALKING) for sighting in sightings]
    still = {sighting.number for sighting in compress(whole, ~moving)}
    return [_rejected(s, NOT_CROSSING) if s.number in still else s for s in sightings]


def _rejected(sighting: Sighting, reason: str) -> Sighting:
    return Sighting(sighting.number, sighting.seconds, sighting.reason or reason)


def _speeds(seconds: Array, centres: Array) -> Array:
    """(frames,), in pixels a second, between the mean position in the steps before and after."""
    here = np.arange(len(seconds))
    first = np.searchsorted(seconds, seconds - _STEP_SECONDS)
    end = np.searchsorted(seconds, seconds + _STEP_SECONDS, "right")

    def change(values: Array) -> Array:
        sums = np.concatenate([[0], np.cumsum(values)])
        before = (sums[here + 1] - sums[first]) / (here + 1 - first)
        return np.asarray((sums[end] - sums[here]) / (end - here) - before)

    return np.asarray(np.abs(change(centres)) / change(seconds).clip(1e-6))


def _within_limit(sightings: Iterator[Sighting]) -> list[Sighting]:
    kept, masks = [], 0
    for sighting in sightings:
        kept.append(sighting)
        masks += bool(sighting.mask)
        if masks > limits.SEQUENCE_FRAMES:
            raise GaitError(
                f"a walker is in view for more than the limit of {limits.SEQUENCE_FRAMES:,} "
                "frames a sequence; split the video with a manifest's first and last"
            )
    return kept
