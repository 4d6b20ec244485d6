"""The threshold that follows from the margins of strangers."""

from math import exp

import numpy as np
import pytest

from gaitcli.evaluation.open_set import least_margin, smallest_fpir


@pytest.mark.parametrize(("people", "takes"), [(5, 1), (5, 40), (15, 3), (400, 3)])
def test_the_least_margin_lets_in_the_share_that_was_asked_for(people, takes):
    """All walks of a person have one margin, so only the people are a sample."""
    random, subjects = np.random.default_rng(0), np.repeat(np.arange(people), takes)
    labs = random.exponential(0.3, (2000 if people < 100 else 200, people))[:, subjects]
    shares = [exp(-least_margin(margins, subjects, 0.05, None) / 0.3) for margins in labs]
    assert np.mean(shares) == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("fpir", [0.02, 0.2])
def test_a_person_with_many_walks_counts_once(fpir):
    margins = np.random.default_rng(0).exponential(0.3, 60)
    subjects = np.r_[np.arange(60), np.full(300, margins.argmin())]
    expected = least_margin(margins, np.arange(60), fpir, None)
    assert least_margin(margins[subjects], subjects, fpir, None) == pytest.approx(expected, 0.1)


def test_a_usual_margin_steadies_a_small_lab_but_does_not_overrule_it():
    people, factor = np.arange(6), 36 * (100 ** (1 / 36) - 1)
    blend = (6 * 0.3 + 30 * 0.1 * (13 / 4) ** 0.5) / 36
    assert least_margin(np.full(6, 0.3), people, 0.01, 0.1) == pytest.approx(blend * factor)
    assert least_margin(np.full(6, 2.0), people, 0.01, 0.1) == pytest.approx(factor)


def test_the_smallest_rate_is_rounded_up():
    assert list(map(smallest_fpir, (3, 4, 5, 7, 10, 32))) == [
        None,
        0.063,
        0.04,
        0.021,
        0.01,
        0.00098,
    ]
