"""Lists in `param`: which class gets which name, and the runs that they make."""

import numpy as np
import pytest
from helpers import as_data, clusters

import gaitcli
from gaitcli.stages.fit import methods_of, settings_by_method
from gaitcli.stages.options import EvaluateOptions


class FirstValues(gaitcli.Method):
    keep: int = 1
    shrinkage: float = 0.0

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X[:, : self.keep]


class LastValues:
    def __init__(self, keep=1, scale=1):
        self.keep, self.scale = keep, scale

    def fit(self, X, y):
        return self

    def transform(self, X):
        return self.scale * X[:, -self.keep :]


class TakesAnything(LastValues):
    def __init__(self, **anything):
        super().__init__()


def template(frames, power=1, scale=1):
    return scale * frames.mean(0) ** power


def test_each_class_is_swept_over_the_names_that_it_takes():
    options = EvaluateOptions.parse(
        {
            "method": ["pca", FirstValues, LastValues],
            "param": ["keep=2,3", "scale=4,5"],
            "shrinkage": [6, 7],
        }
    )
    pca, first, last = settings_by_method(options)
    assert len(pca) == 1 and len(methods_of(options)) == 9
    assert [(each.keep, each.shrinkage) for each in first] == [(2, 6), (2, 7), (3, 6), (3, 7)]
    assert [tuple(each.param.values()) for each in last] == [(2, 4), (2, 5), (3, 4), (3, 5)]


def test_a_template_functions_names_reach_only_a_class_that_names_them():
    param = {"power": [1, 2], "scale": [3, 4], "other": 5}
    options = EvaluateOptions.parse(
        {"method": [LastValues, TakesAnything], "kind": template, "param": param}
    )
    methods = methods_of(options.variants("param.scale")[1])
    assert [method.param for method in methods] == [{"scale": 4}, {"other": 5}]


@pytest.mark.parametrize(("cls", "sign"), [(FirstValues, 1), (LastValues, -1)])
def test_the_runs_are_told_apart_and_score_their_own_value(cls, sign):
    rows, subjects = clusters(shape=(12,))
    results = gaitcli.evaluate(as_data(rows, subjects), method=cls, param="keep=2,12", jobs=1)
    for run, keep in zip(results.summary["runs"], (2, 12), strict=True):
        kept = rows[:, ::sign][:, :keep]
        distances = np.linalg.norm(kept[:, None] - kept, axis=2) + 1e9 * np.eye(len(rows))
        [probes] = run["probes"].values()
        assert probes["hits"] == (subjects[distances.argmin(1)] == subjects).sum()
        assert run["name"].endswith(f"{cls.__name__} keep={keep}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": ["lda", LastValues], "param": "kept=1"}, "'kept'.*Values takes keep, scale"),
        ({"method": LastValues(), "param": "keep=1"}, "no method here is a class"),
        ({"method": FirstValues, "param": "shrinkage=1,2", "shrinkage": 3}, "both set shrinkage"),
    ],
)
def test_a_name_that_would_be_lost_is_refused(options, message):
    with pytest.raises(gaitcli.GaitError, match=message):
        methods_of(EvaluateOptions.parse(options))
