"""A sheet as text, Markdown, LaTeX, HTML or CSV. Users' labels stay text in each."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from html import escape
from typing import Any

from gaitcli.core.labels import printable
from gaitcli.reports.sheet import Sheet, Table

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
}


FORMATS = ("text", "json", "csv", "markdown", "latex")


def render(record: dict[str, Any], sheet: Sheet, style: str) -> str:
    """In one of `FORMATS`: the record as JSON, or else the sheet."""
    if style == "json":
        return as_json(record)
    writers = {"text": _as_text, "markdown": _as_markdown, "latex": _as_latex, "csv": _as_csv}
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


def _as_text(sheet: Sheet) -> str:
    blocks = [f"{printable(sheet.title)}\n{_text_rows(sheet.facts, 2)}"]
    for table in sheet.tables:
        rows = _text_rows([table.header, *table.rows], table.text_columns)
        blocks.append(f"{printable(table.title)}\n{rows}")
    return "\n\n".join(filter(None, [*blocks, "\n".join(map(printable, sheet.notes))])) + "\n"


def _markdown(text: str) -> str:
    text = re.sub(r"([\\`*_|~$]|\](?=[(\[]))", r"\\\1", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _as_markdown(sheet: Sheet) -> str:
    facts = "\n".join(f"- {name}: {_markdown(value)}" for name, value in sheet.facts)
    blocks = [f"## {_markdown(sheet.title)}", facts]
    for table in sheet.tables:
        cells = [list(map(_markdown, row)) for row in (table.header, *table.rows)]
        header, *rows = _padded(cells, table.text_columns)
        rule = [
            "-" * max(2, _width(cell) - 1) + ("-" if i < table.text_columns else ":")
            for i, cell in enumerate(header)
        ]
        lines = (f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        blocks += [f"**{_markdown(table.title)}**", "\n".join(lines)]
    notes = "\n".join(f"- {_markdown(note)}" for note in sheet.notes)
    return "\n\n".join(filter(None, [*blocks, notes])) + "\n"


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(c, c) for c in printable(text)))


def _latex_table(table: Table) -> str:
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows))
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    tight = r"\footnotesize\setlength{\tabcolsep}{3pt}" if len(table.header) > 7 else ""
    lines = [r"\begin{table}[htbp]", rf"\centering{tight}", rf"\caption{{{_latex(table.title)}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", r"\end{table}"])


def _as_latex(sheet: Sheet) -> str:
    """Needs no package. The settings are comments; the title and the notes are printed."""
    comments = "\n".join(f"% {name}: {_latex(value)}" for name, value in sheet.facts)
    tables = [_latex_table(replace(t, title=f"{sheet.title}. {t.title}")) for t in sheet.tables]
    notes = [rf"\noindent{{\footnotesize {_latex(' '.join(sheet.notes))}\par}}"] * bool(sheet.notes)
    return "\n\n".join([comments, *tables, *notes]) + "\n"


def as_html(sheet: Sheet, heading: str = "h4") -> str:
    """A piece of a page or of a notebook, with the title in a `heading` element."""
    facts = "".join(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in sheet.facts)
    tables = "\n".join(map(_html_table, sheet.tables))
    notes = "".join(f"<li>{escape(note)}</li>" for note in sheet.notes)
    return (
        f"<{heading}>{escape(sheet.title)}</{heading}>\n<dl>{facts}</dl>\n"
        f'<div class="flow">\n{tables}\n</div>\n<ul class="quiet">{notes}</ul>'
    )


def _html_table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        kinds = [' class="text"'] * table.text_columns + [""] * len(cells)
        return "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for cell, kind in zip(cells, kinds))

    body = "\n".join(f"<tr>{row(cells, 'td')}</tr>" for cells in table.rows)
    return (
        f"<div><table><caption>{escape(table.title)}</caption>\n"
        f"<thead><tr>{row(table.header, 'th')}</tr></thead>\n<tbody>{body}</tbody></table></div>"
    )


def csv_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r", "\n")
    )
    return f"'{value}" if risky else value


def _as_csv(sheet: Sheet) -> str:
    names = list(dict.fromkeys(name for record in sheet.records for name in record))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(names)
    writer.writerows([csv_cell(record.get(name)) for name in names] for record in sheet.records)
    return text.getvalue()
