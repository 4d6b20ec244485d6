"""From one sequence's files to its templates. This is what a worker runs."""

from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import kornia_rs
import numpy as np
import PIL
import xxhash

from gaitcli import __version__
from gaitcli.core import limits
from gaitcli.core.catalog import Skip
from gaitcli.core.copies import signature
from gaitcli.core.errors import CUT, NOT_CROSSING, GaitError, UnusableFrameError
from gaitcli.core.labels import as_label
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.images import as_grey, pictures_in
from gaitcli.datasets.names import BROKEN_LINK
from gaitcli.datasets.sequences import Sequence
from gaitcli.pipeline.loading import (
    Files,
    Recipe,
    is_too_short,
    recording_of,
    require_room,
    signature_of,
    skips_of,
    walk_of,
    why_unusable,
)
from gaitcli.silhouettes.align import resize
from gaitcli.silhouettes.hashes import patch_hashes
from gaitcli.silhouettes.masks import BLANK
from gaitcli.silhouettes.quality import quality
from gaitcli.silhouettes.walk import Walk
from gaitcli.store.spool import Built
from gaitcli.templates.energy import WalkTemplates, templates_of
from gaitcli.templates.kinds import kind_of

# Libraries decode and interpolate a little differently from one version to the next.
MADE_WITH = (
    f"gaitcli {__version__}, numpy {np.__version__}, OpenCV {cv2.__version__}, "
    f"Pillow {PIL.__version__}, kornia-rs {kornia_rs.__version__}"
)
_FURTHER = "after the first picture of a finished image"
_NO_TEMPLATES = np.zeros((0, 0, 0), np.float32)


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
    files, original = Files(sequence, task.contents), sequence.original
    listed, fingerprint = files.listed, files.fingerprint()
    facts: dict[str, Any] = {"path": sequence.path}
    facts["fingerprint"] = original.fingerprint if original else fingerprint
    names, broken = [file[0] for file in listed.files], files.broken_links()
    about = (names, list(map(len, files.contents)), listed.strays, broken)
    handling = (sequence.finished, sequence.times, original, sequence.framing)
    key = ascii((fingerprint, how, sequence.path, handling, about))
    facts["build_key"] = xxhash.xxh3_128_hexdigest(key.encode())
    # Nothing tells whether a user's function still does what it did.
    if facts["build_key"] in task.known_keys and not recipe.own_kind:
        return str(facts["build_key"])
    if original and original.skipped:
        return Built(facts | {"skipped": original.skipped}, [], [], _NO_TEMPLATES)
    if broken and len(names) == 1:
        return Built(facts | {"skipped": BROKEN_LINK}, [], [], _NO_TEMPLATES)
    try:
        if settings.kind == "image":
            return _from_picture(facts, names[0], files.contents[0], settings)
        return _from_frames(facts, files, recipe)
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
    shape, exact = patch_hashes(np.rint(255 * grey).astype(np.uint8))
    facts["signature"] = signature([shape], [exact])
    if settings.size:
        grey = resize(grey, settings.size)
    elif max(grey.shape) > limits.TEMPLATE_SIDE:
        raise GaitError(f"past the limit of {limits.TEMPLATE_SIDE} pixels a side; give `size`")
    return Built(facts | {"frames_used": 1}, skips, [1], grey[None])


def _from_frames(facts: dict[str, Any], files: Files, recipe: Recipe) -> Built:
    settings, kind = recipe.settings, kind_of(recipe.settings)
    recording = recording_of(files, recipe)
    require_room(recording, recipe)
    walk = walk_of(files.sequence, recording, settings)
    skips = skips_of(files, recording, walk.skipped)
    facts["frames_found"] = recording.found
    if is_too_short(walk.frame_count, settings):
        reason = why_unusable(files, recording, skips, walk.frame_count)
        return Built(facts | {"skipped": reason}, skips, [], _NO_TEMPLATES)
    made = templates_of(walk.passes, settings, recipe.own_kind or kind.load())
    facts |= {
        "quality": quality_of(walk, made),
        "signature": signature_of(files.sequence, recording, walk),
        "frames_used": walk.frame_count,
        "passes": len(walk.passes),
        "mirrored_passes": walk.mirrored,
        "cycle_frames": made.cycle_frames,
    }
    return Built(facts, skips, made.frame_counts, made.templates)


def quality_of(walk: Walk, made: WalkTemplates) -> float:
    """Frames without the walker, or with one who enters or stands, do not count against it."""
    spoiled = sum(reason not in (BLANK, CUT, NOT_CROSSING) for _, reason in walk.skipped)
    return quality(made.mean, walk.frame_count, spoiled)
