"""What runs are called in tables and legends: the name given, or else what sets each apart."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from gaitcli.core.settings import shown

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
