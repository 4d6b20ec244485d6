"""A model's split and its subjects' names hold for the data that it was fitted to."""

from pathlib import Path

import numpy as np
from helpers import clusters, evaluate, run, templates_file


def labelled_set(name, subjects, seed):
    rows, owners = clusters(subjects, 4, seed=seed, spread=0.05)
    labels = {"take": np.arange(len(rows)) % 4 // 2, "view": np.arange(len(rows)) % 2}
    return templates_file(name, rows, owners + 1, **labels)


def test_a_split_and_its_names_hold_for_no_other_data():
    labelled_set("theirs.h5", 8, seed=0)
    labelled_set("ours.h5", 6, seed=1)
    run("fit theirs.h5 --method pca --train subject=1-5 --test subject=6-8 -o m.h5")
    split = "--model m.h5 --gallery 'take=0 view=0' --probe 'x:take=1 view=1'"
    ours = evaluate("ours.h5", split)
    assert (ours["probes"]["x"]["count"], ours["probes"]["x"]["withheld"]) == (5, 0)
    assert (ours["gallery"]["subjects"], ours["trained_on"]) == (6, ["data"])
    assert evaluate("theirs.h5", split)["gallery"]["subjects"] == 3


def test_a_split_holds_for_another_selection_from_the_same_folder(small):
    Path("p.toml").write_text(
        "train='subject=1'\ntest='subject=3'\ngallery='take=2'\n[probes]\nx='take=5'"
    )
    run("fit", small, "--select subject=1 --method pca --size 16x12 --protocol p.toml -o m.h5")
    found = evaluate(small, "--select subject=2-3 --model m.h5")
    assert found["gallery"]["subjects"] == 1
