"""The figures of results. Each public function draws the figure of its name in `FIGURES`."""

import math
from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np
from matplotlib.ticker import MaxNLocator

from gaitcli.core.arrays import Array
from gaitcli.core.errors import UsageError
from gaitcli.core.settings import shown
from gaitcli.evaluation.comparison import (
    curve_names,
    short_name,
    sweepable_settings,
    swept_settings,
)
from gaitcli.evaluation.rates import ProbeSetSummary, ViewTable
from gaitcli.evaluation.summary import RunSummary
from gaitcli.evaluation.verification import Verification
from gaitcli.reports.canvas import COLOURS, DASHES, Canvas, curve_style, letters_in
from gaitcli.reports.notes import title

Curve = TypeVar("Curve")  # Whatever one curve is drawn from.
Style = dict[str, Any]  # Keywords for matplotlib.

_DET_TICKS = (0.01, 0.1, 1, 5, 20, 50, 80)  # Percent.
_RANKS_SHOWN = 100
_MOST_VIEWS_NAMED = 30  # A heat map grows no further to give each view room for its numbers.
_NUMBER_WIDTH = 0.115  # Inches that a heat map's cell needs for its number, or for its label.
_X_LABELS = {
    "degrade.frames": "Frames of each probe",
    "degrade.step": "Frame step of the probes",
    "degrade.height": "Height of the probes (pixels)",
    "degrade.hide": "Hidden rows (shares of the height)",
    "size": "Template size",
    "kind": "Template",
}
_HISTOGRAMS: dict[str, Style] = {
    "Genuine: own subject": {"color": COLOURS[0], "fill": True, "alpha": 0.6},
    "Impostor: other subjects": {"color": COLOURS[1], "linewidth": 1.3},
    "Strangers: nearest subject": {"color": COLOURS[2], "hatch": "////", "linewidth": 0.8},
}
_OPEN_SET_THRESHOLDS = {  # By FPIR: the legend and the dashes.
    0.1: ("Threshold at 10 % FPIR", "-."),
    0.01: ("Threshold at 1 % FPIR", (0, (6, 1))),
    0: ("Threshold for no stranger", "-"),
}


def cmc(canvas: Canvas, runs: list[RunSummary], ranks: tuple[int, int] | None = None) -> None:
    """The identification rate at each rank, from the first of `ranks` to the last."""
    panels = _panels(runs, lambda probes: probes.cmc)
    most = max((len(rates) for curves in panels.values() for rates in curves.values()), default=1)
    if ranks and ranks[0] >= most:
        raise UsageError(f"`ranks` starts at {ranks[0]}, but these curves end at rank {most}")
    first, last = ranks or (1, _RANKS_SHOWN)
    _share_rate_axis(_draw_curves(canvas, panels, partial(_cmc_curve, first, min(last, most))))
    _finish(canvas, runs, pooled=True)


