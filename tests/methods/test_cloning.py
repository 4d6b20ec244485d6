"""A user's estimator starts unfitted in each fold, is seeded, and cannot print into the results."""

import json
import os
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import run_process
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomTreesEmbedding
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.random_projection import GaussianRandomProjection

import gaitcli
from gaitcli.core import parsers as values

SUBJECTS = np.repeat(np.arange(10), 6)
NOISE = np.random.default_rng(0).normal(size=(60, 30)).astype("f4")
DATA = gaitcli.from_arrays(features=NOISE, subject=SUBJECTS, take=np.tile(np.arange(6), 10))
QUIET = {"quiet": True, "jobs": 1}


def features(method, **options):
    model = gaitcli.fit(DATA, method=method, train="take=0-3", **options, **QUIET)
    return gaitcli.project(DATA, model, **QUIET).array()


class Sums:
    """Adds up all the rows that it was ever fitted on."""

    def __init__(self, scale=1):
        self.scale = scale

    def fit(self, X, y):
        self.total = getattr(self, "total", 0) + X.sum(0)
        return self

    def transform(self, X):
        return self.scale * (X - self.total)


class SumsMethod(Sums, gaitcli.Method):
    scale: int = 1


class SumsEstimator(Sums, BaseEstimator):
    pass


class Holder:
    def __init__(self, inner):
        self.inner = inner

    def fit(self, X, y):
        self.inner.fit(X, y)
        return self

    def transform(self, X):
        return self.inner.transform(X)


class HolderMethod(Holder, gaitcli.Method):
    inner: object = gaitcli.parameter(None, "Another estimator.")


class SharedInClass(Holder):
    inner = Sums(2)

    def __init__(self):
        pass


def in_pipeline(inner):
    return make_pipeline(make_pipeline(inner, FunctionTransformer()), "passthrough")


@pytest.mark.parametrize("inner", [Sums, SumsMethod, SumsEstimator])
@pytest.mark.parametrize("outer", [lambda inner: inner, Holder, HolderMethod, in_pipeline])
def test_a_fitted_estimator_starts_again_with_its_settings(outer, inner):
    given = outer(inner(2)).fit(NOISE, SUBJECTS)
    before = given.transform(NOISE)
    expected = 2 * (NOISE - NOISE[np.arange(60) % 6 < 4].sum(0))
    assert np.allclose(features(given), expected, atol=1e-4)
    assert np.array_equal(given.transform(NOISE), before)


def test_fits_share_nothing_through_the_class_or_its_arguments():
    expected = features(Sums(2))
    for _ in range(2):
        assert np.array_equal(features(SharedInClass), expected)
    fitted = Sums(2).fit(NOISE, SUBJECTS)
    assert np.array_equal(features(Holder, param={"inner": fitted}), expected)


def test_a_warm_start_does_not_remember_the_probes():
    new = partial(NeighborhoodComponentsAnalysis, 9, warm_start=True, max_iter=10)
    split = {"gallery": "take=0-3", "probe": {"p": "take=4,5"}} | QUIET
    fitted, unfitted = (
        gaitcli.evaluate(DATA, method=method, **split).summary["probes"]
        for method in (new().fit(NOISE, SUBJECTS), new())
    )
    assert fitted == unfitted and fitted["p"]["hits"] < 8


class Lazy:
    def __init__(self, mean=None):
        self.mean = mean

    def fit(self, X, y):
        self.mean = X.mean(0) if self.mean is None else self.mean
        return self

    def transform(self, X):
        return X - self.mean


class Renames(Lazy):
    def __init__(self, start=None):
        self.mean = start


def test_what_cannot_be_made_unfitted_is_refused_with_the_way_out():
    pca = PCA(2).fit(NOISE)
    for given, way_out in (
        (FrozenEstimator(pca), "unfrozen"),
        (make_pipeline(FrozenEstimator(pca), PCA(1)), "unfrozen"),
        (FunctionTransformer(pca.transform), "unfrozen"),
        (Lazy().fit(NOISE, SUBJECTS), "its arguments as `param`"),
        (Renames().fit(NOISE, SUBJECTS), "its arguments as `param`"),
        (Renames(3.0), "its arguments as `param`"),
    ):
        with pytest.raises(gaitcli.GaitError, match=way_out):
            features(given)
    assert np.allclose(features(Renames, param={"start": 3.0}), NOISE - 3)
    assert np.array_equal(features(Renames()), features(Lazy))


class Steps(Pipeline):
    def __init__(self):
        super().__init__([("only", GaussianRandomProjection(5))])


class Draws:
    def __init__(self):
        self.offset = np.random.rand()

    def fit(self, X, y):
        self.scale_ = np.random.rand() + random.random()

    def transform(self, X):
        return self.scale_ * X + self.offset + np.random.rand(*X.shape)


class DrawsMethod(Draws, gaitcli.Method):
    def __post_init__(self):
        Draws.__init__(self)


