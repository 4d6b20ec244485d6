"""What `--update` can take over from the last output and from interrupted runs."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from gaitcli.data import Data, Skip
from gaitcli.runtime.machine import Machine
from gaitcli.store.outputs import companions
from gaitcli.store.spool import RESUME, Built, Spool


class EarlierWork:
    def __init__(self, output: Path | None = None) -> None:
        self.keys: dict[str, tuple[str, ...]] = {}  # By sequence path.
        self.last_paths: list[str] = []
        self._sources: dict[str, Callable[[], Built | None]] = {}
        self._spools: list[Spool] = []
        if output is None:
            return
        if output.exists():
            from gaitcli.store.rows_file import read_data

            self._add_output(read_data(output, "templates"))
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

        self.last_paths = catalog.paths.tolist()
        for place, (path, key) in enumerate(zip(self.last_paths, catalog.facts["build_key"])):
            self._add(path, key, partial(built, place))

    def take(self, key: str) -> Built:
        built = self._sources[key]()
        assert built is not None, "a spool only grows"
        return built

    def close(self) -> None:
        """Windows cannot replace or delete a file that is open."""
        self._sources.clear()
        for spool in self._spools:
            spool.file.close()
