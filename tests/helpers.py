"""Running the installed command, and making small inputs."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import cv2
import h5py
import numpy as np
import xxhash

from benchmarks.walkers import Body, render
from gaitcli.cli.app import exit_status
from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import texts
from gaitcli.core.catalog import Catalog
from gaitcli.core.settings import TemplateSettings
from gaitcli.stages.fit import training_set
from gaitcli.store.data import Data, write_data

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "sample_data"
GAITCLI = str(Path(sys.executable).with_name("gaitcli"))


def words(*arguments):
    """Text is split as a shell would; paths stay whole."""
    return [
        GAITCLI,
        *(w for a in arguments for w in (shlex.split(a) if isinstance(a, str) else [str(a)])),
    ]


def run(*arguments, status=0):
    """Runs a command in this process, on one core unless it says otherwise."""
    typed = words(*arguments)[1:]
    if not any(word == "--jobs" or word.startswith("-j") for word in typed):
        typed.append("-j1")
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr), warnings.catch_warnings():
        for category in (RuntimeWarning, UserWarning, FutureWarning):
            warnings.simplefilter("error", category)
        warnings.simplefilter("ignore", DeprecationWarning)  # Python hides these from a command.
        code = exit_status(typed)
    stdout.seek(0)
    return _checked(
        subprocess.CompletedProcess(typed, code, stdout.read(), stderr.getvalue()), status
    )


def run_process(*arguments, status=0, **options):
    """Runs the installed command, for tests in which the process is the point."""
    done = subprocess.run(words(*arguments), capture_output=True, text=True, timeout=200, **options)
    return _checked(done, status)


def _checked(done, status):
    assert done.returncode in np.atleast_1d(status), done.stderr
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr, done.stderr
    return done


def refused(*arguments, status=1, runner=run, **options):
    """The one line that a failure prints."""
    done = runner(*arguments, status=status, **options)
    assert done.stdout == ""
    assert done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def printed(*arguments):
    """What a command that succeeds prints."""
    return run(*arguments).stdout


def evaluate(*arguments):
    return json.loads(printed("evaluate", *arguments, "--format json"))


def info(*arguments):
    return json.loads(printed("info", *arguments, "--format json"))


def read(path, name):
    with h5py.File(path) as file:
        dataset = file[name]
        return dataset.asstr()[:].tolist() if dataset.dtype == object else dataset[:]


def templates_of(*arguments):
    """Runs `templates`, and returns each sequence's rows."""
    printed("templates", *arguments, "-o made.h5")
    rows, names = read("made.h5", "templates"), np.array(read("made.h5", "sequence"))
    return {name: rows[names == name] for name in dict.fromkeys(names.tolist())}


def walk(**options):
    return np.array(list(render(options.pop("body", Body()), **{"noise": 0} | options)))


def save(folder, frames, numbers=None, name="{:03}.png"):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in zip(numbers or range(1, len(frames) + 1), frames):
        (folder / name.format(number)).write_bytes(cv2.imencode(".png", frame)[1].tobytes())


def clusters(subjects=6, takes=5, shape=(9, 7), seed=0, spread=0.6):
    """Random templates around a centre for each subject; the last subject has one fewer."""
    random = np.random.default_rng(seed)
    owners = np.repeat(np.arange(subjects), takes)[: -1 if takes > 1 else None]
    centres = random.random((subjects, *shape))
    return (centres[owners] + spread * random.normal(size=(len(owners), *shape))).astype(
        "f4"
    ), owners


def as_data(rows, subjects, row_counts=None, **labels):
    """`subjects` and `labels` have an entry for each sequence. Takes count up within a subject."""
    subjects = list(subjects)
    takes = [subjects[:i].count(subject) + 1 for i, subject in enumerate(subjects)]
    blank = [""] * len(subjects)
    given = {"subject": subjects, "condition": blank, "take": takes, "view": blank} | labels
    columns = {name: texts(map(str, values)) for name, values in given.items()}
    catalog = Catalog.unread(texts(f"{s}/{t}" for s, t in zip(subjects, takes)), columns)
    catalog.facts["rows"][:] = 1 if row_counts is None else row_counts
    catalog.facts["skipped"][catalog.row_counts == 0] = "empty"
    rows = np.asarray(rows, np.float32)
    own = np.split(rows, np.cumsum(catalog.row_counts)[:-1])
    catalog.facts["fingerprint"][:] = [xxhash.xxh3_128_hexdigest(r.tobytes()) for r in own]
    settings, counts = TemplateSettings("image"), np.ones(len(rows), np.int32)
    return Data("data", catalog, Rows.of(rows), Rows.of(rows), counts, settings, None, [])


def templates_file(name, *arguments, **labels):
    write_data(Path(name), as_data(*arguments, **labels), Machine())
    return name


def training_for(method, rows, subjects, memory=1 << 30, **labels):
    data = as_data(rows, subjects, **labels)
    return training_set(method, data, np.arange(len(rows)), "", Machine(2, memory))


def fit_on(method, rows, subjects, memory=1 << 30):
    """Fits `method` as the pipeline does, and returns the features of `rows`."""
    training = training_for(method, rows, subjects, memory)
    method.learn(training)
    return method.features(training.inputs, training.machine).load(training.machine)


PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def page_text(page):
    return PAGES[page].read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page_text(page), re.DOTALL | re.MULTILINE)


def shell(script, **environment):
    environment = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")} | environment
    environment["PATH"] = f"{Path(GAITCLI).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done
