"""The figures of templates, models, features and one walk.

Each public function draws the figure of its name in `FIGURES`.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from textwrap import fill
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, UsageError, plural
from gaitcli.datasets.images import as_grey
from gaitcli.masks.cycles import step_signal
from gaitcli.methods.lda import DirectLDA
from gaitcli.methods.linear import Subspace
from gaitcli.reports.canvas import (
    COLOURS,
    DASHES,
    LEGEND_LINE,
    MARKERS,
    PAGE,
    SMALL_TEXT,
    Canvas,
    Size,
    best_columns,
    curve_style,
    letters_in,
)
from gaitcli.store.data import Data
from gaitcli.store.model import Model
from gaitcli.templates.energy import Trace
from gaitcli.templates.kinds import kind_of

_CAPTION_HEIGHT = 0.16  # Inches.
_LEAST_CAPTIONED = 0.25  # Inches. Narrower pictures have no room for a caption.
_SPECTRUM_HEIGHT = 2.0  # Inches.
_AXES_SHOWN = 6
_SUBJECTS_SHOWN = 14  # More would not be told apart by their markers.
_WALK_COLUMNS = 10  # Frames, and templates, side by side.
_NAMED_SHARE = 0.04  # Of the whole time. A shorter pass has no room for its name.
_OUTLINE_COLOUR = "#F0E442"
# What a method's projections are called, by their number. Other methods' are "Part 1" and so on.
_PART_NAMES = {
    "robust": lambda number: "Strip 1 (head)" if number == 1 else f"Strip {number}",
    "han-bhanu": lambda number: "Real templates" if number == 1 else "Cut copies",
    "rsm": lambda number: f"Subspace {number}",
}


def sheet(canvas: Canvas, data: Data, machine: Machine, count: int | None = None) -> None:
    """A contact sheet of the first template of each sequence, or of `count` of them at most."""
    catalog = data.catalog
    sequences = catalog.usable(np.arange(len(catalog)))[:count]
    templates = data.as_pictures(data.rows.take(catalog.first_rows[sequences]).load(machine))
    in_0_to_1 = data.settings.kind in ("gei", "agi", "geni", "image") and not data.settings.gabor
    height, width = templates.shape[1:]
    grid = _Grid(len(templates), (height, width), 8 if height > width else 6, canvas.room)
    grid.draw(
        canvas.bare_axes(*grid.size),
        [(template, 0, 1 if in_0_to_1 else None) for template in templates],
        lambda index, letters: _short_name(catalog, sequences[index], letters),
        points=5,
    )
    canvas.finish()


def _short_name(catalog: Catalog, sequence: int, letters: int) -> str:
    """Its path, or its labels if the path is too long. Where room is short, its subject."""
    name = str(catalog.paths[sequence])
    labels = [column[sequence] for column in catalog.labels.values() if column[sequence]]
    if len(name) > letters and labels:
        name = " ".join(labels)
    if len(name) > letters and letters < 16:
        name = catalog.labels["subject"][sequence] or name
    end = 2 * letters // 5
    return name if len(name) <= letters else f"{name[: letters - end - 1]}…{name[-end:]}"


class _Grid:
    """Pictures of one shape in rows, each above its caption. One set of axes holds them all."""

    def __init__(
        self, count: int, shape: tuple[int, int], columns: int, room: Size | None, page: Size = PAGE
    ) -> None:
        """They fill `room`. Without one, they stand in `columns`, or in more to fit the `page`."""
        self._aspect = min(max(shape[0] / shape[1], 0.1), 3)
        width, height = room or page
        self._columns, self._cell = min(count, columns), width / max(min(count, columns), 4)
        if room or self._height(count) > height:
            rough = best_columns(count, (1, self._aspect), (width, height))
            cell = (1, self._aspect + _CAPTION_HEIGHT * rough / width)
            self._columns = best_columns(count, cell, (width, height))
            row = height / math.ceil(count / self._columns)
            self._cell = min(
                width / self._columns, max(row - _CAPTION_HEIGHT, row / 2) / self._aspect
            )
        self.size = (self._cell * self._columns, self._height(count))

    def _row_height(self) -> float:
        has_captions = self._cell >= _LEAST_CAPTIONED
        return self._cell * self._aspect + has_captions * _CAPTION_HEIGHT

    def _height(self, count: int) -> float:
        return self._row_height() * math.ceil(count / self._columns)

    def draw(
        self,
        panel: Any,
        pictures: list[tuple[Array, float, float | None]],
        caption: Callable[[int, int], str],
        points: float,
    ) -> None:
        """Each picture (height, width) comes with its values for black and for white.

        `caption` takes a picture's index and the number of letters that there is room for.
        """
        cell, letters = self._cell, letters_in(self._cell, points)
        for index, (picture, black, white) in enumerate(pictures):
            row, column = divmod(index, self._columns)
            left, top = (column + 0.03) * cell, row * self._row_height()
            bottom = top + 0.94 * cell * self._aspect
            extent = (left, left + 0.94 * cell, bottom, top)
            # Scaling the values is quicker than scaling their colours.
            greys = {"cmap": "gray", "vmin": black, "vmax": white, "interpolation_stage": "data"}
            panel.imshow(picture, extent=extent, **greys)
            if cell >= _LEAST_CAPTIONED:
                style = {"ha": "center", "va": "top", "size": points, "in_layout": False}
                panel.text((column + 0.5) * cell, bottom + 0.03, caption(index, letters), **style)
        panel.set(xlim=(0, self.size[0]), ylim=(self.size[1], 0))
        panel.set_axis_off()


def axes(canvas: Canvas, model: Model, count: int | None = None) -> None:
    """A model's mean and its first `count` axes as pictures, above its spectrum.

    Of several branches it draws the middle one, and of a chain the first step.
    """
    card = model.card
    branch = card.branches[len(card.branches) // 2]
    fitted = model.fitted(branch)
    method = getattr(fitted, "steps_", [fitted])[0]
    if not isinstance(method, Subspace):
        raise GaitError(f"{model.name}: the method {method.name} has no axes to draw")
    directions, meaning = method.axis_pictures(count or _AXES_SHOWN)
    if count and count > len(directions):
        raise UsageError(f"`count` is {count}, but {model.name} has only {len(directions)} to draw")
    pictures = []
    for picture in directions:
        white = float(np.percentile(abs(picture), 99.7)) or None  # Ignores a few extreme pixels.
        pictures.append((picture, -white if white and picture.min() < 0 else 0, white))
    mean = np.atleast_2d(method.projections_[0].mean)
    if has_mean := mean.shape == directions[0].shape:  # That of `robust` is no picture.
        pictures.insert(0, (mean, min(0, mean.min()), None))

    def caption(index: int, letters: int) -> str:
        number = index + 1 - has_mean
        return "Mean" if not number else f"Axis {number}" if letters >= 8 else str(number)

    # The spectrum takes the lower part of a given size, with the title's share.
    room = canvas.room and (canvas.room[0], canvas.room[1] - min(canvas.room[1] / 2, 2.3))
    columns = len(pictures) if len(pictures) <= 10 else 8
    page = (PAGE[0], PAGE[1] - _SPECTRUM_HEIGHT)
    grid = _Grid(len(pictures), directions[0].shape, columns, room, page)
    figure = canvas.area(PAGE[0], grid.size[1] + _SPECTRUM_HEIGHT + 0.1)
    heights = (grid.size[1], max(canvas.size()[1] - grid.size[1] - 0.2, 0.1))
    above, below = figure.subfigures(2, 1, height_ratios=heights)
    grid.draw(above.add_subplot(), pictures, caption, SMALL_TEXT)
    _spectra(below.add_subplot(), method, is_narrow=canvas.size()[0] < 5)
    which_branch = f", {card.axis} {branch}" if card.axis else ""
    which_step = "" if method is fitted else f", the first step of {fitted.name}"
    canvas.finish(f"{method.name}{which_step}{which_branch}: {meaning}")


def _spectra(panel: Any, method: Subspace, is_narrow: bool) -> None:
    """The eigenvalues of the method's projections, and where its axes are cut off."""
    parts = method.projections_
    shown = np.unique(np.linspace(0, len(parts) - 1, len(COLOURS)).round().astype(int)).tolist()
    # `robust` keeps hundreds of axes along which the training subjects do not differ.
    spectra = [np.trim_zeros(parts[index].spectrum, "b") for index in shown]
    part_name = _PART_NAMES.get(method.name, "Part {}".format)
    for index, values, colour, dashes in zip(shown, spectra, COLOURS, DASHES):
        style = {"color": colour, "linestyle": dashes, "marker": "." if len(values) < 60 else ""}
        label = part_name(index + 1) if len(parts) > 1 else "Eigenvalues"
        panel.plot(np.arange(len(values)) + 1, values, label=label, **style)
    first, kept = spectra[0], parts[0].axes
    if 0 < kept < len(first):
        panel.axvline(kept + 0.5, color="0.5", linewidth=0.6, label=f"Cut after axis {kept}")
    if len(first) and first.min() > 0:
        panel.set_yscale("log")
        if first.max() < 30 * first.min():  # Too few powers of ten to read by.
            panel.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
        panel.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
        panel.yaxis.set_minor_formatter("")
    panel.xaxis.get_major_locator().set_params(integer=True)
    meaning = "Eigenvalues: the largest are the best"
    if isinstance(method, DirectLDA):
        meaning = "Eigenvalues of the within-subject scatter: the smallest are the best"
    panel.set(xlabel="Axis", ylabel="Eigenvalue", title=meaning)
    if is_narrow:
        panel.tick_params(labelsize=SMALL_TEXT)
        panel.set_title(fill(meaning, 45))
        for text in (panel.title, panel.xaxis.label, panel.yaxis.label):
            text.set_fontsize(SMALL_TEXT)
    panel.grid(True)
    heading = f"{len(shown)} of {len(parts)}" if len(shown) < len(parts) else None
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "fontsize": 8}
    if is_narrow:
        place = {"loc": "best", "fontsize": 6, "ncols": 2 if len(shown) > 2 else 1}
    panel.legend(**place, title=heading, title_fontsize=place["fontsize"], handlelength=LEGEND_LINE)


