"""What all figures share: the style for print, and the canvas that they are drawn on."""

import math
import textwrap
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from gaitcli.core.errors import UsageError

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

SMALL_TEXT = 7  # Points.

Size = tuple[float, float]  # Width and height, in inches.

PAGE = (7.0, 8.0)  # What the panels may fill of a page, with room left for a title and a legend.
# By the number of columns. One panel fills a paper's column, and several its page.
_PANEL_SIZES = {1: (3.5, 2.7), 2: (3.3, 2.4), 3: (2.33, 2.3)}
_ROOMY_PANEL = (2.2, 1.7)  # A smaller one gets small text, and shares the labels of its axes.
_LEAST_PANEL = (0.85, 0.7)
_LEAST_SCALE = 0.85  # Panels that would have to shrink further to fit a page are arranged anew.
_LETTER_WIDTH, _LINE_HEIGHT = 0.0085, 0.0225  # Inches for each point of the font's size.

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

    A drawing function begins with one call of `area`, `axes` or `panels`, and ends with `finish`.
    The sizes that it names apply only to a new figure, and give way to the user's `inches`. Its
    title gives way to the user's `title`.
    """

    def __init__(
        self, ax: Any = None, inches: Size | None = None, title: str | None = None
    ) -> None:
        self._ax, self._inches, self._title = ax, inches, title
        self._panels: list[Any] = []
        self._columns = 1
        # A figure or a subfigure. It stays None when all is drawn into the caller's axes.
        self._area: Any = None
        self.figure: Figure = Figure(layout="constrained") if ax is None else ax.figure.figure
        # The size that the drawing has to fit, unless the figure may take what it needs.
        self.room = inches
        if inches:
            self.figure.set_size_inches(inches)
        if ax is not None:
            self.room = (ax.bbox.width / self.figure.dpi, ax.bbox.height / self.figure.dpi)

    def area(self, width: float, height: float) -> Any:
        """An empty figure or subfigure."""
        if not self.room:
            self.figure.set_size_inches(width, height)
        self._area = self.figure if self._ax is None else _replace_with_subfigure(self._ax)
        return self._area

    def axes(self, width: float, height: float) -> Any:
        """The axes for a figure of one panel."""
        self._panels = [self._ax or self.area(width, height).add_subplot()]
        return self._panels[0]

    def bare_axes(self, width: float, height: float) -> Any:
        """As `axes`, for a panel without ticks or a title of its own."""
        axes = self.axes(width, height)
        if self._ax is None and not self._title:
            # Nothing needs room beside it, and working out a layout would draw everything twice.
            self.figure.set_layout_engine(None)
            axes.set_position((0.005, 0.005, 0.99, 0.99))
        return axes

    def panels(self, count: int, size: Size | None = None, group: int = 1) -> list[Any]:
        """A grid of `count` axes, each of `size`, or smaller if they would not fit a page.

        The panels come in groups of `group`, whose like members stand below each other.
        """
        columns = 2 if count == 4 else min(max(count, 1), 3)
        if group > 1 and count > group:
            columns = group
        width, height = size or _PANEL_SIZES[min(columns, 3)]
        if count == 1:
            return [self.axes(max(width, 3.5), height)]
        room = self.room or PAGE
        needed = np.array([width * columns, height * math.ceil(count / columns)])
        if self.room or (_LEAST_SCALE * needed > room).any():
            columns = best_columns(count, size or _PANEL_SIZES[1], room, group)
        if width * columns > room[0]:
            width, height = room[0] / columns, min(height, room[0] / columns)
        self._columns, rows = columns, math.ceil(max(count, 1) / columns)
        height = max(min(height, room[1] / rows), _LEAST_PANEL[1])
        area = self.area(max(width * columns, 3.5), height * rows)
        self._panels = [area.add_subplot(rows, columns, index + 1) for index in range(count)]
        if self._inches and np.less(self.panel_size(), _LEAST_PANEL).any():
            raise UsageError(
                f"`inches` leaves too little room for {count} panels; give a larger size, or "
                "draw one `probe_set` or fewer runs"
            )
        return self._panels

    def size(self) -> Size:
        """Of the whole drawing, as it is now."""
        width, height = self.room or self.figure.get_size_inches()
        return width, height

    def panel_size(self) -> Size:
        """Of one panel with its labels."""
        width, height = self.size()
        return width / self._columns, height / max(1, math.ceil(len(self._panels) / self._columns))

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
        width, points = self.size()[0], SMALL_TEXT if self.room else 8
        sample_width = (LEGEND_LINE + 2) * points / 72
        letters = letters_in(width - sample_width, points)
        handles = {_wrapped(name, letters): handle for name, handle in handles.items()}
        longest = max(len(line) for name in handles for line in name.split("\n"))
        most_columns = max(1, int(width / (sample_width + _LETTER_WIDTH * points * longest)))
        rows = math.ceil(len(handles) / most_columns)
        lines = rows + sum(name.count("\n") for name in handles)
        self._make_room(lines * _LINE_HEIGHT * points + 0.1, "the legend")
        style = {"handlelength": LEGEND_LINE, "columnspacing": 1, "fontsize": points}
        self.legend(handles, loc="outside lower center", ncols=-(-len(handles) // rows), **style)

    def finish(self, title: str = "", dense: bool = False) -> None:
        """Puts the title above the panels. Small or `dense` panels get small text."""
        if (dense or np.less(self.panel_size(), _ROOMY_PANEL).any()) and self._area is not None:
            self._condense()
        for axes in self._panels:
            # The user's title, or none, is all that stands above a single panel.
            is_replaced = self._title is not None and len(self._panels) == 1
            letters = letters_in(self.panel_size()[0] - 0.15, axes.title.get_fontsize())
            axes.title.set_text("" if is_replaced else _wrapped(axes.get_title(), letters))
        title = _wrapped(title if self._title is None else self._title, letters_in(self.size()[0]))
        if not title:
            return
        self._make_room((title.count("\n") + 1) * _LINE_HEIGHT * 8, "the title")
        if self._area is None:
            self._ax.set_title(f"{title}\n{self._ax.get_title()}".rstrip(), fontsize=8)
        else:
            self._area.suptitle(title, fontsize=8)

    def _condense(self) -> None:
        """Small text, and a label that all panels have only once, at the edge of the grid."""
        for axes in self._panels:
            axes.tick_params(labelsize=SMALL_TEXT - 1, length=2, pad=1.5)
            for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
                text.set_fontsize(SMALL_TEXT)
        if len({axes.get_xlabel() for axes in self._panels}) == 1:
            for axes in self._panels[: -self._columns]:
                axes.set_xlabel("")
        if len(self._panels) > 1 and len(labels := {a.get_ylabel() for a in self._panels}) == 1:
            self._area.supylabel(labels.pop(), fontsize=SMALL_TEXT)
            for axes in self._panels:
                axes.set_ylabel("")

    def _make_room(self, height: float, what: str) -> None:
        """A figure grows by `height`. One of a fixed size takes it from its panels."""
        if not self.room:
            self.figure.set_size_inches(self.figure.get_size_inches() + np.array([0, height]))
            return
        self.room = (self.room[0], self.room[1] - height)
        if self._inches and self._area is not None and self.panel_size()[1] < _LEAST_PANEL[1]:
            raise UsageError(
                f"`inches` leaves too little room for {what}; give a larger size, or draw less"
            )


def best_columns(count: int, cell: Size, room: Size, group: int = 1) -> int:
    """The number of columns at which `count` cells of that shape are largest within `room`.

    It is a multiple or a divisor of `group`.
    """

    def scale(columns: int) -> float:
        return min(room[0] / columns / cell[0], room[1] / math.ceil(count / columns) / cell[1])

    return max((n for n in range(1, count + 1) if n % group == 0 or group % n == 0), key=scale)


def letters_in(width: float, points: float = 8) -> int:
    """About how many letters of that size fit a line of `width` inches."""
    return max(1, int(width / (_LETTER_WIDTH * points)))


def _wrapped(text: str, letters: int) -> str:
    lines = text.split("\n")
    return "\n".join(
        textwrap.fill(line, max(letters, 12), break_on_hyphens=False) for line in lines
    )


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
