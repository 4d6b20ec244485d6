"""`Data` and `Model` never change with what they were made from, and can be pickled."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import clusters, evaluate, templates_file

import gaitcli


def test_a_file_may_be_open_in_h5py_and_in_gaitcli_at_once():
    data = gaitcli.load(templates_file("t.h5", *clusters()))
    with h5py.File("t.h5") as file:
        assert np.array_equal(gaitcli.load("t.h5").array(), file["templates"])
    assert len(data.array()) == 29


@pytest.mark.parametrize("shape", [(9, 7), (550, 550)], ids=["held", "too large to hold"])
def test_imported_rows_are_a_copy(shape):
    expected, subjects = clusters(shape=shape)
    array, loaded = expected.copy(), []
    for _ in range(2):
        np.savez("f.npz", features=array, subject=subjects)
        with h5py.File("f.h5", "w") as file:
            file.update(features=array, subject=subjects)
        sources = ("f.npz", "f.h5", gaitcli.from_arrays(features=array, subject=subjects))
        loaded = loaded or list(map(gaitcli.load, sources))
        array[:] = 0
    for data in loaded:
        data.array()[:] = next(data.blocks())[:] = 0
        data.labels["subject"][:] = "x"
        assert np.array_equal(data.array(), expected)
        assert list(data.labels["subject"]) == list(map(str, subjects))


def test_a_file_that_is_written_over_stops_its_data_and_its_model():
    rows, subjects = clusters()
    for name, sign in (("a", 1), ("b", -1)):
        templates_file(f"{name}.h5", sign * rows, sign * subjects)
        gaitcli.fit(f"{name}.h5", method="pca", output=f"model-{name}.h5")
    os.utime("a.h5", (0, 0))
    data, model = gaitcli.load("a.h5"), gaitcli.fit("a.h5", method="pca", output="model-a.h5")
    os.utime("model-b.h5", (0, 0))
    shutil.copy("b.h5", "a.h5")
    shutil.copy2("model-b.h5", "model-a.h5")
    for use in (data.array, lambda: model.estimator, lambda: pickle.dumps(data)):
        with pytest.raises(gaitcli.GaitError, match=r"a\.h5: the file changed"):
            use()
    again = gaitcli.load("a.h5")
    assert np.array_equal(again.array(), -rows) and again.labels["subject"][-1] == "-5"
    templates_file("a.h5", rows, subjects)  # gaitcli replaces a file, and leaves the old one whole.
    assert np.array_equal(again.array(), -rows)


def test_a_compressed_copy_of_a_templates_file_gives_the_same_rows():
    rows, subjects = clusters()
    with h5py.File(templates_file("t.h5", rows, subjects), "r+") as file:
        del file["templates"]
        file.create_dataset("templates", data=rows, compression="gzip")
    assert np.array_equal(gaitcli.load("t.h5").array(), rows)


def test_a_model_does_not_change_with_the_estimator_that_it_hands_out():
    data = gaitcli.load(templates_file("t.h5", *clusters()))
    model = gaitcli.fit(data, method="pca")
    before = gaitcli.project(data, model).array()
    model.estimator.basis_[:] = 0
    assert np.array_equal(gaitcli.project(data, model).array(), before)


HALVED = """
class Halved:
    def fit(self, X, y):
        self.mean_ = X.mean(0)

    def transform(self, X):
        return (X - self.mean_) / 2
"""
UNPICKLING = """
import pickle, gaitcli
with open("in.pkl", "rb") as file:
    pairs = pickle.load(file)
rows = [(gaitcli.project(data, model) if model else data).array() for data, model in pairs]
with open("out.pkl", "wb") as file:
    pickle.dump(rows, file)
"""


def test_data_and_models_work_in_another_process_without_their_files(small):
    Path("halved.py").write_text(HALVED)
    frames = gaitcli.load(small, size="32x22")
    stored = gaitcli.load(frames, output="t.h5")
    rows, subjects = clusters()
    arrays = gaitcli.from_arrays(templates=(255 * rows.clip(0, 1)).astype("u1"), subject=subjects)
    model = gaitcli.fit(stored, output="m.h5")
    users_model = gaitcli.fit(arrays, method="halved.py:Halved")
    pairs = [
        (frames, model),
        (gaitcli.load(stored, gabor=True), None),
        (gaitcli.project(stored, model), None),
        (gaitcli.load([stored, frames]), gaitcli.fit(frames, method="lda")),
        (arrays, users_model),
        (gaitcli.project(arrays, users_model), None),
    ]

    def features(pairs):
        return [(gaitcli.project(data, model) if model else data).array() for data, model in pairs]

    expected = features(pairs)
    assert all(map(np.array_equal, features(copy.deepcopy(pairs)), expected))
    Path("in.pkl").write_bytes(pickle.dumps(pairs))
    for name in ("t.h5", "m.h5", "halved.py"):
        os.remove(name)
    subprocess.run([sys.executable, "-c", UNPICKLING], check=True)
    assert all(map(np.array_equal, pickle.loads(Path("out.pkl").read_bytes()), expected))
    copies = pickle.loads(pickle.dumps((stored, model)))
    assert (
        gaitcli.evaluate(copies[0], model=copies[1]).summary["probes"]
        == gaitcli.evaluate(stored, model=model).summary["probes"]
    )


def test_a_comma_in_a_sources_name_is_kept(small):
    shutil.copytree(small, "Smith, 2020")
    rows, subjects = clusters()
    np.savez("Smith, 2020.npz", features=rows, subject=subjects)
    gaitcli.load("Smith, 2020", output="t.h5")
    assert evaluate("t.h5 --method none")["source"] == "Smith, 2020"
    assert gaitcli.evaluate("Smith, 2020.npz").summary["source"] == "Smith, 2020.npz"


def test_an_option_of_from_arrays_makes_no_label():
    rows, subjects = clusters()
    assert "quiet" not in gaitcli.from_arrays(features=rows, subject=subjects, quiet=True).labels
    with pytest.raises(gaitcli.GaitError, match="`jobs` is no option of from_arrays"):
        gaitcli.from_arrays(features=rows, subject=subjects, jobs=1)
