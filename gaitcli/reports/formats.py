"""A sheet as text, Markdown, LaTeX, HTML or CSV. Users' labels stay text in each."""

import csv
import io
import json
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from html import escape
from typing import Any

from gaitcli.core.labels import csv_cell, printable
from gaitcli.reports.latex import as_latex
from gaitcli.reports.sheet import Best, Sheet, Table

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
