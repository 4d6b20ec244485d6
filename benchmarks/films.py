"""Seeded videos of rendered walkers, whose true masks are known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from benchmarks.walkers import Body, render
from gaitcli.core.arrays import Array

RATE = 25
_WALKER_HEIGHT = 0.62  # Of the picture, as `render` draws it.
_SPEED = 0.75  # Heights a second.


@dataclass(frozen=True)
class Scene:
    """What the camera sees and does. Lengths are shares of the picture's height."""

    size: tuple[int, int] = (120, 160)
    texture: float = 12  # The deviation of the wall's and the floor's grey levels.
    noise: float = 1.5
    shadow: float = 0  # The share of the light that the walker's shadow takes from the wall.
    drift: float = 0  # The share by which the light comes and goes.
    shake: float = 0
    pan: float = 0  # In a second.
    zoom: float = 0  # In a second.
    coat: tuple[int, int, int] = (40, 45, 70)
    trousers: tuple[int, int, int] = (30, 30, 30)
    seed: int = 0


def crossing(body: Body, size: tuple[int, int], leftwards: bool = True, seed: int = 0) -> Array:
    """uint8 (frames, height, width): a walker who enters at one side and leaves at the other."""
    height, width = size
    way = width + 0.4 * height
    frames = int(RATE * way / (_SPEED * _WALKER_HEIGHT * height))
    drawn = render(body, 90, frames, size, RATE, noise=0, seed=seed, travel=way / width / 0.56)
    masks = np.array(list(drawn))
    return masks if leftwards else masks[:, :, ::-1]


def there_and_back(body: Body, size: tuple[int, int], seed: int = 0, pause: int = 12) -> Array:
    """uint8 (frames, height, width): two crossings, with `pause` empty frames around each."""
    empty = np.zeros((pause, *size), np.uint8)
    there, back = crossing(body, size, True, seed), crossing(body, size, False, seed + 1)
    return np.concatenate([empty, there, empty, back, empty])


def filmed(masks: Iterable[Array], scene: Scene) -> Iterator[Array]:
    """RGB frames (height, width, 3) that show a figure wherever the `masks` have one."""
    random = np.random.default_rng(scene.seed)
    height, width = scene.size
    room = _room(scene, random)
    clothes = np.empty((height, width, 3), np.uint8)
    clothes[: height // 2], clothes[height // 2 :] = scene.coat, scene.trousers
    grains = np.rint(scene.noise * random.standard_normal((7, *room.shape), "f")).astype("i2")
    for number, mask in enumerate(masks):
        seconds = number / RATE
        camera = cv2.getRotationMatrix2D((width / 2, height / 2), 0, 1 + scene.zoom * seconds)
        camera[0, 2] -= scene.pan * height * seconds
        frame = _moved(room, camera)
        if scene.shadow:
            frame = cv2.multiply(frame, _shade(mask, scene.shadow), scale=1 / 255)
        cv2.copyTo(clothes, np.ascontiguousarray(mask), frame)
        frame = shaken(frame, scene, number)
        light = 1 + scene.drift * np.sin(seconds)
        yield cv2.addWeighted(frame, light, grains[number % len(grains)], 1, 0, dtype=cv2.CV_8U)


def shaken(picture: Array, scene: Scene, number: int) -> Array:
    """The picture or mask as the camera's shake moves it in the frame with that number, from 0."""
    shift = scene.shake * len(picture) * np.sin(np.array([5.0, 7.3]) * number / RATE)
    return _moved(picture, np.column_stack([np.eye(2), shift]))


def _room(scene: Scene, random: np.random.Generator) -> Array:
    height, width = scene.size
    grey = np.zeros(scene.size)
    for cells in (6, 15, 40):
        coarse = random.normal(0, 0.7 * scene.texture, (cells, cells * width // height))
        grey += cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    grey[int(0.7 * height) :] -= 30  # The floor.
    grey[height // 8 : int(0.7 * height), int(0.7 * width) : int(0.85 * width)] += 30  # A door.
    return np.asarray((grey[..., None] + (160, 150, 135)).clip(0, 255), np.uint8)


def _moved(picture: Array, matrix: Array) -> Array:
    return cv2.warpAffine(picture, matrix, picture.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def _shade(mask: Array, depth: float) -> Array:
    """The light that is left, out of 255: a soft copy of the walker on the wall beside them."""
    height, width = mask.shape
    small = cv2.resize(mask, (60 * width // height, 60), interpolation=cv2.INTER_AREA)
    beside = cv2.warpAffine(small, np.array([[1.0, 0, 8], [0, 1, -2]]), small.shape[::-1])
    soft = cv2.resize(cv2.GaussianBlur(beside, (0, 0), 2), (width, height))
    return cv2.cvtColor(255 - cv2.convertScaleAbs(soft, alpha=depth), cv2.COLOR_GRAY2RGB)


def write_video(
    path: Path | str,
    frames: Iterable[Array],
    codec: str = "libx264",
    times: Iterable[int] | None = None,
    rotation: int = 0,
    **muxing: str,
) -> None:
    """`frames` are RGB or grey. `times` count frames, and a player turns them by `rotation`."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=muxing) as container:
        quality = {"crf": "20", "preset": "veryfast"} if codec == "libx264" else {}
        stream: Any = container.add_stream(codec, RATE, options=quality)
        if rotation:
            stream.set_display_rotation(rotation)
        for place, (picture, time) in enumerate(zip(frames, times or range(10**9))):
            if place == 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            layout = "rgb24" if picture.ndim == 3 else "gray"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), layout)
            frame.pts, frame.time_base = time, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
