"""The examples in the docs run. Blocks marked `bash` need what a test cannot have, and do not."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    PAGES,
    ROOT,
    SAMPLE,
    blocks,
    evaluate,
    info,
    page_text,
    read,
    run,
    save,
    shell,
    walk,
)

from gaitcli.datasets.layouts import presets
from gaitcli.evaluation.protocol import built_in_protocols


@pytest.fixture(autouse=True)
def sample_data(in_scratch_folder):
    Path("sample_data").symlink_to(SAMPLE)


def save_python_files(page):
    """Saves each Python block that the page introduces with a file's name."""
    introduced = r"`(\w+\.py)`:\n\n```python\n(.*?)^```"
    for name, code in re.findall(introduced, page_text(page), re.DOTALL | re.MULTILINE):
        Path(name).write_text(code)


def run_example(line):
    """Runs one `gaitcli ...` line, which may end in `> FILE`, and returns what it printed."""
    assert line.startswith("gaitcli "), "an example that needs a shell belongs in a `bash` block"
    command, _, redirection = line.removeprefix("gaitcli ").partition(" > ")
    output = run(command).stdout
    if redirection:
        Path(redirection).write_text(output, "utf-8")
    return output


def run_examples(page):
    """Runs the page's `sh` blocks in order, and returns what each command printed."""
    save_python_files(page)
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    return [run_example(line) for line in script.splitlines() if line]


# Each of these pages has a test below that also checks what the page says about the outcome.
CHECKED_PAGES = ("tutorial.md", "identify.md", "own-recordings.md", "opengait.md", "figures.md")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh") and page not in CHECKED_PAGES]
)
def test_the_shell_examples_run(page):
    assert any(run_examples(page))


def test_the_tutorial_ends_with_a_table_and_no_significant_difference():
    run_examples("tutorial.md")
    comparison = evaluate("paper.h5")
    assert [scored["name"] for scored in comparison["runs"]] == ["GEI", "LDA", "Robust"]
    assert min(pair["rank1_cross_view_p_holm"] for pair in comparison["differences"]) > 0.05
    assert "Robust &" in Path("tables.tex").read_text("utf-8")


def test_the_examples_of_figures_write_them():
    run_examples("figures.md")
    assert all(Path(name).read_bytes()[:4] == b"%PDF" for name in ("cmc.pdf", "shrinkage.pdf"))


def test_the_recipe_for_identify_names_one_person_and_turns_one_away():
    answers = run_examples("identify.md")[1]
    assert re.search(r"^\S*001\S* +001 ", answers, re.MULTILINE)
    assert re.search(r"^\S*009\S* +no match ", answers, re.MULTILINE)


def test_a_model_of_other_people_names_the_walker():
    answers = run_examples("own-recordings.md")[-1]
    assert re.search(r"^\S*090 +007 ", answers, re.MULTILINE)


def test_the_recipe_for_opengait_reads_embeddings_and_writes_pickles():
    exec(*blocks("opengait.md", "python"), names := {})
    labels = {"labels": ["075", "075"], "types": ["nm-01", "bg-02"], "views": ["090", "090"]}
    names["save_embeddings"]({"embeddings": np.ones((2, 8, 4)), **labels}, "CASIA-B", metric="euc")
    assert info("embeddings.npz")["labels"]["condition"] == ["bg", "nm"]
    run_examples("opengait.md")
    assert Path("pickles/001/nm-01/090/090.pkl").exists()


def test_the_python_examples_run(capsys):
    exec("".join(blocks("python.md", "python")), names := {})
    assert names["search"].best_score_ > 0.5
    assert names["walk"].frames.shape[1:] == (128, 88)
    assert capsys.readouterr().out.count("Identification (%)") == 3


def test_the_example_files_are_read(sample_templates):
    Path("list.csv").write_text(*blocks("data.md", "csv"))
    assert info("list.csv")["labels"]["subject"] == ["Ada", "Ben"]
    save("own/person01_walking_d1_uncomp", walk())
    Path("layout.toml").write_text(*blocks("data.md", "toml"))
    assert info("own --layout layout.toml")["labels"] == {"subject": ["01"], "condition": ["d1"]}
    Path("lab.toml").write_text(*blocks("protocols.md", "toml"))
    assert list(evaluate(sample_templates, "--protocol lab.toml --method none")["probes"]) == [
        "normal",
        "carrying",
    ]
    Path("templates.h5").symlink_to(sample_templates)
    exec(*blocks("files.md", "python"), names := {})
    assert len(names["templates"]) == len(names["subjects"]) > 0


def test_the_nightly_job_is_silent_until_a_recording_vanishes(small):
    shutil.copytree(small, "gait/recordings")
    Path("gait/Makefile").write_text(*blocks("automation.md", "make"))
    job = blocks("automation.md", "cron")[0].splitlines()[-1].split(maxsplit=5)[-1]

    def mail():
        done = shell(job, HOME=os.getcwd())
        return done.stdout + done.stderr

    assert mail() == ""
    assert "3 subjects, protocol casia-b" in Path("gait/report.html").read_text("utf-8")
    save("gait/recordings/004/nm-01/090", walk())
    shutil.rmtree("gait/recordings/002/bg-01")
    assert mail() == "gaitcli: 1 sequence vanished from recordings: 002/bg-01/090\n"
    assert "4 subjects, protocol casia-b" in Path("gait/report.html").read_text("utf-8")


def test_make_demo_redoes_only_what_changed(small):
    shutil.copytree(small, "my data")
    shutil.copy(ROOT / "Makefile", ".")

    def stages(target, options):
        done = shell(f"make -j4 {target} GAITCLI=gaitcli DATA='my data' {options}")
        return re.findall(r"^(?:\+ )?gaitcli (\w+)", done.stdout + done.stderr, re.MULTILINE)

    results, pca, lda = "out/results.h5", "FIT_OPTIONS='--method pca'", "FIT_OPTIONS='--method lda'"
    everything = ["templates", "fit", "project", "evaluate"]
    assert stages("demo", pca) == [*everything, "evaluate"]  # The last one writes the report.
    *_, heading, _, first, second = shell(
        f"make -s demo GAITCLI=gaitcli DATA='my data' {pca}"
    ).stdout.splitlines()
    assert [heading, first[:2], second[:2]] == ["Identification (%)", "nm", "bg"]
    assert stages("out/report.html", pca) == []
    assert stages(results, lda) == everything[1:]
    for subjects in ("1", "1,2"):
        Path("list.txt").write_text(subjects)
        assert stages(results, f"{lda} EVALUATE_OPTIONS='--test subject=@list.txt'") == ["evaluate"]
        assert evaluate(results)["gallery"]["subjects"] == len(subjects.split(","))
    shutil.rmtree("my data/003")
    assert stages(results, f"{lda} TEMPLATE_OPTIONS='--protocol leave-one-out'") == everything
    assert set(read("out/templates.h5", "subject")) == {"001", "002"}
    assert "refitted without each probe" in run("info", results).stdout


def test_every_preset_and_protocol_is_listed():
    assert all(f"| `{name}` |" in page_text("datasets.md") for name in presets())
    assert all(f"`{name}`" in page_text("protocols.md") for name in built_in_protocols())


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page_text(page)):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", page_text("README.md")))
    assert listed == set(PAGES) - {"README.md"}
