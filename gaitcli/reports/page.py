"""One self-contained HTML page: settings, tables, curves and the worst misses."""

import base64
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import imageio.v3 as iio
import numpy as np

from gaitcli import __version__
from gaitcli.compute.machine import Machine
from gaitcli.evaluation.summary import runs_in
from gaitcli.evaluation.trials import Run
from gaitcli.reports.figures import FIGURES, available, drawn
from gaitcli.reports.formats import as_html
from gaitcli.reports.sheet import Sheet, distance
from gaitcli.store.data import Data

_MISSES_SHOWN = 12
_MOST_RUNS_IN_CURVES = 8


def report_page(
    summary: dict[str, Any], sheet: Sheet, runs: list[Run], templates: Data | None
) -> str:
    """The page's text. With `templates`, it shows pictures of the worst misses."""
    records = runs_in(summary)
    curves = []
    for name in available(records)[: 1 if len(records) > _MOST_RUNS_IN_CURVES else None]:
        caption = FIGURES[name].caption
        image = _image(caption, "svg+xml", drawn(name, "svg", records))
        curves.append(f'<figure class="curve"><figcaption>{caption}</figcaption>{image}</figure>')
    best = max(range(len(runs)), key=lambda place: records[place]["rank1_weighted"] or -1)
    misses, remark = _misses(runs[best], templates), ""
    if not misses:
        remark = "Every counted probe with a gallery mate was ranked first."
    elif templates is None:
        remark = "For pictures, give evaluate the templates file as its pictures."
    return Template(files("gaitcli.reports").joinpath("page.html").read_text("utf-8")).substitute(
        title=escape(sheet.title),
        tables=as_html(sheet, heading="h1"),
        curves="\n".join(curves),
        misses_of=escape(records[best]["name"]),
        remark=remark,
        misses="\n".join(misses),
        version=__version__,
    )


def _image(words: str, kind: str, content: bytes) -> str:
    address = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img alt="{escape(words)}" src="{address}">'


def _misses(run: Run, templates: Data | None) -> list[str]:
    """The lowest-ranked mates, and among equals those beaten by the most; each probe once."""
    trials = run.trials
    beaten_by = trials["best_distance"] - trials["mate_distance"]
    worst = np.lexsort((beaten_by, -trials["rank"]))[: (trials["rank"] > 1).sum()]
    firsts = np.sort(np.unique(trials["sequence"][worst], return_index=True)[1])
    catalog = run.catalog
    places = {f: i for i, f in enumerate(templates.catalog.fingerprints)} if templates else {}

    def shown(role: str, sequence: int, subject: str, gap: float | None) -> str:
        name = catalog.paths[sequence] if sequence >= 0 else f"subject {subject}"
        picture = ""
        if templates and sequence >= 0 and catalog.fingerprints[sequence] in places:
            rows = templates.catalog.rows_of(np.array([places[catalog.fingerprints[sequence]]]))
            own = templates.unfiltered.take(rows).load(Machine())
            mean = templates.as_pictures(own).mean(0).clip(0)
            pixels = (255 * mean / max(mean.max(), 1e-9)).astype(np.uint8)
            png = iio.imwrite("<bytes>", pixels, extension=".png")
            picture = _image(f"{role}: {name}", "png", png)
        how_far = f'<br><span class="quiet">distance {distance(gap)}</span>' if gap else ""
        caption = f"<figcaption><b>{role}</b><br>{escape(name)}{how_far}</figcaption>"
        return f"<figure>{picture}{caption}</figure>"

    sections = []
    for trial in trials[worst[firsts[:_MISSES_SHOWN]]]:
        own = catalog.labels["subject"][trial["sequence"]]
        other = catalog.subjects[0][trial["best_subject"]]
        cells = (
            shown("probe", trial["sequence"], own, None)
            + shown("wrong match", trial["best_sequence"], other, trial["best_distance"])
            + shown("true match", trial["mate_sequence"], own, trial["mate_distance"])
        )
        heading = f"<strong>True match at rank {trial['rank']} of {trial['enrolled']}</strong>"
        sections.append(f'<section class="miss">{heading}<div>{cells}</div></section>')
    return sections
