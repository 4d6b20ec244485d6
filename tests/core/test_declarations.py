"""Lists in options: which values they hold, and which runs they make."""

import pytest
from helpers import evaluate

from gaitcli.core import parsers
from gaitcli.core.errors import UsageError
from gaitcli.stages.options import EvaluateOptions, FitOptions


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("k=1,2.5, rbf,true,None", [1, 2.5, "rbf", True, None]),
        ("k=(1,2)", [(1, 2)]),
        ("k=[1,2],[3,(4,5)]", [[1, 2], [3, (4, 5)]]),
        ("k='a,b',c", ["a,b", "c"]),
        ("k=3,3", [3]),
        ({"k": (1, 2)}, [(1, 2)]),
        ({"k": "a,b"}, ["a,b"]),
        ({"k": [1, 2]}, [1, 2]),
        ({"k": range(2)}, [0, 1]),
    ],
)
def test_the_values_of_an_argument(given, values):
    assert parsers.arguments(given) == {"k": values}


@pytest.mark.parametrize("given", ["k", "k=1,", ["k=1", "k=2"], {"k": []}, {"k": range(10**12)}])
def test_arguments_that_are_refused(given):
    with pytest.raises(UsageError, match="`param`"):
        EvaluateOptions.parse({"param": given})


@pytest.mark.parametrize("given", ["64x44,32x22", ["64x44", (32, 22)], [[64, 44], [32, 22]]])
def test_a_pair_of_numbers_is_one_size_and_anything_else_a_list(given):
    assert parsers.sizes(given) == [(64, 44), (32, 22)]
    assert parsers.sizes([64, 44]) == parsers.sizes("64x44") == [(64, 44)]


def test_each_name_of_a_keyed_option_is_swept_by_itself():
    options = EvaluateOptions.parse({"param": ["a=1,2", "b=3,4", "c=5"]})
    assert [each.param for each in options.variants("param.b")] == [
        {"a": 1, "b": 3, "c": 5},
        {"a": 1, "b": 4, "c": 5},
    ]
    assert len(options.variants("param")) == 4
    with pytest.raises(UsageError, match="several values of `param` make a sweep"):
        FitOptions.parse({"param": "a=1,2"})


def test_lists_of_sizes_and_frame_steps_give_the_runs_of_their_values(small):
    sweep = evaluate(small, "--method none --size 32x22,16x11 --frame-step 1,3")["runs"]
    settings = [run["template_settings"] for run in sweep]
    assert [(each["size"][0], each["frame_step"]) for each in settings] == [
        (32, 1),
        (32, 3),
        (16, 1),
        (16, 3),
    ]
    assert len({run["name"] for run in sweep}) == 4
    alone = evaluate(small, "--method none --size 16x11 --frame-step 3")
    assert sweep[3]["probes"] == alone["probes"]
