"""What the command `silhouettes` calls. It is not part of the public interface."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gaitcli.api import options as groups
from gaitcli.api.stages import started
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.values import one_of

_OPENGAIT_SIZE = (64, 64)
_NOT_FOR_FRAMES = ("gabor", "kind", "cycle_frames", "cycle_overlap")
_NOT_FOR_WHOLE_MASKS = ("size", "mirror", "keep_cut", "keep_blank", "frame_step")


def silhouettes(sources: tuple[str, ...], output: str, **options: Any) -> None:
    """Writes the frames that templates would be made of into the folder `output`."""
    allowed = groups.READING | {"format": one_of(("png", "opengait"))}
    with started(sources, options, allowed) as job:
        from gaitcli.pipeline.exporting import export_silhouettes
        from gaitcli.pipeline.finding import require_names_only, sequences_to_read
        from gaitcli.pipeline.loading import Recipe
        from gaitcli.pipeline.sources import SILHOUETTES, kind_of_source
        from gaitcli.store.frame_folder import check_folder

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
        for path in paths:
            if (kind := kind_of_source(path)) != SILHOUETTES:
                raise GaitError(f"{path} holds no frames, but is a file of {kind} rows")
        check_folder(folder, paths)

        reading = replace(job.reading(), labelled="layout" in job.options, left_out=folder)
        found = sequences_to_read(paths, reading, job.machine)
        require_names_only(found, "silhouettes")
        settings = found.settings
        if settings.kind == "image":
            raise GaitError(f"{found.name} holds finished pictures, not the frames of walks")
        if as_pickles and "size" not in job.options and not settings.aligned:
            settings = replace(settings, size=_OPENGAIT_SIZE)
        recipe = Recipe(settings, stacks=reading.stacks)
        strict = "strict" in job.options
        found = found._replace(settings=settings)
        export_silhouettes(found, recipe, folder, as_pickles, strict, job.machine)
