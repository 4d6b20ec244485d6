"""A sheet as text, Markdown, LaTeX, HTML or CSV. Users' labels are escaped in each."""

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

FORMATS = ("text", "json", "csv", "markdown", "latex")
_LEGEND_WIDTH = 96  # Characters.

_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
}
_LATEX_MOST_ROWS = 36  # A float cannot break across pages, so a longer table is continued.
# TeX measures each table, and shrinks only one that is wider than the text.
_LATEX_SHRINK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_LATEX_WITHOUT_GRAPHICX = (
    r"\providecommand{\resizebox}[3]{#3}% Load the package graphicx, and wide tables shrink to fit."
)


def render(record: dict[str, Any], sheet: Sheet, style: str) -> str:
    """In one of `FORMATS`: the record as JSON, or else the sheet."""
    if style == "json":
        return as_json(record)
    writers = {"text": _as_text, "markdown": _as_markdown, "latex": _as_latex, "csv": _as_csv}
    return writers[style](sheet)


def as_json(record: Any) -> str:
    """Indented, with each list of numbers on one line."""
    text = json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False)
    # The pattern cannot match inside a JSON string, which holds no line breaks.
    return re.sub(r"\[\n[-+.,\deE\snul]*\]", lambda m: json.dumps(json.loads(m[0])), text) + "\n"


def _as_text(sheet: Sheet) -> str:
    tables, lead = [_text_table(table) for table in sheet.tables], sheet.headlines
    title, facts = printable(sheet.title), _text_rows(sheet.facts, 2)
    notes = "\n".join(map(printable, sheet.notes))
    blocks = [title, *tables[:lead], facts] if lead else [f"{title}\n{facts}"]
    blocks += [notes, *tables] if sheet.tables_alone else [*tables[lead:], notes]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text_table(table: Table) -> str:
    marked = [
        [f"*{cell}" if isinstance(cell, Best) else cell for cell in row] for row in table.rows
    ]
    legend = f"{table.legend} * marks the best." if table.marks_best else table.legend
    rows = _text_rows([table.header, *marked], table.text_columns)
    lines = textwrap.wrap(printable(legend).strip(), _LEGEND_WIDTH, break_on_hyphens=False)
    return "\n".join([printable(table.title), rows, *(f"  {line}" for line in lines)])


def _text_rows(rows: Iterable[Iterable[str]], text_columns: int) -> str:
    cells = _padded([list(map(printable, row)) for row in rows], text_columns)
    return "\n".join("  ".join(row).rstrip() for row in cells)


def _padded(rows: list[list[str]], text_columns: int) -> list[list[str]]:
    """Text is aligned to the left, and numbers to the right."""
    widths = [max(map(_width, column)) for column in zip(*rows)]

    def pad(column: int, cell: str) -> str:
        spaces = " " * (widths[column] - _width(cell))
        return cell + spaces if column < text_columns else spaces + cell

    return [[pad(column, cell) for column, cell in enumerate(row)] for row in rows]


def _width(text: str) -> int:
    """Columns on a terminal."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    combining = sum(unicodedata.combining(character) > 0 for character in text)
    return len(text) + wide - combining


def _as_markdown(sheet: Sheet) -> str:
    if sheet.tables_alone:
        comments = [f"<!-- {escape(printable(line), quote=False)} -->" for line in _context(sheet)]
        tables = [_markdown_table(table, _caption(sheet, table), "") for table in sheet.tables]
        return "\n\n".join(["\n".join(comments), *tables]) + "\n"
    tables, lead = [_markdown_table(t, t.title, t.legend) for t in sheet.tables], sheet.headlines
    facts = "\n".join(f"- {name}: {_markdown(value)}" for name, value in sheet.facts)
    notes = "\n".join(f"- {_markdown(note)}" for note in sheet.notes)
    blocks = [f"## {_markdown(sheet.title)}", *tables[:lead], facts, *tables[lead:], notes]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _context(sheet: Sheet) -> list[str]:
    """The lines that stand in comments: the settings, and the notes if these are not printed."""
    notes = [("note", note) for note in sheet.notes if sheet.tables_alone]
    return [f"{name}: {text}" for name, text in (*sheet.facts, *notes)]


def _caption(sheet: Sheet, table: Table) -> str:
    """All that a table needs in order to be read apart from the rest of its sheet."""
    best = "The best is in bold." if table.marks_best else ""
    return " ".join(filter(None, [f"{table.title}.", f"{sheet.title}.", table.legend, best]))


def _markdown_table(table: Table, heading: str, legend: str) -> str:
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
    return "\n\n".join(filter(None, [f"**{_markdown(heading)}**", lines, _markdown(legend)]))


def _markdown(text: str) -> str:
    text = re.sub(r"([\\`*_|~$]|\](?=[(\[]))", r"\\\1", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _as_latex(sheet: Sheet) -> str:
    """A float for each table. The settings are comments."""
    comments = [f"% {printable(line)}" for line in _context(sheet)]
    blocks = ["\n".join([*comments, _LATEX_WITHOUT_GRAPHICX])]
    for table in sheet.tables:
        for start in range(0, len(table.rows), _LATEX_MOST_ROWS):
            piece = replace(table, rows=table.rows[start : start + _LATEX_MOST_ROWS])
            if start:
                piece = replace(piece, title=f"{table.title}, continued", legend="", label="")
            blocks.append(_latex_table(piece, _caption(sheet, piece)))
    if sheet.notes and not sheet.tables_alone:
        blocks.append(rf"\noindent{{\footnotesize {_latex(' '.join(sheet.notes))}\par}}")
    return "\n\n".join(blocks) + "\n"


def _latex_table(table: Table, caption: str) -> str:
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [
        r"\begin{table}[htbp]",
        rf"\caption{{{_latex(caption)}}}",
        *([rf"\label{{{table.label}}}"] if table.label else []),
        r"\smallskip",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        _LATEX_SHRINK + "{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        " & ".join(map(_latex, table.header)) + r" \\",
    ]
    for block in table.blocks():
        lines.append(r"\hline")
        for row in block:
            cells = (_latex_cell(cell, i >= table.text_columns) for i, cell in enumerate(row))
            lines.append(" & ".join(cells) + r" \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}}", r"\end{table}"])


def _latex_cell(cell: str, is_number: bool) -> str:
    text = _latex(cell)
    if is_number:  # A minus sign, where a hyphen would be too short.
        text = re.sub(r"(?<!e)-(?=\d)", "$-$", text)
    return rf"\textbf{{{text}}}" if isinstance(cell, Best) else text


def _latex(text: str) -> str:
    escaped = "".join(_LATEX_ESCAPES.get(character, character) for character in printable(text))
    return re.sub("-(?=-)", "-{}", escaped)  # TeX would join two hyphens into a dash.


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
    words = f"{table.definitions} {table.legend}".strip()
    legend = f'<p class="legend">{escape(words)}</p>' if words else ""
    return (
        f"<div><table><caption>{escape(table.title)}</caption>\n"
        f"<thead>{row(table.header, 'th')}</thead>\n{bodies}</table>{legend}</div>"
    )


def _as_csv(sheet: Sheet) -> str:
    names = list(dict.fromkeys(name for record in sheet.records for name in record))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([csv_cell(record.get(name)) for name in names] for record in sheet.records)
    return text.getvalue()
