"""Figures fit for print, with the same bytes on every run."""

import io
import warnings
from contextlib import AbstractContextManager
from math import lcm
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes and markers
# keep curves apart in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Lengths of ink and of gaps, in line widths. Each shows whole in a legend.
DASHES = (
    "-",
    (0, (4, 2)),
    (0, (6, 1.5, 1, 1.5)),
    (0, (1, 1.5)),
    (0, (10, 2.5)),
    (0, (5, 1.5, 1, 1.5, 1, 1.5)),
    (0, (1, 1.2, 1, 4.5)),
)
LEGEND_LINE = 4  # In font sizes.
MARKERS = "os^Dv<>X*"
_UNDATED = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}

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
    "svg.hashsalt": "gaitcli",
    "text.parse_math": False,  # A dollar sign in a label is a dollar sign.
}


def curve_style(turn: int) -> dict[str, Any]:
    """How to draw the curve of that number, from 0. No two have the same dashes and marker.

    The markers come filled and then hollow. When the pairs run out, a curve shows its number.
    """
    style: dict[str, Any] = {
        "color": COLOURS[turn % len(COLOURS)],
        "linestyle": DASHES[turn % len(DASHES)],
        "marker": MARKERS[turn % len(MARKERS)],
    }
    if turn >= len(DASHES):
        style |= {"markersize": 5, "markeredgewidth": 0.6}
    if turn >= lcm(len(DASHES), 2 * len(MARKERS)):
        return style | {"marker": f"${turn + 1}$", "markersize": 14, "markeredgecolor": "black"}
    is_hollow = turn // len(MARKERS) % 2
    return style | {"markerfacecolor": "white"} if is_hollow else style


def print_style() -> AbstractContextManager[None]:
    """Figures are made and saved inside this; afterwards matplotlib's settings are as they were."""
    defaults = {
        key: value for key, value in matplotlib.rcParamsDefault.items() if "backend" not in key
    }
    return matplotlib.rc_context(defaults | _STYLE)


def new_figure(width: float, height: float, fitted: bool = True) -> Figure:
    """Sizes in inches. Without `fitted`, the caller places the axes, which is much quicker."""
    return Figure((width, height), layout="constrained" if fitted else None)


def as_bytes(figure: Figure, kind: str) -> bytes:
    """The figure as a `png`, `svg` or `pdf` file."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # Glyphs that the font lacks.
        figure.savefig(buffer, format=kind, dpi=300, metadata=_UNDATED[kind])
    return buffer.getvalue()
