"""The robust method, against slow, literal versions of its definition."""

import numpy as np
import pytest
import scipy.linalg
import scipy.spatial
from helpers import clusters, fit_on, training_for
from methods.literal import fitted, leading, same_directions, scatters, shrunk

import gaitcli
from gaitcli.compute.rows import Rows
from gaitcli.methods import robust
from gaitcli.methods.gallery import Enrolment, MatchJob, Probes
from gaitcli.methods.metrics import Cosine
from gaitcli.templates import descriptor


def test_robust_whitens_the_real_and_the_simulated_scatter():
    rows, subjects = clusters(shape=(16, 11), spread=0.1)
    parts, features = fitted(rows, subjects, "robust")
    training = training_for(robust.Robust(), rows, subjects)
    changes = np.array(list(robust._changes(training, 0).values()), float)[:, :, 2]
    strip = descriptor.describe(rows)[:, 2]
    weights = 6 * np.array([4, 5, 2, 2, 1, 2, 2])
    simulated = sum(w / 96 * changes[:, i].T @ changes[:, i] for i, w in enumerate(weights))
    scatter = shrunk(scatters(strip[:, :, None], subjects)[1] + simulated, 0.05)
    basis = parts[2].basis
    assert np.allclose(basis.T @ scatter @ basis, np.diag([2.2**2] * 5 + [1] * 571), atol=2e-3)
    spread = np.array([strip[subjects == s].mean(0) - strip.mean(0) for s in range(6)])
    assert same_directions(basis[:, :5], leading(spread.T @ spread, scatter)[1], 1e-3)
    assert np.allclose(np.linalg.norm(features.reshape(-1, 5, 576), axis=2), 1, atol=1e-5)


@pytest.mark.usefixtures("small_models")
@pytest.mark.parametrize(("components", "classifier"), [(None, "class-mean"), (0.8, "nearest")])
def test_robust_matches_a_probes_mean_strip_by_strip(components, classifier):
    rows, subjects = clusters(shape=(16, 11), spread=0.1)
    method = robust.Robust(components)
    features = fit_on(method, rows, subjects).astype(float)
    training = training_for(method, rows, subjects)
    strips = features.reshape(len(rows), 5, -1)
    assert np.allclose(np.linalg.norm(strips, axis=2), 1, atol=1e-5)

    def distance(probe, enrolled):
        cosines = np.array([1 - scipy.spatial.distance.cosine(*p) for p in zip(probe, enrolled)])
        square = np.mean(np.sign(cosines) * cosines**2)
        return 1 - np.sign(square) * abs(square) ** 0.5

    def to_subject(probe, features):
        enrolled = features if classifier == "nearest" else [features.mean(0)]
        return min(distance(probe, one) for one in enrolled)

    sequences = np.arange(len(rows))
    enrolment = Enrolment.of(training.catalog, sequences, sequences)
    job = MatchJob(classifier, Cosine(), training.machine, 1e8, True, False)
    gallery = method.gallery(Rows.of(features[enrolment.sequences]), enrolment, job)
    strangers = np.array([100, 101])
    probes = Probes(strangers, np.array([3, 2]), strangers, strangers)
    expected = [
        [to_subject(probe.mean(0), strips[subjects == subject]) for subject in range(6)]
        for probe in (strips[3:6], strips[6:8])
    ]
    assert np.allclose(gallery.distances(features[3:8], probes).subjects, expected, atol=1e-5)


@pytest.mark.usefixtures("small_models")
def test_the_robust_model_does_not_depend_on_the_order_of_the_rows():
    rows, subjects = clusters(shape=(16, 11))
    takes = np.arange(29) % 5

    def basis(order, seed=0):
        method = robust.Robust(3, seed=seed)
        return method.fit(rows[order], subjects[order], takes=takes[order]).basis_

    one = basis(slice(None))
    assert np.allclose(one, basis(slice(None, None, -1)), atol=1e-3 * abs(one).max())
    assert not np.allclose(one, basis(slice(None), seed=1), atol=1e-3)


def fail(*arguments, **options):
    raise np.linalg.LinAlgError("did not converge")


@pytest.mark.usefixtures("small_models")
def test_where_an_svd_fails_another_routine_gives_the_same_features(monkeypatch):
    rows, subjects = clusters(shape=(32, 22))
    rows = rows.clip(0, 1)
    expected = gaitcli.Robust(components=3).fit_transform(rows, subjects)
    monkeypatch.setattr(np.linalg, "svd", fail)
    again = gaitcli.Robust(components=3).fit_transform(rows, subjects)
    assert np.allclose(again, expected, atol=1e-3 * np.abs(expected).max())
    monkeypatch.setattr(scipy.linalg, "svd", fail)
    with pytest.raises(gaitcli.GaitError, match="did not converge"):
        gaitcli.Robust().fit(rows, subjects)
