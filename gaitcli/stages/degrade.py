"""`evaluate --degrade`: the probes are read again, spoiled, and put after the whole sequences.

A spoiled copy keeps its original's labels, fingerprint and signature. It therefore counts as the
same walk, for the leak guard and wherever a probe must not meet itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.console import Console
from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.settings import shown
from gaitcli.stages.load import open_stored
from gaitcli.stages.reading import RAW, ReadOptions, TemplateSpec, as_source, kind_of_source
from gaitcli.store.data import Data

_CHANGED_FACTS = ("rows", "frames_used", "passes", "cycle_frames")


class _Silent(Console):
    def warn(self, text: str) -> None:
        """Prints nothing."""


@contextmanager
def _silenced(machine: Machine) -> Iterator[None]:
    """All that there is to say about the sources was said when they were first read."""
    console, machine.console = machine.console, _Silent(quiet=True)
    try:
        yield
    finally:
        machine.console = console


def with_degraded_probes(
    sources: list[Any],
    reading: ReadOptions,
    required: TemplateSpec | None,
    data: Data,
    probes: Array,
    degradation: dict[str, Any],
    machine: Machine,
) -> Data:
    """The sequences of `data`, followed by a spoiled copy of each of `probes` (n,), in order.

    `data` is what `open_sources` gave for `sources`, `reading` and `required`. `probes` index its
    sequences that have templates, and every copy has at least one too. `degradation` has one value
    for some fields of `Degradation`.
    """
    if not len(probes):
        return data
    originals = data.catalog.take(probes)
    spoiled = _read_spoiled(sources, reading, required, originals, degradation, machine)
    if spoiled.unfiltered.shape != data.unfiltered.shape:
        raise GaitError(
            f"{data.settings.kind} gave {shown(spoiled.unfiltered.shape)} for the probes that "
            f"`degrade` spoiled, but {shown(data.unfiltered.shape)} for whole walks; a kind must "
            "give one shape"
        )
    changed = {name: spoiled.catalog.facts[name] for name in _CHANGED_FACTS}
    rows = Rows.joined([data.unfiltered, spoiled.unfiltered])
    joined = replace(
        data,
        catalog=Catalog.joined([data.catalog, replace(originals, facts=originals.facts | changed)]),
        rows=rows,
        unfiltered=rows,
        frame_counts=np.concatenate([data.frame_counts, spoiled.frame_counts]),
    )
    return joined.with_gabor() if data.settings.gabor else joined


def _read_spoiled(
    sources: list[Any],
    reading: ReadOptions,
    like: TemplateSpec | None,
    probes: Catalog,
    degradation: dict[str, Any],
    machine: Machine,
) -> Data:
    """The templates of `probes` after `degradation`, before any Gabor filter."""
    # These import OpenCV, which is slow.
    from gaitcli.masks.degradation import Degradation
    from gaitcli.stages.templates import build_sequences, take_inventory
    from gaitcli.stages.walks import Recipe

    kinds = [(each, kind_of_source(each, reading.values)) for each in map(as_source, sources)]
    raw = [source for source, kind in kinds if kind == RAW and isinstance(source, Path)]
    with _silenced(machine):
        stored = [
            open_stored(source, kind, reading, machine.console)
            for source, kind in kinds
            if kind != RAW
        ]
        if not raw:
            raise _needs_frames(stored[0])
        if stored:
            like = like or TemplateSpec.of(stored[0])
        # The probes are chosen below, so the selection has done its work.
        unselected = replace(reading, select=None, check_protocol=None)
        inventory = take_inventory(raw, unselected, machine, like)
    if inventory.settings.kind == "image" and degradation.keys() & {"frames", "step"}:
        raise UsageError(
            f"{inventory.name} holds finished pictures, which have no frames to leave out; "
            "`degrade` takes only height and hide for them"
        )

    paths = set(probes.paths.tolist())
    wanted = np.flatnonzero([path in paths for path in inventory.catalog.paths.tolist()])
    inventory = replace(
        inventory,
        sequences=[inventory.sequences[index] for index in wanted],
        catalog=inventory.catalog.take(wanted),
    )
    recipe = Recipe(
        inventory.settings,
        reading.user_kind,
        reading.stacks,
        machine.memory,
        Degradation(**degradation),
    )
    built = build_sequences(inventory, recipe, machine)

    # Two sources may each have a sequence at the same path.
    index_of = {identity: index for index, identity in enumerate(_identities(built.catalog))}
    for identity in _identities(probes):
        if identity not in index_of:
            if holders := [each for each in stored if identity in _identities(each.catalog)]:
                raise _needs_frames(holders[0])
            raise GaitError(f"{inventory.name}: {identity[0]} changed while it was in use")
    return built.take(np.array([index_of[identity] for identity in _identities(probes)]))


def _identities(catalog: Catalog) -> list[tuple[str, str]]:
    return list(zip(catalog.paths.tolist(), catalog.fingerprints.tolist()))


def _needs_frames(stored: Data) -> UsageError:
    return UsageError(
        f"`degrade` does not apply to {stored.name}, which already holds {stored.kind}; give the "
        "probes as silhouettes or videos"
    )
