"""Each method against a slow, literal version of its definition."""

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.spatial
from helpers import clusters, fit_on, read, refused, run, templates_file, training_for, walk
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import gaitcli
from gaitcli.compute import eigen
from gaitcli.compute.rows import Rows
from gaitcli.core.errors import GaitError
from gaitcli.methods import lda, method_class, robust
from gaitcli.methods.gallery import Enrolment, MatchJob, Probes
from gaitcli.methods.metrics import Cosine
from gaitcli.templates import damage, descriptor

WIDE, TALL = {"subjects": 6, "takes": 5}, {"subjects": 8, "takes": 14}


def fitted(rows, subjects, name, components=None, **parameters):
    """The projections, and the features of the training rows."""
    method = method_class(name)(components, **parameters, **({"parts": 6} if name == "rsm" else {}))
    features = fit_on(method, rows, subjects)
    return method.projections_, features


def signed(axes):
    return axes * np.sign(axes[abs(axes).argmax(0), np.arange(axes.shape[1])])


def same_directions(found, expected, tolerance=1e-4):
    found, expected = (signed(a / np.linalg.norm(a, axis=0)) for a in (found, expected))
    return np.allclose(found, expected[:, : found.shape[1]], atol=tolerance)


def scatters(items, subjects):
    """S_b and S_w of vectors, given as columns, or of matrices."""
    items = items.astype(float)
    means = {s: items[subjects == s].mean(0) for s in set(subjects)}
    between = sum((means[s] - items.mean(0)) @ (means[s] - items.mean(0)).T for s in subjects)
    return between, sum((i - means[s]) @ (i - means[s]).T for i, s in zip(items, subjects))


def shrunk(within, shrinkage):
    return within + shrinkage * within.diagonal().mean() * np.eye(len(within))


def leading(between, within):
    values, vectors = scipy.linalg.eigh(between, within)
    return values[::-1], vectors[:, ::-1]


@pytest.mark.parametrize("size", [WIDE, TALL])
@pytest.mark.parametrize("components", [7, 0.8])
def test_pca_is_scikit_learns(size, components):
    rows, subjects = clusters(**size)
    rows[:, 0] = 0.25
    (part,), features = fitted(rows, subjects, "pca", components)
    reference = PCA(components, svd_solver="full").fit(
        flat := rows.reshape(len(rows), -1).astype(float)
    )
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
    pca = PCA(pca_axes, svd_solver="full").fit(flat := rows.reshape(len(rows), -1).astype(float))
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
@pytest.mark.parametrize("between_axes", [None, 4])
def test_direct_lda(whiten, between_axes):
    rows, subjects = clusters()
    groups = [rows[subjects == s].reshape(-1, 63).astype(float) for s in range(6)]
    means = np.array([group.mean(0) for group in groups])
    p = (means - means.mean(0)).T / 6**0.5
    within = sum(np.cov(group.T, bias=True) for group in groups) / 6
    y = p @ leading(p.T @ p, None)[1][:, : between_axes or 5]
    z = y / np.sqrt(np.diag(y.T @ p @ p.T @ y))
    values, r = np.linalg.eigh(z.T @ within @ z)
    expected = z @ r[:, :3] / (np.sqrt(values[:3]) if whiten else 1)
    (part,), _ = fitted(rows, subjects, "dlda", 3, whiten=whiten, between_axes=between_axes)
    assert np.allclose(part.spectrum, values, rtol=1e-5)
    assert np.allclose(part.basis, signed(expected), atol=1e-5)


def test_each_random_subspace_is_2dlda_on_two_2dpca_axes():
    rows, subjects = clusters()
    centred = rows - rows.mean(0)
    principal = signed(leading(sum(i.T @ i for i in centred), None)[1])
    parts, features = fitted(rows, subjects, "rsm", 3)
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


def cut_to_whole_pixels(template, by):
    height, width = template.shape
    new_width = round(width * height / (height - by))
    y, x = np.mgrid[:height, :width]
    return template[
        y * (height - by) // height, (x + (new_width - width) // 2) * width // new_width
    ]


def cut_bilinearly(template, by):
    height, width = template.shape
    y, x = np.mgrid[:height, :width]
    step, middle = (height - by) / height, (width - 1) / 2
    places = [(y + 0.5) * step - 0.5, middle + (x - middle) * step]
    return scipy.ndimage.map_coordinates(template[: height - by], places, order=1, mode="nearest")


