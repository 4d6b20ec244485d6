"""Following one sequence through the templates stage, to show what became of each frame."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.errors import GREY, GaitError, UnusableFrameError
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.sequences import Sequence, with_archived_files
from gaitcli.pipeline.building import frames_in, quality_of
from gaitcli.pipeline.reading import ReadOptions
from gaitcli.silhouettes.walk import Walk, read_walk
from gaitcli.templates.energy import WalkTemplates, templates_of
from gaitcli.templates.kinds import kind_of


class Trace(NamedTuple):
    """One sequence at each step."""

    path: str
    settings: TemplateSettings
    names: list[str]  # Of its frames.
    times: Array  # (frames,), in frames used.
    originals: Callable[[list[int]], list[Array | None]]  # The frames at some places, as they came.
    walk: Walk
    made: WalkTemplates | None  # None if too few frames were usable.
    quality: float | None


def trace(sequence: Sequence, settings: TemplateSettings, options: ReadOptions) -> Trace:
    """Builds the templates of `sequence` as the templates stage does, and keeps all the steps."""
    files, kind = sequence.frames(), kind_of(settings)
    [(_, archived)] = with_archived_files([sequence])
    contents = archived or sequence.read_from_disk(files.files)
    try:
        names, times, frames = frames_in(sequence, files, contents, options.stacks)
    except UnusableFrameError as unusable:
        raise GaitError(f"{sequence.where}: {unusable}") from unusable
    try:
        walk = read_walk(frames, times, settings, kind.soft_edges)
    except UnusableFrameError:
        walk = Walk(skipped=[(place, GREY) for place in range(len(frames))])

    def original(place: int) -> Array | None:
        try:
            return np.asarray(frames[place])
        except UnusableFrameError:
            return None

    made = None
    if walk.frame_count * settings.frame_step >= settings.min_frames:
        made = templates_of(walk.passes, settings, options.own_kind or kind.load())
    return Trace(
        sequence.path,
        settings,
        list(map(str, names)),
        times // settings.frame_step,
        lambda places: list(map(original, places)),
        walk,
        made,
        quality_of(walk, made) if made else None,
    )
