"""A user's templates with several channels, and the parameters that a model remembers."""

from pathlib import Path

import numpy as np
import pytest
from helpers import info, read, refused, run

import gaitcli
from gaitcli.templates.gabor import gabor

QUIETLY = {"jobs": 1, "quiet": True}
CODE = """
import numpy as np

def powers(frames, exponents=(1,)):
    return np.stack([frames.mean(0) ** exponent for exponent in exponents])
"""
KIND = "mine.py:powers"
POWERS = {"kind": KIND, "param": {"exponents": (1, 3)}, "size": "15x11", **QUIETLY}


@pytest.fixture(autouse=True)
def code(in_scratch_folder):
    Path("mine.py").write_text(CODE)


def test_channels_are_stacked_filtered_apart_and_shown_side_by_side(small):
    means = gaitcli.load(small, kind="agi", size="15x11", **QUIETLY).array()
    data = gaitcli.load(small, output="t.h5", **POWERS)
    assert np.allclose(read("t.h5", "templates"), np.hstack([means, means**3]), atol=1e-5)
    assert np.allclose(data.as_pictures(data.array()), np.dstack([means, means**3]), atol=1e-5)
    assert info("t.h5")["template_channels"] == 2

    gaitcli.load("t.h5", gabor=True, output="g.h5", **QUIETLY)
    expected = np.hstack([gabor(means), gabor(means**3)])
    assert np.allclose(gaitcli.load("g.h5", **QUIETLY).array(), expected, atol=1e-4)

    for method in ("robust", "crossview", "han-bhanu"):
        assert "have 2 channels" in refused("fit t.h5 -o m.h5 --method", method, status=2)


def test_a_model_remembers_the_parameters(small):
    data = gaitcli.load(small, **POWERS)
    model = gaitcli.fit(data, method="pca", output="m.h5", **QUIETLY)
    expected = gaitcli.project(data, model, **QUIETLY).array()
    assert np.array_equal(gaitcli.project(small, "m.h5", kind=KIND, **QUIETLY).array(), expected)

    retyped = f"--model m.h5 --kind {KIND} -o f.h5 --param"
    run("project", small, retyped, "exponents=(1,3)")
    error = refused("project", small, retyped, "exponents=(1,2)")
    assert "param exponents is (1, 2), not (1, 3)" in error
