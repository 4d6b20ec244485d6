"""The examples in the docs run. Blocks marked `bash` need what a test cannot have, and do not."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import GAITCLI, ROOT, SAMPLE, evaluate, info, read, run, save, walk

from gaitcli.cli.app import gaitcli
from gaitcli.datasets.layouts import presets
from gaitcli.evaluation.protocol import built_in_protocols

PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def text(page):
    return PAGES[page].read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)


def shell(script, **environment):
    environment["PATH"] = f"{Path(GAITCLI).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_the_shell_examples_run(page):
    Path("sample_data").symlink_to(SAMPLE)
    assert shell("".join(blocks(page, "sh"))).stdout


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
    assert "3 of 124 subjects" in Path("gait/report.html").read_text("utf-8")
    save("gait/recordings/004/nm-01/090", walk())
    shutil.rmtree("gait/recordings/002/bg-01")
    assert mail() == "gaitcli: 1 sequence vanished from recordings: 002/bg-01/090\n"
    assert "4 of 124 subjects" in Path("gait/report.html").read_text("utf-8")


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
        for parameter in command.params
        for name in parameter.opts
        if name.startswith("--")
    }
    assert set(re.findall(r"`(--[\w-]+)", text("commands.md"))) == options
    assert all(f"| `{name}` |" in text("data.md") for name in presets())
    assert all(f"`{name}`" in text("protocols.md") for name in built_in_protocols())


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text(page)):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