def test_the_seed_reaches_every_step_that_has_none():
    expected = GaussianRandomProjection(5, random_state=7).fit_transform(NOISE)
    for method in (Steps, Steps(), HolderMethod(GaussianRandomProjection(5))):
        assert np.allclose(features(method, seed=7), expected, atol=1e-5)
    steps = [GaussianRandomProjection(5, random_state=state) for state in (7, None, None)]
    kept, second, third = np.split(features(make_union(*steps), seed=1), 3, axis=1)
    assert np.allclose(kept, expected, atol=1e-5) and not np.allclose(second, third)
    assert steps[1].random_state is None


@pytest.mark.parametrize("method", [Draws, Draws(), DrawsMethod, DrawsMethod()])
def test_the_global_generators_are_seeded_and_put_back(method):
    results = []
    for callers_seed, seed in enumerate((1, 1, 2)):
        np.random.seed(callers_seed), random.seed(callers_seed)
        results.append(features(method, seed=seed))
        assert np.random.rand() == np.random.RandomState(callers_seed).rand()
        assert random.random() == random.Random(callers_seed).random()
    assert np.array_equal(results[0], results[1]) and not np.allclose(results[0], results[2])


def test_results_record_any_argument_in_the_same_words_each_time():
    def shown(method):
        results = gaitcli.evaluate(DATA, method=method, per_subject=3, repeats=1, **QUIET)
        return results.table("json")

    assert '"missing_values": "nan"' in shown(SimpleImputer())
    assert f'"inner": "<{__name__}.Sums object>"' in shown(HolderMethod(Sums()))


TALKER = """
import ctypes, os, sys, threading, time
import gaitcli

def say(when):
    print(f"{when} python")
    print(f"{when} original", file=sys.__stdout__)
    ctypes.CDLL(None).puts(f"{when} libc".encode())
    os.system(f"echo {when} child")

def chatter():
    while True:
        time.sleep(0.01)
        os.write(1, b"thread\\n")

say("import")
threading.Thread(target=chatter, daemon=True).start()

class Talks:
    def __init__(self):
        say("new")
    def fit(self, X, y):
        say("fit")
    def transform(self, X):
        say("transform")
        return X

def kind(frames):
    say("template")
    return frames.mean(0)
"""


@pytest.mark.parametrize("jobs", [1, 2])
def test_all_that_a_users_code_prints_goes_to_standard_error(small, jobs):
    Path("my.py").write_text(TALKER)
    options = f"--kind my.py:kind --method my.py:Talks --format json -j {jobs}"
    done = run_process("evaluate", small, options)
    assert json.loads(done.stdout)["method"] == "my.py:Talks"
    for when in ("import", "new", "fit", "transform", "template"):
        assert all(
            f"{when} {how}" in done.stderr for how in ("python", "original", "libc", "child")
        )


def test_in_python_the_callers_output_is_given_back(capfd):
    class Talks(Sums):
        def fit(self, X, y):
            print("epoch"), os.write(1, b"raw\n")
            return super().fit(X, y)

    features(Talks)
    print("mine"), os.write(1, b"too\n")
    assert capfd.readouterr() == ("mine\ntoo\n", "epoch\nraw\n")


OVERLAPPING = """
import threading, numpy as np, gaitcli
from threadpoolctl import threadpool_info

def limits():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

class Waits:
    def fit(self, X, y):
        import scipy.linalg
        if threading.current_thread() is second:
            second_is_in.set(), first.join()
        else:
            second.start(), second_is_in.wait()
        print(limits())
    def transform(self, X):
        return X

data = gaitcli.from_arrays(features=np.eye(4), subject=list("aabb"))
before, second_is_in = limits(), threading.Event()
call = lambda: gaitcli.fit(data, method=Waits, quiet=True)
first, second = threading.Thread(target=call), threading.Thread(target=call)
first.start(), first.join(), second.join()
print(max(limits()) == max(before))
"""


def test_blas_is_limited_until_the_last_of_overlapping_calls_ends():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, "-c", OVERLAPPING]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert (done.stdout, done.stderr) == ("True\n", "{1}\n{1}\n")


def test_any_iterable_is_a_list_of_values_and_numpy_scalars_are_numbers():
    parse = partial(values.parsed, "components", parse=values.several(values.components))
    for given in (np.arange(1, 4), iter([1, 2, 3]), {3, 1, 2}, dict.fromkeys([1, 2, 3]).keys()):
        assert parse(given) == [1, 2, 3]
    assert parse(np.array(2)) == [2] and parse(np.float32([0.95])) == [0.95]
    assert values.parsed("memory", np.int64(1 << 30), values.memory) == 1 << 30
    forest = RandomTreesEmbedding(2).fit(NOISE)
    assert values.several(lambda value: value)(forest) == [forest]

    def summary(**options):
        results = gaitcli.evaluate(DATA, method="lda", per_subject=3, repeats=1, **options, **QUIET)
        return json.loads(results.table("json"))

    as_arrays = summary(components=np.arange(2, 4), shrinkage=np.array([0.5, 1]), seed=np.int8(1))
    assert as_arrays == summary(components=[2, 3], shrinkage=[0.5, 1.0], seed=1)
