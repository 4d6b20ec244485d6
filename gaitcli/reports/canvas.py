"""What all figures share: the style for print, and the canvas that they are drawn on."""

import math
import textwrap
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes and markers
# keep curves apart in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Lengths of ink and of gaps, in line widths. Each pattern shows whole in a legend.
DASHES = (
    "-",
    (0, (4, 2)),
    (0, (6, 1.5, 1, 1.5)),
    (0, (1, 1.5)),
    (0, (10, 2.5)),
    (0, (5, 1.5, 1, 1.5, 1, 1.5)),
    (0, (1, 1.2, 1, 4.5)),
)
MARKERS = "os^Dv<>X*"
LEGEND_LINE = 4  # The length of a legend's sample line, in font sizes.

# In inches, by the number of columns. One panel fills a paper's column, and several its page.
_PANEL_SIZES = {1: (3.5, 2.7), 2: (3.3, 2.4), 3: (2.35, 2.3)}
_LETTER_WIDTH, _LINE_HEIGHT, _LEGEND_SAMPLE_WIDTH = 0.068, 0.18, 0.78  # Inches.

_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "grid.color": "0.9",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "gaitcli",  # The same bytes on every run.
    "text.parse_math": False,  # A dollar sign in a label is a dollar sign.
}


class Canvas:
    """Where one figure is drawn: on a new matplotlib figure, or in the caller's axes `ax`.

    A drawing function begins with one call of `area`, `axes` or `panels`. Sizes are in inches,
    and apply only to a new figure.
    """

    def __init__(self, ax: Any = None) -> None:
        self._ax = ax
        self._panels: list[Any] = []
        self._columns = 1
        # A figure or a subfigure. It stays None when all is drawn into the caller's axes.
        self._area: Any = None
        self.figure: Figure = Figure(layout="constrained") if ax is None else ax.figure.figure

    def area(self, width: float, height: float, auto_layout: bool = True) -> Any:
        """An empty figure or subfigure. Placing axes by hand is much quicker than `auto_layout`."""
        if self._ax is None:
            self.figure.set_size_inches(width, height)
            self.figure.set_layout_engine("constrained" if auto_layout else None)
            self._area = self.figure
        else:
            self._area = _replace_with_subfigure(self._ax)
        return self._area

    def axes(self, width: float, height: float) -> Any:
        """The axes for a figure of one panel."""
        return self.panels(1, (width, height))[0]

    def panels(self, count: int, size: tuple[float, float] | None = None) -> list[Any]:
        """A grid of `count` axes, each of `size` (width, height)."""
        if count == 1 and self._ax is not None:
            self._panels = [self._ax]
            return self._panels
        columns = self._columns = 2 if count == 4 else min(max(count, 1), 3)
        rows = math.ceil(max(count, 1) / columns)
        width, height = size or _PANEL_SIZES[columns]
        area = self.area(max(width * columns, 3.5), height * rows)
        self._panels = [area.add_subplot(rows, columns, index + 1) for index in range(count)]
        return self._panels

    def legend(self, handles: dict[str, Any], **options: Any) -> None:
        """A legend of the artists in `handles`, by name. `options` are matplotlib's."""
        owner = self._area
        if owner is None:
            owner, options = self._ax, options | {"loc": "best", "ncols": 1}
        legend = owner.legend(list(handles.values()), [""] * len(handles), **options)
        # Older matplotlibs drop a label that starts with an underscore, unless it is set later.
        for text, name in zip(legend.get_texts(), handles):
            text.set_text(name)

    def legend_below(self, handles: dict[str, Any]) -> None:
        """A legend under the panels, in as many columns as fit. A new figure grows to hold it."""
        if not handles:
            return
        entry_width = _LEGEND_SAMPLE_WIDTH + _LETTER_WIDTH * max(map(len, handles))
        rows = math.ceil(len(handles) / max(1, int(self._width() / entry_width)))
        self._grow(rows * _LINE_HEIGHT + 0.1, least_width=entry_width)
        columns = math.ceil(len(handles) / rows)
        self.legend(handles, loc="outside lower center", ncols=columns, handlelength=LEGEND_LINE)

    def title(self, text: str) -> None:
        """A title above the panels. It is wrapped to fit, and so are the panels' titles."""
        letters = max(int(self._width() / _LETTER_WIDTH), 20)
        panel_letters = max(int(0.85 * letters / self._columns), 20)
        for axes in self._panels:
            axes.set_title(textwrap.fill(axes.get_title(), panel_letters, break_on_hyphens=False))
        lines = textwrap.wrap(text, letters, break_on_hyphens=False)
        self._grow(len(lines) * _LINE_HEIGHT)
        if self._area is None:
            self._ax.set_title("\n".join([*lines, self._ax.get_title()]), fontsize=8)
        else:
            self._area.suptitle("\n".join(lines), fontsize=8)

    def _width(self) -> float:
        return float((self._area or self._ax).bbox.width / self.figure.dpi)

    def _grow(self, more_height: float, least_width: float = 0) -> None:
        if self._ax is None:
            width, height = self.figure.get_size_inches()
            self.figure.set_size_inches(max(width, least_width), height + more_height)


def _replace_with_subfigure(ax: Any) -> Any:
    """Removes `ax`, and returns a subfigure where it was."""
    parent, cell = ax.figure, ax.get_subplotspec()
    if cell is None or cell != cell.get_topmost_subplotspec():
        # A subfigure needs a cell of the figure's top grid, so make a grid around the axes.
        left, bottom, right, top = ax.get_position().extents
        widths = np.diff([0, left, right, 1]).clip(0.001)
        heights = np.diff([0, bottom, top, 1]).clip(0.001)[::-1]
        cell = parent.add_gridspec(3, 3, width_ratios=widths, height_ratios=heights)[1, 1]
    ax.remove()
    return parent.add_subfigure(cell)


def curve_style(index: int) -> dict[str, Any]:
    """How to draw the curve of that index. No two curves have the same dashes and marker.

    The markers come filled and then hollow. When the pairs run out, a curve shows its number.
    """
    style: dict[str, Any] = {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": DASHES[index % len(DASHES)],
        "marker": MARKERS[index % len(MARKERS)],
    }
    if index >= len(DASHES):
        style |= {"markersize": 5, "markeredgewidth": 0.6}
    if index >= math.lcm(len(DASHES), 2 * len(MARKERS)):
        return style | {"marker": f"${index + 1}$", "markersize": 14, "markeredgecolor": "black"}
    is_hollow = index // len(MARKERS) % 2
    return style | {"markerfacecolor": "white"} if is_hollow else style


def print_style() -> AbstractContextManager[None]:
    """Figures are made and saved inside this; afterwards matplotlib's settings are as they were."""
    defaults = {
        key: value for key, value in matplotlib.rcParamsDefault.items() if "backend" not in key
    }
    return matplotlib.rc_context(defaults | _STYLE)
