"""From one sequence's files to its templates. This is what a worker runs."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import kornia_rs
import numpy as np
import PIL
import xxhash

from gaitcli import __version__, limits
from gaitcli.arrays import Array
from gaitcli.copies import frame_hash, signature
from gaitcli.data import Skip
from gaitcli.datasets.images import as_grey, decode
from gaitcli.datasets.names import as_label
from gaitcli.datasets.sequences import NOT_A_FRAME, Frames, Sequence
from gaitcli.errors import GaitError, UnusableFrameError
from gaitcli.settings import TemplateSettings
from gaitcli.silhouettes.align import resize
from gaitcli.silhouettes.walk import read_walk
from gaitcli.store.spool import Built
from gaitcli.templates.energy import energy_images

cv2.setNumThreads(0)
# Libraries decode and interpolate a little differently from one version to the next.
MADE_WITH = (
    f"gaitcli {__version__}, numpy {np.__version__}, OpenCV {cv2.__version__}, "
    f"Pillow {PIL.__version__}, kornia-rs {kornia_rs.__version__}"
)
_NO_TEMPLATES = np.zeros((0, 0, 0), np.float32)


class Task(NamedTuple):
    position: int
    sequence: Sequence
    contents: list[bytes] | None  # None: still on disk.
    known_keys: tuple[str, ...]


def build_all(settings: TemplateSettings, tasks: list[Task]) -> list[tuple[int, Built | str]]:
    """A sequence that has been built before gives only its key."""
    return [(task.position, _build(task, settings)) for task in tasks]


def _build(task: Task, settings: TemplateSettings) -> Built | str:
    sequence = task.sequence
    frames = sequence.frames()
    contents = sequence.read_from_disk(frames.files) if task.contents is None else task.contents
    digest = xxhash.xxh3_128()
    for content in contents:
        digest.update(content)
    if sequence.pickled and sequence.span != (None, None):
        digest.update(repr(sequence.span).encode())
    facts: dict[str, Any] = {"path": sequence.path, "fingerprint": digest.hexdigest()}
    sizes = [(file[0], len(content)) for file, content in zip(frames.files, contents)]
    recipe = (MADE_WITH, replace(settings, gabor=False), sequence.path, sizes, frames.strays)
    digest.update(ascii(recipe).encode())
    facts["build_key"] = digest.hexdigest()
    if facts["build_key"] in task.known_keys:
        return str(facts["build_key"])
    try:
        if settings.kind == "image":
            return _from_picture(facts, contents[0], settings)
        return _from_frames(facts, sequence, frames, contents, settings)
    except UnusableFrameError as unusable:
        return Built(facts | {"skipped": str(unusable)}, [], [], _NO_TEMPLATES)
    except GaitError as error:
        raise GaitError(f"{sequence.where}: {error}") from error


def _from_picture(facts: dict[str, Any], content: bytes, settings: TemplateSettings) -> Built:
    facts["frames_found"] = 1
    grey = as_grey(decode(content))
    # In 8 bits, so that the same picture saved with 16 is a copy.
    facts["signature"] = signature([frame_hash(np.rint(255 * grey).astype(np.uint8))])
    if settings.size:
        grey = resize(grey, settings.size)
    elif max(grey.shape) > limits.TEMPLATE_SIDE:
        raise GaitError(f"past the limit of {limits.TEMPLATE_SIDE} pixels a side; give --size")
    return Built(facts | {"frames_used": 1}, [], [1], grey[None])


def _from_frames(
    facts: dict[str, Any],
    sequence: Sequence,
    frames: Frames,
    contents: list[bytes],
    settings: TemplateSettings,
) -> Built:
    pixels_of: Callable[[int], Array] = lambda index: decode(contents[index])  # noqa: E731
    names, numbers = [file[0] for file in frames.files], frames.numbers
    if sequence.pickled:
        from gaitcli.datasets.pickles import read_frames

        stack = read_frames(contents[0])
        sequence.check_size(len(stack), 0)
        numbers = [number for number in range(1, len(stack) + 1) if sequence.covers(number)]
        pixels_of, names = (lambda index: stack[numbers[index] - 1]), list(map(str, numbers))
    walk = read_walk(pixels_of, _times(numbers), settings)

    left_out = defaultdict(list, {NOT_A_FRAME: frames.strays} if frames.strays else {})
    for index, reason in walk.skipped:
        left_out[reason].append(names[index])
    skips = [
        Skip(sequence.path, reason, len(files), as_label(", ".join(files)))
        for reason, files in left_out.items()
    ]
    facts["frames_found"] = len(names)
    if walk.frame_count * settings.frame_step < settings.min_frames:
        reason = "too short" if walk.frame_count else "no usable frame" if names else "empty"
        return Built(facts | {"skipped": reason}, skips, [], _NO_TEMPLATES)
    energy = energy_images(walk.passes, settings)
    facts |= {
        "signature": signature(walk.frame_hashes),
        "frames_used": walk.frame_count,
        "passes": len(walk.passes),
        "mirrored_passes": walk.mirrored,
        "cycle_frames": energy.cycle_frames,
    }
    return Built(facts, skips, energy.frame_counts, energy.templates)


def _times(numbers: list[int]) -> Array:
    """Frame numbers in units of their usual step, so that 0, 40, 80 has no gaps."""
    steps = np.diff(np.array(numbers, np.int64))
    forward = np.sort(steps[steps > 0])
    usual = forward[len(forward) // 4] if len(forward) else 1
    # Numbering that starts over is a gap.
    steps = np.where(steps > 0, np.rint(steps / usual).clip(1, 1000), 1000).astype(np.int64)
    return np.r_[0, np.cumsum(steps)][: len(numbers)]
