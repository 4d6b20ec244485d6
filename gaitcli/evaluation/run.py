"""The outcome of one method under one protocol."""

from dataclasses import dataclass, replace
from typing import Any

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.evaluation.trials import in_probe_set
from gaitcli.protocols.protocol import gallery_set_of


@dataclass(frozen=True)
class Run:
    """Every trial of one method under one protocol, from which all its figures follow."""

    about: dict[str, Any]  # Its settings and counts, as they appear in JSON.
    catalog: Catalog
    probe_sets: dict[str, Array]  # Masks over the catalog.
    trials: Array  # Empty in a sweep's cell beyond the method's rank.
    verification: dict[str, Any]  # By probe set.

    def noting(self, **facts: Any) -> "Run":
        """The same run, with `facts` added to `about`."""
        return replace(self, about=self.about | facts)

    def in_set(self, probe_set: str) -> Array:
        """(trials,): a mask of the trials of that probe set."""
        gallery_set = gallery_set_of(probe_set, self.about["protocol"].get("galleries", ()))
        return in_probe_set(self.trials, self.probe_sets[probe_set], gallery_set)