def features(canvas: Canvas, data: Data, machine: Machine) -> None:
    """The first subjects' features, on the two principal axes of those features."""
    from gaitcli.compute.eigen import principal_axes
    from gaitcli.compute.matrix import Matrix

    catalog = data.catalog
    names, subjects = catalog.subjects
    sequences = catalog.usable(np.flatnonzero(subjects < _SUBJECTS_SHOWN))
    matrix = Matrix(data.rows.take(catalog.rows_of(sequences)), machine)
    points = matrix.times(principal_axes(matrix, lambda *_: 2, 0).vectors)
    points = np.pad(points, ((0, 0), (0, 2 - points.shape[1])))  # There may be only one axis.
    subject_of_row = subjects[catalog.sequence_of_rows(sequences)]
    panel, handles = canvas.axes(5.2, 3.8), {}
    for subject in np.unique(subject_of_row):
        style = curve_style(subject) | {"linestyle": ""}
        handles[names[subject]] = panel.plot(*points[subject_of_row == subject].T, **style)[0]
    columns = math.ceil(len(handles) * 0.17 / max(canvas.size()[1] - 0.4, 0.5))
    compact = {"ncols": columns, "handlelength": 1, "columnspacing": 0.8}
    canvas.legend(handles, loc="outside right center", title="Subject", **compact)
    panel.set(xlabel="First principal axis", ylabel="Second principal axis")
    canvas.finish()


