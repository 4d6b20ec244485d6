import csv
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from helpers import clusters, evaluate, info, printed, refused, run, templates_file
from PIL import Image

AWKWARD = ["=1+1", "<script>x</script>", r"$\bad{_&%#~^|", "[a](b)*"]


@pytest.fixture
def awkward():
    """Views and subjects whose names mean something in some format."""
    rows, subjects = clusters(4, 9, spread=2)
    views = [AWKWARD[i % 4] for i in range(len(rows))]
    templates_file("t.h5", rows, [AWKWARD[s] for s in subjects], view=views)
    return "t.h5 --method none --axis view --gallery take=1-4 --probe '@p:take=5-9'"


def test_csv_holds_the_figures_and_no_formula(awkward):
    rows = list(
        csv.DictReader(run("evaluate", awkward, "--format csv --matches m.csv").stdout.splitlines())
    )
    assert float(rows[0]["rank1"]) == evaluate(awkward)["probes"]["@p"]["rank1"]
    assert sum(int(row["count"]) for row in rows[1:]) == int(rows[0]["count"])
    rows += csv.DictReader(Path("m.csv").read_text().splitlines())
    cells = {cell for row in rows for cell in row.values()}
    assert "'=1+1" in cells and not any(cell.startswith(("=", "@")) for cell in cells)


def test_markdown_keeps_its_columns(awkward):
    text = run("evaluate", awkward, "--format markdown").stdout
    assert "<script>" not in text and "[a](b)" not in text
    tables = [block.splitlines() for block in text.split("\n\n") if block.startswith("|")]
    assert len(tables) == 5
    assert all(
        len({len(re.findall(r"(?<!\\)\|", line)) for line in table}) == 1 for table in tables
    )


def test_latex_compiles(awkward):
    body = run("evaluate", awkward, "--format latex").stdout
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


def test_every_figure_is_drawn_and_the_same_each_time(sample_templates):
    run("evaluate", sample_templates, "--method pca,none --components 3,9 -o r.h5")
    for figure in ("cmc", "roc", "det", "views", "components", "distances"):
        printed(f"plot r.h5 --figure {figure} -o {figure}.png")
    assert len({Path(p).read_bytes() for p in Path().glob("*.png")}) == 6
    for name, start in (("a.svg", b"<?xml"), ("a.pdf", b"%PDF")):
        contents = [(run("plot r.h5 -o", name), Path(name).read_bytes())[1] for _ in range(2)]
        assert contents[0] == contents[1] and contents[0].startswith(start)
    assert ".png" in refused("plot r.h5 -o a.jpg", status=2)
    assert "--figure axes" in refused("plot r.h5 --figure axes -o a.png", status=2)
    assert "pca 9" in run("info r.h5").stdout


def test_info_gives_the_headline_of_a_view_table_and_not_pooled_hits(sample_templates):
    bags = evaluate(sample_templates, "--method none -o r.h5")["probes"]["bg"]
    same, cross = (100 * bags[f"rank1_{which}_view"] for which in ("same", "cross"))
    found = info("r.h5")
    assert found["rank 1 of none"]["bg"] == f"{same:.1f} % same view and {cross:.1f} % cross view"
    assert found["protocol"] == "casia-b (10 of 124 subjects)"


@pytest.mark.parametrize("method", ["robust", "lda", "2dpca", "rsm --parts 3"])
def test_models_and_features_have_a_picture_and_a_summary(small, method):
    printed("fit", small, f"--method {method} -o m.h5")
    printed("project", small, "--model m.h5 -o f.h5")
    for source in ("m.h5", "f.h5"):
        printed("plot", source, "-o out.png")
        assert np.asarray(Image.open("out.png").convert("L")).std() > 5
        assert "3 subjects, 6 sequences" in info(source)["training"]
