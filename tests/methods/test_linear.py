"""The PCA and LDA methods, against slow, literal versions of their definitions."""

import numpy as np
import pytest
import scipy.ndimage
from helpers import clusters, read, refused, run, templates_file, training_for
from methods.literal import fitted, leading, same_directions, scatters, shrunk, signed
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import gaitcli
from gaitcli.compute import eigen
from gaitcli.core.errors import GaitError
from gaitcli.methods import lda

WIDE, TALL = {"subjects": 6, "takes": 5}, {"subjects": 8, "takes": 14}


@pytest.mark.parametrize("size", [WIDE, TALL])
@pytest.mark.parametrize("components", [7, 0.8])
def test_pca_is_scikit_learns(size, components):
    rows, subjects = clusters(**size)
    rows[:, 0] = 0.25
    (part,), features = fitted(rows, subjects, "pca", components)
    flat = rows.reshape(len(rows), -1).astype(float)
    reference = PCA(components, svd_solver="full").fit(flat)
    assert np.allclose(part.basis, signed(reference.components_.T), atol=1e-5)
    assert np.allclose(features, (flat - flat.mean(0)) @ part.basis, atol=1e-5)
    assert np.allclose(features.var(0), part.spectrum[: part.axes], rtol=1e-4)


def test_2dpca():
    rows, subjects = clusters()
    centred = rows - rows.mean(0, dtype=float)
    values, vectors = leading(sum(i.T @ i for i in centred) / len(rows), None)
    (part,), features = fitted(rows, subjects, "2dpca", 3)
    assert np.allclose(part.spectrum, values)
    assert np.allclose(features, centred @ signed(vectors[:, :3]), atol=1e-5)


@pytest.mark.parametrize("shrinkage", [0.0, 0.3])
def test_2dlda(shrinkage):
    rows, subjects = clusters()
    between, within = scatters(rows, subjects)
    values, vectors = leading(between, shrunk(within, shrinkage))
    (part,), features = fitted(rows, subjects, "2dlda", 4, shrinkage=shrinkage)
    assert np.allclose(part.spectrum, values, rtol=1e-5)
    assert np.allclose(part.basis, signed(vectors[:, :4]) * len(rows) ** 0.5, atol=1e-5)
    assert np.allclose(features, part.basis.T @ (rows - rows.mean(0)), atol=1e-5)


@pytest.mark.parametrize(
    ("size", "shrinkage", "pca_axes", "options"),
    [
        (WIDE, 1.0, 28, {}),
        (WIDE, 0.001, 28, {}),
        (WIDE, 0.0, 23, {}),
        (WIDE, 0.5, 10, {"pca_components": 10}),
        (TALL, 1.0, 56, {}),
        (TALL, 0.0, 56, {}),
    ],
)
def test_lda_is_fishers_in_the_pca_space(size, shrinkage, pca_axes, options):
    rows, subjects = clusters(**size)
    rows[:, 0] = 0  # A border that never varies.
    flat = rows.reshape(len(rows), -1).astype(float)
    pca = PCA(pca_axes, svd_solver="full").fit(flat)
    between, within = scatters(pca.transform(flat)[:, :, None], subjects)
    values, vectors = leading(between, shrunk(within, shrinkage))
    (part,), _ = fitted(rows, subjects, "lda", shrinkage=shrinkage, **options)
    assert part.axes == subjects.max()
    assert np.allclose(part.spectrum, values[: part.axes], rtol=1e-4)
    expected = signed(pca.components_.T @ vectors[:, : part.axes]) * len(rows) ** 0.5
    assert np.allclose(part.basis, expected, atol=1e-4 * abs(expected).max())


def test_unshrunk_lda_is_scikit_learns():
    rows, subjects = clusters(**TALL)
    reference = LinearDiscriminantAnalysis().fit(rows.reshape(len(rows), -1), subjects)
    assert same_directions(
        fitted(rows, subjects, "lda", shrinkage=0.0)[0][0].basis, reference.scalings_, 1e-3
    )


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize(("between_axes", "shrinkage"), [(None, 0.0), (4, 0.5)])
def test_direct_lda(whiten, between_axes, shrinkage):
    rows, subjects = clusters()
    groups = [rows[subjects == s].reshape(-1, 63).astype(float) for s in range(6)]
    means = np.array([group.mean(0) for group in groups])
    p = (means - means.mean(0)).T / 6**0.5
    within = sum(np.cov(group.T, bias=True) for group in groups) / 6
    y = p @ leading(p.T @ p, None)[1][:, : between_axes or 5]
    z = y / np.sqrt(np.diag(y.T @ p @ p.T @ y))
    values, r = np.linalg.eigh(shrunk(z.T @ within @ z, shrinkage))
    expected = z @ r[:, :3] / (np.sqrt(values[:3]) if whiten else 1)
    (part,), _ = fitted(
        rows, subjects, "dlda", 3, whiten=whiten, between_axes=between_axes, shrinkage=shrinkage
    )
    assert np.allclose(part.spectrum, values, rtol=1e-5)
    assert np.allclose(part.basis, signed(expected), atol=1e-5)


