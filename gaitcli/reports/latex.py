"""A sheet as LaTeX that needs no package, and that fits the page of the class `article`."""

import re
from dataclasses import replace

from gaitcli.core.labels import printable
from gaitcli.reports.sheet import Best, Sheet, Table

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
}
_TEXT_WIDTH = 345  # Points.
_MOST_ROWS = 36
# From roomy to tight: the font, and in points the width of its digits and a column's padding.
_SIZES = (
    (r"\normalsize", 5.0, 6),
    (r"\small", 4.63, 4),
    (r"\footnotesize", 4.25, 3),
    (r"\scriptsize", 3.99, 2),
    (r"\fontsize{6}{7.5}\selectfont", 3.67, 2),
)
# The widths of Computer Modern's characters, in digits. Others are as wide as a digit.
_WIDTHS = dict.fromkeys(".,:;[]il'!|", 0.58) | dict.fromkeys(" -()fjrst", 0.75)
_WIDTHS |= dict.fromkeys("mw%+=<>±&#@", 1.65) | dict.fromkeys("bdhknpquvxy", 1.11)


def as_latex(sheet: Sheet) -> str:
    """The settings are comments; the title, the legends and the notes are printed."""
    comments = "\n".join(f"% {name}: {_escaped(value)}" for name, value in sheet.facts)
    floats = []
    for table in sheet.tables:
        for number, piece in enumerate(_pieces(table)):
            own = replace(piece, title=f"{table.title}, continued", legend="") if number else piece
            floats.append(_float(own, f"{sheet.title}. {own.title}."))
    notes = rf"\noindent{{\footnotesize {_escaped(' '.join(sheet.notes))}\par}}"
    return "\n\n".join([comments, *floats, *[notes] * bool(sheet.notes)]) + "\n"


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_ESCAPES.get(c, c) for c in printable(text)))


def _headings(table: Table) -> list[list[str]]:
    """The one or two lines of each heading. A long one is broken so as not to widen its column."""
    headings = []
    for heading, column in zip(table.header, zip(*table.rows)):
        # A percent sign stays with its number.
        spaces = [found.start() for found in re.finditer(" (?!%)", heading)]
        if ", " in heading:
            headings.append(heading.split(", ", 1))
        elif spaces and _digits(heading) > max(map(_digits, column)):
            cut = min(spaces, key=lambda place: abs(2 * place - len(heading)))
            headings.append([heading[:cut], heading[cut + 1 :]])
        else:
            headings.append([heading])
    return headings


def _digits(cell: str) -> float:
    width = sum(_WIDTHS.get(c, 1.5 if c.isupper() else 1) for c in cell)
    return width * (1.16 if isinstance(cell, Best) else 1)


def _size_for(table: Table) -> tuple[str, float, int] | None:
    """The roomiest of the sizes at which the table fits the width of the page."""
    digits = sum(
        max(map(_digits, [*heading, *column]))
        for heading, column in zip(_headings(table), zip(*table.rows))
    )
    for size in _SIZES:
        _, digit, padding = size
        if digits * digit + 2 * padding * len(table.header) <= _TEXT_WIDTH:
            return size
    return None


def _pieces(table: Table) -> list[Table]:
    """A table that is too wide or too long for a page, cut into some that are not."""
    labels = list(range(table.text_columns))
    groups: list[list[int]] = [[]]
    for column in range(table.text_columns, len(table.header)):
        if groups[-1] and not _size_for(table.with_columns([*labels, *groups[-1], column])):
            groups.append([])
        groups[-1].append(column)
    narrow = [table.with_columns(labels + group) for group in groups]
    return [
        replace(piece, rows=piece.rows[start : start + _MOST_ROWS])
        for piece in narrow
        for start in range(0, len(piece.rows), _MOST_ROWS)
    ]


def _cell(cell: str, is_number: bool) -> str:
    text = _escaped(cell)
    if is_number:
        text = re.sub(r"(?<!e)-(?=\d)", "$-$", text)
    return rf"\textbf{{{text}}}" if isinstance(cell, Best) else text


def _float(table: Table, caption: str) -> str:
    font, _, padding = _size_for(table) or _SIZES[-1]
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    headings = _headings(table)
    header = [[lines[-1] for lines in headings]]
    if any(len(lines) > 1 for lines in headings):
        header.insert(0, [lines[0] if len(lines) > 1 else "" for lines in headings])
    lines = [r"\begin{table}[htbp]", rf"\caption{{{_escaped(caption)}}}", r"\smallskip"]
    lines += [rf"\centering{font}\setlength{{\tabcolsep}}{{{padding}pt}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
    lines += [" & ".join(map(_escaped, row)) + r" \\" for row in header]
    for block in table.blocks():
        lines.append(r"\hline")
        for row in block:
            cells = (_cell(cell, place >= table.text_columns) for place, cell in enumerate(row))
            lines.append(" & ".join(cells) + r" \\")
    lines += [r"\hline", r"\end{tabular}"]
    if table.legend:
        legend = _escaped(table.legend)
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {legend}}}")
    return "\n".join([*lines, r"\end{table}"])
