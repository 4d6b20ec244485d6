"""Comparing runs: names that tell them apart, and the trials that two of them share."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.labels import canonical
from gaitcli.core.settings import shown
from gaitcli.evaluation.trials import Run, RunInfo


def run_names(runs: list[RunInfo]) -> list[str]:
    """A distinct name for each run: the name given, or else its method and what sets it apart."""
    names = [_plain_name(run) for run in runs]
    for settings_of in (_swept_settings, _template_settings, lambda run: {"file": run.file}):
        names = _told_apart(names, runs, settings_of)
    counts = Counter(names)
    return [f"{name} (run {n})" if counts[name] > 1 else name for n, name in enumerate(names, 1)]


def curve_names(runs: list[RunInfo]) -> list[str]:
    """A name for each run, which is the same for runs that differ only in their components."""
    runs = [replace(run, components=None) for run in runs]
    keys = [repr([r.method, r.file, _swept_settings(r), r.template_settings]) for r in runs]
    curves: dict[str, RunInfo] = {}
    for key, run in zip(keys, runs):
        if curves.setdefault(key, run).given_name != run.given_name:
            curves[key] = replace(run, given_name=None)  # It names one point, and not the curve.
    names = dict(zip(curves, run_names(list(curves.values()))))
    return [names[key] for key in keys]


def _plain_name(run: RunInfo) -> str:
    if run.given_name:
        return run.given_name
    if run.tuned:
        return f"{run.method} tuned"
    is_imported = run.template_settings["kind"] == "imported" and run.method == "none"
    if is_imported and (run.file or run.source):
        return run.file or run.source
    return f"{run.method} {run.components}" if run.components else run.method


def _told_apart(
    names: list[str], runs: list[RunInfo], settings_of: Callable[[RunInfo], dict[str, Any]]
) -> list[str]:
    """The names, where runs that share one get the settings added in which they differ."""
    namesakes = defaultdict(list)
    for index, name in enumerate(names):
        namesakes[name].append(index)
    longer = list(names)
    for indices in namesakes.values():
        all_settings = [settings_of(runs[index]) for index in indices]
        for key in dict.fromkeys(key for settings in all_settings for key in settings):
            values = [settings.get(key) for settings in all_settings]
            if all(value == values[0] for value in values):
                continue
            for index, value in zip(indices, values):
                if value is not None:
                    longer[index] += f" {key.replace('_', '-')}={shown(value)}"
    return longer


def _swept_settings(run: RunInfo) -> dict[str, Any]:
    """All that a sweep can vary, and the protocol."""
    settings = dict(run.method_settings)
    settings |= settings.pop("param", {})
    settings |= run.degrade or {}
    return settings | {
        "components": run.components,
        "classifier": run.classifier,
        "metric": run.replaced_metric or run.metric,
        "seed": run.seed,
        "kind": run.template_settings["kind"],
        "protocol": run.protocol.name,
    }


def _template_settings(run: RunInfo) -> dict[str, Any]:
    size = run.template_settings["size"]
    return run.template_settings | {"size": tuple(size) if size else None}  # Shown as 64x44.


class UnpairableError(Exception):
    """Two runs cannot be compared in pairs. The message says why."""


class Pairing:
    """Finds the trials that two runs share. Probes are matched by files, or else by labels."""

    def __init__(self, first: Run, second: Run) -> None:
        """Raises `UnpairableError` unless the runs share probes under the same conditions."""
        runs = first, second
        if first.info.protocol.axis != second.info.protocol.axis:
            raise UnpairableError("their galleries are split along different axes")
        if first.probe_sets.keys().isdisjoint(second.probe_sets):
            raise UnpairableError("their probe sets have different names")
        self._probes = _shared_codes(_sequence_names(first, second))
        views = [np.array(list(map(canonical, run.info.axis_values)), object) for run in runs]
        self._galleries = _shared_codes(views)
        self._gallery_count = sum(map(len, self._galleries))
        self._keys_per_repeat = sum(map(len, self._probes)) * self._gallery_count
        if not len(first.trials) or not len(second.trials):
            return  # A row of a sweep that is beyond its method's rank.
        keys = [np.unique(self._keys(side, run.trials)) for side, run in enumerate(runs)]
        # On different splits, the luck of the draw would pass for a difference between the methods.
        repeats = [run.info.protocol.repeats for run in runs]
        drawn = [side[side < min(repeats) * self._keys_per_repeat] for side in keys]
        if all(repeats) != any(repeats) or not np.array_equal(drawn[0], drawn[1]):
            raise UnpairableError("they were scored on different random splits")
        if not (_indices_in(*keys) >= 0).any():
            raise UnpairableError("no probe has the same files or labels in both")

    def shared(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Given some trials of each run, returns the trials that both have, in the same order."""
        indices = _indices_in(self._keys(0, first), self._keys(1, second))
        return first[indices >= 0], second[indices[indices >= 0]]

    def _keys(self, side: int, trials: Array) -> Array:
        """(trials,): a number for the repeat, probe and gallery, which is the same in both runs."""
        keys = self._probes[side][trials["sequence"]] * self._gallery_count
        keys += self._galleries[side][trials["gallery"]]
        return np.asarray(keys + trials["repeat"].astype(np.int64) * self._keys_per_repeat)


def _shared_codes(names: list[Array]) -> list[Array]:
    """Two arrays of names as integers, which are equal where the names are."""
    return np.split(np.unique(np.concatenate(names), return_inverse=True)[1], [len(names[0])])


def _indices_in(keys: Array, others: Array) -> Array:
    """(keys,): the index of each key in `others`, or -1."""
    if not len(others):
        return np.full(len(keys), -1)
    order = np.argsort(others, kind="stable")
    indices = order[others.searchsorted(keys, "right", order) - 1]
    indices[others[indices] != keys] = -1
    return indices


def _sequence_names(first: Run, second: Run) -> list[Array]:
    """For each run, names (sequences,) under which a sequence is found in the other run too."""
    catalogs = first.catalog, second.catalog
    probes = [np.unique(run.trials["sequence"]) for run in (first, second)]
    labels = [name for name in first.catalog.labels if all(c.label(name).any() for c in catalogs)]
    by_files = [_numbered(catalog.fingerprints) for catalog in catalogs]
    by_labels = [_joined(catalog, labels) for catalog in catalogs]

    def count_shared(names: list[Array]) -> int:
        return len(set(names[0][probes[0]]) & set(names[1][probes[1]]))

    if count_shared(by_files) >= count_shared(by_labels):
        return by_files
    if all(len(set(names[chosen])) == len(chosen) for names, chosen in zip(by_labels, probes)):
        return by_labels
    if count_shared(by_files):
        return by_files
    raise UnpairableError(
        f"their sources differ, and the labels that both have ({', '.join(labels)}) do not tell "
        "their probes apart"
    )


def _joined(catalog: Catalog, labels: list[str]) -> Array:
    columns = [catalog.labels[name] for name in labels]
    return np.array(["/".join(map(canonical, values)) for values in zip(*columns)], object)


def _numbered(names: Array) -> Array:
    """Equal names get a number each, so that copies pair up in their order."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names.tolist():
        seen[name] += 1
        numbered.append(f"{name} {seen[name]}")
    return np.array(numbered, object)
