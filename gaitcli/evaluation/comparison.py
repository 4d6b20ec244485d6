"""What runs are called in tables and legends: the name given, or else what sets each apart."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.labels import canonical
from gaitcli.core.settings import shown
from gaitcli.evaluation.trials import Run

About = dict[str, Any]


def run_names(runs: list[About]) -> list[str]:
    """A distinct name for each run, from its `Run.about`."""
    names = list(map(_plain_name, runs))
    for describe in (_asked_for, _template_settings, _origin):
        names = _told_apart(names, runs, describe)
    counts, numbered = Counter(names), []
    for number, name in enumerate(names, 1):
        numbered.append(f"{name} (run {number})" if counts[name] > 1 else name)
    return numbered


def curve_names(runs: list[About]) -> list[str]:
    """A name for each run, which is the same for runs that differ only in their components."""
    keys = [
        repr([run["method"], run.get("file"), _asked_for(run | {"components": None})])
        + repr(run["template_settings"])
        for run in runs
    ]
    curves: dict[str, About] = {}
    for key, run in zip(keys, runs):
        curve = curves.setdefault(key, run | {"components": None})
        if curve.get("given_name") != run.get("given_name"):
            curve["given_name"] = None  # It names one point, and not the curve.
    names = dict(zip(curves, run_names(list(curves.values()))))
    return [names[key] for key in keys]


def _plain_name(run: About) -> str:
    if run.get("given_name"):
        return str(run["given_name"])
    is_imported = run["template_settings"]["kind"] == "imported" and run["method"] == "none"
    if is_imported and (source := run.get("file") or run.get("source")):
        return str(source)
    return f"{run['method']} {run['components'] or ''}".strip()


def _told_apart(names: list[str], runs: list[About], describe: Callable[..., About]) -> list[str]:
    """Runs that share a name get the settings added in which they differ."""
    namesakes = defaultdict(list)
    for place, name in enumerate(names):
        namesakes[name].append(place)
    longer = list(names)
    for places in namesakes.values():
        settings = [describe(runs[place]) for place in places]
        for key in dict.fromkeys(key for own in settings for key in own):
            values = [own.get(key) for own in settings]
            if all(value == values[0] for value in values):
                continue
            for place, value in zip(places, values):
                if value is not None:
                    longer[place] += f" {key.replace('_', '-')}={shown(value)}"
    return longer


def _asked_for(run: About) -> About:
    """All that a sweep can vary, and the protocol."""
    method = dict(run["method_settings"])
    method |= method.pop("param", {})
    return {
        **method,
        **{key: run[key] for key in ("components", "classifier")},
        "metric": run["replaced_metric"] or run["metric"],
        "seed": run["seed"],
        "kind": run["template_settings"]["kind"],
        "protocol": run["protocol"]["name"],
    }


def _template_settings(run: About) -> About:
    settings = run["template_settings"]
    return {**settings, "size": settings["size"] and tuple(settings["size"])}


def _origin(run: About) -> About:
    return {"file": run.get("file")}


# Finding the trials that two runs have in common, so that their difference can be tested.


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
