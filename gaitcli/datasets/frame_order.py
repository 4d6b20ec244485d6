"""The order of a folder's frames and the time between them, from their names.

A name's *shape* is the name with `#` for each number, as in `cam#_#`. Names of one shape are a
*series*, and the numbers at one position in its names are a *column*. The last column that changes
is usually a frame counter, but several columns together may be a timestamp.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise
from statistics import median_low
from typing import NamedTuple

from gaitcli.core.arrays import natural_key

_NUMBERS = re.compile(r"[0-9]+")
_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")
_LONGEST_GAP = 1000  # In frames. Longer gaps are shortened to this.
_SHORTEST_CLOCK = len("HHMMSSmmm")  # A number with fewer digits is a counter.
_LEAST_SERIES = 5  # Frames, for a series to be a walk beside another in one folder.
_FRAME_RATES = (5, 6, 8, 10, 12, 15, 20, 24, 25, 30, 50, 60, 100, 120)
# In `clip2_017` the first number counts recordings, not seconds.
_COUNTS_RECORDINGS = re.compile(
    r"((pass|clip|take|seq|part|trial)[-_ ]?|walk|run|track|cam|video)$"
)

Column = tuple[str, ...]  # The digits at one position in each frame's name.


class FrameOrder(NamedTuple):
    """A folder's frames in the order in which they were taken."""

    names: list[str]
    numbers: list[int]  # What a manifest's `first` and `last` refer to.
    strays: list[str]  # The pictures that are not among the frames.
    timed: bool = False  # The names are timestamps, and `numbers` count frames from 1.


def in_frame_order(names: list[str]) -> FrameOrder:
    """Sorts the names of one folder's pictures by their frame number or timestamp."""
    stems = {name: name.rpartition(".")[0] for name in names}
    if counted := _by_plain_counter(stems):
        return counted
    shapes = {name: _NUMBERS.sub("#", stem).lower() for name, stem in stems.items()}
    counts = Counter(shapes.values())
    for name, shape in shapes.items():
        if counts[f"{shape}.#"] > counts[shape] and shape.endswith("#"):
            # A timestamp on the full second may lack its fraction.
            stems[name], shapes[name] = f"{stems[name]}.0", f"{shape}.#"
    in_order = sorted(names, key=lambda name: natural_key(stems[name].lower()))
    series = _series_of_the_walk(list(shapes.values()))
    if not series:
        return FrameOrder(in_order, list(range(len(in_order))), [])
    # Of `003.png` and `003.jpg`, only the first in order is a frame.
    name_of_stem = {stems[name]: name for name in reversed(in_order) if shapes[name] in series}
    frames = list(name_of_stem.values())[::-1]
    strays = sorted(set(names) - set(frames))

    # Series may differ in how many numbers they have, so these are lined up from the right.
    columns = list(zip(*(_NUMBERS.findall(stems[name])[::-1] for name in frames)))[::-1]
    while len(columns) > 1 and not _changes(columns[-1]):
        columns.pop()
    if len(series) > 1:
        return FrameOrder(frames, _integers(columns[-1]), strays)
    numbers, timed = _frame_numbers(columns, series.pop().split("#")[: len(columns)])
    if timed:
        frames = [name for _, name in sorted(zip(numbers, frames))]
        numbers = [time + 1 for time in frame_times(sorted(numbers))]
    return FrameOrder(frames, numbers, strays, timed)


def _series_of_the_walk(shapes: list[str]) -> set[str]:
    """The shapes that have a number, and that over a fifth of the pictures share."""
    counts = Counter(shapes)
    common = {shape for shape in counts if "#" in shape and counts[shape] > len(shapes) / 5}
    # `003 - Copy.png` is not a frame beside `003.png`, however many copies there are.
    return {shape for shape in common if not shape.startswith(tuple(common - {shape}))}


def _by_plain_counter(stems: dict[str, str]) -> FrameOrder | None:
    """A short cut for the usual folder, whose names differ only in a padded number at the end."""
    names = sorted(stems)
    if len(names) < 2:
        return None
    first, last = stems[names[0]], stems[names[-1]]
    prefix = first.rstrip("0123456789")
    if prefix.endswith(".") or not 0 < len(first) - len(prefix) < _SHORTEST_CLOCK:
        return None
    # In sorted names, a prefix that the first and the last share is shared by all.
    counters = [stems[name][len(prefix) :] for name in names]
    joined = "".join(counters)
    is_padded = last.startswith(prefix) and len(set(map(len, counters))) == 1
    if is_padded and joined.isascii() and joined.isdigit() and len(set(counters)) == len(names):
        return FrameOrder(names, list(map(int, counters)), [])
    return None


def holds_several_walks(names: list[str]) -> bool:
    """Whether the pictures are several numbered series, such as `ada_01` and `ben_01` onwards."""
    series = Counter(_LAST_NUMBER.sub("#", name.rpartition(".")[0]) for name in names)
    walks = sum(count >= _LEAST_SERIES for count in series.values())
    return walks > 1 and not in_frame_order(names).timed


