"""Results files: every trial of every run, from which all figures can be computed again."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.evaluation.protocol import OTHERS
from gaitcli.evaluation.trials import TRIAL, Run, blank
from gaitcli.store import hdf5

_COLUMNS = TRIAL.names or ()


def write_results(output: Path, runs: list[Run], summary: dict[str, Any]) -> None:
    """Writes the runs, and the summary that was made of them."""
    with hdf5.writing(output, "results") as file:
        for name in ("template_settings", "method_settings"):
            file.attrs[name] = json.dumps(runs[0].about[name])
        file.attrs["protocol"] = runs[0].about["protocol"]["name"]
        hdf5.write_json(file, "summary", summary)
        for number, run in enumerate(runs):
            group = file.create_group(f"runs/{number}")
            hdf5.write_json(group, "about", run.about)
            hdf5.write_json(group, "verification", run.verification)
            hdf5.write_columns(group.create_group("trials"), {c: run.trials[c] for c in _COLUMNS})
            group["probe_sets"] = np.array(list(run.probe_sets.values()), np.uint8)
            if number and run.catalog is runs[number - 1].catalog:
                group["sequences"] = file[f"runs/{number - 1}/sequences"]
            else:
                hdf5.write_catalog(group.create_group("sequences"), run.catalog)


def read_runs(paths: list[Path]) -> list[Run]:
    """The runs in several results files. Each records its file, unless there is only one."""
    if len(paths) == 1:
        return read_results(paths[0])
    return [run.noting(file=str(path)) for path in paths for run in read_results(path)]


def read_results(path: Path) -> list[Run]:
    """The runs in one results file."""
    runs: list[Run] = []
    with hdf5.reading(path, "results") as file:
        for number in range(len(file["runs"])):
            group = file[f"runs/{number}"]
            columns = group["trials"]
            trials = blank(len(columns["rank"]))  # Older files lack some columns.
            for name in set(columns) & set(_COLUMNS):
                trials[name] = columns[name][:]
            shared = number and group["sequences"] == file[f"runs/{number - 1}/sequences"]
            catalog = runs[-1].catalog if shared else hdf5.read_catalog(group["sequences"])
            about = hdf5.read_json(group, "about")
            about.setdefault("gaitcli_version", file.attrs["gaitcli_version"])  # Format 1.
            about.setdefault("replaced_metric", None)  # Formats 1 and 2 never replaced it.
            is_sign = about["metric"] == "cosine" and about["feature_length"] == 1
            about.setdefault("signs_only", is_sign)
            names = about["protocol"].get("probes", [OTHERS])
            sets = dict(zip(names, group["probe_sets"][:].astype(bool)))
            runs.append(Run(about, catalog, sets, trials, hdf5.read_json(group, "verification")))
    return runs
