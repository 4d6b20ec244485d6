"""The Python interface gives what the commands give, and leaves the process as it results it."""

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import ROOT, clusters, evaluate, info, read, run, templates_file
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

import gaitcli
from docs.generate import generated_files
from gaitcli.cli.commands import gaitcli as command_line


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


def test_sweeps_and_splits_take_python_values():
    templates_file("t.h5", *clusters())
    results = gaitcli.evaluate(
        "t.h5", method=["pca", gaitcli.LDA(shrinkage=2)], components=[2, 4],
        gallery="take=1-3", probe={"late": "take=4-5"}, ranks=[2], memory="200M",
    )  # fmt: skip
    options = "--method pca,lda --shrinkage 2 --components 2,4 --gallery take=1-3 --ranks 2"
    assert results.summary == evaluate("t.h5", options, "--probe late:take=4-5")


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
        ({"methd": "pca"}, "no option 'methd'; did you mean 'method'"),
        ({"protocl": "casia-b"}, "did you mean 'protocol'"),
        ({"format": "json"}, "no option 'format'"),
        ({"size": "big"}, "`size` is 'big'"),
        ({"method": "magic"}, "one of robust"),
        ({"metric": "manhattan"}, "one of euclidean"),
        ({"update": True}, "evaluate has no option 'update'"),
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
    results, ours = (gaitcli.evaluate(data, method=m) for m in (theirs, gaitcli.PCA(5)))
    assert results.summary["probes"]["all"]["cmc"] == ours.summary["probes"]["all"]["cmc"]
    assert gaitcli.evaluate(results, ours).summary["differences"][0]["rank1"] == 0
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
    data = gaitcli.load(sample_templates, select="subject=1-3 take=1,2,5")
    model = gaitcli.fit(data)
    whole = gaitcli.project(data, model, output="whole.h5")
    monkeypatch.setattr("gaitcli.stages.project.LARGE_FEATURES_BYTES", 0)
    gaitcli.project(data, model, output="small.h5")
    in_memory = gaitcli.project(data, model)
    in_memory.save("saved.h5")
    assert read("small.h5", "inputs").nbytes == whole.array().nbytes / 3
    expected = gaitcli.evaluate(whole).summary["probes"]
    for source in ("small.h5", "saved.h5", in_memory, ["small.h5", "whole.h5"]):
        assert np.allclose(gaitcli.load(source).array(), whole.array(), atol=1e-5)
        probes = gaitcli.evaluate(source).summary["probes"]
        assert [probes[name]["table"] for name in probes] == [
            expected[name]["table"] for name in probes
        ]


@pytest.mark.parametrize("command", command_line.commands.values(), ids=lambda c: c.name)
def test_a_function_names_and_describes_every_option_of_its_command(command):
    function = getattr(gaitcli, "load" if command.name == "templates" else command.name)
    parameters = inspect.signature(function).parameters
    declared = command.options_class.declared()
    assert {name for name, option in declared.items() if not option.command_only} <= set(parameters)
    assert all(item.kind != item.VAR_KEYWORD for item in parameters.values())
    described = function.__doc__.partition("Parameters\n")[2].replace("*", "")
    assert all(f"\n{name} : " in described for name in parameters)


def test_the_reference_pages_and_the_stub_are_up_to_date():
    for path, content in generated_files().items():
        assert path.read_text("utf-8") == content, "run make docs"


def test_no_package_hides_a_public_name():
    assert set(gaitcli.__all__).isdisjoint(path.stem for path in (ROOT / "gaitcli").iterdir())


def test_a_switch_may_be_named_as_it_is_typed(small):
    options = {"select": "subject=1 take=5", "jobs": 1}
    assert not gaitcli.load(small, no_mirror=True, **options).settings.mirror
    assert gaitcli.load(small, no_mirror=False, **options).settings.mirror


def test_a_model_file_opens_as_the_model_that_wrote_it():
    data = gaitcli.load(templates_file("t.h5", *clusters()))
    model = gaitcli.fit(data, method="pca", components=3)
    model.save("m.h5")
    assert np.array_equal(gaitcli.load_model("m.h5").estimator.basis_, model.estimator.basis_)
    with pytest.raises(gaitcli.GaitError, match="templates file, where model is expected"):
        gaitcli.load_model("t.h5")


def test_info_describes_files_and_objects_alike(small):
    assert gaitcli.info(small).summary == info(small)
    assert gaitcli.info(small).table() == run("info", small).stdout
    data = gaitcli.load(templates_file("t.h5", *clusters()))
    model = gaitcli.fit(data, method="pca", output="m.h5")
    results = gaitcli.evaluate(data, method="none", output="r.h5")
    for thing, file in ((data, "t.h5"), (model, "m.h5"), (results, "r.h5")):
        assert gaitcli.info(thing).summary | {"source": file} == info(file)
    table = gaitcli.info(data, sequences=True).table("csv")
    assert table == run("info t.h5 --sequences --format csv").stdout


def test_plot_draws_into_the_axes_that_it_is_given():
    data = gaitcli.load(templates_file("t.h5", *clusters(spread=1.2)))
    results, canvas = gaitcli.evaluate(data, method="none"), Figure()
    left, right = canvas.subplots(1, 2)
    assert gaitcli.plot(results, figure="cmc", ax=right) is canvas
    expected = 100 * np.array(results.summary["probes"]["all"]["cmc"])
    assert right.lines[0].get_ydata() == pytest.approx(expected) and not left.lines
    figure = gaitcli.plot(gaitcli.fit(data, method="pca", components=3), output="axes.png")
    assert sum(len(axes.images) for axes in figure.axes) >= 3
    assert Path("axes.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("style", ["png", "opengait"])
def test_silhouettes_gives_the_frames_behind_the_templates(small, style):
    options = {"select": "subject=1-2 take=5", "size": (64, 64), "jobs": 1}
    walks = gaitcli.silhouettes(small, format=style, **options)
    templates = gaitcli.load(small, kind="agi", **options)
    assert [walk.labels["subject"] for walk in walks] == ["001", "002"]
    for walk, template in zip(walks, templates.array(), strict=True):
        assert walk.frames.mean(0) / 255 == pytest.approx(template, abs=1e-6)
        assert len(walk.times) == len(walk.frames) and (np.diff(walk.times) > 0).all()
    folder = walks.folder
    del walks
    assert not folder.exists()


def test_silhouettes_keeps_its_output(small):
    [walk] = gaitcli.silhouettes(small / "001/nm-01/090", output="out", jobs=1)
    first = min(Path("out").rglob("*.png"))
    assert np.array_equal(cv2.imread(str(first), cv2.IMREAD_GRAYSCALE), walk.frames[0])
