"""The stage `silhouettes`: checks what is to be exported and where to, and reads an export back.

`export.py` does the writing.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UsageError, plural
from gaitcli.datasets.exports import export_in
from gaitcli.datasets.files import archive_stem
from gaitcli.datasets.layouts import presets
from gaitcli.datasets.sequences import SourceSequence
from gaitcli.stages.export import Pickles, export_silhouettes
from gaitcli.stages.options import SilhouettesOptions
from gaitcli.stages.reading import RAW, ReadOptions, as_source, input_files, kind_of_source, scan
from gaitcli.stages.templates import Inventory, take_inventory
from gaitcli.stages.walks import Recipe
from gaitcli.store.export_folder import prepare_folder
from gaitcli.store.outputs import protect_inputs

_OPENGAIT_SIZE = (64, 64)
_NOT_FOR_FRAMES = ("gabor", "kind", "param", "cycle_frames", "cycle_overlap")
_NOT_FOR_WHOLE_MASKS = ("size", "mirror", "keep_cut", "keep_blank", "frame_step")


@dataclass(frozen=True)
class WalkFrames:
    """The silhouettes of one sequence.

    Attributes
    ----------
    name : str
        Its path in the export.
    labels : dict
        Its subject and other labels, if it has any.
    frames : array (frames, height, width) of uint8
        The walker is 255 and the ground 0, with shades between them on the outline.
    times : array (frames,) of int
        When each was taken, in frames. A gap shows where frames were dropped or a pass ended.
    """

    name: str
    labels: dict[str, str]
    frames: Array
    times: Array


class Silhouettes(Sequence[WalkFrames]):
    """The walks that gave frames, each a `WalkFrames`. They are read one at a time, when asked for.

    Attributes
    ----------
    folder : path
        Where they lie. Without `output`, it is a scratch folder that goes with this object.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._walks: list[tuple[SourceSequence, Array]] | None = None

    def _listed(self) -> list[tuple[SourceSequence, Array]]:
        """Each walk with its times. The command never asks, and so never lists its own output."""
        if self._walks is None:
            export = export_in(self.folder)
            if export is None:
                raise GaitError(f"{self.folder} no longer holds the silhouettes")
            sequences = scan(self.folder, ReadOptions(labelled=False), Machine()).sequences
            walks = [(each, np.array(export.times(each.path), int)) for each in sequences]
            self._walks = [(sequence, times) for sequence, times in walks if len(times)]
        return self._walks

    def __len__(self) -> int:
        return len(self._listed())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        sequence, times = self._listed()[index]
        contents = sequence.read_from_disk(sequence.frames().files)
        frames = [frame for content in contents for frame in sequence.reader.frames(content)]
        if len({frame.shape for frame in frames}) > 1:
            raise GaitError(f"{sequence.path}: its whole masks differ in size, so are no one array")
        return WalkFrames(sequence.path, dict(sequence.labels), np.array(frames), times)

    def __repr__(self) -> str:
        return f"<gaitcli silhouettes: {plural(len(self), 'walk')} in {self.folder}>"


def silhouettes(sources: list[Any], options: SilhouettesOptions, machine: Machine) -> Silhouettes:
    """Writes the frames that templates would be made of into `output`, or a scratch folder."""
    if options.output:
        _export(sources, options.output, options, machine)
        return Silhouettes(options.output)
    scratch = tempfile.mkdtemp(prefix="gaitcli-")
    result = Silhouettes(Path(scratch, "silhouettes"))
    weakref.finalize(result, shutil.rmtree, scratch, ignore_errors=True)
    _export(sources, result.folder, options, machine)
    return result


def _export(
    sources: list[Any], folder: Path, options: SilhouettesOptions, machine: Machine
) -> None:
    _check_options(options)
    protect_inputs(folder, filter(Path.exists, input_files(sources, options)))
    prepare_folder(folder)
    paths = list(map(_raw_data, sources))

    pickles = None
    if options.format == "opengait":
        # Their size is applied last, so that an export of another size can be given it too.
        pickles = Pickles(options.size or _OPENGAIT_SIZE, options.layout)
        options = replace(options, size=None)
    reading = ReadOptions.of(options, labelled=options.layout is not None)
    if folder.exists():
        _protect_walks(folder, paths, reading, machine)
    inventory = _inventory(paths, replace(reading, left_out=folder), machine)
    protect_inputs(folder, inventory.protocol.files if inventory.protocol else ())

    # An earlier output inside a source is not among that source's skipped files.
    earlier = tuple(f"{Path(os.path.relpath(folder, path)).as_posix()}/" for path in paths)
    unmatched = [skip for skip in inventory.unmatched if not f"{skip.path}/".startswith(earlier)]
    inventory = replace(inventory, unmatched=unmatched)
    recipe = Recipe(inventory.settings, stacks=reading.stacks)
    export_silhouettes(inventory, recipe, folder, pickles, options.strict, machine)


def _check_options(options: SilhouettesOptions) -> None:
    advice = "give it to the command that reads them"
    options.refuse(_NOT_FOR_FRAMES, f"to silhouettes; {advice}")
    if options.align is False:
        options.refuse(_NOT_FOR_WHOLE_MASKS, f"to whole masks; {advice}")
        if options.format == "opengait":
            raise UsageError(
                "OpenGait's pickles hold aligned frames, so `align=False` cannot apply"
            )


def _raw_data(source: Any) -> Path:
    source = as_source(source)
    kind = kind_of_source(source)
    if kind != RAW or not isinstance(source, Path):
        raise GaitError(f"{source} holds no frames, but is a file of {kind} rows")
    return source


def _inventory(paths: list[Path], options: ReadOptions, machine: Machine) -> Inventory:
    inventory = take_inventory(paths, options, machine)
    protocol = inventory.protocol.name if inventory.protocol else None
    has_ranges = any(preset.ranges for preset in presets().values() if preset.protocol == protocol)
    if has_ranges and not options.labelled:
        # A set's folders are cut into their listed ranges only where labels are required.
        inventory = take_inventory(paths, replace(options, labelled=True), machine)
    inventory.require_no_measures("silhouettes")
    if inventory.settings.kind == "image":
        raise GaitError(f"{inventory.name} holds finished pictures, not the frames of walks")
    return inventory


def _protect_walks(folder: Path, paths: list[Path], options: ReadOptions, machine: Machine) -> None:
    """Refuses to replace `folder` if a source has a walk in it, whether selected or not.

    An earlier output may lie inside a source, as long as no layout or manifest labels its frames.
    """
    inside = os.path.join(os.path.abspath(folder), "")
    for path in paths:
        if path.is_dir() or not archive_stem(path.name):
            sequences = scan(path, options, machine).sequences
            walks = [s for s in sequences if s.labels or not s.folder.on_disk.startswith(inside)]
            protect_inputs(folder, (), walks)
