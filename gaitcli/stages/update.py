"""`templates --update`: reusing earlier work, and reporting what changed since the last output.

A sequence is reused if its build key is the same. That is a hash of its files and of all settings
that decide its templates.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from gaitcli.compute.console import Console
from gaitcli.compute.machine import Machine
from gaitcli.core.catalog import Catalog, Skip
from gaitcli.core.errors import GaitError, plural, some
from gaitcli.store.data import Data, read_data
from gaitcli.store.outputs import companions
from gaitcli.store.spool import RESUME, BuiltSequence, Spool

_READ_FAILURES = ("unreadable", "broken link")  # How the reasons of such skips begin.


class EarlierWork:
    """The sequences already built for `output`, in that file and in interrupted runs' spools.

    Without `output` there are none, as in a run without `--update`.
    """

    def __init__(self, output: Path | None = None) -> None:
        self.keys: dict[str, tuple[str, ...]] = {}  # The build keys for each sequence's path.
        self._readers: dict[str, Callable[[], BuiltSequence | None]] = {}  # By build key.
        self._spools: list[Spool] = []
        self._last_catalog: Catalog | None = None
        self._last_skips: set[Skip] = set()
        self._is_update = output is not None
        if output is None:
            return
        if output.exists():
            self._add_output(read_data(output))
        for path in companions(output, RESUME):
            with suppress(FileNotFoundError):  # Its run has just finished.
                self._add_spool(Spool(path.open("rb"), output))

    def _add_output(self, data: Data) -> None:
        catalog, machine = data.catalog, Machine()
        self._last_catalog, self._last_skips = catalog, set(data.skips)
        skipped_frames: dict[str, list[Skip]] = defaultdict(list)
        for skip in data.skips:
            if skip.files:
                skipped_frames[skip.path].append(skip)

        def read(index: int) -> BuiltSequence:
            rows = catalog.rows_of(np.array([index]))
            facts = {name: column.item(index) for name, column in catalog.facts.items()}
            frame_counts = data.frame_counts[rows].tolist()
            templates = data.unfiltered.take(rows).load(machine)
            return BuiltSequence(facts, skipped_frames[facts["path"]], frame_counts, templates)

        for index, (path, key) in enumerate(zip(catalog.paths, catalog.facts["build_key"])):
            self._add(path, key, partial(read, index))

    def _add_spool(self, spool: Spool) -> None:
        self._spools.append(spool)
        for offset, built in spool.records():
            self._add(built.facts["path"], built.facts["build_key"], partial(spool.record, offset))

    def _add(self, path: str, key: str, reader: Callable[[], BuiltSequence | None]) -> None:
        self.keys[path] = (*self.keys.get(path, ()), key)
        self._readers[key] = reader

    def take(self, key: str) -> BuiltSequence:
        """The templates and facts of the sequence with this build key."""
        built = self._readers[key]()
        assert built is not None, "a spool only grows"
        return built

    def close(self) -> None:
        """Closes the last output and the spools. Windows cannot replace or delete an open file."""
        self._readers.clear()
        for spool in self._spools:
            spool.file.close()

    def compare_with_last_output(self, data: Data, present: set[str], console: Console) -> None:
        """Compares the new `data` with the last output. `present` has every path in the source.

        A recording that was deleted is reported. One that is still there but can no longer be read
        is an error, so that the last output keeps its templates.
        """
        if self._last_catalog is not None:
            failures = [skip for skip in data.skips if skip.reason.startswith(_READ_FAILURES)]
            _require_still_readable(self._last_catalog, data, present, failures)
            if vanished := [path for path in self._last_catalog.paths if path not in present]:
                count = plural(len(vanished), "sequence")
                console.warn(f"{count} vanished from {data.name}: {some(vanished, 5)}")
            if damaged := [skip.path for skip in failures if skip not in self._last_skips]:
                console.warn(f"{data.name}: new files that cannot be read in {some(damaged, 5)}")
        if self._is_update and (unused := _unused_folders(data, present)):
            console.warn(f"{data.name}: no walk was read from {some(unused, 5)}")


def _require_still_readable(
    last: Catalog, data: Data, present: set[str], failures: list[Skip]
) -> None:
    """Refuses `data` if a sequence that had templates in `last` has become unreadable."""
    catalog = data.catalog
    indices = {path: index for index, path in enumerate(catalog.paths.tolist())}
    lost = []
    for path, fingerprint, row_count in zip(last.paths, last.fingerprints, last.row_counts):
        reason = ""
        if path not in present:
            reason = next((skip.reason for skip in failures if _lies_in(path, skip.path)), "")
        elif path in indices and catalog.fingerprints[indices[path]] != fingerprint:
            reason = catalog.facts["skipped"][indices[path]]
        if row_count and reason:
            lost.append(f"{path} ({reason})")
    if lost:
        raise GaitError(
            f"{data.name}: {plural(len(lost), 'sequence')} gave templates before and cannot "
            f"be read now: {some(lost, 5)}. The output is unchanged. Restore the files, or "
            "delete the folder or link to remove a recording on purpose"
        )


def _lies_in(sequence_path: str, skip_path: str) -> bool:
    """A skip's path may start with folders that wrap the data set, which a sequence's lacks."""
    folders = skip_path.split("/")
    tails = ("/".join(folders[start:]) for start in range(len(folders)))
    return any(f"{sequence_path}/".startswith(f"{tail}/") for tail in tails)


def _unused_folders(data: Data, present: set[str]) -> list[str]:
    """The skips outside every subject's folder, which may be the walks of a new person."""
    paths, subjects = data.catalog.paths.tolist(), data.catalog.labels["subject"]
    # By name, since a skip's path may start with wrapping folders, which a sequence's lacks.
    subject_folders = {
        next((name for name in path.split("/") if subject in name), subject)
        for path, subject in zip(paths, subjects)
    }
    subject_folders |= {path.partition("/")[0] for path in present.difference(paths)}
    return [
        f"{skip.path} ({skip.reason})"
        for skip in data.skips
        if not skip.files and subject_folders.isdisjoint(skip.path.split("/"))
    ]
