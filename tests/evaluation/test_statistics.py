"""Intervals and tests of significance, against their formulas and SciPy."""

import numpy as np
import pytest
from scipy import stats

from gaitcli.evaluation import statistics
from gaitcli.evaluation.statistics import difference_interval, holm, rate_interval, sign_flip_p


def test_the_bootstrap_resamples_subjects_and_not_probes():
    hits, subjects = (np.arange(400) % 4 > 0).astype(float), np.arange(400)
    alone = rate_interval(hits, subjects, subjects, 0)
    margin = 1.96 * (0.75 * 0.25 / 400) ** 0.5
    assert alone.interval == pytest.approx([0.75 - margin, 0.75 + margin], abs=0.006)
    ninefold = rate_interval(hits.repeat(9), subjects.repeat(9), np.arange(9 * len(hits)), 0)
    assert ninefold.interval == pytest.approx(alone.interval, abs=0.003)
    assert (
        rate_interval(
            np.array([1, 1, 1, 0]), np.arange(4), np.arange(4), None, np.array([0, 0, 0, 5])
        ).value
        == 0.5
    )


def test_intervals_of_many_cells_are_those_of_a_literal_bootstrap(monkeypatch):
    monkeypatch.setattr(statistics, "_VALUES_AT_ONCE", 3000)
    random = np.random.default_rng(0)
    subjects, cells = random.integers(0, 6, 300), random.integers(0, 40, 300)
    hits = random.random(300) < subjects / 5

    def mean_of_cells(weights):
        counts = np.bincount(cells, weights)
        return (np.bincount(cells, weights * hits)[counts > 0] / counts[counts > 0]).mean()

    resampled = [mean_of_cells(draw[subjects]) for draw in statistics._draws(6, 0)]
    rate = rate_interval(hits, subjects, np.arange(300), 0, cells)
    assert rate.value == pytest.approx(mean_of_cells(np.ones(300)))
    assert rate.interval == pytest.approx(np.percentile(resampled, [2.5, 97.5]))


def test_a_perfect_rate_keeps_the_doubt_of_agresti_and_coull():
    four = np.arange(4)
    reach = 1.959964 * (0.75 * 0.25 / 8) ** 0.5
    assert rate_interval(np.ones(4, bool), four, four, 0).interval == pytest.approx(
        [0.75 - reach, 1]
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_a_unanimous_difference_keeps_the_doubt_of_bonett_and_price(sign):
    four = np.arange(4)
    reach = 1.959964 * ((1 - (4 / 6) ** 2) / 6) ** 0.5
    difference = difference_interval(np.full(4, sign), four, four, 0)
    assert difference.value == sign
    assert difference.interval == pytest.approx(sorted([sign * (4 / 6 - reach), sign]))


def test_runs_that_agree_on_every_probe_differ_by_exactly_nothing():
    four = np.arange(4)
    assert difference_interval(np.zeros(4, int), four, four, 0).interval == (0, 0)


@pytest.mark.parametrize("subjects", [9, 40])
def test_the_sign_flip_test_is_scipys_on_whole_subjects(subjects):
    random = np.random.default_rng(subjects)
    owners = np.repeat(np.arange(subjects), 6)
    gains = random.choice([-1, 0, 1], len(owners), p=[0.25, 0.35, 0.4])
    expected = stats.permutation_test(
        (np.bincount(owners, gains),),
        np.sum,
        permutation_type="samples",
        n_resamples=50_000,
        vectorized=True,
    ).pvalue
    assert 0.001 < expected < 0.9
    assert sign_flip_p(gains, owners, None, 0) == pytest.approx(
        expected, abs=0.015 * (subjects > 9)
    )


def test_more_probes_of_the_same_subjects_prove_no_more():
    assert sign_flip_p(np.ones(300), np.arange(300) % 3, None, 0) == 2 / 8


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])
    assert holm([0.6, 0.7]) == [1, 1]
