"""The figures of templates, models, features and one walk.

Each public function draws the figure of its name in `FIGURES`.
"""

import math
from collections import defaultdict
from textwrap import fill
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, plural
from gaitcli.datasets.images import as_grey
from gaitcli.masks.cycles import step_signal
from gaitcli.methods.lda import DirectLDA
from gaitcli.methods.linear import Subspace
from gaitcli.reports.canvas import (
    COLOURS,
    DASHES,
    LEGEND_LINE,
    MARKERS,
    Canvas,
    curve_style,
)
from gaitcli.store.data import Data
from gaitcli.store.model import Model
from gaitcli.templates.energy import Trace
from gaitcli.templates.kinds import kind_of

_SHEET_WIDTH = 8.0  # Inches.
_LONGEST_LABEL = 24  # Characters that fit under a template.
_AXES_SHOWN = 6
_SUBJECTS_SHOWN = 14  # More would not be told apart by their markers.
_WALK_COLUMNS = 10  # Frames, and templates, side by side.
_MOST_DROPPED_SHOWN = 4
_NAMED_SHARE = 0.04  # Of the whole time. A shorter pass has no room for its name.
_OUTLINE_COLOUR = "#F0E442"
_SMALL_TEXT = 7  # Points.
# What a method's projections are called, by their number. Other methods' are "Part 1" and so on.
_PART_NAMES = {
    "robust": lambda number: "Strip 1 (head)" if number == 1 else f"Strip {number}",
    "han-bhanu": lambda number: "Real templates" if number == 1 else "Cut copies",
    "rsm": lambda number: f"Subspace {number}",
}


def sheet(canvas: Canvas, data: Data, machine: Machine) -> None:
    """A contact sheet of each sequence's first template."""
    catalog = data.catalog
    sequences = catalog.usable(np.arange(len(catalog)))
    templates = data.as_pictures(data.rows.take(catalog.first_rows[sequences]).load(machine))
    height, width = templates.shape[1:]
    columns = min(len(templates), 8 if height > width else 6)
    rows = math.ceil(len(templates) / columns)
    cell_width = _SHEET_WIDTH / max(columns, 4)
    picture_height = 0.94 * cell_width * min(height / width, 3)
    sheet_height = (picture_height + 0.2) * rows  # With room for the labels.
    figure = canvas.area(cell_width * columns, sheet_height, auto_layout=False)
    in_0_to_1 = data.settings.kind in ("gei", "agi", "geni", "image") and not data.settings.gabor
    for index, (template, sequence) in enumerate(zip(templates, sequences)):
        row, column = divmod(index, columns)
        left, bottom = (column + 0.03) / columns, 1 - (row + 1) / rows + 0.17 / sheet_height
        panel = figure.add_axes((left, bottom, 0.94 / columns, picture_height / sheet_height))
        panel.imshow(template, cmap="gray", vmin=0, vmax=1 if in_0_to_1 else None)
        panel.set_axis_off()
        below = (column + 0.5) / columns, bottom - 0.03 / sheet_height
        figure.text(*below, _short_name(catalog, sequence), ha="center", va="top", size=5)


def _short_name(catalog: Catalog, sequence: int) -> str:
    """Its path, or its labels if the path is too long."""
    name = str(catalog.paths[sequence])
    labels = [column[sequence] for column in catalog.labels.values() if column[sequence]]
    if len(name) > _LONGEST_LABEL and labels:
        name = " ".join(labels)
    return name if len(name) <= _LONGEST_LABEL else f"{name[:14]}…{name[-9:]}"


