"""Frames named by the clock give the order and the gaps that plainly numbered frames give."""

import random
from datetime import datetime, timedelta

import numpy as np
import pytest
from helpers import save, templates_of, walk

from gaitcli.datasets.frame_order import frame_times, in_frame_order

START = datetime(2023, 12, 31, 23, 59, 58, 480_000)  # Every field rolls over.
EPOCH = datetime(1970, 1, 1)


def seconds(moment):
    return (moment - EPOCH).total_seconds()


def milliseconds(moment):
    return moment.microsecond // 1000


CLOCKS = {
    "epoch": lambda t: f"{seconds(t):.6f}",
    "unpadded fraction": lambda t: str(round(seconds(t), 3)),
    "no fraction on the second": lambda t: f"{seconds(t):.3f}".rstrip("0").rstrip("."),
    "unpadded milliseconds": lambda t: f"{int(seconds(t))}_{milliseconds(t)}",
    "epoch milliseconds": lambda t: str(round(seconds(t) * 1000)),
    "epoch nanoseconds": lambda t: f"{round(seconds(t) * 1000)}000000",
    "clock": lambda t: f"{t:%H-%M-%S}-{milliseconds(t):03}",
    "date and clock": lambda t: f"cam2_{t:%Y%m%d_%H%M%S}_{milliseconds(t):03}_v1",
    "no separators": lambda t: f"{t:%Y%m%d%H%M%S%f}",
    "iso": lambda t: t.isoformat().replace(":", "-"),
}
WHOLE = list(range(90))
WITH_GAPS = [*range(30), *range(31, 50), *range(70, 110)]


def times_of(stems):
    names = [f"{stem}.png" for stem in stems]
    order = in_frame_order(random.Random(0).sample(names, len(names)))
    assert order.names == names
    return frame_times(order.numbers)


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize(
    ("frames", "rate", "jitter"),
    [
        (WHOLE, 25, 0),
        (WITH_GAPS, 25, 0),
        (WITH_GAPS, 30, 0),
        (WHOLE, 30, 0.35),
        (WITH_GAPS, 30, 0.1),
    ],
)
def test_timestamps_count_frames(clock, frames, rate, jitter):
    late = np.random.default_rng(1).uniform(-jitter, jitter, len(frames))
    moments = [START + timedelta(seconds=round(t / rate, 3)) for t in frames + late]
    assert times_of(map(CLOCKS[clock], moments)) == frames


@pytest.mark.parametrize("frames", [WHOLE, WITH_GAPS, list(range(20))])
@pytest.mark.parametrize(
    "name", ["{0}_{1}", "walk_{0}_{1}", "12-30-{0:02}-{1:02}", "{2:04}_{0}.{3:03}", "{2}_x{1}"]
)
def test_seconds_with_a_frame_count_and_counters_with_more_numbers(frames, name):
    fields = [(*divmod(frame + 12, 25), frame, (frame + 12) % 25 * 40) for frame in frames]
    assert times_of(name.format(*numbers) for numbers in fields) == frames


@pytest.mark.parametrize("name", ["clip{}_{:03}", "001-nm-0{}-090-{:03}"])
def test_numbering_that_starts_over_is_a_gap(name):
    times = times_of(name.format(clip, frame) for clip in (1, 2) for frame in range(1, 31))
    assert times == [*range(30), *range(1029, 1059)]


def test_numbers_of_any_length():
    assert times_of([1, 2, 3, "9" * 4000]) == [0, 1, 2, 1002]
    assert times_of(10**200 + frame for frame in WITH_GAPS) == WITH_GAPS


def test_timestamps_give_the_templates_of_plain_numbers():
    frames = walk(frames=60)
    save("data/001/fn00", frames)
    stamps = [str(round(1700000000 + frame / 25, 2)) for frame in range(60)]
    save("data/002/fn00", frames, stamps, "{}.png")
    plain, stamped = templates_of("data --strict").values()
    assert np.array_equal(plain, stamped)


@pytest.mark.parametrize(
    ("names", "numbers", "strays"),
    [
        ("f9 f10 f8", [8, 9, 10], []),
        ("a_2_cam1 a_1_cam1", [1, 2], []),
        ("1 2 3 4 2~-~Copy cover", [1, 2, 3, 4], ["2 - Copy.png", "cover.png"]),
        ("1 2 1~(1) 2~(1)", [1, 2], ["1 (1).png", "2 (1).png"]),
        ("b a c", [0, 1, 2], []),
    ],
)
def test_frame_numbers_come_from_names(names, numbers, strays):
    found = in_frame_order([f"{name.replace('~', ' ')}.png" for name in names.split()])
    assert (found.numbers, found.strays) == (numbers, strays)
