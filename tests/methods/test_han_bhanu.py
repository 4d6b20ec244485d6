"""Han and Bhanu's cut copies and fused distance, against literal versions."""

import numpy as np
import pytest
import scipy.ndimage
from helpers import clusters, fit_on, read
from methods.literal import fitted, same_directions
from scipy.spatial.distance import cdist, pdist

import gaitcli
from gaitcli.methods.external import from_record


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
    source = [(y + 0.5) * step - 0.5, middle + (x - middle) * step]
    return scipy.ndimage.map_coordinates(template[: height - by], source, order=1, mode="nearest")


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
    method = from_record({"method": "han-bhanu", "whole_pixels": whole_pixels})
    features = fit_on(method, rows, subjects)
    real, synthetic = method.projections_
    assert np.allclose(real.basis, fitted(rows, subjects, "lda")[0][0].basis)
    copies = np.array([cut(row, by) for row in rows for by in trained])
    (expected,), _ = fitted(copies, subjects.repeat(len(trained)), "lda")
    assert same_directions(synthetic.basis, expected.basis, 0.01)
    probe = synthetic.project(np.array([cut(rows[0], by) for by in probed]))
    assert np.allclose(features[0, 1:], probe, atol=0.02 * abs(features).max())


def test_the_real_and_the_nearest_cuts_distance_are_scaled_and_added():
    rows, subjects = clusters(shape=(32, 11))
    takes = np.arange(len(rows)) % 5
    data = gaitcli.from_arrays(templates=rows, subject=subjects, take=takes)
    model = gaitcli.fit(data, method="han-bhanu", train="take=0-2", quiet=True)
    features = gaitcli.project(data, model).array()
    means = np.array([features[(subjects == s) & (takes < 3)].mean(0) for s in range(6)])
    real, synthetic = means[:, 0], means[:, 1:4].mean(1)
    expected = [
        cdist(probe[:1], real)[0] / pdist(real).mean()
        + cdist(probe[1:], synthetic).min(0) / pdist(synthetic).mean()
        for probe in features[takes == 3]
    ]
    split = {"gallery": "take=0-2", "probe": {"p": "take=3"}}
    gaitcli.evaluate(data, model=model, output="r.h5", quiet=True, **split)
    assert read("r.h5", "runs/0/trials/mate_distance") == pytest.approx(np.diag(expected), rel=1e-4)