def walk(canvas: Canvas, trace: Trace) -> None:
    """What became of one walk: its frames before and after, the step signal and the templates."""
    figure = canvas.area(11, 7.2)
    top, middle, bottom = figure.subfigures(3, 1, height_ratios=(2.7, 2.5, 1.7))
    width = canvas.size()[0]
    columns = min(max(int(width / 0.85), 3), _WALK_COLUMNS)
    headings = {
        top: _frames(top, trace, columns),
        middle: _signal(middle, trace, legend_columns=max(1, min(4, int(width / 1.7)))),
        bottom: _templates(bottom, trace, columns),
    }
    points = 9 if width > 7 else SMALL_TEXT
    for part, heading in headings.items():
        part.suptitle(
            fill(heading, letters_in(1.1 * width, points)), x=0.01, ha="left", size=points
        )
    canvas.finish(f"{trace.path}: {_walk_in_brief(trace)}")


def _walk_in_brief(trace: Trace) -> str:
    made, passes = trace.made, len(trace.walk.passes)
    words = [f"{trace.walk.frame_count:,} of {plural(trace.frames_found, 'frame')} used"]
    words.append(f"{passes} {'pass' if passes == 1 else 'passes'} ({trace.walk.mirrored} mirrored)")
    if made and kind_of(trace.settings).per_cycle:
        cycle = made.cycle_frames
        words.append(f"a cycle of {cycle:.1f} frames" if cycle else "no cycle")
    words.append(f"quality {trace.quality:.2f}" if made else "no template")
    return ", ".join(words)


def _dropped_by_reason(trace: Trace) -> dict[str, list[int]]:
    by_reason = defaultdict(list)
    for index, reason in trace.walk.skipped:
        by_reason[reason].append(index)
    return by_reason


