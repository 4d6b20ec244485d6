"""What an update can take over from the last output and from interrupted runs."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gaitcli.compute.console import Console
from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError, plural, some
from gaitcli.store.data import Data
from gaitcli.store.outputs import companions
from gaitcli.store.spool import RESUME, Built, Spool

_BARRIERS = ("unreadable", "broken link")  # How the reasons begin for what is there but unread.
_NO_ROWS = Rows.of(np.zeros((0, 0), np.float32))


class EarlierWork:
    """The sequences that are already built for an output, by their build keys."""

    def __init__(self, output: Path | None = None) -> None:
        self.keys: dict[str, tuple[str, ...]] = {}  # By sequence path.
        self._last: Data | None = None
        self._sources: dict[str, Callable[[], Built | None]] = {}
        self._spools: list[Spool] = []
        self._is_update = output is not None
        if output is None:
            return
        if output.exists():
            from gaitcli.store.data import read_data

            self._add_output(read_data(output))
        for path, _ in companions(output, RESUME):
            with suppress(FileNotFoundError):  # Its run has just finished.
                self._spools.append(spool := Spool(path.open("rb"), output))
                for position, built in spool.records():
                    self._add(
                        built.facts["path"],
                        built.facts["build_key"],
                        partial(spool.record, position),
                    )

    def _add(self, path: str, key: str, source: Callable[[], Built | None]) -> None:
        self.keys[path] = (*self.keys.get(path, ()), key)
        self._sources[key] = source

    def _add_output(self, data: Data) -> None:
        catalog, machine = data.catalog, Machine()
        skips: dict[str, list[Skip]] = defaultdict(list)
        for skip in data.skips:
            skips[skip.path].append(skip)

        def built(place: int) -> Built:
            rows = catalog.rows_of(np.array([place]))
            facts = {
                name: column[place : place + 1].tolist()[0]
                for name, column in catalog.facts.items()
            }
            own = [skip for skip in skips[facts["path"]] if skip.files]
            templates = data.unfiltered.take(rows).load(machine)
            return Built(facts, own, data.frame_counts[rows].tolist(), templates)

        self._last = replace(data, rows=_NO_ROWS, unfiltered=_NO_ROWS)  # Lets the file close.
        for place, (path, key) in enumerate(zip(catalog.paths, catalog.facts["build_key"])):
            self._add(path, key, partial(built, place))

    def take(self, key: str) -> Built:
        """What the sequence with this build key gave."""
        built = self._sources[key]()
        assert built is not None, "a spool only grows"
        return built

    def account_for_losses(self, data: Data, present: set[str], console: Console) -> None:
        """Compares the new `data` with the last output. `present` has every path in the source.

        A recording that was deleted is reported. One that is still there but can no longer be read
        is an error, so that the last output keeps its templates.
        """
        if self._last is not None:
            self._compare(self._last, data, present, console)
        if self._is_update and (unused := _unused_folders(data, present)):
            console.warn(f"{data.name}: no walk was read from {some(unused, 5)}")

    @staticmethod
    def _compare(earlier: Data, data: Data, present: set[str], console: Console) -> None:
        last, now = earlier.catalog, data.catalog
        place_of = {path: place for place, path in enumerate(now.paths.tolist())}
        barriers = [skip for skip in data.skips if skip.reason.startswith(_BARRIERS)]
        vanished, ruined = [], []
        for path, fingerprint, rows in zip(last.paths, last.fingerprints, last.row_counts):
            place = place_of.get(path)
            if path not in present:
                causes = [skip.reason for skip in barriers if _lies_behind(path, skip.path)]
                vanished.append(path)
            elif place is not None and now.fingerprints[place] != fingerprint:
                causes = [now.facts["skipped"][place]]
            else:
                continue
            if rows and any(causes):
                ruined.append(f"{path} ({causes[0]})")
        if ruined:
            raise GaitError(
                f"{data.name}: {plural(len(ruined), 'sequence')} gave templates before and cannot "
                f"be read now: {some(ruined, 5)}. The output is unchanged. Restore the files, or "
                "delete the folder or link to remove a recording on purpose"
            )
        if vanished:
            count = plural(len(vanished), "sequence")
            console.warn(f"{count} vanished from {data.name}: {some(vanished, 5)}")
        known = set(earlier.skips)
        if damaged := [skip.path for skip in barriers if skip not in known]:
            console.warn(f"{data.name}: new files that cannot be read in {some(damaged, 5)}")

    def close(self) -> None:
        """Windows cannot replace or delete a file that is open."""
        self._sources.clear()
        for spool in self._spools:
            spool.file.close()


def _unused_folders(data: Data, present: set[str]) -> list[str]:
    """What was skipped in no subject's folder, and so may be a further person's walks."""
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


def _lies_behind(sequence: str, barrier: str) -> bool:
    """A barrier's path may start with folders that wrap the data set, which a sequence's lacks."""
    steps = barrier.split("/")
    tails = ("/".join(steps[start:]) for start in range(len(steps)))
    return any(f"{sequence}/".startswith(f"{tail}/") for tail in tails)
