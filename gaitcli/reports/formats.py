"""A sheet as LaTeX that needs no package, and that fits the page of the class `article`."""

import csv
import io
import json
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from html import escape
from typing import Any

from gaitcli.core.labels import csv_cell, printable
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


# A sheet as text, Markdown, LaTeX, HTML or CSV. Users' labels stay text in each.

FORMATS = ("text", "json", "csv", "markdown", "latex")
_LEGEND_WIDTH = 96


def render(record: dict[str, Any], sheet: Sheet, style: str) -> str:
    """In one of `FORMATS`: the record as JSON, or else the sheet."""
    if style == "json":
        return as_json(record)
    writers = {"text": _as_text, "markdown": _as_markdown, "latex": as_latex, "csv": _as_csv}
    return writers[style](sheet)


def as_json(record: Any) -> str:
    """Indented, with each list of numbers on one line."""
    text = json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False)
    # A curve's numbers read better on one line. JSON strings hold no line breaks.
    return re.sub(r"\[\n[-+.,\deE\snul]*\]", lambda m: json.dumps(json.loads(m[0])), text) + "\n"


def _width(text: str) -> int:
    """Columns on a terminal."""
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text
    )


def _padded(rows: list[list[str]], text_columns: int) -> list[list[str]]:
    widths = [max(map(_width, column)) for column in zip(*rows)]
    return [
        [
            cell + " " * (width - _width(cell))
            if i < text_columns
            else " " * (width - _width(cell)) + cell
            for i, (cell, width) in enumerate(zip(row, widths))
        ]
        for row in rows
    ]


def _text_rows(rows: Iterable[Iterable[str]], text_columns: int) -> str:
    cells = _padded([list(map(printable, row)) for row in rows], text_columns)
    return "\n".join("  ".join(row).rstrip() for row in cells)


def _text_table(table: Table) -> str:
    marked = [[f"*{c}" if isinstance(c, Best) else c for c in row] for row in table.rows]
    legend = table.legend + " * marks the best." * (marked != table.rows)
    rows = _text_rows([table.header, *marked], table.text_columns)
    lines = textwrap.wrap(printable(legend).strip(), _LEGEND_WIDTH, break_on_hyphens=False)
    return "\n".join([printable(table.title), rows, *(f"  {line}" for line in lines)])


def _as_text(sheet: Sheet) -> str:
    tables, lead = list(map(_text_table, sheet.tables)), sheet.headlines
    title, facts = printable(sheet.title), _text_rows(sheet.facts, 2)
    blocks = [title, *tables[:lead], facts] if lead else [f"{title}\n{facts}"]
    blocks += [*tables[lead:], "\n".join(map(printable, sheet.notes))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown(text: str) -> str:
    text = re.sub(r"([\\`*_|~$]|\](?=[(\[]))", r"\\\1", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown_table(table: Table) -> str:
    cells = [
        [f"**{_markdown(cell)}**" if isinstance(cell, Best) else _markdown(cell) for cell in row]
        for row in (table.header, *table.rows)
    ]
    header, *rows = _padded(cells, table.text_columns)
    rule = [
        "-" * max(2, _width(cell) - 1) + ("-" if i < table.text_columns else ":")
        for i, cell in enumerate(header)
    ]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return "\n\n".join(
        filter(None, [f"**{_markdown(table.title)}**", lines, _markdown(table.legend)])
    )


def _as_markdown(sheet: Sheet) -> str:
    tables, lead = list(map(_markdown_table, sheet.tables)), sheet.headlines
    facts = "\n".join(f"- {name}: {_markdown(value)}" for name, value in sheet.facts)
    notes = "\n".join(f"- {_markdown(note)}" for note in sheet.notes)
    blocks = [f"## {_markdown(sheet.title)}", *tables[:lead], facts, *tables[lead:], notes]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_html(sheet: Sheet, heading: str = "h4") -> str:
    """A piece of a page or of a notebook, with the title in a `heading` element."""
    facts = "".join(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in sheet.facts)
    tables = list(map(_html_table, sheet.tables))
    first, rest = "\n".join(tables[: sheet.headlines]), "\n".join(tables[sheet.headlines :])
    notes = "".join(f"<li>{escape(note)}</li>" for note in sheet.notes)
    return (
        f'<{heading}>{escape(sheet.title)}</{heading}>\n<div class="flow">{first}</div>\n'
        f'<dl>{facts}</dl>\n<div class="flow">\n{rest}\n</div>\n<ul class="quiet">{notes}</ul>'
    )


def _html_table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        kinds = [' class="text"'] * table.text_columns + [""] * len(cells)
        inner = [f"<b>{escape(c)}</b>" if isinstance(c, Best) else escape(c) for c in cells]
        joined = "".join(f"<{tag}{kind}>{text}</{tag}>" for text, kind in zip(inner, kinds))
        return f"<tr>{joined}</tr>\n"

    bodies = "".join(
        f"<tbody>{''.join(row(cells, 'td') for cells in block)}</tbody>" for block in table.blocks()
    )
    legend = f'<p class="legend">{escape(table.legend)}</p>' if table.legend else ""
    return (
        f"<div><table><caption>{escape(table.title)}</caption>\n"
        f"<thead>{row(table.header, 'th')}</thead>\n{bodies}</table>{legend}</div>"
    )


def _as_csv(sheet: Sheet) -> str:
    names = list(dict.fromkeys(name for record in sheet.records for name in record))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(names)
    writer.writerows([csv_cell(record.get(name)) for name in names] for record in sheet.records)
    return text.getvalue()
