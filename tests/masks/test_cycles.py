"""The length of the gait cycle."""

from itertools import product

import numpy as np
import pytest
from helpers import walk

from benchmarks.stick_walkers import stick_walker
from benchmarks.walkers import Body
from gaitcli.core.settings import TemplateSettings
from gaitcli.masks.cycles import cycle_length
from gaitcli.masks.walk import read_walk


def cleaned(frames, times=None, **settings):
    times = np.arange(len(frames)) if times is None else np.array(times)
    return read_walk(frames, times, TemplateSettings(**{"size": (128, 88)} | settings))


VIEWS_AND_RATES = [*product([0, 18, 36, 54, 90, 180], [10, 15, 25]), (0, 60), (36, 60), (90, 60)]


@pytest.mark.parametrize(("view", "fps"), VIEWS_AND_RATES)
def test_the_cycle_is_two_steps_in_any_view_at_any_rate(view, fps):
    body = Body().varied(np.random.default_rng([view, fps]), 0.5)
    frames = walk(body=body, view=view, fps=fps, frames=int(3.5 * fps), noise=0.3, size=(180, 240))
    assert cycle_length(cleaned(frames).passes) == pytest.approx(fps * body.cycle_seconds, rel=0.08)


def test_no_cycle_is_found_where_there_is_none():
    frames = cleaned(walk(frames=60, fps=25)).passes[0][0]
    shuffled = np.random.default_rng(0).permutation(frames)
    for still in (shuffled, frames[[0] * 60], frames[:3]):
        assert cycle_length([(still, np.arange(len(still)))]) is None


@pytest.mark.parametrize("view", [72, 90, 108])
def test_frames_that_are_missing_from_the_numbering_count_towards_the_cycle(view):
    frames = cleaned(walk(view=view, fps=30, frames=100)).passes[0][0]
    random, cycle = np.random.default_rng(view), 30 * Body().cycle_seconds
    for _ in range(10):
        times = np.flatnonzero(random.random(len(frames)) > 0.15)
        assert cycle_length([(frames[times], times)]) == pytest.approx(cycle, rel=0.05)


@pytest.mark.parametrize("noise", [0, 1])
def test_frames_may_be_shown_twice(noise):
    frames = cleaned(walk(fps=15, frames=50, noise=noise)).passes[0][0].repeat(2, axis=0)
    cycle = cycle_length([(frames, np.arange(len(frames)))])
    assert cycle == pytest.approx(30 * Body().cycle_seconds, rel=0.04)


def test_a_jerky_gait_has_its_cycle():
    frames = cleaned(stick_walker(120, 40)).passes[0][0]
    jerky = frames[np.arange(len(frames)) % 20 > 1]
    assert cycle_length([(jerky, np.arange(len(jerky)))]) == pytest.approx(36, rel=0.02)


@pytest.mark.parametrize("cycle", [11, 20, 36, 64])
@pytest.mark.parametrize("swing", [0.15, 0.25, 0.42])
def test_a_short_stride_does_not_halve_the_cycle(swing, cycle):
    raw = cleaned(stick_walker(3 * cycle, cycle, swing)).passes
    assert cycle_length(raw) == pytest.approx(cycle, rel=0.05)
    small = cleaned(raw[0][0], aligned=True, size=(64, 44)).passes
    assert cycle_length(small) == pytest.approx(cycle, rel=0.05)


@pytest.mark.parametrize("cycle", [14, 28, 45])
@pytest.mark.parametrize("narrow", [0.1, 0.15, 0.3])
def test_steps_that_look_unequal_at_a_slant_do_not_double_the_cycle(narrow, cycle):
    frames = stick_walker(4 * cycle, cycle, 0.5)
    second_step = np.arange(len(frames)) / cycle % 1 > 0.5
    frames[second_step] = stick_walker(4 * cycle, cycle, narrow)[second_step]
    assert cycle_length(cleaned(frames).passes) == pytest.approx(cycle, rel=0.05)


@pytest.mark.parametrize("stride", [0.22, 0.5])
@pytest.mark.parametrize("view", [0, 36, 72, 90, 144])
def test_the_cameras_of_one_walk_agree_whatever_the_stride(view, stride):
    frames = walk(body=Body(stride=stride), view=view, fps=25, frames=80, noise=0.3)
    assert cycle_length(cleaned(frames).passes) == pytest.approx(25 * 1.05, rel=0.05)
