"""The outcome of one method under one protocol."""

from dataclasses import dataclass
from typing import Any

from gaitcli.arrays import Array
from gaitcli.catalog import Catalog


@dataclass(frozen=True)
class Run:
    about: dict[str, Any]  # Its settings and counts, as they appear in JSON.
    catalog: Catalog
    probe_sets: dict[str, Array]  # Masks over the catalog.
    trials: Array  # Empty in a sweep's cell beyond the method's rank.
    verification: dict[str, Any]  # By probe set.

    def trials_of(self, probe_set: str) -> Array:
        return self.trials[self.probe_sets[probe_set][self.trials["sequence"]]]
