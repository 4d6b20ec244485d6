"""The outcome of one method under one protocol."""

from dataclasses import dataclass
from typing import Any

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog


@dataclass(frozen=True)
class Run:
    """Every trial of one method under one protocol, from which all its figures follow."""

    about: dict[str, Any]  # Its settings and counts, as they appear in JSON.
    catalog: Catalog
    probe_sets: dict[str, Array]  # Masks over the catalog.
    trials: Array  # Empty in a sweep's cell beyond the method's rank.
    verification: dict[str, Any]  # By probe set.

    def trials_of(self, probe_set: str) -> Array:
        """The trials whose probes are in that set."""
        return self.trials[self.probe_sets[probe_set][self.trials["sequence"]]]
