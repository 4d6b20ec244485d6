"""Pictures of templates, models and features."""

from collections import defaultdict
from textwrap import fill
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, plural
from gaitcli.datasets.images import as_grey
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
from gaitcli.silhouettes.cycles import step_signal
from gaitcli.store.data import Data
from gaitcli.store.model import Model
from gaitcli.templates.energy import Trace
from gaitcli.templates.kinds import kind_of

_AXES_SHOWN = 6
_SUBJECTS_SHOWN = 14
_SHEET_WIDTH = 8.0
# What the projections of a method with several are. The others' are numbered as parts.
_PART_NAMES = {
    "robust": lambda number: f"Strip {number}" + " (head)" * (number == 1),
    "han-bhanu": lambda number: "Real templates" if number == 1 else "Cut copies",
    "rsm": lambda number: f"Subspace {number}",
}


def sheet(canvas: Canvas, data: Data, machine: Machine) -> None:
    """Each sequence's first template."""
    catalog = data.catalog
    sequences = catalog.usable(np.arange(len(catalog)))
    templates = data.as_pictures(data.rows.take(catalog.first_rows[sequences]).load(machine))
    height, width = templates.shape[1:]
    columns = min(len(templates), 8 if height > width else 6)
    rows = -(-len(templates) // columns)
    cell_width = _SHEET_WIDTH / max(columns, 4)
    picture_height = 0.94 * cell_width * min(height / width, 3)
    cell_height = picture_height + 0.2
    figure = canvas.area(cell_width * columns, cell_height * rows, auto_layout=False)
    for place, (template, sequence) in enumerate(zip(templates, sequences)):
        row, column = divmod(place, columns)
        bottom = 1 - (row + 1) / rows + 0.17 / (cell_height * rows)
        box = (
            (column + 0.03) / columns,
            bottom,
            0.94 / columns,
            picture_height / (cell_height * rows),
        )
        axes = figure.add_axes(box)
        is_mean = data.settings.kind in ("gei", "agi", "geni", "image") and not data.settings.gabor
        top = 1 if is_mean else None
        axes.imshow(template, cmap="gray", vmin=0, vmax=top)
        axes.set_axis_off()
        path = catalog.paths[sequence]
        if len(path) > 24:
            path = (
                " ".join(filter(None, (own[sequence] for own in catalog.labels.values()))) or path
            )
        label = path if len(path) <= 24 else f"{path[:14]}…{path[-9:]}"
        figure.text(
            (column + 0.5) / columns,
            bottom - 0.03 / (cell_height * rows),
            label,
            ha="center",
            va="top",
            size=5,
        )


def axes(canvas: Canvas, model: Model) -> None:
    """The first axes as pictures, above the spectrum. Of several branches, the middle one."""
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
    for place, picture in enumerate(pictures):
        axes = figure.add_subplot(grid[0, place])
        reach = float(np.percentile(abs(picture), 99.7)) or None
        axes.imshow(
            picture, cmap="gray", vmin=-reach if reach and picture.min() < 0 else 0, vmax=reach
        )
        axes.set_axis_off()
        axes.set_title(f"Axis {place + 1}")
    _spectra(figure.add_subplot(grid[1, :]), method)
    served = f", {card.axis} {branch}" if card.axis else ""
    figure.suptitle(f"{method.name}{served}: {meaning}", fontsize=9)


def _spectra(axes: Any, method: Subspace) -> None:
    """The eigenvalues of the method's projections, and where its axes are cut off."""
    parts = method.projections_
    # Of many parts, some from the first to the last.
    places = np.unique(np.linspace(0, len(parts) - 1, len(COLOURS)).round().astype(int))
    # `robust` keeps hundreds of axes along which the training subjects do not differ.
    spectra = [np.trim_zeros(parts[place].spectrum, "b") for place in places]
    part_name = _PART_NAMES.get(method.name, "Part {}".format)
    for turn, (place, values) in enumerate(zip(places, spectra)):
        axes.plot(
            np.arange(len(values)) + 1,
            values,
            color=COLOURS[turn],
            linestyle=DASHES[turn],
            marker="." * (len(values) < 60),
            label=part_name(int(place) + 1) if len(parts) > 1 else "Eigenvalues",
        )
    if 0 < parts[0].axes < len(spectra[0]):
        label = f"Cut after axis {parts[0].axes}"
        axes.axvline(parts[0].axes + 0.5, color="0.5", linewidth=0.6, label=label)
    if len(spectra[0]) and spectra[0].min() > 0:
        axes.set_yscale("log")
        if spectra[0].max() < 30 * spectra[0].min():  # Too few powers of ten to read by.
            axes.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
        axes.yaxis.set_minor_formatter("")
    axes.xaxis.get_major_locator().set_params(integer=True)
    meaning = "Eigenvalues: the largest are the best"
    if isinstance(method, DirectLDA):
        meaning = "Eigenvalues of the within-subject scatter: the smallest are the best"
    axes.set(xlabel="Axis", ylabel="Eigenvalue", title=meaning)
    axes.grid(True)
    some = f"{len(places)} of {len(parts)}" if len(places) < len(parts) else None
    beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    axes.legend(**beside, title=some, title_fontsize=8, handlelength=LEGEND_LINE)


def features(canvas: Canvas, data: Data, machine: Machine) -> None:
    """The first subjects' features on their own two principal axes."""
    from gaitcli.compute.eigen import principal_axes
    from gaitcli.compute.matrix import Matrix

    catalog = data.catalog
    names, subjects = catalog.subjects
    sequences = catalog.usable(np.flatnonzero(subjects < _SUBJECTS_SHOWN))
    matrix = Matrix(data.rows.take(catalog.rows_of(sequences)), machine)
    points: Array = matrix.times(principal_axes(matrix, lambda *_: 2, 0).vectors)
    points = np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
    owners = subjects[catalog.sequence_of_rows(sequences)]
    axes = canvas.axes(5.2, 3.8)
    handles = [
        axes.plot(*points[owners == s].T, **curve_style(s) | {"linestyle": ""})[0]
        for s in np.unique(owners)
    ]
    by_name = dict(zip([names[s] for s in np.unique(owners)], handles))
    canvas.legend(by_name, loc="outside right center", title="Subject")
    axes.set(xlabel="First principal axis of the features", ylabel="Second principal axis")


# The figure of one walk: what became of each of its frames.

_COLUMNS = 10
_MOST_DROPPED_SHOWN = 4
_NAMED_SHARE = 0.04  # Of the whole time. A shorter pass has no room for its name.
_OUTLINE = "#F0E442"
_SMALL = {"fontsize": 7}


def walk_figure(trace: Trace) -> Any:
    """The figure `walk`, on a new canvas."""
    canvas = Canvas()
    walk(canvas, trace)
    return canvas.figure


def walk(canvas: Canvas, trace: Trace) -> None:
    """Frames as they came and as they were used, the step signal, and the templates."""
    figure = canvas.area(11, 7.2)
    parts: Any = figure.subfigures(3, 1, height_ratios=(2.7, 2.5, 1.7))
    pictures, signal, templates = parts
    _frames(pictures, trace)
    _signal(signal, trace)
    _templates(templates, trace)
    figure.suptitle(f"{trace.path}: {_summary(trace)}", fontsize=10)


def _summary(trace: Trace) -> str:
    walk, made = trace.walk, trace.made
    words = [f"{walk.frame_count:,} of {plural(trace.found, 'frame')} used"]
    count = len(walk.passes)
    words.append(f"{count} pass{'' if count == 1 else 'es'} ({walk.mirrored} mirrored)")
    if made and kind_of(trace.settings).per_cycle:
        words.append(
            f"a cycle of {made.cycle_frames:.1f} frames" if made.cycle_frames else "no cycle"
        )
    words.append(f"quality {trace.quality:.2f}" if made else "no template")
    return ", ".join(words)


def _dropped(trace: Trace) -> dict[str, list[int]]:
    by_reason = defaultdict(list)
    for place, reason in trace.walk.skipped:
        by_reason[reason].append(place)
    return by_reason


def _shown_frames(trace: Trace) -> list[int]:
    """One of each kind of dropped frame, and used ones from all over the sequence."""
    kinds = list(_dropped(trace).values())
    dropped = [places[len(places) // 2] for places in kinds][:_MOST_DROPPED_SHOWN]
    others = trace.walk.indices if trace.walk.frame_count else np.arange(len(trace.names))
    spread = np.linspace(0, len(others) - 1, min(len(others), _COLUMNS - len(dropped)))
    return sorted({*dropped, *others[spread.round().astype(int)].tolist()})


def _frames(figure: Any, trace: Trace) -> None:
    figure.suptitle(
        "Frames as they came, above the same frames as they are used", x=0.01, ha="left"
    )
    rows = figure.subplots(2, _COLUMNS)
    for axes in rows.flat:
        axes.set_axis_off()
    aligned = dict(
        zip(trace.walk.indices.tolist(), (f for run, _ in trace.walk.passes for f in run))
    )
    reasons, places = dict(trace.walk.skipped), _shown_frames(trace)
    for above, below, place, (original, mask) in zip(*rows, places, trace.originals(places)):
        above.set_title(trace.names[place][-18:], **_SMALL)
        if original is not None:
            is_colour = original.ndim == 3 and original.shape[2] == 3 and original.dtype == np.uint8
            above.imshow(original if is_colour else as_grey(np.nan_to_num(original)), cmap="gray")
        if mask is not None:
            above.contour(mask, [127], colors=_OUTLINE, linewidths=0.5)
        if place in aligned:
            below.imshow(aligned[place], cmap="gray", vmin=0, vmax=255)
        else:
            words = fill(f"dropped: {reasons.get(place, 'between the steps')}", 14)
            below.text(0.5, 0.5, words, ha="center", va="center", color=COLOURS[1], **_SMALL)


def _signal(figure: Any, trace: Trace) -> None:
    figure.suptitle("The step signal: how far apart the shins are", x=0.01, ha="left")
    axes = figure.subplots()
    handles = {}
    for number, (frames, times) in enumerate(trace.walk.passes, 1):
        handles["a pass"] = axes.axvspan(times[0] + 0.5, times[-1] + 1.5, color="0.92", linewidth=0)
        [handles["a frame used"]] = axes.plot(
            times + 1, step_signal(frames), ".-", color=COLOURS[0]
        )
        if len(times) > _NAMED_SHARE * np.ptp(trace.times):
            top = axes.get_xaxis_transform()
            axes.text(
                times.mean() + 1, 1.01, f"pass {number}", transform=top, ha="center", **_SMALL
            )
    if trace.made:
        length = round(trace.made.cycle_frames)
        for bound in {own + end for own in trace.made.cycle_starts for end in (0, length)}:
            handles["a cycle's bound"] = axes.axvline(bound + 0.5, color="0.3", linestyle=":")
    for turn, (reason, places) in enumerate(_dropped(trace).items(), 1):
        style = {"color": COLOURS[turn % len(COLOURS)], "marker": MARKERS[turn % len(MARKERS)]}
        heights = np.full(len(places), 0.04 * turn)
        [handles[f"dropped: {reason} ({len(places):,})"]] = axes.plot(
            trace.times[places] + 1, heights, " ", transform=axes.get_xaxis_transform(), **style
        )
    axes.set(xlabel="Time in frames", ylabel="Spread (body heights)", ylim=(0, None))
    figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=4)


def _templates(figure: Any, trace: Trace) -> None:
    made, row = trace.made, figure.subplots(1, _COLUMNS)
    for axes in row:
        axes.set_axis_off()
    count = len(made.templates) if made else 0
    first = f", of which these are the first {_COLUMNS}" if count > _COLUMNS else ""
    figure.suptitle(f"{plural(count, 'template')}{first}", x=0.01, ha="left")
    if made is None:
        return
    pictures = kind_of(trace.settings).as_pictures(made.templates)
    for axes, picture, frames in zip(row, pictures, made.frame_counts):
        axes.imshow(picture, cmap="gray", vmin=0)
        axes.set_title(plural(frames, "frame"), **_SMALL)
