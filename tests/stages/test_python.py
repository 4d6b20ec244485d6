"""The Python interface gives what the commands give, and leaves the process as it found it."""

import copy
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import clusters, evaluate, read, run, templates_file
from sklearn.decomposition import PCA

import gaitcli


def test_each_stage_gives_what_its_command_gives(small):
    run("templates", small, "--kind agi --size 32x22 --no-mirror -o t.h5")
    run(
        "fit t.h5 --method 2dlda --components 4 --shrinkage 0.1",
        "--train take=1-2 --select condition=nm -o m.h5",
    )
    run("project t.h5 --model m.h5 -o f.h5")
    data = gaitcli.load(small, kind="agi", size=(32, 22), mirror=False)
    assert np.array_equal(data.array(), read("t.h5", "templates"))
    assert np.array_equal(np.concatenate(list(data.blocks(5))), data.array())
    assert list(data.labels["subject"]) == read("t.h5", "subject")
    data.save("ours.h5")
    assert Path("ours.h5").read_bytes() == Path("t.h5").read_bytes()

    method = gaitcli.TwoDLDA(components=4, shrinkage=0.1)
    model = gaitcli.fit(data, method=method, train="take=1-2", select="condition=nm")
    assert not hasattr(method, "projections_")
    features = gaitcli.project(data, model)
    assert np.array_equal(features.array(), read("f.h5", "features"))
    features.save("ours-f.h5")
    results = gaitcli.evaluate(features)
    assert results.summary == evaluate("f.h5") == evaluate("ours-f.h5")
    assert results.table("latex") == run("evaluate f.h5 --format latex").stdout
    results.save("r.h5")
    assert gaitcli.evaluate("r.h5").summary == results.summary

    new = small / "002/nm-05/090"
    printed = run("identify", new, "--enrolled f.h5 --model m.h5 --top 2 --format json").stdout
    assert gaitcli.identify(new, enrolled=features, model=model, top=2).summary == json.loads(
        printed
    )


def test_a_file_may_be_open_in_h5py_and_in_gaitcli_at_once():
    data = gaitcli.load(templates_file("t.h5", *clusters()))
    with h5py.File("t.h5") as file:
        assert np.array_equal(gaitcli.load("t.h5").array(), file["templates"])
    assert len(data.array()) == 29


def test_sweeps_and_splits_take_python_values():
    templates_file("t.h5", *clusters())
    found = gaitcli.evaluate(
        "t.h5", method=["pca", gaitcli.LDA(shrinkage=2)], components=[2, 4],
        gallery="take=1-3", probe={"late": "take=4-5"}, ranks=[2], memory="200M",
    )  # fmt: skip
    options = "--method pca,lda --shrinkage 2 --components 2,4 --gallery take=1-3 --ranks 2"
    assert found.summary == evaluate("t.h5", options, "--probe late:take=4-5")


def test_results_are_tables_in_a_notebook_and_labels_stay_text():
    rows, subjects = clusters()
    data = gaitcli.from_arrays(templates=rows, subject=subjects, take=np.arange(29) % 5)
    results = gaitcli.evaluate(data, method="none", gallery="take=0", probe={"<b>": "take=1"})
    assert "<table>" in results._repr_html_() and "<b>" not in results._repr_html_()
    assert "rank 1" in repr(results) and "29 rows of 9x7" in repr(data)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "pca", "shrinkage": 1}, "`shrinkage` does not apply"),
        ({"methd": "pca"}, "`methd` does not apply"),
        ({"size": "big"}, "`size` is 'big'"),
        ({"method": "magic"}, "one of robust"),
        ({"metric": "manhattan"}, "one of euclidean"),
        ({"update": True}, "not an option here"),
    ],
)
def test_a_wrong_option_is_named_as_python_has_it(options, cause):
    templates_file("t.h5", *clusters())
    with pytest.raises(ValueError, match=cause):
        gaitcli.evaluate("t.h5", **options)


def test_any_estimator_is_a_method():
    rows, subjects = clusters(spread=0.9)
    data = gaitcli.from_arrays(templates=rows, subject=subjects)
    theirs = PCA(5, svd_solver="full")
    found, ours = (gaitcli.evaluate(data, method=m) for m in (theirs, gaitcli.PCA(5)))
    assert found.summary["probes"]["all"]["cmc"] == ours.summary["probes"]["all"]["cmc"]
    assert gaitcli.evaluate(found, ours).summary["differences"][0]["rank1"] == 0
    model = gaitcli.fit(data, method=theirs)
    assert not hasattr(theirs, "components_") and model.estimator.components_.shape == (5, 63)
    gaitcli.project(data, model).save("f.h5")
    assert read("f.h5", "features").shape == (29, 5)
    with pytest.raises(gaitcli.GaitError, match="never carries code"):
        model.save("m.h5")
    assert not Path("m.h5").exists()


SCRIPT = """
import logging, os, signal, sys, warnings
import gaitcli
assert "numpy" not in sys.modules
import cv2, matplotlib.figure, numpy, scipy.linalg, PIL.Image, threadpoolctl

def state():
    return (
        dict(os.environ), dict(dict.items(matplotlib.rcParams)),
        cv2.getNumThreads(), [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
        PIL.Image.MAX_IMAGE_PIXELS, list(warnings.filters), logging.getLogger("matplotlib").level,
        signal.getsignal(signal.SIGINT), list(sys.path), numpy.random.get_state()[1].tolist(),
    )

before = state()
print("once")  # A worker must not run this script again.
offset = 1
data = gaitcli.load(sys.argv[1], kind=lambda frames: frames.mean(0) + offset, jobs=2, quiet=True)
assert data.array().min() == 1
gaitcli.evaluate(sys.argv[1], method="2dlda", report="page.html", jobs=2)
assert state() == before
"""


def test_a_plain_script_runs_once_and_no_global_state_changes(small):
    Path("script.py").write_text(SCRIPT)
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    done = subprocess.run(
        [sys.executable, "script.py", small], env=environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("once\n", "")


def test_features_too_large_to_store_are_projected_as_they_are_read(sample_templates, monkeypatch):
    data = gaitcli.load(sample_templates, select="subject=1-4")
    model = gaitcli.fit(data)
    whole = gaitcli.project(data, model, output="whole.h5")
    monkeypatch.setattr("gaitcli.pipeline.projecting.LARGE_FEATURES_BYTES", 0)
    gaitcli.project(data, model, output="small.h5")
    in_memory = gaitcli.project(data, model)
    in_memory.save("saved.h5")
    assert read("small.h5", "inputs").nbytes == whole.array().nbytes / 3
    expected = gaitcli.evaluate(whole).summary["probes"]
    for source in ("small.h5", "saved.h5", in_memory, ["small.h5", "whole.h5"]):
        assert np.allclose(gaitcli.load(source).array(), whole.array(), atol=1e-5)
        found = gaitcli.evaluate(source).summary["probes"]
        assert [own["table"] for own in found.values()] == [e["table"] for e in expected.values()]


@pytest.mark.parametrize("held_bytes", [0, 1 << 20])
def test_imported_rows_are_a_copy(monkeypatch, held_bytes):
    monkeypatch.setattr("gaitcli.store.npz._HELD_BYTES", held_bytes)
    monkeypatch.setattr("gaitcli.store.imported._HELD_BYTES", held_bytes)
    expected, subjects = clusters()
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
