"""Finding the trials that two runs have in common, so that their difference can be tested."""

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.labels import canonical
from gaitcli.evaluation.run import Run


class UnpairableError(Exception):
    """Two runs cannot be compared in pairs. The message says why."""


class Pairing:
    """Two runs' probes are the same if their files are, or else if their labels are."""

    def __init__(self, first: Run, second: Run) -> None:
        """Raises `UnpairableError` unless the runs share probes under the same conditions."""
        self._runs = first, second
        self._axes = [run.about["protocol"].get("axis") for run in self._runs]
        if self._axes[0] != self._axes[1]:
            raise UnpairableError("their galleries are split along different axes")
        if first.probe_sets.keys().isdisjoint(second.probe_sets):
            raise UnpairableError("their probe sets have different names")
        self._probes = _codes(_common_names(first, second))
        self._galleries = _codes(
            [np.array(list(map(canonical, run.about["axis_values"])), object) for run in self._runs]
        )
        if not len(first.trials) or not len(second.trials):
            return  # A row of a sweep that is beyond its method's rank.
        keys = [np.unique(self._keys(side, run.trials)) for side, run in enumerate(self._runs)]
        # Otherwise the luck of the draw would pass for a difference between the methods.
        repeats = [run.about["protocol"].get("repeats", 0) for run in self._runs]
        drawn = [own[own < min(repeats) * self._keys_per_repeat] for own in keys]
        if all(repeats) != any(repeats) or not np.array_equal(*drawn):
            raise UnpairableError("they were scored on different random splits")
        if not (_places(*keys) >= 0).any():
            raise UnpairableError("no probe has the same files or labels in both")

    def shared(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Of some trials of each run, those that both have, in the same order."""
        places = _places(self._keys(0, first), self._keys(1, second))
        return first[places >= 0], second[places[places >= 0]]

    @property
    def _gallery_count(self) -> int:
        return sum(map(len, self._galleries))

    @property
    def _keys_per_repeat(self) -> int:
        return sum(map(len, self._probes)) * self._gallery_count

    def _keys(self, side: int, trials: Array) -> Array:
        """(trials,): a number for the repeat, probe and gallery, which is the same in both runs."""
        keys = self._probes[side][trials["sequence"]] * self._gallery_count
        keys += self._galleries[side][trials["gallery"]]
        return np.asarray(keys + trials["repeat"].astype(np.int64) * self._keys_per_repeat)


def _codes(names: list[Array]) -> list[Array]:
    """Two arrays of names as integers, which are equal where the names are."""
    return np.split(np.unique(np.concatenate(names), return_inverse=True)[1], [len(names[0])])


def _places(keys: Array, others: Array) -> Array:
    """(keys,): where each is among `others`, or -1."""
    if not len(others):
        return np.full(len(keys), -1)
    order = np.argsort(others, kind="stable")
    places = order[others.searchsorted(keys, "right", order) - 1]
    places[others[places] != keys] = -1
    return places


def _common_names(first: Run, second: Run) -> list[Array]:
    """For each run, a name (sequences,) that the same sequence has in the other run too."""
    catalogs = first.catalog, second.catalog
    probes = [np.unique(run.trials["sequence"]) for run in (first, second)]
    by_files = [_numbered(catalog.fingerprints) for catalog in catalogs]
    labels = [
        name for name in first.catalog.labels if all(own.label(name).any() for own in catalogs)
    ]
    by_labels = [_joined(catalog, labels) for catalog in catalogs]

    def shared(names: list[Array]) -> int:
        return len(set(names[0][probes[0]]) & set(names[1][probes[1]]))

    if shared(by_files) >= shared(by_labels):
        return by_files
    if all(len(set(names[own])) == len(own) for names, own in zip(by_labels, probes)):
        return by_labels
    if shared(by_files):
        return by_files
    raise UnpairableError(
        f"their sources differ, and the labels that both have ({', '.join(labels)}) do not tell "
        "their probes apart"
    )


def _joined(catalog: Catalog, labels: list[str]) -> Array:
    columns = [catalog.labels[name] for name in labels]
    return np.array(["/".join(map(canonical, own)) for own in zip(*columns)], object)


def _numbered(names: Array) -> Array:
    """Equal names get a number each, so that copies pair up in their order."""
    seen: dict[str, int] = {}
    numbered = []
    for name in names.tolist():
        seen[name] = seen.get(name, 0) + 1
        numbered.append(f"{name} {seen[name]}")
    return np.array(numbered, object)
