"""A user's own methods and templates, and methods that are chained."""

import io
import shutil
from contextlib import redirect_stderr
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import clusters, evaluate, read, refused, run, run_process, templates_file, words

from gaitcli.cli.app import exit_status

OWN = """
import numpy as np
from beside import SCALE

class Rows:
    wants_images = True
    metric = "cosine"

    def __init__(self, keep=3):
        self.keep = keep

    def fit(self, X, y, views=None):
        assert X.ndim == 3 and len(views) == len(y)

    def transform(self, X):
        return X[:, : self.keep].reshape(len(X), -1)

class Broken:
    def fit(self, X, y):
        return {}["missing"]

    def transform(self, X):
        return X

class Short(Broken):
    def fit(self, X, y):
        pass

    def transform(self, X):
        return X[:1]

def top_half(frames):
    print("what a function prints is harmless")
    assert frames.dtype == np.float32 and frames.max() == 1
    return SCALE * frames.mean(0)[:16]

def broken(frames):
    return 1 / 0
"""


@pytest.fixture(autouse=True)
def own_code(in_scratch_folder):
    Path("code").mkdir()
    Path("code/my.py").write_text(OWN)
    Path("code/beside.py").write_text("SCALE = 2\nopen('ran', 'w').close()\n")


def failure(*arguments):
    """What a command prints when a user's code fails: a traceback without gaitcli's frames."""
    with redirect_stderr(io.StringIO()) as stderr:
        status = exit_status(words(*arguments)[1:])
    assert status == 1 and "gaitcli/" not in stderr.getvalue().replace("gaitcli/tests", "")
    return stderr.getvalue()


@pytest.mark.parametrize("split", ["", "--per-subject 2", "--gallery take=1-2 --probe p:take=3-5"])
def test_a_class_in_a_file_is_a_method_under_any_protocol(split):
    rows, subjects = clusters(spread=0.8)
    templates_file("t.h5", rows, subjects)
    templates_file("cut.h5", rows[:, :4], subjects)
    summary = evaluate("t.h5 --method code/my.py:Rows --param keep=4 -o r.h5", split)
    assert summary["probes"] == evaluate("cut.h5 --method none --metric cosine", split)["probes"]
    assert "--method my.py:Rows --param keep=4" in run("evaluate r.h5").stdout


def test_a_class_in_a_module_is_a_method_beside_ours_and_under_the_leak_guard():
    templates_file("t.h5", *clusters(spread=0.8))
    theirs = "sklearn.decomposition:KernelPCA"
    split = "t.h5 --gallery take=1-3 --probe p:take=4-5"
    runs = evaluate(split, f"--method pca,{theirs} --components 4 --param n_components=4")["runs"]
    assert runs[0]["probes"]["p"]["cmc"] == runs[1]["probes"]["p"]["cmc"]
    assert "trained on" in refused("evaluate", split, f"--method {theirs} --train take=1-4")
    assert "never carries code" in refused(f"fit t.h5 --method {theirs} -o m.h5", status=2)


def test_mistakes_in_a_users_code_are_shown_where_they_are(small):
    templates_file("t.h5", *clusters())
    shown = failure("evaluate t.h5 --method code/my.py:Broken")
    assert 'my.py", line' in shown and "KeyError: 'missing'" in shown
    shown = failure("templates", small, "--kind code/my.py:broken -j 2 -o x.h5")
    assert "return 1 / 0" in shown and "001/bg-01/090: my.py:broken failed" in shown
    assert "has 1 rows" in refused("evaluate t.h5 --method code/my.py:Short")
    for options, cause in {
        "--method code/my.py:Nothing": "has no 'Nothing'",
        "--method nowhere.py:Rows": "no file",
        "--method nowhere:Rows": "no module",
        "--method collections:Counter": "has no fit",
        "--method lda --param k=1": "--param does not apply",
        "--method code/my.py:Rows --param x=1": "my.py:Rows takes keep",
        "--method code/my.py:Rows --components 2": "--param",
        "--method code/my.py:Rows --report code/my.py": "overwrite an input",
    }.items():
        assert cause in refused("evaluate t.h5", options, status=2)


def test_a_function_is_a_kind_and_runs_only_when_the_command_names_it(small):
    run("templates", small, "--kind agi --size 32x22 -o agi.h5")
    own = "--kind code/my.py:top_half --size 32x22"
    run("templates", small, own, "-j 2 -o t.h5")
    assert np.allclose(
        read("t.h5", "templates"), 2 * read("agi.h5", "templates")[:, :16], atol=1e-5
    )
    Path("code/beside.py").write_text("SCALE = 3.0\nopen('ran', 'w').close()\n")
    run_process("templates", small, own, "--update -o t.h5")
    assert read("t.h5", "templates").max() == pytest.approx(3)

    Path("ran").unlink()
    for name in ("my.py", "beside.py"):
        shutil.copy(f"code/{name}", name)
    run("fit t.h5 --method lda -o m.h5")
    run("project t.h5 --model m.h5 -o f.h5")
    command = ("project", small, "--model m.h5 -o again.h5")
    assert "--kind my.py:top_half" in refused(*command, status=2)
    with h5py.File(shutil.copy("m.h5", "forged.h5"), "r+") as file:
        file.attrs["method_settings"] = '{"method": "my.py:Rows"}'
    assert "no file may name code" in refused("project t.h5 --model forged.h5 -o x.h5")
    assert not Path("ran").exists()
    run_process(*command, own)
    assert np.array_equal(read("again.h5", "features"), read("f.h5", "features"))


def test_methods_chain_through_features(sample_templates):
    run("fit", sample_templates, "--method 2dpca --components 6 -o first.h5")
    run("project", sample_templates, "--model first.h5 -o once.h5")
    run("fit once.h5 --method 2dlda --components 5 -o second.h5")
    run("project once.h5 --model second.h5 -o twice.h5")
    summary = evaluate("twice.h5")
    assert summary == evaluate("once.h5 --model second.h5")
    refitted = evaluate("once.h5 --method 2dlda --components 5")
    assert summary == refitted | {"trained_on": ["sample_data"]}
    assert summary["feature_length"] == 30 and summary["probes"]["nm"]["rank1_same_view"] > 0.8
    assert "--method 2dpca --components 6, then --method 2dlda" in run("evaluate twice.h5").stdout
    assert "project with that one first" in refused(
        "project", sample_templates, "--model second.h5 -o x.h5"
    )


def test_the_leak_guard_remembers_every_model_of_a_chain():
    templates_file("t.h5", *clusters())
    run("fit t.h5 --method pca --train take=1-4 -o first.h5")
    run("project t.h5 --model first.h5 -o once.h5")
    run("fit once.h5 --train take=1-2 -o second.h5")
    run("project once.h5 --model second.h5 -o twice.h5")
    for source in ("twice.h5", "once.h5 --method lda"):
        assert evaluate(source, "--gallery take=1-2 --probe p:take=5")["method"] == "lda"
        assert "trained on 6 probe" in refused(
            "evaluate", source, "--gallery take=1-2 --probe p:take=4"
        )