@pytest.mark.parametrize(
    ("height", "whole_pixels", "trained", "probed"),
    [
        (32, True, range(3), range(5)),
        (128, True, range(0, 11, 2), range(0, 17, 2)),
        (48, False, (0, 2, 4), (0, 2, 4, 6)),
    ],
)
def test_han_bhanu_trains_a_second_lda_on_templates_cut_at_the_feet(
    height, whole_pixels, trained, probed
):
    rows, subjects = clusters(shape=(height, 11))
    cut = cut_to_whole_pixels if whole_pixels else cut_bilinearly
    (real, synthetic), features = fitted(rows, subjects, "han-bhanu", whole_pixels=whole_pixels)
    assert np.allclose(real.basis, fitted(rows, subjects, "lda")[0][0].basis)
    copies = np.array([cut(row, by) for row in rows for by in trained])
    (expected,), _ = fitted(copies, subjects.repeat(len(trained)), "lda")
    assert same_directions(synthetic.basis, expected.basis, 0.01)
    probe = synthetic.project(np.array([cut(rows[0], by) for by in probed]))
    assert np.allclose(features[0, 1:], probe, atol=0.02 * abs(features).max())


def test_the_descriptor_is_pooled_gabor_magnitudes():
    image = np.random.default_rng(0).random((64, 44), np.float32)
    found = descriptor.describe(image[None]).reshape(20, 3, 8, 6)
    y, x = np.mgrid[:64, :44]
    down, across = np.arange(0.5, 64, 2), np.arange(0.5, 44, 2)
    for row, scale, turn, column in [(0, 0, 0, 0), (7, 1, 3, 2), (19, 2, 6, 5)]:
        sigma, angle = 2.5 * 2**scale, np.pi * turn / 8
        dy, dx = down[:, None, None, None] - y, across[:, None, None] - x
        wave = np.exp(1j * np.pi / sigma * (np.cos(angle) * dx + np.sin(angle) * dy))
        magnitude = (
            abs((image * wave * np.exp(-(dx**2 + dy**2) / 2 / sigma**2)).sum((2, 3))) / sigma**2
        )
        cells = (
            (down[:, None] + 0.5) * 20 / 64 - row - 0.5,
            (across + 0.5) * 6 / 44 - column - 0.5,
        )
        weights = np.exp(-(cells[0] ** 2 + cells[1] ** 2) / 2 / 0.4**2)
        assert found[row, scale, turn, column] ** 2 == pytest.approx(
            np.average(magnitude, weights=weights), rel=1e-4
        )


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


@pytest.mark.parametrize("classifier", ["class-mean", "nearest"])
@pytest.mark.parametrize("components", [None, 0.8])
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

    def to_subject(probe, own):
        enrolled = own if classifier == "nearest" else [own.mean(0)]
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


@pytest.fixture(scope="module")
def gei():
    return descriptor.standardised(walk(travel=0, size=(96, 96))[None, :, 18:78].mean(1) / 255)[0]


@pytest.mark.parametrize("seed", range(5))
def test_each_kind_of_damage_does_what_it_is_named_for(gei, seed):
    """`gain` is the change of the body's width in each row, which no sideways shift affects."""

    def gain(kind):
        changed = kind(gei.astype("f4"), np.random.default_rng(seed).uniform)
        return changed.sum(1) - gei.sum(1)

    bag, coat = gain(damage.bag), gain(damage.coat)
    assert bag[6:52].sum() > 3 and abs(bag[:6]).max() < 0.01 and abs(bag[53:]).max() < 0.01
    assert coat[12:31].min() > 0.1 and abs(coat[:5]).max() < 0.01 and abs(coat[49:]).max() < 0.01
    assert gain(damage.tight_outline).max() < 1e-4 and gain(damage.tight_outline).sum() < -20
    assert gain(damage.holes).max() < 1e-4 and gain(damage.holes).sum() < -1
    arms, legs = abs(gain(damage.arm_swing)), abs(gain(damage.stride))
    assert arms[10:40].sum() > 0.1 and arms[:9].max() < 0.01 and arms[40:].max() < 0.01
    assert legs[26:].sum() > 0.1 and legs[:25].max() < 0.01
    assert gain(damage.lost_feet).sum() > 0  # What is left is scaled up.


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


def test_the_robust_model_does_not_depend_on_the_order_of_the_rows():
    rows, subjects = clusters(shape=(16, 11))
    takes = np.arange(29) % 5

    def basis(order, seed=0):
        method = robust.Robust(3, seed=seed)
        return method.fit(rows[order], subjects[order], takes=takes[order]).basis_

    one = basis(slice(None))
    assert np.allclose(one, basis(slice(None, None, -1)), atol=1e-3 * abs(one).max())
    assert not np.allclose(one, basis(slice(None), seed=1), atol=1e-3)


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
