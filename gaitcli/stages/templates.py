"""From raw data to templates: list the sequences, select some, and send each through a worker.

`framing.py` decides the settings, and `walks.py` is what a worker does with one sequence.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog, Skip
from gaitcli.core.errors import GaitError, UsageError, plural
from gaitcli.core.labels import as_label
from gaitcli.core.selectors import Selector
from gaitcli.core.settings import FunctionSettings, TemplateSettings, shown
from gaitcli.core.shards import Shard
from gaitcli.datasets.sequences import (
    SourceSequence,
    labels_of,
    read_archived_files,
)
from gaitcli.evaluation.protocol import Protocol, named_protocol
from gaitcli.stages.framing import framed_sequences, settings_of_sources
from gaitcli.stages.reading import ReadOptions, TemplateSpec, scan, selected, split_selector
from gaitcli.stages.skips import report_mixed_masks, report_skips, with_one_spelling
from gaitcli.stages.update import EarlierWork
from gaitcli.stages.walks import MADE_WITH, Files, Recipe, Task, build_all
from gaitcli.store.data import Data, source_names
from gaitcli.store.spool import Spool

# Work is measured in frames. A task is long enough that sending it to a worker costs little.
_FRAMES_PER_TASK = 150
_FRAMES_PER_PICTURE = 6  # What a finished image costs to read.
_FRAMES_PER_STACK = 3  # What a file that holds an array of frames costs.
_FRAMES_WORTH_WORKERS = 3000  # Less work gets only the few workers that have already started.


@dataclass(frozen=True)
class Inventory:
    """The sequences that are to be read, and all that is known before they are."""

    name: str  # Of the sources, for messages.
    sequences: list[SourceSequence]
    catalog: Catalog  # Their paths and labels.
    settings: TemplateSettings
    protocol: Protocol | None  # The one that the layout brings.
    unmatched: list[Skip]  # The files that are in no sequence.
    shards: tuple[Shard, ...]
    all_paths: set[str]  # Of all sequences in the sources, selected or not.
    by_measure: Selector | None  # The terms that can be applied only once the frames are read.
    unselected: frozenset[str]  # See `Data.unselected`.

    def require_no_measures(self, user: str) -> None:
        """Refuses a selector on what is measured, for a `user` that builds no templates."""
        if self.by_measure:
            raise UsageError(f"{user} cannot select by {self.by_measure}, which templates measure")


def build_templates(
    paths: list[Path],
    options: ReadOptions,
    machine: Machine,
    like: TemplateSpec | None,
    spool: Spool | None,
) -> Data:
    """The templates of the raw data at `paths`, made to fit `like` and kept in `spool`."""
    inventory = take_inventory(paths, options, machine, like)
    earlier = EarlierWork(options.updates)
    recipe = Recipe(inventory.settings, options.user_kind, options.stacks, machine.memory)
    data = build_sequences(inventory, recipe, machine, earlier, spool)
    data = replace(data, origins=source_names(paths))

    console = machine.console
    earlier.compare_with_last_output(data, inventory.all_paths, console)
    report_skips(data, options.strict, console, needs_rows=options.needs_rows)
    if inventory.by_measure:
        indices, _ = selected(data.catalog, ReadOptions(select=inventory.by_measure), [], console)
        data = data.take(indices)
    return data


def take_inventory(
    paths: list[Path], options: ReadOptions, machine: Machine, like: TemplateSpec | None = None
) -> Inventory:
    """Lists the sources, decides their settings, and selects sequences by their labels."""
    name, console = ", ".join(map(str, paths)), machine.console
    kind = like.settings.kind if like else None
    contents = [scan(path, options, machine, kind) for path in paths]
    protocol = next((named_protocol(each.protocol) for each in contents if each.protocol), None)
    if options.check_protocol:
        options.check_protocol(protocol)

    source_settings = settings_of_sources(paths, contents, options, like)
    settings = next((each for each in source_settings if each.segmenter), source_settings[0])
    sequences = []
    for path, source, its_settings in zip(paths, contents, source_settings):
        framed = framed_sequences(source, its_settings, settings)
        if len(paths) > 1 and not options.labelled:
            framed = [_named_after_source(sequence, path) for sequence in framed]
        sequences += framed

    listed = with_one_spelling(labels_of(sequences), name, console)
    by_label, by_measure = split_selector(options.select, listed)
    indices, shards = selected(listed, replace(options, select=by_label), paths, console)
    wanted = [sequences[index] for index in indices]
    has_arrays = any(each.reader.whole_sequence and not each.reader.is_video for each in wanted)
    for option, value in options.stacks._asdict().items():
        if value and not has_arrays:
            raise UsageError(f"`{option}` does not apply to {name}, which holds no arrays")
    report_mixed_masks({each.segmenter for each in source_settings}, console)
    return Inventory(
        name=name,
        sequences=wanted,
        catalog=listed.take(indices),
        settings=settings,
        protocol=protocol,
        unmatched=[skip for source in contents for skip in source.unmatched],
        shards=shards,
        all_paths=set(listed.paths.tolist()),
        by_measure=by_measure,
        unselected=_first_fingerprint(sequences, indices),
    )


def _named_after_source(sequence: SourceSequence, source: Path) -> SourceSequence:
    """Without labels, only its source tells one folder `090` from another."""
    above = source.parent if sequence.path.split("/")[0] == source.name else source
    return replace(sequence, path=as_label((above / sequence.path).as_posix()))


def _first_fingerprint(sequences: list[SourceSequence], selection: Array) -> frozenset[str]:
    """Of the source's first sequence, unless that is selected and so will be hashed anyway.

    Any two selections from one source then share a fingerprint, by which a model knows its data.
    """
    for index, sequence in enumerate(sequences):
        if not (sequence.single or sequence.folder.frame_count):
            continue
        if index in selection:
            break
        if sequence.original:
            return frozenset([sequence.original.fingerprint])
        [(_, archived)] = read_archived_files([sequence])
        return frozenset([Files(sequence, archived).fingerprint()])
    return frozenset()


def build_sequences(
    inventory: Inventory,
    recipe: Recipe,
    machine: Machine,
    earlier: EarlierWork | None = None,
    spool: Spool | None = None,
) -> Data:
    """Has the workers build what `earlier` lacks, and appends each result to the spool."""
    earlier, spool = earlier or EarlierWork(), spool or Spool()
    sequences, catalog = inventory.sequences, inventory.catalog
    is_small = sum(map(_cost, sequences)) < _FRAMES_WORTH_WORKERS
    batches = machine.map_in_workers(
        partial(build_all, recipe), _tasks(sequences, earlier), is_small
    )
    results = (result for batch in batches for result in batch)

    offsets = np.zeros(len(sequences), np.int64)  # Where each one's templates lie in the spool.
    frame_counts: list[list[int]] = [[] for _ in sequences]
    skips, reused = list(inventory.unmatched), 0
    shape, shaped_by = TemplateSpec.planned(inventory.name, recipe.settings).shape, ""
    for index, result in machine.console.progress(results, len(sequences), "sequences", True):
        if isinstance(result, str):  # The build key of a sequence that has not changed.
            result = earlier.take(result)
            reused += 1
        if len(result.templates):
            if shape and result.templates.shape[1:] != shape:
                remedy = "a kind must give one shape" if recipe.user_kind else "give `size`"
                raise GaitError(
                    f"{sequences[index].where} is {shown(result.templates.shape[1:])}, "
                    f"but {shaped_by} is {shown(shape)}; {remedy}"
                )
            shape, shaped_by = result.templates.shape[1:], sequences[index].path
        offsets[index] = spool.append(result)
        for fact, value in (result.facts | {"rows": len(result.templates)}).items():
            catalog.facts[fact][index] = value
        frame_counts[index] = result.frame_counts
        skips += result.skips
    machine.release_workers()
    earlier.close()
    if earlier.keys:
        machine.console.note(f"reused {reused:,} of {plural(len(sequences), 'sequence')}")

    settings = replace(recipe.settings, gabor=False)  # Gabor filters are applied on reading.
    height, width = shape[-2:] or (0, 0)
    if shape and isinstance(settings, FunctionSettings):
        settings = replace(settings, channels=shape[0] if len(shape) == 3 else 1)
        height *= settings.channels  # They lie one below the other.
    owners = catalog.row_owners
    row_in_sequence = np.arange(len(owners)) - np.searchsorted(owners, owners)
    template_bytes = height * width * np.dtype(np.float32).itemsize
    rows = spool.rows((height, width), offsets[owners] + row_in_sequence * template_bytes)
    return Data(
        name=inventory.name,
        catalog=catalog,
        rows=rows,
        unfiltered=rows,
        frame_counts=np.array([count for counts in frame_counts for count in counts], np.int32),
        settings=settings,
        protocol=inventory.protocol,
        skips=sorted(skips),
        shards=inventory.shards,
        made_with=MADE_WITH,
        unselected=inventory.unselected,
    )


def _cost(sequence: SourceSequence) -> int:
    if sequence.reader.is_video:
        return _FRAMES_WORTH_WORKERS // 4
    if sequence.reader.whole_sequence:
        return _FRAMES_PER_STACK
    return _FRAMES_PER_PICTURE if sequence.single else sequence.folder.frame_count


def _tasks(sequences: list[SourceSequence], earlier: EarlierWork) -> Iterator[list[Task]]:
    """Batches of sequences, in the order in which their files are quickest to read."""
    batch, cost = [], 0
    for index, archived in read_archived_files(sequences):
        sequence = sequences[index]
        batch.append(Task(index, sequence, archived, earlier.keys.get(sequence.path, ())))
        cost += _cost(sequence)
        if cost >= _FRAMES_PER_TASK:
            yield batch
            batch, cost = [], 0
    if batch:
        yield batch
