"""Reading gaitcli's HDF5 files, whole, damaged or rewritten by another tool."""

import shutil
from pathlib import Path

import h5py
import numpy as np
from helpers import (
    clusters,
    refused,
    run,
    templates_file,
)

import gaitcli


def test_a_file_that_does_not_suit_gets_one_line(small):
    run("templates", small, "-o t.h5")
    run("fit t.h5 --method pca -o m.h5")
    Path("cut.h5").write_bytes(Path("t.h5").read_bytes()[:50_000])
    Path("text.h5").write_text("hello")
    h5py.File("foreign.h5", "w").close()
    for name in ("newer.h5", "holed.h5"):
        shutil.copy("t.h5", name)
    with h5py.File("newer.h5", "r+") as newer, h5py.File("holed.h5", "r+") as holed:
        newer.attrs["format_version"] = 99
        del holed["templates"]
    causes = {
        "cut": "truncated",
        "text": "not an HDF5",
        "foreign": "not one that",
        "newer": "99",
        "holed": "damaged",
        "m": "a model file",
    }
    for name, cause in causes.items():
        message = refused(f"fit {name}.h5 -o out.h5")
        assert f"{name}.h5" in message and cause in message
    for option, difference in {
        "--size 64x44": "64x44, not 128x88",
        "--kind agi": "agi, not gei",
        "--gabor": "gabor is on",
    }.items():
        run("templates", small, option, "-o other.h5")
        message = refused("project other.h5 --model m.h5 -o out.h5")
        assert all(text in message for text in ("other.h5", "m.h5", difference))


def test_a_model_of_an_unknown_method_gets_one_line():
    templates_file("t.h5", *clusters())
    run("fit t.h5 --method pca -o m.h5")
    with h5py.File("m.h5", "r+") as file:
        file.attrs["method_settings"] = file.attrs["method_settings"].replace("pca", "new", 1)
    assert "'new'" in refused("project t.h5 --model m.h5 -o f.h5")


def test_columns_of_different_lengths_are_damage():
    templates_file("t.h5", *clusters())
    with h5py.File("t.h5", "r+") as file:
        del file["sequences/labels/view"]
        file["sequences/labels/view"] = ["090"]
    assert "differ in length" in refused("info t.h5")


def test_rows_that_another_tool_compressed_are_the_same():
    rows, subjects = clusters()
    templates_file("t.h5", rows, subjects)
    with h5py.File("t.h5", "r+") as file:
        del file["templates"]
        file.create_dataset("templates", data=rows, compression="gzip")
    assert np.array_equal(gaitcli.load("t.h5", jobs=1).array(), rows)


def test_a_file_remembers_the_sequences_that_were_not_selected():
    templates_file("t.h5", *clusters())
    run("templates t.h5 --select subject=1 -o part.h5")
    whole, part = (gaitcli.load(name, jobs=1) for name in ("t.h5", "part.h5"))
    assert len(part) == 5 and part.fingerprints() == whole.fingerprints()
