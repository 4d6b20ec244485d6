"""What the command `silhouettes` calls. It is not part of the public interface."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.parsers import one_of
from gaitcli.stages import options as groups
from gaitcli.stages.api import started

if TYPE_CHECKING:
    from gaitcli.compute.machine import Machine
    from gaitcli.stages.reading import ReadOptions

_OPENGAIT_SIZE = (64, 64)
_NOT_FOR_FRAMES = ("gabor", "kind", "cycle_frames", "cycle_overlap")
_NOT_FOR_WHOLE_MASKS = ("size", "mirror", "keep_cut", "keep_blank", "frame_step")


def silhouettes(sources: tuple[str, ...], output: str, **options: Any) -> None:
    """Writes the frames that templates would be made of into the folder `output`."""
    allowed = groups.READING | {"format": one_of(("png", "opengait"))}
    with started(sources, options, allowed) as job:
        from gaitcli.datasets.layouts import presets
        from gaitcli.stages.export import Pickles, export_silhouettes
        from gaitcli.stages.finding import require_names_only, sequences_to_read
        from gaitcli.stages.load import SILHOUETTES, kind_of_source
        from gaitcli.stages.walks import Recipe
        from gaitcli.store.export_folder import prepare_folder
        from gaitcli.store.outputs import protect_inputs

        paths, folder = list(map(Path, sources)), Path(output)
        as_pickles, aligns = job.options.get("format") == "opengait", "align" not in job.options
        job.refuse(_NOT_FOR_FRAMES, "to silhouettes; give it to the command that reads them")
        if not aligns:
            job.refuse(
                _NOT_FOR_WHOLE_MASKS, "to whole masks; give it to the command that reads them"
            )
            if as_pickles:
                raise UsageError(
                    "OpenGait's pickles hold aligned frames, so `align=False` cannot apply"
                )
        protect_inputs(folder, filter(Path.exists, job.input_files()))
        prepare_folder(folder)
        for path in paths:
            if (kind := kind_of_source(path)) != SILHOUETTES:
                raise GaitError(f"{path} holds no frames, but is a file of {kind} rows")

        reading, pickles = replace(job.reading(), labelled="layout" in job.options), None
        if as_pickles:  # Their size is applied last, so that an export of another size can take it.
            given = dict(reading.given)
            pickles = Pickles(given.pop("size", _OPENGAIT_SIZE), reading.layout)
            reading = replace(reading, given=given)
        if folder.exists():
            _protect_walks(folder, paths, reading, job.machine)
        reading = replace(reading, left_out=folder)
        found = sequences_to_read(paths, reading, job.machine)
        protocol = found.protocol.name if found.protocol else None
        if not reading.labelled and any(
            p.ranges for p in presets().values() if p.protocol == protocol
        ):
            # A set's folders are cut into their listed ranges only where labels are required.
            found = sequences_to_read(paths, replace(reading, labelled=True), job.machine)
        require_names_only(found, "silhouettes")
        if found.settings.kind == "image":
            raise GaitError(f"{found.name} holds finished pictures, not the frames of walks")
        protect_inputs(folder, found.protocol.files if found.protocol else ())
        # An earlier output inside a source is not among that source's skipped files.
        earlier = tuple(f"{Path(os.path.relpath(folder, path)).as_posix()}/" for path in paths)
        unmatched = [skip for skip in found.unmatched if not f"{skip.path}/".startswith(earlier)]
        recipe, strict = Recipe(found.settings, stacks=reading.stacks), "strict" in job.options
        found = found._replace(unmatched=unmatched)
        export_silhouettes(found, recipe, folder, pickles, strict, job.machine)


def _protect_walks(
    folder: Path, sources: list[Path], reading: "ReadOptions", machine: "Machine"
) -> None:
    """Refuses to replace `folder` if a source has a walk in it, whether selected or not.

    An earlier output may lie inside a source, as long as no layout or manifest labels its frames.
    """
    from gaitcli.datasets.files import archive_stem
    from gaitcli.stages.finding import find
    from gaitcli.store.outputs import protect_inputs

    inside = os.path.join(os.path.abspath(folder), "")
    for source in sources:
        if source.is_dir() or not archive_stem(source.name):
            sequences = find(source, reading, machine).sequences
            walks = [s for s in sequences if s.labels or not s.folder.on_disk.startswith(inside)]
            protect_inputs(folder, (), walks)