def _frames_to_show(trace: Trace, count: int) -> list[int]:
    """One dropped frame for each reason, and used frames from all over the sequence."""
    by_reason = _dropped_by_reason(trace).values()
    dropped = [indices[len(indices) // 2] for indices in by_reason][: 2 * count // 5]
    others = trace.walk.indices if trace.walk.frame_count else np.arange(len(trace.names))
    spread = np.linspace(0, len(others) - 1, min(len(others), count - len(dropped)))
    return sorted({*dropped, *others[spread.round().astype(int)].tolist()})


def _frames(figure: Any, trace: Trace, columns: int) -> str:
    """Returns its heading, as the other two parts do."""
    rows = figure.subplots(2, columns)
    for panel in rows.flat:
        panel.set_axis_off()
    used = [frame for frames, _ in trace.walk.passes for frame in frames]
    aligned = dict(zip(trace.walk.indices.tolist(), used))
    reasons, indices = dict(trace.walk.skipped), _frames_to_show(trace, columns)
    for above, below, index, (original, mask) in zip(*rows, indices, trace.originals(indices)):
        above.set_title(trace.names[index][-18:], size=SMALL_TEXT)
        if original is not None:
            is_colour = original.ndim == 3 and original.shape[2] == 3 and original.dtype == np.uint8
            above.imshow(original if is_colour else as_grey(np.nan_to_num(original)), cmap="gray")
        if mask is not None:
            above.contour(mask, [127], colors=_OUTLINE_COLOUR, linewidths=0.5)
        if index in aligned:
            below.imshow(aligned[index], cmap="gray", vmin=0, vmax=255)
        else:
            words = fill(f"dropped: {reasons.get(index, 'between the steps')}", 14)
            below.text(0.5, 0.5, words, ha="center", va="center", c=COLOURS[1], size=SMALL_TEXT)
    return "The original frames, above the same frames once aligned"


def _signal(figure: Any, trace: Trace, legend_columns: int) -> str:
    panel, handles = figure.subplots(), {}
    by_height = panel.get_xaxis_transform()  # Time across, and shares of the panel's height up.
    for number, (frames, times) in enumerate(trace.walk.passes, 1):
        handles["a pass"] = panel.axvspan(times[0] + 0.5, times[-1] + 1.5, color="0.92", lw=0)
        handles["a frame used"] = panel.plot(times + 1, step_signal(frames), ".-", c=COLOURS[0])[0]
        if len(times) > _NAMED_SHARE * np.ptp(trace.times):
            style = {"transform": by_height, "ha": "center", "size": SMALL_TEXT}
            panel.text(times.mean() + 1, 1.01, f"pass {number}", **style)
    if trace.made:
        length = round(trace.made.cycle_frames)
        for bound in {
            start + offset for start in trace.made.cycle_starts for offset in (0, length)
        }:
            handles["a cycle's bound"] = panel.axvline(bound + 0.5, color="0.3", linestyle=":")
    for row, (reason, indices) in enumerate(_dropped_by_reason(trace).items(), 1):
        style = {"color": COLOURS[row % len(COLOURS)], "marker": MARKERS[row % len(MARKERS)]}
        heights = np.full(len(indices), 0.04 * row)
        marks = panel.plot(trace.times[indices] + 1, heights, " ", transform=by_height, **style)
        handles[f"dropped: {reason} ({len(indices):,})"] = marks[0]
    panel.set(xlabel="Time in frames", ylabel="Spread (body heights)", ylim=(0, None))
    panel.yaxis.label.set_fontsize(SMALL_TEXT)
    below = {"loc": "outside lower center", "ncols": legend_columns, "fontsize": SMALL_TEXT}
    figure.legend(list(handles.values()), list(handles), **below)
    return "The step signal: how far apart the shins are"


def _templates(figure: Any, trace: Trace, columns: int) -> str:
    made, row = trace.made, figure.subplots(1, columns)
    for panel in row:
        panel.set_axis_off()
    if made is None:
        return plural(0, "template")
    pictures = kind_of(trace.settings).as_pictures(made.templates)
    for panel, picture, frames in zip(row, pictures, made.frame_counts):
        panel.imshow(picture, cmap="gray", vmin=0)
        panel.set_title(plural(frames, "frame"), size=SMALL_TEXT)
    first = f", of which these are the first {columns}" if len(pictures) > columns else ""
    return plural(len(pictures), "template") + first
