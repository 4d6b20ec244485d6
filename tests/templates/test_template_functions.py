"""A user's template function: its parameters, its gait cycles, and what it may return."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import info, read, refused, run

import gaitcli
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.settings import TemplateSettings
from gaitcli.templates.kinds import UserKind
from gaitcli.templates.returned import returned_templates

SMALL = {"size": "16x11", "jobs": 1, "quiet": True}
CODE = """
def powered(frames, power=1):
    return frames.mean(0) ** power

def needy(frames, power):
    return frames.mean(0) ** power
"""
POWERED = "--size 16x11 --kind mine.py:powered"


@pytest.fixture(autouse=True)
def code(in_scratch_folder):
    Path("mine.py").write_text(CODE)


def test_a_parameter_reaches_the_function_and_the_file(small):
    means = gaitcli.load(small, kind="agi", **SMALL).array()
    run("templates", small, POWERED, "--param power=3 -o t.h5")
    assert np.allclose(read("t.h5", "templates"), means**3, atol=1e-5)
    assert "--param power=3" in info("t.h5")["template_settings"]

    keys = read("t.h5", "sequences/build_key")
    run("templates", small, POWERED, "--param power=2 -o t.h5 --update")
    assert np.allclose(read("t.h5", "templates"), means**2, atol=1e-5)
    assert set(keys).isdisjoint(read("t.h5", "sequences/build_key"))


def test_templates_with_different_values_are_not_mixed(small):
    for name, param in {"a": "--param power=2", "b": "--param power=3", "c": ""}.items():
        run("templates", small, "--select take=1", POWERED, param, f"-o {name}.h5")
    assert "param power is 3, not 2" in refused("templates a.h5 b.h5 -o t.h5")
    assert "param power is its default, not 2" in refused("templates a.h5 c.h5 -o t.h5")


@pytest.mark.parametrize(
    "value",
    [3, 0.5, True, None, "left", "3", "true", "a,b", " a", "", (0, 1), [0, 1], {"a": (1, "b")}],
)
def test_the_function_gets_the_very_value_back_from_a_record(value):
    def kind(frames, value=0):
        return [float(ord(letter)) for letter in repr(value)]

    settings = UserKind(kind).with_param({"value": value}).settings(TemplateSettings())
    record = {"kind": UserKind(kind).name, "param": settings.param}
    remembering = UserKind(kind).meeting(TemplateSettings.from_record(record))
    in_worker = pickle.loads(pickle.dumps(remembering))
    letters = in_worker.templates([np.zeros((2, 3, 3), np.uint8)], []).ravel()
    assert "".join(chr(int(letter)) for letter in letters) == repr(value)


@pytest.mark.parametrize("value", [np.arange(3), float("nan"), len, (np.ones(2),)])
def test_a_value_that_cannot_be_recorded_is_refused(value):
    with pytest.raises(UsageError, match="cannot be recorded"):
        UserKind(lambda frames, value: frames[0]).with_param({"value": value})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--param power=2", "unless --kind names a function"),
        (f"{POWERED} --param powre=2", "did you mean 'power'"),
        (f"{POWERED} --param frames=2", "has no parameter 'frames'"),
        ("--kind mine.py:needy", "needs a value for power"),
        (f"{POWERED} --cycle-frames 8", "no argument named cycles"),
    ],
)
def test_options_that_cannot_apply_are_refused(small, options, cause):
    assert cause in refused("templates", small, options, "-o t.h5", status=2)


@pytest.mark.parametrize(
    "cutting", [{}, {"cycle_frames": 8, "cycle_overlap": 0.5}, {"cycle_frames": 50}]
)
@pytest.mark.parametrize(
    "kind",
    [
        lambda cycles: [cycle.mean(0) for cycle in cycles],
        lambda frames, cycles: (cycle.mean(0) for cycle in cycles),
    ],
)
def test_the_mean_of_each_cycle_is_the_gei(small, kind, cutting):
    options = {"select": "take=1", **cutting, **SMALL}
    mine, geis = gaitcli.load(small, kind=kind, **options), gaitcli.load(small, **options)
    assert np.allclose(mine.array(), geis.array(), atol=1e-6)
    assert mine.frame_counts.tolist() == geis.frame_counts.tolist()
    for fact in ("rows", "cycle_frames"):
        assert mine.catalog.facts[fact].tolist() == geis.catalog.facts[fact].tolist()


def reusing_one_array():
    array = np.zeros(2)
    for _ in range(2):
        array += 1
        yield array


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ([1, np.float32(2)], [[[1, 2]]]),
        ((1, 2), [[[1, 2]]]),
        (np.array([[1], [2]]), [[[1], [2]]]),
        ([np.array([1]), np.array([2])], [[[1]], [[2]]]),
        (np.array([[[1]], [[2]]]), [[[[1]], [[2]]]]),
        (np.array([[[1, 2]]]), [[[1, 2]]]),
        (reusing_one_array(), [[[1, 1]], [[2, 2]]]),
    ],
)
def test_an_array_is_one_template_and_a_list_of_arrays_several(returned, expected):
    assert returned_templates(returned, "f").tolist() == expected


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ([np.ones((2, 3)), np.ones((3, 2))], "of 2x3 and of 3x2"),
        ((np.ones(2), np.ones(2)), "a tuple whose items could be"),
        ([[1, 2], [3, 4]], "a list whose items could be"),
        ([], "no template"),
        (np.ones((2, 2, 2, 2)), "of shape"),
        (np.array([1e300]), "not finite"),
        (itertools.repeat(np.ones(1)), "past the limit"),
    ],
)
def test_anything_else_is_refused(returned, cause):
    with pytest.raises(GaitError, match=cause):
        returned_templates(returned, "f")
