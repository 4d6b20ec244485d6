"""Each format holds the results, and keeps users' labels as plain text."""

import csv
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from helpers import clusters, evaluate, info, refused, run, templates_file

AWKWARD = ["=1+1", "<script>x</script>", r"$\bad{_&%#~^|", "[a](b)*"]


@pytest.fixture
def awkward():
    """Views and subjects whose names mean something in some format."""
    rows, subjects = clusters(4, 9, spread=2)
    views = [AWKWARD[i % 4] for i in range(len(rows))]
    templates_file("t.h5", rows, [AWKWARD[s] for s in subjects], view=views)
    return "t.h5 --method none --axis view --gallery take=1-4 --probe '@p:take=5-9'"


def test_csv_holds_the_rates_and_no_formula(awkward):
    rows = list(
        csv.DictReader(run("evaluate", awkward, "--format csv --matches m.csv").stdout.splitlines())
    )
    assert float(rows[0]["rank1"]) == evaluate(awkward)["probes"]["@p"]["rank1"]
    assert sum(int(row["count"]) for row in rows[1:]) == int(rows[0]["count"])
    rows += csv.DictReader(Path("m.csv").read_text().splitlines())
    cells = {cell for row in rows for cell in row.values()}
    assert "'=1+1" in cells and not any(cell.startswith(("=", "@")) for cell in cells)


def test_markdown_keeps_its_columns(awkward):
    text = run("evaluate", awkward, "--tables all --format markdown").stdout
    assert "<script>" not in text and "[a](b)" not in text
    tables = [block.splitlines() for block in text.split("\n\n") if block.startswith("|")]
    assert len(tables) == 6
    assert all(
        len({len(re.findall(r"(?<!\\)\|", line)) for line in table}) == 1 for table in tables
    )


def test_latex_compiles_without_any_package(awkward):
    body = run("evaluate", awkward, "--tables all --format latex").stdout
    assert r"\$\textbackslash{}bad\{\_\&\%\#" in body
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stdout


def test_a_results_file_is_not_written_under_the_name_of_a_table(awkward):
    assert "--format" in refused("evaluate", awkward, "--format latex -o tables.tex", status=2)
    assert not Path("tables.tex").exists()


def test_the_page_is_self_contained_and_labels_stay_text(awkward):
    run("evaluate", awkward, "--report page.html")
    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = words.append
    parser.feed(Path("page.html").read_text("utf-8"))
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert set(AWKWARD) <= set(words)
    kinds = [attributes["src"].partition(";")[0] for tag, attributes in tags if tag == "img"]
    assert set(kinds) == {"data:image/png", "data:image/svg+xml"}
    assert kinds.count("data:image/png") == 3 * words.count("wrong match") > 0


def test_the_page_begins_with_the_worst_miss():
    positions = np.array([0, 10, 20, 9, 11, 1]).reshape(6, 1, 1)
    templates_file("t.h5", positions, "abcabc")
    run(
        "evaluate t.h5 --method none --gallery take=1 --probe p:take=2 --ranks-only --report p.html"
    )
    page = Path("p.html").read_text("utf-8")
    misses = re.findall(r"at rank (\d) of 3.*?<b>probe</b><br>(.*?)<.*?subject (\w)", page)
    assert misses == [("3", "c/2", "a"), ("2", "a/2", "b")]


def test_info_gives_the_headline_of_a_view_table_and_not_pooled_hits(sample_templates):
    bags = evaluate(sample_templates, "--method none -o r.h5")["probes"]["bg"]
    same, cross = (100 * bags[f"rank1_{which}_view"] for which in ("same", "cross"))
    found = info("r.h5")
    assert found["rank 1 of none"]["bg"] == f"{same:.1f} % same view and {cross:.1f} % cross view"
    assert found["protocol"] == "casia-b (10 of 124 subjects)"