def _cmc_curve(first: int, last: int, axes: Any, rates: list[float], style: Style) -> Any:
    percents = 100 * np.array((rates or [0])[first - 1 : last])
    axes.set(xlabel="Rank", ylabel="Identification rate (%)")
    # The first rank is the one that readers look for, and there is no rank 0.
    ticks = MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(first, max(2, last))
    axes.set_xticks([first, *(t for t in ticks if first + (last - first) / 12 < t <= last)])
    ranks = first + np.arange(len(percents))
    return axes.plot(ranks, percents, markevery=max(1, len(percents) // 10), **style)[0]


def roc(canvas: Canvas, runs: list[RunSummary]) -> None:
    """The true match rate against the false match rate."""
    panels = _panels(runs, lambda probes: probes.verification)
    _share_rate_axis(_draw_curves(canvas, panels, _roc_curve, smooth=True))
    _finish(canvas, runs, pooled=True)


def _roc_curve(axes: Any, errors: Verification, style: Style) -> Any:
    axes.set(xscale="log", xlabel="False match rate (%)", ylabel="True match rate (%)")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_minor_formatter("")
    fmr, fnmr = np.array(errors.curve.fmr), np.array(errors.curve.fnmr)
    # The logarithmic axis has no zero, so the curve starts at the last point without a false match.
    start = max(0, int((fmr == 0).sum()) - 1)
    fmr, fnmr = fmr[start:].clip(1 / errors.impostor), fnmr[start:]
    return axes.plot(100 * fmr, 100 * (1 - fnmr), **style)[0]


def det(canvas: Canvas, runs: list[RunSummary]) -> None:
    """The two error rates of verification against each other, on normal deviate axes."""
    panels = _panels(runs, lambda probes: probes.verification)
    for axes in _draw_curves(canvas, panels, _det_curve, smooth=True):
        if canvas.panel_size()[0] < 2.2:  # The two lowest rates would run into each other.
            axes.get_xticklabels()[0].set_visible(False)
            for text in axes.texts:
                text.set(size=5.5, text=text.get_text().removesuffix(", off the scale"))
    _finish(canvas, runs, pooled=True)


def _det_curve(axes: Any, errors: Verification, style: Style) -> Any:
    ticks, labels = _deviates(np.array(_DET_TICKS) / 100), [f"{tick:g}" for tick in _DET_TICKS]
    axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
    axes.set(xlim=(ticks[0], ticks[-1]), ylim=(ticks[0], ticks[-1]))
    axes.set(xlabel="False match rate (%)", ylabel="False non-match rate (%)")
    axes.tick_params(labelsize=7)
    fmr, fnmr = np.array(errors.curve.fmr), np.array(errors.curve.fnmr)
    if np.minimum(fmr, fnmr).max() < _DET_TICKS[0] / 100:
        # The whole curve lies off the axes, and must not seem to be missing.
        words = f"{style['label']}: EER {100 * errors.eer:.2g} %, off the scale"
        corner = {"ha": "right", "va": "top", "xycoords": "axes fraction", "in_layout": False}
        below = {"xytext": (0, -8 * len(axes.texts)), "textcoords": "offset points"}
        axes.annotate(words, (0.97, 0.97), color=style["color"], size=7, **corner, **below)
    return axes.plot(_deviates(fmr), _deviates(fnmr), **style)[0]


def _deviates(rates: Array) -> list[float]:
    return [NormalDist().inv_cdf(rate) for rate in rates.clip(1e-7, 1 - 1e-7)]


def components(canvas: Canvas, runs: list[RunSummary]) -> None:
    """Rank 1 against the number of components, whatever else is swept."""
    sweep(canvas, runs, "components")


def sweep(canvas: Canvas, runs: list[RunSummary], x_axis: str | None = None) -> None:
    """Rank 1 against the swept setting `x_axis`. Runs that differ only in it make one curve."""
    infos = [run.info for run in runs]
    setting = _named_setting(x_axis, swept_settings(infos))
    values = [sweepable_settings(info).get(setting) for info in infos]
    are_numbers = all(_is_number(value) for value in values if value is not None)
    # Texts stand side by side, in the order of the runs.
    texts = [] if are_numbers else list(dict.fromkeys(shown(v) for v in values if v is not None))
    places = [texts.index(shown(v)) if texts and v is not None else v for v in values]

    panels: dict[str, dict[str, list[tuple[Any, float]]]] = {}
    curves = curve_names(infos, [run.input_digest for run in runs], setting)
    for run, curve, place in zip(runs, curves, places):
        for name, probes in run.present.items():
            for scope in run.headline_scopes:
                rate = probes.rate(1, scope).value
                if rate is not None:
                    points = panels.setdefault(name + scope.words, {}).setdefault(curve, [])
                    points.append((place, 100 * rate))
    all_axes = _draw_curves(canvas, panels, _sweep_curve)
    for axes in all_axes:
        axes.set(xlabel=_x_label(setting), ylabel="Rank 1 (%)")
        if texts:
            _text_axis(axes, texts, canvas.panel_size()[0])
        else:
            _number_axis(axes, sorted(set(places) - {None}), canvas.panel_size()[0])
    _share_rate_axis(all_axes)
    _finish(canvas, runs)


def _named_setting(x_axis: str | None, swept: list[str]) -> str:
    """The one of the `swept` settings that `x_axis` names, in full or as it is typed."""
    meant = swept
    if x_axis in swept:
        return x_axis
    if x_axis is not None:
        meant = [setting for setting in swept if x_axis == short_name(setting)]
    if len(meant) == 1:
        return meant[0]
    names = ", ".join(short_name(setting, swept) for setting in meant or swept)
    if not meant:
        raise UsageError(f"`x_axis={x_axis!r}` is not swept; these runs sweep {names}")
    raise UsageError(f"these runs sweep {names}; choose one with `x_axis`")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _x_label(setting: str) -> str:
    if setting.startswith("param."):  # The user's own word stays as it is.
        return short_name(setting)
    return _X_LABELS.get(setting, setting.replace("_", " ").capitalize())


def _sweep_curve(axes: Any, points: list[tuple[Any, float]], style: Style) -> Any:
    if points[0][0] is None:  # A run without the setting is a level to compare with.
        # Markers would pass for measured points, so it has them only when the dashes run out.
        marker = style["marker"] if "markersize" in style else ""
        return axes.axhline(points[0][1], **style | {"marker": marker})
    return axes.plot(*zip(*sorted(points)), **style)[0]


def _text_axis(axes: Any, texts: list[str], width: float) -> None:
    is_crowded = len(texts) * (max(map(len, texts)) + 1) > letters_in(width - 0.4)
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(texts)), texts, **slanted)
    axes.set_xlim(-0.3, len(texts) - 0.7)


