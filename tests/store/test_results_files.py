"""A results file gives back the runs that were written to it."""

import json
from pathlib import Path

import h5py
import pytest
from helpers import clusters, evaluate, printed, templates_file

import gaitcli
from gaitcli.store.results import read_results


@pytest.fixture
def results():
    templates_file("t.h5", *clusters())
    split = {"gallery": "take=1-2", "probe": "p:take=3-5", "jobs": 1}
    results = gaitcli.evaluate("t.h5", method="pca,none", ranks="2", names="a,b", **split)
    results.save("r.h5")
    return results


def test_runs_come_back_as_they_were_made(results):
    for made, stored in zip(results.runs, read_results(Path("r.h5")), strict=True):
        assert (stored.info, stored.verification) == (made.info, made.verification)
        assert stored.trials.tobytes() == made.trials.tobytes()
    assert [run.info.trained_on for run in results.runs] == [["data"], []]


def test_what_an_older_file_lacks_is_not_made_up(results):
    with h5py.File("r.h5", "r+") as file:
        group = file["runs/0"]
        record = results.runs[0].info.record()
        del record["sequences_unused"], record["ranks"], group["about"]
        del group["trials/inverse_negative_penalty"], group["trials/mates"]
        group["about"] = json.dumps(record)
    summary = evaluate("r.h5")["runs"][0]
    assert "sequences_unused" not in summary and "minp" not in summary["probes"]["p"]
    assert summary["ranks"] == [1, 5] and summary["probes"]["p"]["chance"] == pytest.approx(1 / 6)
    assert "not recorded" in printed("evaluate r.h5 --tables all")