def axes(canvas: Canvas, model: Model) -> None:
    """A model's first axes as pictures, above its spectrum. Of several branches, the middle one."""
    card = model.card
    branch = card.branches[len(card.branches) // 2]
    method = model.fitted(branch)
    if not isinstance(method, Subspace):
        raise GaitError(f"{model.name}: the method {method.name} has no axes to draw")
    pictures, meaning = method.axis_pictures(_AXES_SHOWN)
    height, width = pictures[0].shape
    picture_height = 1.1 * min(height / width, 2) + 0.5
    figure = canvas.area(7, picture_height + 2.2)
    grid = figure.add_gridspec(2, _AXES_SHOWN, height_ratios=(picture_height, 2))
    for index, picture in enumerate(pictures):
        panel = figure.add_subplot(grid[0, index])
        white = float(np.percentile(abs(picture), 99.7)) or None  # Ignores a few extreme pixels.
        black = -white if white and picture.min() < 0 else 0
        panel.imshow(picture, cmap="gray", vmin=black, vmax=white)
        panel.set_axis_off()
        panel.set_title(f"Axis {index + 1}")
    _spectra(figure.add_subplot(grid[1, :]), method)
    which_branch = f", {card.axis} {branch}" if card.axis else ""
    figure.suptitle(f"{method.name}{which_branch}: {meaning}", fontsize=9)


def _spectra(panel: Any, method: Subspace) -> None:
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
    panel.grid(True)
    heading = f"{len(shown)} of {len(parts)}" if len(shown) < len(parts) else None
    beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    panel.legend(**beside, title=heading, title_fontsize=8, handlelength=LEGEND_LINE)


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
    canvas.legend(handles, loc="outside right center", title="Subject")
    panel.set(xlabel="First principal axis of the features", ylabel="Second principal axis")


def walk(canvas: Canvas, trace: Trace) -> None:
    """What became of one walk: its frames before and after, the step signal and the templates."""
    figure = canvas.area(11, 7.2)
    top, middle, bottom = figure.subfigures(3, 1, height_ratios=(2.7, 2.5, 1.7))
    _frames(top, trace)
    _signal(middle, trace)
    _templates(bottom, trace)
    figure.suptitle(f"{trace.path}: {_walk_in_brief(trace)}", fontsize=10)


def _walk_in_brief(trace: Trace) -> str:
    made, passes = trace.made, len(trace.walk.passes)
    words = [f"{trace.walk.frame_count:,} of {plural(trace.found, 'frame')} used"]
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


def _frames_to_show(trace: Trace) -> list[int]:
    """One dropped frame for each reason, and used frames from all over the sequence."""
    by_reason = _dropped_by_reason(trace).values()
    dropped = [indices[len(indices) // 2] for indices in by_reason][:_MOST_DROPPED_SHOWN]
    others = trace.walk.indices if trace.walk.frame_count else np.arange(len(trace.names))
    spread = np.linspace(0, len(others) - 1, min(len(others), _WALK_COLUMNS - len(dropped)))
    return sorted({*dropped, *others[spread.round().astype(int)].tolist()})


def _frames(figure: Any, trace: Trace) -> None:
    figure.suptitle("The original frames, above the same frames once aligned", x=0.01, ha="left")
    rows = figure.subplots(2, _WALK_COLUMNS)
    for panel in rows.flat:
        panel.set_axis_off()
    used = [frame for frames, _ in trace.walk.passes for frame in frames]
    aligned = dict(zip(trace.walk.indices.tolist(), used))
    reasons, indices = dict(trace.walk.skipped), _frames_to_show(trace)
    for above, below, index, (original, mask) in zip(*rows, indices, trace.originals(indices)):
        above.set_title(trace.names[index][-18:], size=_SMALL_TEXT)
        if original is not None:
            is_colour = original.ndim == 3 and original.shape[2] == 3 and original.dtype == np.uint8
            above.imshow(original if is_colour else as_grey(np.nan_to_num(original)), cmap="gray")
        if mask is not None:
            above.contour(mask, [127], colors=_OUTLINE_COLOUR, linewidths=0.5)
        if index in aligned:
            below.imshow(aligned[index], cmap="gray", vmin=0, vmax=255)
        else:
            words = fill(f"dropped: {reasons.get(index, 'between the steps')}", 14)
            below.text(0.5, 0.5, words, ha="center", va="center", c=COLOURS[1], size=_SMALL_TEXT)


def _signal(figure: Any, trace: Trace) -> None:
    figure.suptitle("The step signal: how far apart the shins are", x=0.01, ha="left")
    panel, handles = figure.subplots(), {}
    by_height = panel.get_xaxis_transform()  # Time across, and shares of the panel's height up.
    for number, (frames, times) in enumerate(trace.walk.passes, 1):
        handles["a pass"] = panel.axvspan(times[0] + 0.5, times[-1] + 1.5, color="0.92", lw=0)
        handles["a frame used"] = panel.plot(times + 1, step_signal(frames), ".-", c=COLOURS[0])[0]
        if len(times) > _NAMED_SHARE * np.ptp(trace.times):
            style = {"transform": by_height, "ha": "center", "size": _SMALL_TEXT}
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
    figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=4)


def _templates(figure: Any, trace: Trace) -> None:
    made, row = trace.made, figure.subplots(1, _WALK_COLUMNS)
    for panel in row:
        panel.set_axis_off()
    count = len(made.templates) if made else 0
    first = f", of which these are the first {_WALK_COLUMNS}" if count > _WALK_COLUMNS else ""
    figure.suptitle(f"{plural(count, 'template')}{first}", x=0.01, ha="left")
    if made is None:
        return
    pictures = kind_of(trace.settings).as_pictures(made.templates)
    for panel, picture, frames in zip(row, pictures, made.frame_counts):
        panel.imshow(picture, cmap="gray", vmin=0)
        panel.set_title(plural(frames, "frame"), size=_SMALL_TEXT)
