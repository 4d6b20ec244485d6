"""The descriptor of the robust method, and the damage that it simulates."""

import numpy as np
import pytest
from helpers import walk

from gaitcli.templates import damage, descriptor


def test_the_descriptor_is_pooled_gabor_magnitudes():
    image = np.random.default_rng(0).random((64, 44), np.float32)
    described = descriptor.describe(image[None]).reshape(20, 3, 8, 6)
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
        assert described[row, scale, turn, column] ** 2 == pytest.approx(
            np.average(magnitude, weights=weights), rel=1e-4
        )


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
