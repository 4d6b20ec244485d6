"""Results files: every trial of every run, from which all rates can be computed again."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gaitcli.core.catalog import Catalog
from gaitcli.evaluation.protocol import OTHERS
from gaitcli.evaluation.trials import TRIAL_COLUMNS, Run, RunInfo, blank_trials
from gaitcli.evaluation.verification import Verification
from gaitcli.store import hdf5
from gaitcli.store.upgrade import upgrade_run


def write_results(output: Path, runs: list[Run], summary: dict[str, Any]) -> None:
    """Writes the runs, and the JSON of their summary."""
    with hdf5.writing(output, "results") as file:
        first = runs[0].info
        file.attrs["template_settings"] = json.dumps(first.template_settings)
        file.attrs["method_settings"] = json.dumps(first.method_settings)
        file.attrs["protocol"] = first.protocol.name
        hdf5.write_json(file, "summary", summary)
        for number, run in enumerate(runs):
            group = file.create_group(f"runs/{number}")
            hdf5.write_json(group, "about", run.info.record())
            records = {name: v.record() if v else None for name, v in run.verification.items()}
            hdf5.write_json(group, "verification", records)
            columns = {name: run.trials[name] for name in TRIAL_COLUMNS}
            hdf5.write_columns(group.create_group("trials"), columns)
            group["probe_sets"] = np.array(list(run.probe_sets.values()), np.uint8)
            if number and run.catalog is runs[number - 1].catalog:
                group["sequences"] = file[f"runs/{number - 1}/sequences"]  # A link, not a copy.
            else:
                hdf5.write_catalog(group.create_group("sequences"), run.catalog)


def read_results(path: Path) -> list[Run]:
    """The runs in one results file."""
    runs: list[Run] = []
    with hdf5.reading(path, "results") as file:
        for number in range(len(file["runs"])):
            group = file[f"runs/{number}"]
            is_link = number and group["sequences"] == file[f"runs/{number - 1}/sequences"]
            catalog = runs[-1].catalog if is_link else hdf5.read_catalog(group["sequences"])
            runs.append(_read_run(group, catalog))
    return runs


def _read_run(group: h5py.Group, catalog: Catalog) -> Run:
    record, records = hdf5.read_json(group, "about"), hdf5.read_json(group, "verification")
    columns = {name: group["trials"][name] for name in TRIAL_COLUMNS if name in group["trials"]}
    upgrade_run(record, records, columns, group.file.attrs["gaitcli_version"])

    info = RunInfo.from_record(record)
    trials = blank_trials(len(columns["rank"]))
    for name in TRIAL_COLUMNS:
        trials[name] = columns[name][:]
    probe_sets = dict(zip(info.protocol.probes or [OTHERS], group["probe_sets"][:].astype(bool)))
    verification = {name: Verification.from_record(r) if r else None for name, r in records.items()}
    return Run(info, catalog, probe_sets, trials, verification)