def frame_times(numbers: list[int]) -> list[int]:
    """Each frame's time in frames from the first: 0, 41, 79, 200 gives 0, 1, 2, 5.

    Numbering that starts over is a long gap.
    """
    steps = [after - before for before, after in pairwise(numbers)]
    forward = sorted(step for step in steps if step > 0) or [1]
    one_frame = forward[len(forward) // 4]  # The lower quartile, which gaps do not reach.
    longest = _LONGEST_GAP * one_frame
    lengths = [(min(step, longest) if step > 0 else longest) / one_frame for step in steps]
    if not all(length.is_integer() for length in lengths):
        lengths = _without_jitter(lengths)
    return list(accumulate(map(round, lengths), initial=0))[: len(numbers)]


def _without_jitter(lengths: list[float]) -> list[float]:
    """Steps in frames. A late frame is made up for by the next ones; a dropped frame is not."""
    limit = 1.9 * median_low(lengths)
    ordinary = [length for length in lengths if length <= limit]
    period = sum(ordinary) / len(ordinary) or 1
    steps = [length / period for length in lengths]
    delays = list(accumulate((step - 1 for step in steps), initial=0.0))
    for index, step in enumerate(steps):
        # A step is one frame unless it leaves the next few frames later than the last few.
        before, after = delays[max(0, index - 2) : index + 1], delays[index + 1 : index + 4]
        if step < 2.5 and min(after) - max(before) <= 0.5:
            steps[index] = 1
    return steps


def _frame_numbers(columns: list[Column], texts_before: list[str]) -> tuple[list[int], bool]:
    """A number for each frame, and whether it is a time that had to be put together.

    `texts_before` has the text before each column. Names do not say what their numbers mean, so
    a timestamp is used only if it gives clearly steadier steps than the last column alone.
    """
    plain = _integers(columns[-1])
    changing = [index for index, column in enumerate(columns) if _changes(column)]
    if len(changing) > 1:
        first = changing[0]
        counter = _integers(columns[first])
        if _rises(counter):  # What follows a counter is a timestamp, or has no bearing on time.
            rest, timed = _frame_numbers(columns[first + 1 :], texts_before[first + 1 :])
            return (rest, timed) if _rises(rest) else (counter, False)
        may_count_recordings = counter[0] < 100 and first == len(columns) - 2
        is_fraction = texts_before[-1] == "."
        if may_count_recordings and not is_fraction and _COUNTS_RECORDINGS.search(texts_before[-2]):
            return plain, False
    elif texts_before[-1] != "." and len(columns[-1][0]) < _SHORTEST_CLOCK:
        return plain, False
    timestamps = [times for times in _timestamps(columns) if _changes(times)]
    best = min(timestamps, key=lambda times: _unsteadiness(sorted(times)), default=None)
    if best and _unsteadiness(sorted(best)) < _unsteadiness(plain) - 0.1:
        return best, True
    return plain, False


def _timestamps(columns: list[Column]) -> Iterator[list[int]]:
    """Every way to read the columns as seconds and a part of a second. Their units differ."""
    *leading, last = columns
    splits = [(leading, last)] if leading else []
    for width in (3, 6):  # A clock written without separators, with or without the date.
        if all(len(digits) - width in (6, 14) for digits in last):
            clock, fraction = zip(*((digits[:-width], digits[-width:]) for digits in last))
            splits.append(([*leading, clock], fraction))
    for whole, part in splits:
        for seconds in _seconds(whole):
            for per_second, parts in _parts_of_a_second(part):
                yield [second * per_second + count for second, count in zip(seconds, parts)]


def _seconds(columns: list[Column]) -> Iterator[list[int]]:
    """The columns as a count of seconds, and as a clock that may follow a date."""
    if not any(map(_changes, columns[:-1])):
        yield _integers(columns[-1])
    clocks = ["".join(digits.zfill(2) for digits in row).zfill(6) for row in zip(*columns)]
    if all(clock[-4] < "6" and clock[-2] < "6" for clock in clocks):
        days = {date: day for day, date in enumerate(sorted({clock[:-6] for clock in clocks}))}
        hours = [24 * days[clock[:-6]] + int(clock[-6:-4]) for clock in clocks]
        if set(hours) == {0, 23}:  # Midnight, on a clock without a date.
            hours = [hour or 24 for hour in hours]
        yield [
            3600 * hour + 60 * int(clock[-4:-2]) + int(clock[-2:])
            for hour, clock in zip(hours, clocks)
        ]


def _parts_of_a_second(column: Column) -> Iterator[tuple[int, list[int]]]:
    """(Units in a second, values): the column as decimals, as a count of those, and as frames."""
    width, counts = max(map(len, column)), _integers(column)
    yield 10**width, [int(digits.ljust(width, "0")) for digits in column]
    yield 10**width, counts
    ends = [count for count, following in pairwise(counts) if following < count]
    rate = max(counts) - min(counts) + 1
    # Recordings that are numbered afresh end anywhere; seconds end at the frame rate.
    full_seconds = sum(end >= max(counts) - 1 for end in ends)
    if rate in _FRAME_RATES or (full_seconds > 1 and rate <= max(_FRAME_RATES)):
        yield rate, counts


def _unsteadiness(numbers: list[int]) -> float:
    """How far the steps are from all being equal. A gap of any length counts as 2."""
    steps = [after - before for before, after in pairwise(numbers)]
    usual = math.log(median_low([step for step in steps if step > 0] or [1]))
    return sum(min(abs(math.log(step) - usual), 2) if step > 0 else 2 for step in steps)


def _integers(column: Column) -> list[int]:
    return list(map(int, column))


def _changes(values: Column | list[int]) -> bool:
    return len(set(values)) > 1


def _rises(numbers: list[int]) -> bool:
    return all(before < after for before, after in pairwise(numbers))