def _number_axis(axes: Any, values: list[Any], width: float) -> None:
    """Logarithmic if the rising `values` span two decades, and would crowd at the low end."""
    positive = [value for value in values if value > 0] or [1]
    low, high = positive[0], positive[-1]
    if (
        values[0] >= 0
        and high >= 100 * low
        and (len(positive) < 3 or np.median(positive) < high / 4)
    ):
        if values[0] == 0:  # Zero stands a decade's width to the left of the smallest power of ten.
            axes.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(low)))
        else:
            axes.set_xscale("log")
        axes.xaxis.get_major_locator().set_params(numticks=max(3, int(width / 0.42)))
        if low >= 0.001 and high <= 10_000:
            axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
        else:  # The style reads no mathematics in text, so matplotlib's own labels would be raw.
            axes.xaxis.set_major_formatter(lambda value, _: _power_of_ten(value))
        axes.minorticks_off()
        axes.autoscale(axis="x")
    elif all(isinstance(value, int) for value in values):
        axes.xaxis.get_major_locator().set_params(integer=True)


def _power_of_ten(value: float) -> str:
    if value <= 0:
        return f"{value:g}"
    raised = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
    return "10" + str(round(math.log10(value))).translate(raised)


def views(canvas: Canvas, runs: list[RunSummary]) -> None:
    """Each view table as a heat map."""
    tables = [
        (name if len(runs) == 1 else f"{name}, {run.name}", run.info.protocol.axis, probes.table)
        for run in runs
        for name, probes in run.present.items()
        if probes.count and probes.table
    ]
    most_views = max(len(table.values) for *_, table in tables)
    side = max(2.1, 0.7 + 0.16 * min(most_views, _MOST_VIEWS_NAMED))
    panels = canvas.panels(len(tables), (side + 0.1, side), _sets_of_each(runs))
    # The labels and the title take the rest of a panel.
    map_side = min(0.85 * canvas.panel_size()[0] - 0.3, canvas.panel_size()[1] - 0.5)
    for axes, (heading, axis, table) in zip(panels, tables):
        image = _heat_map(axes, table, max(map_side, 0.3))
        axes.set(title=heading, xlabel=f"Gallery {axis}", ylabel=f"Probe {axis}")
    panels[0].figure.colorbar(image, ax=panels, label="Rank 1 (%)", shrink=0.7, aspect=30)
    canvas.finish(title(runs), dense=len(panels) > 3)


def _heat_map(axes: Any, table: ViewTable, side: float) -> Any:
    rates, size = 100 * np.array(table.rank1, float), len(table.values)
    image = axes.imshow(rates, cmap="cividis", vmin=0, vmax=100, interpolation="none")
    step = math.ceil(size * _NUMBER_WIDTH / side)
    if step == 1:
        points = 8 if side / size > 2 * _NUMBER_WIDTH else 5
        style = {"ha": "center", "va": "center", "in_layout": False, "size": points}
        for row, column in np.argwhere(~np.isnan(rates)):
            rate = rates[row, column]
            axes.text(column, row, f"{rate:.0f}", color="white" if rate < 55 else "black", **style)
    axes.set_xticks(range(0, size, step), table.values[::step], rotation=90, fontsize=7)
    axes.set_yticks(range(0, size, step), table.values[::step], fontsize=7)
    return image


def distances(canvas: Canvas, runs: list[RunSummary]) -> None:
    """Genuine against impostor distances and their thresholds, for each run and probe set."""
    drawn = [
        (f"{name}, {run.name}", "standardised" if run.info.fused else run.info.metric, probes)
        for run in runs
        for name, probes in run.present.items()
        if probes.verification and probes.verification.genuine_histogram
    ]
    handles: dict[str, Any] = {}
    panels = canvas.panels(len(drawn), group=_sets_of_each(runs))
    for axes, (heading, metric, probes) in zip(panels, drawn):
        handles |= _histograms(axes, probes)
        axes.set(title=heading, xlabel=f"Distance ({metric})", ylabel="Density")
        if len(panels) > 1:  # A density's scale says nothing that its shape does not.
            axes.set_yticks([])
    canvas.legend_below(handles)
    _finish(canvas, runs, pooled=True)


