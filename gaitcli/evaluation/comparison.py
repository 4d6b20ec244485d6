"""Comparing runs: names that tell them apart, and the trials that two of them share."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.labels import canonical
from gaitcli.core.settings import FACTS, shown
from gaitcli.evaluation.trials import Run, RunInfo

# Values by name. The names of `param` and `degrade` are written as in "degrade.frames".
Settings = dict[str, Any]

FUSED = "fused"
_SWEPT_TEMPLATE_SETTINGS = ("kind", "size", "frame_step")


def run_names(runs: list[RunInfo]) -> list[str]:
    """A distinct name for each run: the name given, or else its method and what sets it apart."""
    names = _names(runs, list(map(sweepable_settings, runs)))
    return _distinct(_told_apart(names, list(map(_last_resort, runs))))


def sweepable_settings(run: RunInfo) -> Settings:
    """The run's values of all that a sweep can vary. What tuning chose is a result, not a setting.

    A list of components is written as "20+10", and a size as "64x44".
    """
    settings = _all_settings(run)
    chosen = run.tuned["chosen"] if run.tuned else {}
    tuned = {*chosen, *(f"param.{name}" for name in chosen)}
    return {name: value for name, value in settings.items() if name not in tuned}


def _all_settings(run: RunInfo) -> Settings:
    degrade = {f"degrade.{name}": value for name, value in (run.degrade or {}).items()}
    if run.fused:  # Its other settings are merely those of its first part.
        return degrade | {"seed": run.seed}
    settings, templates = dict(run.method_settings), run.template_settings
    settings.pop("method", None)
    param = (templates.get("param") or {}) | (settings.pop("param", None) or {})
    # A user's subclass of `Method` records its parameters as a built-in method does. One may be
    # that of the template function too, or have the name of another option.
    for name in (*param, "classifier", "metric", *_SWEPT_TEMPLATE_SETTINGS):
        if name in settings:
            param[name] = settings.pop(name)
    settings |= {f"param.{name}": value for name, value in param.items()} | degrade
    components: Any = run.components
    if isinstance(components, list | tuple):
        components = "+".join(map(shown, components))
    settings |= {"components": components, "classifier": run.classifier}
    settings |= {"metric": run.replaced_metric or run.metric, "seed": run.seed}
    settings |= {name: _as_typed(templates.get(name)) for name in _SWEPT_TEMPLATE_SETTINGS}
    return {name: value for name, value in settings.items() if value is not None}


def _as_typed(value: Any) -> Any:
    """A template setting. Those that JSON holds as lists are sizes."""
    return shown(tuple(value)) if isinstance(value, list | tuple) else value


def short_name(setting: str, among: Iterable[str] = ()) -> str:
    """A setting as it is typed: "degrade.frames" is "frames", unless another `among` is too."""
    group, _, name = setting.rpartition(".")
    if any(other != setting and other.rpartition(".")[2] == name for other in among) and group:
        return setting
    return name if group else name.replace("_", "-")


def _names(runs: list[RunInfo], settings: list[Settings], *further: list[Settings]) -> list[str]:
    """Names that grow, in steps from the most telling settings, only while runs share them."""
    names = [_plain_name(run, each.get("components")) for run, each in zip(runs, settings)]
    swept = [each | _protocol(run) for run, each in zip(runs, settings)]
    files = [{"file": run.file} for run in runs]
    methods = [{"method": run.method} for run in runs]  # A given name may stand for several.
    for step in (methods, swept, list(map(_fixed_template_settings, runs)), *further, files):
        names = _told_apart(names, step)
    return names


def _plain_name(run: RunInfo, components: Any) -> str:
    if run.given_name:
        return run.given_name
    if run.fused:
        return FUSED
    if run.tuned:
        return f"{run.method} tuned"
    is_imported = run.template_settings["kind"] == "imported" and run.method == "none"
    if is_imported and (run.file or run.source):
        return run.file or run.source
    return f"{run.method} {components}" if components else run.method


def _told_apart(names: list[str], settings: list[Settings]) -> list[str]:
    """The names, where runs that share one get the settings added in which they differ."""
    namesakes = defaultdict(list)
    for index, name in enumerate(names):
        namesakes[name].append(index)
    longer = list(names)
    for indices in namesakes.values():
        keys = dict.fromkeys(key for index in indices for key in settings[index])
        values = {key: [settings[index].get(key) for index in indices] for key in keys}
        differing = [key for key in keys if any(each != values[key][0] for each in values[key])]
        for key in differing:
            for index, value in zip(indices, values[key]):
                if value is not None:
                    longer[index] += f" {short_name(key, differing)}={shown(value)}"
    return longer


def _distinct(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [f"{name} (run {n})" if counts[name] > 1 else name for n, name in enumerate(names, 1)]


def _protocol(run: RunInfo) -> Settings:
    return {} if run.fused else {"protocol": run.protocol.name}


def _fixed_template_settings(run: RunInfo) -> Settings:
    """The options of the templates that no sweep varies."""
    others = {*_SWEPT_TEMPLATE_SETTINGS, "param", *FACTS}
    settings = {} if run.fused else run.template_settings
    return {name: value for name, value in settings.items() if name not in others}


def _last_resort(run: RunInfo) -> Settings:
    """What tuning chose, and the facts about the templates that follow from their source."""
    facts = {name: _as_typed(run.template_settings.get(name)) for name in FACTS}
    return {} if run.fused else _all_settings(run) | facts


def swept_settings(runs: list[RunInfo]) -> list[str]:
    """The settings of which the runs of some method have several values."""
    values = defaultdict(set)
    for run in runs:
        for name, value in sweepable_settings(run).items():
            values[name, _family(run)].add(repr(value))
    return list(dict.fromkeys(name for (name, _), tried in values.items() if len(tried) > 1))


def _family(run: RunInfo) -> tuple[str, bool]:
    return (FUSED, False) if run.fused else (run.method, bool(run.tuned))


def curve_names(runs: list[RunInfo], digests: list[str], setting: str) -> list[str]:
    """A name for each run, which is the same for runs that differ only in `setting`.

    Runs from several files share a curve if the `digests` of their data agree, and no two of them
    have the same value.
    """
    settings = list(map(sweepable_settings, runs))
    values = [each.pop(setting, None) for each in settings]
    data_of_file = {run.file: digest for run, digest in zip(runs[::-1], digests[::-1])}
    keys = []
    for run, others, value in zip(runs, settings, values):
        fixed = sorted((others | _protocol(run) | _fixed_template_settings(run)).items())
        keys.append(repr([_family(run), fixed, data_of_file[run.file], value is None]))
    points = Counter(zip(keys, map(repr, values)))
    crowded = {key for (key, _), count in points.items() if count > 1}
    keys = [f"{key} {run.file}" if key in crowded else key for key, run in zip(keys, runs)]

    firsts: dict[str, int] = {}
    curves: dict[str, RunInfo] = {}
    for index, (key, run) in enumerate(zip(keys, runs)):
        firsts.setdefault(key, index)
        curve = curves.setdefault(key, run)
        # A name or a file that the points do not share says nothing about the curve.
        if curve.given_name != run.given_name:
            curve = replace(curve, given_name=None)
        curves[key] = curve if curve.file == run.file else replace(curve, file=None)
    # The setting is named only to tell a level line from the curve of the same method.
    unset = {"degrade": False} if setting.startswith("degrade.") else {setting: "default"}
    marks = [unset if values[index] is None else {} for index in firsts.values()]
    names = _names(list(curves.values()), [settings[index] for index in firsts.values()], marks)
    by_key = dict(zip(curves, _distinct(names)))
    return [by_key[key] for key in keys]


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
        self._probes = _shared_codes(sequence_names(first, second))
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
        if not (indices_in(*keys) >= 0).any():
            raise UnpairableError("no probe has the same files or labels in both")

    def shared(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Given some trials of each run, returns the trials that both have, in the same order."""
        indices = indices_in(self._keys(0, first), self._keys(1, second))
        return first[indices >= 0], second[indices[indices >= 0]]

    def _keys(self, side: int, trials: Array) -> Array:
        """(trials,): a number for the repeat, probe and gallery, which is the same in both runs."""
        keys = self._probes[side][trials["sequence"]] * self._gallery_count
        keys += self._galleries[side][trials["gallery"]]
        return np.asarray(keys + trials["repeat"].astype(np.int64) * self._keys_per_repeat)


def _shared_codes(names: list[Array]) -> list[Array]:
    """Two arrays of names as integers, which are equal where the names are."""
    return np.split(np.unique(np.concatenate(names), return_inverse=True)[1], [len(names[0])])


def indices_in(keys: Array, others: Array) -> Array:
    """(keys,): the index of each key in `others`, or -1."""
    if not len(others):
        return np.full(len(keys), -1)
    order = np.argsort(others, kind="stable")
    indices = order[others.searchsorted(keys, "right", order) - 1]
    indices[others[indices] != keys] = -1
    return indices


def sequence_names(first: Run, second: Run) -> list[Array]:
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
