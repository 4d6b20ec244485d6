"""What every method in the table must do."""

import pickle

import numpy as np
import pytest
from helpers import clusters, fit_on, run, training_for
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import gaitcli
from gaitcli.compute.machine import Memory
from gaitcli.methods import METHODS, method_class
from gaitcli.methods.external import chosen_settings, from_record

LEARNING = [name for name in METHODS if method_class(name).learns]
WITH_AXES = [name for name in METHODS if "components" in method_class(name)().get_params()]
pytestmark = pytest.mark.usefixtures("small_models")
every_method = pytest.mark.parametrize("name", METHODS)
every_learner = pytest.mark.parametrize("name", LEARNING)
every_subspace = pytest.mark.parametrize("name", WITH_AXES)


def small(name, components=3):
    method = method_class(name)()
    chosen = {"components": components, "parts": 6}
    return method.set_params(**{k: v for k, v in chosen.items() if k in method.get_params()})


def pictures(subjects=6, takes=5, shape=(16, 11), spread=0.1):
    rows, owners = clusters(subjects, takes, shape, spread=spread)
    return rows.clip(0, 1), owners


def alike(actual, expected):
    return np.allclose(actual, expected, atol=2e-3 * abs(expected).max())


@every_method
def test_it_is_an_estimator_in_scikit_learns_shape(name):
    rows, subjects = pictures()
    method, before = small(name), rows.copy()
    assert getattr(gaitcli, type(method).__name__) is type(method) and method.name == name
    parameters = method.get_params()
    with pytest.raises(ValueError, match="not fitted"):
        method.transform(rows)
    with pytest.raises(ValueError, match="not fitted"):
        method.get_feature_names_out()
    assert not hasattr(method, "n_features_in_")
    assert method.fit(rows, [f"person {s}" for s in subjects]) is method
    features = method.transform(rows)
    assert features.ndim == 2 and len(features) == len(rows) and np.isfinite(features).all()
    assert method.n_features_in_ == 16 * 11
    assert len(set(method.get_feature_names_out())) == features.shape[1]
    assert method.get_params() == parameters == clone(method).get_params()
    assert np.array_equal(rows, before)
    assert alike(method.transform(rows[7:8]), features[7:8])
    assert np.array_equal(pickle.loads(pickle.dumps(method)).transform(rows), features)
    assert np.array_equal(
        clone(method).fit(rows, subjects).transform(rows), method.fit_transform(rows, subjects)
    )
    with pytest.raises(ValueError, match="shape"):
        method.transform(rows[:, :5])
    rows[4, 2, 2] = np.nan
    with pytest.raises(gaitcli.GaitError, match="X: row 4 holds NaN"):
        method.fit(rows, subjects)


@every_subspace
def test_it_works_in_a_grid_search(name):
    rows, subjects = pictures(takes=4)
    steps = Pipeline([("method", small(name)), ("nearest", KNeighborsClassifier(1))])
    search = GridSearchCV(steps, {"method__components": [1, 4]}, cv=2, error_score="raise")
    assert search.fit(rows, subjects).best_score_ > 0.8
    assert search.best_estimator_.predict(rows[:1]) == subjects[:1]


def test_a_users_subclass_does_not_inherit_the_name():
    class Mine(gaitcli.LDA):
        pass

    assert Mine().name == f"{__name__}:Mine"


def test_a_pipeline_knows_its_inputs_and_names_its_outputs():
    rows, subjects = clusters(shape=(20,))
    steps = make_pipeline(gaitcli.PCA(5), StandardScaler(), gaitcli.LDA(2)).fit(rows, subjects)
    assert steps.n_features_in_ == 20
    assert steps.get_feature_names_out().tolist() == ["lda0", "lda1"]
    assert steps[:2].get_feature_names_out().tolist() == [f"pca{axis}" for axis in range(5)]
    with pytest.raises(ValueError, match="2 names, but X had 20"):
        steps.get_feature_names_out(["height", "stride"])


