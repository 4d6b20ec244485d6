"""`evaluate --degrade` against a literal PCA of whole walks and probes that are spoiled by hand."""

import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import evaluate, refused, run

import gaitcli

TEMPLATES = "--kind agi --size 32x22"
SPLIT = "--gallery take=1-2 --probe take=5"
SPOILED = "--degrade frames=6 --degrade hide=0.75-1 --matches matches.csv --metric euclidean"


@pytest.fixture(scope="module")
def walks(small):
    """The aligned frames in 0..1 of each normal walk, by its path."""
    silhouettes = gaitcli.silhouettes(small, size=(32, 22), select="condition=nm", jobs=1)
    return {each.name: each.frames / 255 for each in silhouettes}


def literal_distances(walks, probe, enrolled):
    """By subject, from the spoiled `probe` to the nearest whole walk, on three principal axes."""
    start = (len(walks[probe]) - 6) // 2
    spoiled = walks[probe][start : start + 6].mean(0)
    spoiled[24:] = 0
    whole = np.array([walks[path].mean(0).ravel() for path in enrolled])
    axes = np.linalg.svd(whole - whole.mean(0), full_matrices=False)[2][:3]
    distances = np.linalg.norm((whole - spoiled.ravel()) @ axes.T, axis=1)
    subjects = np.array([path[:3] for path in enrolled])
    return {subject: distances[subjects == subject].min() for subject in set(subjects)}


def check_matches(walks, probes, enrolled):
    rows = list(csv.DictReader(Path("matches.csv").read_text("utf-8").splitlines()))
    assert len(rows) == 3 * len(probes) and {row["probe"] for row in rows} == set(probes)
    for row in rows:
        others = [path for path in enrolled if path != row["probe"]]
        expected = literal_distances(walks, row["probe"], others)[row["subject"]]
        assert float(row["distance"]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_fixed_split_learns_from_whole_walks_and_scores_spoiled_ones(small, walks, is_saved):
    method = f"{TEMPLATES} --method pca --components 3"
    if is_saved:
        run("fit", small, method, "--select condition=nm --train take=1-2 -o model.h5")
        method = "--model model.h5"
    run("evaluate", small, method, "--select condition=nm --strict", SPLIT, SPOILED)
    probes = [path for path in walks if "nm-05" in path]
    check_matches(walks, probes, [path for path in walks if path not in probes])


def test_leave_one_out_keeps_a_spoiled_probe_from_its_whole_walk(small, walks):
    method = "--method pca --components 3 --protocol leave-one-out"
    run("evaluate", small, TEMPLATES, method, "--select condition=nm", SPOILED)
    check_matches(walks, list(walks), list(walks))


def test_the_leak_guard_knows_a_spoiled_probe_that_trained_the_model(small):
    run("fit", small, TEMPLATES, "--method pca --train condition=nm -o model.h5")
    options = "--model model.h5 --select condition=nm -q"
    clean = refused("evaluate", small, options, SPLIT)
    assert refused("evaluate", small, options, SPLIT, "--degrade step=2") == clean


def test_a_list_gives_a_run_for_each_value_in_its_order(small):
    runs = evaluate(small, TEMPLATES, "--method none", SPLIT, "--degrade frames=9,1,4")["runs"]
    assert [each["degrade"] for each in runs] == [{"frames": 9}, {"frames": 1}, {"frames": 4}]
