"""Spoiling a walk on purpose: a low frame rate, few frames, a low resolution and occlusion.

It acts on the aligned frames. So a walker with hidden legs is neither scaled up nor dropped as a
fragment, and the gait cycle is measured afterwards, in what is left.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gaitcli.core import parsers
from gaitcli.core.arrays import Array
from gaitcli.masks.align import resize
from gaitcli.masks.passes import Pass

_SHARE = r"(\d+(?:\.\d*)?|\.\d+)"


@dataclass(frozen=True)
class Degradation:
    """What is done to a walk, in the order in which it is done. The defaults change nothing."""

    step: int = 1  # Every Nth frame is kept, from the first.
    frames: int | None = None  # So many of those are kept, from the middle.
    height: int | None = None  # Each is scaled down to so many rows, and back.
    hide: str | None = None  # TOP-BOTTOM: the rows between these shares of the height are blanked.

    def of_passes(self, passes: list[Pass]) -> list[Pass]:
        """The spoiled `passes`, with at least one frame. Frames are counted through all of them."""
        chosen = np.arange(0, sum(len(times) for _, times in passes), self.step)
        if self.frames:
            chosen = chosen[max(0, len(chosen) - self.frames) // 2 :][: self.frames]
        spoiled, start = [], 0
        for frames, times in passes:
            kept = chosen[(start <= chosen) & (chosen < start + len(times))] - start
            if len(kept):
                spoiled.append((self.of_pictures(frames[kept]), times[kept] // self.step))
            start += len(times)
        return spoiled

    def of_pictures(self, pictures: Array) -> Array:
        """`pictures` (n, height, width) after `height` and `hide`, in the same shape and type."""
        _, height, width = pictures.shape
        if self.height and self.height < height:
            small = (self.height, max(1, round(width * self.height / height)))
            pictures = np.array([resize(resize(each, small), (height, width)) for each in pictures])
        if self.hide:
            top, bottom = map(float, self.hide.split("-"))
            middles = (np.arange(height) + 0.5) / height
            pictures = pictures * ((middles < top) | (middles >= bottom))[:, None]
        return pictures


def parse_degradations(value: Any) -> dict[str, list[Any]]:
    """The values to try for each field of `Degradation`, from texts NAME=A,B or a dictionary."""
    counts = parsers.several(parsers.whole(), ranges=True)
    parser_of = {"frames": counts, "step": counts, "height": counts, "hide": _bands}
    lists = {}
    for name, given in parsers.assignments(value).items():
        if name not in parser_of:
            raise ValueError("expected frames=N, step=N, height=N or hide=TOP-BOTTOM")
        try:
            lists[name] = parser_of[name](given)
        except ValueError as error:
            raise ValueError(f"for {name}, {error}") from error
    return lists


def _bands(value: Any) -> list[str]:
    """One band of rows or several. A pair of numbers is one band."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        value = list(value)
        if all(isinstance(item, Real) for item in value):
            value = [value]
    bands: list[str] = parsers.several(_band)(value)
    return bands


def _band(value: Any) -> str:
    """TOP-BOTTOM in its shortest spelling, from such a text or from a pair."""
    is_pair = isinstance(value, Iterable) and not isinstance(value, str)
    match = re.fullmatch(f"{_SHARE}-{_SHARE}", "-".join(map(str, value)) if is_pair else str(value))
    if not match or not float(match[1]) < float(match[2]) <= 1:
        raise ValueError("expected two rising shares of the height, such as 0.5-1 for the legs")
    band = "-".join(np.format_float_positional(float(share), trim="-") for share in match.groups())
    if band == "0-1":
        raise ValueError("0-1 would leave nothing to recognise")
    return band