@pytest.mark.parametrize(
    ("name", "revision"), [("robust", "by_strip"), ("han-bhanu", "whole_pixels")]
)
def test_only_a_record_brings_back_a_methods_old_behaviour(name, revision):
    new = method_class(name)()
    assert getattr(from_record(new.record()), revision) is True
    for record in ({"method": name}, new.record() | {revision: False}):
        old = from_record(record).unfitted()
        assert getattr(old, revision) is old.record()[revision] is False
        assert revision not in old.get_params() | chosen_settings(old.record())
    assert "--no-" + revision.replace("_", "-") not in run("fit --help").stdout


@every_method
def test_its_file_gives_back_the_same_method(name):
    rows, subjects = pictures()
    data = gaitcli.from_arrays(templates=rows, subject=subjects)
    model = gaitcli.fit(data, method=small(name))
    model.save("m.h5")
    features = gaitcli.project(data, model).array()
    assert np.array_equal(gaitcli.project(data, "m.h5").array(), features)
    assert alike(small(name).fit_transform(rows, subjects), features.reshape(len(rows), -1))
    again = gaitcli.fit(data, method=small(name), output="again.h5")
    assert again.estimator.get_params() == small(name).get_params()
    assert alike(again.estimator.transform(rows), features.reshape(len(rows), -1))
    assert again.estimator.n_features_in_ == 16 * 11
    assert len(again.estimator.get_feature_names_out()) == features[0].size
    for part in again.estimator.learned() + model.estimator.learned():
        assert not {"input_shape", "n_features_in"} & part.keys()


@every_subspace
def test_a_sweep_and_a_quick_refit_are_true_fits(name):
    rows, subjects = pictures()
    method = small(name)
    training = training_for(method, rows, subjects)
    pool, machine = method.for_refits(training), training.machine
    for gone in ([7], [0, 1, 2, 3, 4, 20]):
        kept = np.delete(np.arange(29), gone)
        for count, quick in zip((2, 4), method.sweep(pool.take(kept), (2, 4), pool.inputs)):
            true = small(name, count)
            true.learn(training.take(kept))
            assert alike(
                abs(quick.load(machine)), abs(true.features(training.inputs, machine).load(machine))
            )


@every_learner
@pytest.mark.parametrize("form", ["wide", "tall"])
def test_results_do_not_depend_on_the_memory(name, form, monkeypatch):
    if name in (
        "robust",
        "crossview",
    ):  # Their rows are 2,880 values, whatever the template's size.
        rows, subjects = clusters(5, 3 if form == "wide" else 8)
    elif form == "wide":
        rows, subjects = clusters(5, 12, (32, 120))
    else:
        rows, subjects = clusters(6, 100, (6, 5))
    order = np.random.default_rng(0).permutation(len(rows))
    monkeypatch.setattr(Memory, "require", lambda *_: None)
    roomy, tight = (
        fit_on(small(name), rows[order], subjects[order], memory) for memory in (1 << 30, 1 << 20)
    )
    assert alike(tight, roomy)


@every_learner
@pytest.mark.parametrize("awkward", ["one each", "duplicates", "two rows", "constant border"])
def test_awkward_training_sets_give_a_sound_model(name, awkward):
    takes = 3 if awkward == "constant border" else 1
    rows, subjects = clusters(2 if awkward == "two rows" else 5, takes)
    if awkward == "duplicates":
        rows, subjects = rows.repeat(3, 0), subjects.repeat(3)
    rows[:, :2] = 0
    features = fit_on(small(name, None), rows, subjects)
    assert np.isfinite(features).all()
    assert not np.allclose(features[0], features[-1])


@every_subspace
def test_hopeless_requests_get_a_message(name):
    rows, subjects = clusters()
    beyond = r"`components=600` is more than the \d+ .*29 templates of 6"
    with pytest.raises(gaitcli.GaitError, match=beyond):
        small(name, 600).fit(rows, subjects)
    with pytest.raises(gaitcli.GaitError, match=r"all alike|only 0"):
        small(name, None).fit(rows[[0] * len(rows)], subjects)
    with pytest.raises(ValueError, match="`components` is -1"):
        small(name, -1).fit(rows, subjects)