def test_each_random_subspace_is_2dlda_on_two_2dpca_axes():
    rows, subjects = clusters()
    centred = rows - rows.mean(0)
    principal = signed(leading(sum(i.T @ i for i in centred), None)[1])
    parts, features = fitted(rows, subjects, "rsm", 3, parts=6)
    assert len({part.inner_basis.tobytes() for part in parts}) > 1
    for number, part in enumerate(parts):
        assert np.allclose(abs(principal.T @ part.inner_basis).max(0), 1, atol=1e-4)
        between, within = scatters(centred @ part.inner_basis, subjects)
        assert same_directions(part.basis, leading(between, shrunk(within, 1e-4))[1])
        assert np.allclose(
            features[:, number],
            (part.basis.T @ centred @ part.inner_basis).reshape(-1, 6),
            atol=1e-4,
        )


def test_random_subspaces_vote_and_their_distances_only_break_ties():
    rows, subjects = clusters(spread=1.5)
    takes = np.arange(len(rows)) % 5
    data = gaitcli.from_arrays(templates=rows, subject=subjects, take=takes)
    model = gaitcli.fit(data, method=gaitcli.RandomSubspaces(3, parts=6), train="take=0-2")
    features = gaitcli.project(data, model).array()
    means = np.array([features[(subjects == s) & (takes < 3)].mean(0) for s in range(6)])
    distances = np.linalg.norm(features[takes == 3, None] - means, axis=3)  # Probe, subject, part.
    best = distances.min(1, keepdims=True)
    expected = ((distances > best).sum(2) + (1 - best / distances).mean(2)) / 7
    gaitcli.evaluate(data, model=model, gallery="take=0-2", probe={"p": "take=3"}, output="r.h5")
    assert np.diag(expected).max() > 0.2
    assert read("r.h5", "runs/0/trials/mate_distance") == pytest.approx(np.diag(expected), abs=1e-5)


@pytest.mark.parametrize("method", ["lda", "2dlda"])
def test_a_singular_scatter_without_shrinkage_names_its_rank(method):
    rows, subjects = clusters(5, 1)
    with pytest.raises(GaitError, match=r"rank 0 of \d+; raise `shrinkage`"):
        fitted(rows, subjects, method, shrinkage=0.0)


@pytest.mark.parametrize("shape", [(40, 30), (20, 20)])
@pytest.mark.parametrize("method", ["pca", "lda"])
def test_the_iterative_solvers_agree_with_the_exact_ones(method, shape, monkeypatch):
    rows, subjects = clusters(20, 40, shape)
    rows = scipy.ndimage.gaussian_filter(rows, (0, 1.5, 1.5)) + 0.01 * rows
    (exact,), _ = fitted(rows, subjects, method, 15)
    for module in (eigen, lda):
        monkeypatch.setattr(module, "iteration_pays", lambda *_, **__: True)
    (iterated,), _ = fitted(rows, subjects, method, 15)
    assert not np.array_equal(iterated.basis, exact.basis)
    assert np.allclose(iterated.spectrum[:15], exact.spectrum[:15], rtol=1e-4)
    assert np.allclose(iterated.basis, exact.basis, atol=5e-3 * abs(exact.basis).max())


def test_the_files_hold_what_the_format_promises():
    rows, subjects = clusters()
    templates_file("t.h5", rows, subjects)
    run("fit t.h5 --method pca --components 4 --train take=1-3 -o m.h5")
    run("project t.h5 --model m.h5 -o f.h5")
    assert read("m.h5", "eigenvalues").shape == (4,)
    expected = (rows - read("m.h5", "mean")).reshape(29, -1) @ read("m.h5", "basis")
    assert np.allclose(read("f.h5", "features"), expected, atol=1e-5)
    assert read("f.h5", "subject") == list(map(str, subjects))
    assert len(read("m.h5", "fingerprints")) == 18
    assert read("f.h5", "fingerprints") == read("m.h5", "fingerprints")
    assert "--shrinkage" in refused("fit t.h5 --method pca --shrinkage 1 -o m.h5", status=2)
    assert "2 subjects" in refused("fit t.h5 --train subject=1 -o m.h5")
    assert "--size" in refused("evaluate f.h5 --size 9x7", status=2)
    assert "--method" in refused("evaluate f.h5 --components 2", status=2)


@pytest.mark.parametrize("shape", [(3, 3), (9, 7)])  # More rows than pixels, and fewer.
def test_a_quick_refit_of_lda_is_a_true_fit(shape):
    rows, subjects = clusters(6, 5, shape)
    rows[:, 0] = 0
    rows[7, 0] = 1  # These pixels stop varying without row 7, which changes the shrinkage.
    method = gaitcli.LDA()
    training = training_for(method, rows, subjects)
    pool, machine = method.for_refits(training), training.machine
    assert pool.shortcut is not None
    for gone in ([0], [7], [5, 6, 7, 8, 9, 20]):
        kept = np.delete(np.arange(len(rows)), gone)
        [quick] = method.sweep(pool.take(kept), [None], pool.inputs)
        true = gaitcli.LDA().fit(rows[kept], subjects[kept]).transform(rows)
        assert np.allclose(abs(quick.load(machine)), abs(true), atol=1e-4)


@pytest.mark.parametrize("method", ["pca", "2dlda", "dlda"])
def test_a_failure_of_lapack_is_an_error_of_gaitclis(monkeypatch, method):
    def fail(*arguments, **options):
        raise np.linalg.LinAlgError("did not converge")

    templates_file("t.h5", *clusters())
    monkeypatch.setattr(np.linalg, "eigh", fail)
    with pytest.raises(GaitError, match="matrix computation failed"):
        gaitcli.evaluate("t.h5", method=method, shrinkage=0 if "2d" in method else None, quiet=True)
