"""From one sequence's files to its templates. This is what a worker runs."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import kornia_rs
import numpy as np
import PIL
import xxhash

from gaitcli import __version__
from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Skip
from gaitcli.core.copies import frame_hash, signature
from gaitcli.core.errors import CUT, GaitError, UnusableFrameError
from gaitcli.core.frames import Frames, LazyFrames
from gaitcli.core.labels import as_label
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.formats import StackChoice
from gaitcli.datasets.images import as_grey, pictures_in
from gaitcli.datasets.names import BROKEN_LINK
from gaitcli.datasets.numbering import frame_times
from gaitcli.datasets.sequences import NOT_A_FRAME, FrameFiles, Sequence
from gaitcli.silhouettes.align import resize
from gaitcli.silhouettes.masks import BLANK
from gaitcli.silhouettes.quality import quality
from gaitcli.silhouettes.walk import Walk, read_walk
from gaitcli.store.spool import Built
from gaitcli.templates.energy import WalkTemplates, templates_of
from gaitcli.templates.kinds import kind_of
from gaitcli.templates.own import OwnKind

# Libraries decode and interpolate a little differently from one version to the next.
MADE_WITH = (
    f"gaitcli {__version__}, numpy {np.__version__}, OpenCV {cv2.__version__}, "
    f"Pillow {PIL.__version__}, kornia-rs {kornia_rs.__version__}"
)
_FURTHER = "after the first picture of a finished image"
_NO_TEMPLATES = np.zeros((0, 0, 0), np.float32)


class Recipe(NamedTuple):
    """How to make the templates."""

    settings: TemplateSettings
    own_kind: OwnKind | None = None
    stacks: StackChoice = StackChoice()


class Task(NamedTuple):
    """One sequence to build."""

    position: int
    sequence: Sequence
    contents: list[bytes] | None  # None: still on disk.
    known_keys: tuple[str, ...]


def build_all(recipe: Recipe, tasks: list[Task]) -> list[tuple[int, Built | str]]:
    """A sequence that has been built before gives only its key."""
    # Once it has freed so large a block, glibc keeps freed memory instead of giving it back after
    # every sequence and faulting it in again, which took a third of the time.
    np.empty(24 << 20, np.uint8)
    how = ascii((MADE_WITH, replace(recipe.settings, gabor=False), recipe.stacks))
    return [(task.position, _build(task, recipe, how)) for task in tasks]


def _build(task: Task, recipe: Recipe, how: str) -> Built | str:
    sequence, settings = task.sequence, recipe.settings
    frames = sequence.frames()
    contents = sequence.read_from_disk(frames.files) if task.contents is None else task.contents
    digest = xxhash.xxh3_128()
    for content in contents:
        digest.update(content)
    if len(contents) == 1 and sequence.span != (None, None):
        digest.update(repr(sequence.span).encode())
    facts: dict[str, Any] = {"path": sequence.path, "fingerprint": digest.hexdigest()}
    sizes = [(file[0], len(content)) for file, content in zip(frames.files, contents)]
    # Only an empty file can be a broken link, so sound frames cost no system call.
    broken = [name for name, size in sizes if not size and sequence.is_broken_link(name)]
    files = (sizes, frames.strays, broken)
    digest.update(ascii((how, sequence.path, files)).encode())
    facts["build_key"] = digest.hexdigest()
    # Nothing tells whether a user's function still does what it did.
    if facts["build_key"] in task.known_keys and not recipe.own_kind:
        return str(facts["build_key"])
    if broken and len(contents) == 1:
        return Built(facts | {"skipped": BROKEN_LINK}, [], [], _NO_TEMPLATES)
    try:
        if settings.kind == "image":
            return _from_picture(facts, sizes[0][0], contents[0], settings)
        return _from_frames(facts, sequence, frames, contents, broken, recipe)
    except UnusableFrameError as unusable:
        return Built(facts | {"skipped": str(unusable)}, [], [], _NO_TEMPLATES)
    except GaitError as error:
        raise type(error)(f"{sequence.where}: {error.args[0]}", *error.args[1:]) from error


def _from_picture(
    facts: dict[str, Any], name: str, content: bytes, settings: TemplateSettings
) -> Built:
    first, *further = pictures_in(content)
    facts["frames_found"] = 1 + len(further)
    skips = [Skip(facts["path"], _FURTHER, len(further), as_label(name))] if further else []
    grey = as_grey(first())
    # In 8 bits, so that the same picture saved with 16 is a copy.
    facts["signature"] = signature([frame_hash(np.rint(255 * grey).astype(np.uint8))])
    if settings.size:
        grey = resize(grey, settings.size)
    elif max(grey.shape) > limits.TEMPLATE_SIDE:
        raise GaitError(f"past the limit of {limits.TEMPLATE_SIDE} pixels a side; give `size`")
    return Built(facts | {"frames_used": 1}, skips, [1], grey[None])


def _from_frames(
    facts: dict[str, Any],
    sequence: Sequence,
    frames: FrameFiles,
    contents: list[bytes],
    broken: list[str],
    recipe: Recipe,
) -> Built:
    settings = recipe.settings
    names, times, pictures = frames_in(sequence, frames, contents, recipe.stacks)
    kind = kind_of(settings)
    walk = read_walk(pictures, times, settings, kind.soft_edges)

    left_out = defaultdict(list, {NOT_A_FRAME: frames.strays} if frames.strays else {})
    for index, reason in walk.skipped:
        name = str(names[index])
        left_out[BROKEN_LINK if name in broken else reason].append(name)
    skips = [
        Skip(sequence.path, reason, len(files), as_label(", ".join(files)))
        for reason, files in left_out.items()
    ]
    facts["frames_found"] = len(names)
    if walk.frame_count * settings.frame_step < settings.min_frames:
        reason = "too short" if walk.frame_count else "no usable frame" if names else "empty"
        return Built(facts | {"skipped": reason}, skips, [], _NO_TEMPLATES)
    made = templates_of(walk.passes, settings, recipe.own_kind or kind.load())
    facts |= {
        "quality": quality_of(walk, made),
        "signature": signature(walk.frame_hashes),
        "frames_used": walk.frame_count,
        "passes": len(walk.passes),
        "mirrored_passes": walk.mirrored,
        "cycle_frames": made.cycle_frames,
    }
    return Built(facts, skips, made.frame_counts, made.templates)


def quality_of(walk: Walk, made: WalkTemplates) -> float:
    """Frames without the walker, or with one who is just entering, do not count against it."""
    spoiled = sum(reason not in (BLANK, CUT) for _, reason in walk.skipped)
    return quality(made.mean, walk.frame_count, spoiled)


def frames_in(
    sequence: Sequence, files: FrameFiles, contents: list[bytes], stacks: StackChoice
) -> tuple[list[str] | range, Array, Frames]:
    """Each frame's name or number for messages, its time in frames, and the frames themselves."""
    if len(contents) == 1:
        inside = sequence.reader.frames(contents[0], stacks)
        if len(inside) != 1 or sequence.reader.whole_sequence:
            # The span counts the file's frames from 1.
            first, last = sequence.span
            span = slice(max((first or 1) - 1, 0), last)
            numbers = range(1, len(inside) + 1)[span]
            return numbers, np.arange(len(numbers)), inside[span]

    names, times, decoders = [], [], []
    delay = 0  # A file with several pictures makes all later files that much later.
    for (name, _, _), time, content in zip(files.files, frame_times(files.numbers), contents):
        pictures = pictures_in(content)
        for place, decoder in enumerate(pictures):
            names.append(f"{name}[{place + 1}]" if len(pictures) > 1 else name)
            times.append(time + delay + place)
            decoders.append(decoder)
        if len(pictures) > 1:
            delay += len(pictures) - 1
            sequence.check_size(len(decoders), 0)
    return names, np.array(times, np.int64), LazyFrames(decoders)
