"""The figure of one walk: what became of each of its frames."""

from collections import defaultdict
from textwrap import fill
from typing import Any

import numpy as np

from gaitcli.core.errors import plural
from gaitcli.datasets.images import as_grey
from gaitcli.pipeline.tracing import Trace
from gaitcli.reports.canvas import COLOURS, MARKERS, Figure, new_figure
from gaitcli.silhouettes.cycles import step_signal
from gaitcli.templates.kinds import kind_of

_COLUMNS = 10
_MOST_DROPPED_SHOWN = 4
_NAMED_SHARE = 0.04  # Of the whole time. A shorter pass has no room for its name.
_OUTLINE = "#F0E442"
_SMALL = {"fontsize": 7}


def walk_figure(trace: Trace) -> Figure:
    """Frames as they came and as they were used, the step signal, and the templates."""
    figure = new_figure(11, 7.2)
    parts: Any = figure.subfigures(3, 1, height_ratios=(2.7, 2.5, 1.7))
    pictures, signal, templates = parts
    _frames(pictures, trace)
    _signal(signal, trace)
    _templates(templates, trace)
    figure.suptitle(f"{trace.path}: {_summary(trace)}", fontsize=10)
    return figure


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