def _sets_of_each(runs: list[RunSummary]) -> int:
    """The number of probe sets that each run with scores has, or 1 if that varies."""
    counts = {sum(bool(probes.count) for probes in run.probes.values()) for run in runs} - {0}
    return counts.pop() if len(counts) == 1 else 1


def _histograms(axes: Any, probes: ProbeSetSummary) -> dict[str, Any]:
    """Returns the artists that it drew, by their words for the legend."""
    errors, handles = probes.verification, {}
    assert errors
    histograms = [errors.genuine_histogram, errors.impostor_histogram]
    thresholds: list[tuple[float | None, str, str, Any]] = [
        (errors.eer_threshold, "Threshold at the EER", "0.45", "--"),
        (errors.threshold_at_fmr[0.01], "Threshold at 1 % FMR", "0.45", ":"),
    ]
    if open_set := probes.open_set:
        histograms.append(open_set.stranger_histogram)
        for fpir, (words, dashes) in _OPEN_SET_THRESHOLDS.items():
            thresholds.append((open_set.threshold_at_fpir[fpir], words, "black", dashes))
    for (edges, counts), (words, style) in zip(filter(None, histograms), _HISTOGRAMS.items()):
        # Each has an area of 1, since impostors far outnumber the others.
        handles[words] = axes.stairs(
            np.divide(counts, sum(counts)) / np.diff(edges), edges, **style
        )
    # A few strangers make a spike, which must not flatten the other two.
    peaks = [handle.get_data().values.max() for handle in handles.values()]
    axes.set_ylim(0, 1.05 * min(max(peaks), 1.5 * max(peaks[:2])))
    for threshold, words, colour, dashes in thresholds:
        if threshold is not None:
            handles[words] = axes.axvline(threshold, color=colour, linestyle=dashes, linewidth=1)
    return handles


# What the figures share


def _panels(
    runs: list[RunSummary], curve_of: Callable[[ProbeSetSummary], Curve | None]
) -> dict[str, dict[str, Curve]]:
    """Curves by name, in panels by title: one run's probe sets, or each probe set's runs."""
    panels: dict[str, dict[str, Curve]] = {}
    for run in runs:
        for probe_set, probes in run.present.items():
            panel, name = (run.name, probe_set) if len(runs) == 1 else (probe_set, run.name)
            curve = curve_of(probes)
            if probes.count and curve is not None:
                panels.setdefault(panel, {})[name] = curve
    return panels


def _draw_curves(
    canvas: Canvas,
    panels: dict[str, dict[str, Curve]],
    draw_curve: Callable[[Any, Curve, Style], Any],
    smooth: bool = False,
) -> list[Any]:
    """Draws the panels and their legend, and returns the axes.

    `smooth` curves have no points worth marking, and get markers only when the dashes run out.
    """
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))
    all_axes, handles = canvas.panels(len(panels)), {}
    for axes, (heading, curves) in zip(all_axes, panels.items()):
        for name, curve in curves.items():
            index = names.index(name)
            style = curve_style(index) | {"label": name}
            if smooth and len(names) <= len(DASHES):
                style["marker"] = ""
            elif smooth:  # Spaced by shares of the panel, and staggered.
                style["markevery"] = (0.04 * (index % 5), 0.2)
            handles[name] = draw_curve(axes, curve, style)
        axes.set_title(heading)
        axes.grid(True)
    canvas.legend_below(handles)
    return all_axes


def _share_rate_axis(all_axes: list[Any]) -> None:
    """One vertical scale for all panels, within 0 to 100 %."""
    lines = [line for axes in all_axes for line in axes.lines]
    rates = [rate for line in lines for rate in line.get_ydata()]
    lowest, highest = min(rates, default=0), max(rates, default=100)
    margin = max(5, 0.05 * (highest - lowest))
    for axes in all_axes:
        axes.set_ylim(max(0, lowest - margin), min(100, highest + margin))
    for line in lines:  # A curve along 100 % would lose its upper half.
        line.set(clip_on=False, in_layout=False)


def _finish(canvas: Canvas, runs: list[RunSummary], pooled: bool = False) -> None:
    """A `pooled` figure mixes all pairs of views, and says so."""
    protocol = runs[0].info.protocol
    pairs = f", all pairs of {protocol.axis}s" if pooled and protocol.crosses_axis else ""
    canvas.finish(title(runs) + pairs)
