"""The frame that the figures of results share: a grid of panels, a title and a legend."""

import textwrap
from typing import Any

from gaitcli.evaluation.summary import crosses
from gaitcli.reports.canvas import LEGEND_LINE, Figure, new_figure
from gaitcli.reports.notes import title

# In inches, by the number of columns. One panel fills a paper's column, and several its page.
_PANEL_SIZES = {1: (3.5, 2.7), 2: (3.3, 2.4), 3: (2.35, 2.3)}
_LETTER_WIDTH, _LINE_HEIGHT = 0.068, 0.18


def panel_grid(count: int, size: tuple[float, float] | None = None) -> tuple[Figure, list[Any]]:
    """A figure and its `count` panels, each of `size` (width, height) in inches."""
    columns = 2 if count == 4 else min(max(count, 1), 3)
    rows = -(-max(count, 1) // columns)
    width, height = size or _PANEL_SIZES[columns]
    figure = new_figure(max(width * columns, 3.5), height * rows)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def legend_below(figure: Figure, handles: dict[str, Any]) -> None:
    """A legend with the names that are the keys of `handles`. The figure grows to hold it."""
    if not handles:
        return
    entry = 0.78 + _LETTER_WIDTH * max(map(len, handles))
    figure.set_figwidth(max(figure.get_figwidth(), entry))
    rows = -(-len(handles) // int(figure.get_figwidth() / entry))
    figure.set_figheight(figure.get_figheight() + rows * _LINE_HEIGHT + 0.1)
    columns = -(-len(handles) // rows)
    legend = figure.legend(
        list(handles.values()),
        [""] * len(handles),
        loc="outside lower center",
        ncols=columns,
        handlelength=LEGEND_LINE,
    )
    # Given at once, a name that starts with an underscore would be dropped by older matplotlibs.
    for text, name in zip(legend.get_texts(), handles):
        text.set_text(name)


def titled(figure: Figure, runs: list[dict[str, Any]], pooled: bool = False) -> Figure:
    """With the source and the protocol on top. `pooled` figures mix all pairs of views."""
    pairs = f", all pairs of {runs[0]['protocol']['axis']}s" if pooled and crosses(runs[0]) else ""
    letters = int(figure.get_figwidth() / _LETTER_WIDTH)
    for axes in figure.axes:  # A run's name may be wider than its panel.
        if place := axes.get_subplotspec():
            room = int(0.85 * letters / place.get_gridspec().ncols)
            axes.set_title(textwrap.fill(axes.get_title(), max(room, 20), break_on_hyphens=False))
    lines = textwrap.wrap(title(runs) + pairs, letters, break_on_hyphens=False)
    figure.set_figheight(figure.get_figheight() + len(lines) * _LINE_HEIGHT)
    figure.suptitle("\n".join(lines), fontsize=8)
    return figure
