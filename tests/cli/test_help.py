"""The help of each command, and completion in the shell."""

import os
import re
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner
from helpers import run_process

from gaitcli.cli.commands import gaitcli
from gaitcli.evaluation.protocol import built_in_protocols


def help_of(*words):
    return CliRunner().invoke(gaitcli, [*words, "--help"]).output


@pytest.mark.parametrize("name", gaitcli.commands)
def test_every_option_is_listed_once_and_says_what_it_does(name):
    command, text = gaitcli.commands[name], help_of(name)
    for option in command.get_params(click.Context(command)):
        if isinstance(option, click.Option):
            assert re.sub(r"\[default.*", "", option.help).strip()
            assert len(re.findall(rf"^  (-\w, )?{max(option.opts, key=len)}\s", text, re.M)) == 1


def test_options_stand_in_their_groups():
    sections = dict(re.findall(r"^(\w[^\n]*):\n(.*?)(?:\n\n|\Z)", help_of("evaluate"), re.M | re.S))
    assert "--help" in sections["Running"]
    assert "--shrinkage" in sections["Learning"] and "--names" in sections["Options"]
    assert sections["Protocols for --protocol"].replace(",", "").split() == list(
        built_in_protocols()
    )
    assert help_of("templates").index("--update") < help_of("templates").index("Finding sequences")


def test_the_list_of_commands_follows_the_work_and_needs_no_numpy():
    listed = re.findall(r"^  (\w+)  ", help_of().partition("Commands:")[2], re.M)
    assert listed.index("templates") < listed.index("fit") < listed.index("evaluate")
    command = [sys.executable, "-X", "importtime", "-m", "gaitcli", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True).stderr
    assert "click" in imported and "numpy" not in imported


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("--shr", "--shrinkage"), ("--method lda,rob", "lda,robust"), ("--protocol tum", "tum-gaid")],
)
def test_the_shell_completes_options_and_names(typed, offered):
    asked = {"_GAITCLI_COMPLETE": "bash_complete", "COMP_WORDS": f"gaitcli evaluate {typed}"}
    asked["COMP_CWORD"] = str(1 + len(typed.split()))
    assert run_process(env=os.environ | asked).stdout == f"plain,{offered}\n"
