"""The examples in the docs run. Blocks marked `bash` need what a test cannot have, and do not."""

import os
import re
import shutil
from pathlib import Path

import click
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

from gaitcli.cli.app import gaitcli
from gaitcli.datasets.layouts import presets
from gaitcli.evaluation.protocol import built_in_protocols


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_the_shell_examples_run(page):
    Path("sample_data").symlink_to(SAMPLE)
    for name, code in re.findall(
        r"`(\w+\.py)`:\n\n```python\n(.*?)^```", page_text(page), re.S | re.M
    ):
        Path(name).write_text(code)
    assert shell("".join(blocks(page, "sh"))).stdout


def test_the_python_examples_run(capsys):
    Path("sample_data").symlink_to(SAMPLE)
    exec("".join(blocks("python.md", "python")), names := {})
    assert names["search"].best_score_ > 0.5
    assert capsys.readouterr().out.count("Identification (%)") == 2


def test_the_function_for_opengait_saves_what_gaitcli_reads():
    exec(blocks("own-work.md", "python")[-1], names := {})
    labels = {"labels": ["075", "075"], "types": ["nm-01", "bg-02"], "views": ["090", "090"]}
    names["save_embeddings"]({"embeddings": np.ones((2, 8, 4)), **labels}, "CASIA-B", metric="euc")
    assert info("embeddings.npz")["labels"]["condition"] == ["bg", "nm"]


ADDITIONS = {
    "subspaces/fisher_pixels.py": blocks("own-work.md", "python")[0].replace("(500", "(50"),
    "templates/first.py": "def first(runs):\n    return runs[0][0] / 255\n",
    "matching/city.py": """
from gaitcli.matching.metrics import Metric

class City(Metric):
    def between(self, probes, enrolled):
        return abs(probes[:, None] - enrolled).sum(2)
""",
    "datasets/raw.py": """
import numpy

def arrays(content):
    return {"": numpy.frombuffer(content, "u1").reshape(5, 120, -1)}
""",
}
LINES = {
    "subspaces/__init__.py": (
        "METHODS = {",
        '"fisher": "gaitcli.methods.fisher_pixels:FisherPixels",',
    ),
    "templates/kinds.py": ("KINDS = {", '"first": Kind("gaitcli.templates.first:first"),'),
    "matching/metrics.py": ("METRICS = {", '"city": "gaitcli.matching.city:City",'),
    "datasets/formats.py": (
        "READERS = (",
        'Reader((".raw",), "gaitcli.datasets.raw:arrays", whole_sequence=True),',
    ),
}


def test_a_method_a_kind_a_metric_and_a_reader_each_take_a_file_and_a_line():
    shutil.copytree(ROOT / "gaitcli", "tree/gaitcli")
    for name, code in ADDITIONS.items():
        Path("tree/gaitcli", name).write_text(code)
    for name, (start, line) in LINES.items():
        table = Path("tree/gaitcli", name)
        table.write_text(table.read_text("utf-8").replace(start, f"{start}\n{line}"), "utf-8")
    for subject, take in np.ndindex(3, 3):
        (folder := Path(f"data/{subject}/{take}")).mkdir(parents=True)
        walk(frames=5, noise=1, seed=[subject, take], size=(120, 160)).tofile(folder / "walk.raw")
    source = "data --layout '{subject}/{take}' --kind first"
    done = shell(
        "gaitcli fit --help\n"
        f"gaitcli fit {source} --method fisher --pixels 9 --gallery take=0 -o m.h5\n"
        f"gaitcli project {source} --model m.h5 -o f.h5\n"
        "gaitcli evaluate f.h5 --metric city -o r.h5",
        PYTHONPATH=os.path.abspath("tree"),
    )
    assert "How many pixels to keep" in done.stdout and "first" in done.stdout
    features = read("f.h5", "features")
    expected = abs(features[1] - features[0]).sum()
    assert features.shape == (9, 9)
    assert read("r.h5", "runs/0/trials/mate_distance")[0] == pytest.approx(expected, rel=1e-5)


def test_the_example_files_are_read(sample_templates):
    Path("sample_data").symlink_to(SAMPLE)
    Path("list.csv").write_text(*blocks("data.md", "csv"))
    assert info("list.csv")["labels"]["subject"] == ["Ada", "Ben"]
    save("own/person01_walking_d1_uncomp", walk())
    Path("layout.toml").write_text(*blocks("data.md", "toml"))
    assert info("own --layout layout.toml")["labels"] == {"subject": ["01"], "condition": ["d1"]}
    Path("lab.toml").write_text(*blocks("protocols.md", "toml"))
    assert list(evaluate(sample_templates, "--protocol lab.toml")["probes"]) == [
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

    def stages(options=""):
        done = shell(f"make -j4 demo GAITCLI=gaitcli DATA='my data' {options}")
        return re.findall(r"^gaitcli (\w+)", done.stdout, re.MULTILINE)

    everything = ["templates", "fit", "project", "evaluate"]
    assert stages() == everything
    assert stages() == []
    assert stages("FIT_OPTIONS='--method pca'") == everything[1:]
    shutil.rmtree("my data/003")
    assert stages("TEMPLATE_OPTIONS='--protocol leave-one-out'") == everything
    assert set(read("out/templates.h5", "subject")) == {"001", "002"}
    assert "refitted without each probe" in run("info out/results.h5").stdout
    for subjects in ("1", "1,2"):
        Path("list.txt").write_text(subjects)
        stages("EVALUATE_OPTIONS='--test subject=@list.txt'")
        assert evaluate("out/results.h5")["gallery"]["subjects"] == len(subjects.split(","))


def test_every_option_preset_and_protocol_is_listed():
    options = {
        name
        for command in gaitcli.commands.values()
        for parameter in command.get_params(click.Context(command))
        for name in parameter.opts
        if name.startswith("--") and name != "--help"
    }
    assert set(re.findall(r"`(--[\w-]+)", page_text("commands.md"))) == options
    assert all(f"| `{name}` |" in page_text("datasets.md") for name in presets())
    assert all(f"`{name}`" in page_text("protocols.md") for name in built_in_protocols())


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page_text(page)):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
