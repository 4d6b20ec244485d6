"""Has a released gaitcli write one tiny file of every kind, and records the figures it gives.

    python tests/released/write.py PROGRAM tests/released/format-N.tar.xz

Run it once for each release that changes the file format. An archive is never written again.
"""

import json
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

SAMPLE = Path(__file__).resolve().parents[2] / "sample_data"
CHOSEN = "--select 'subject=1-3 view=54,90 take=1,2,5' --size 16x12"
METHODS = {
    "robust": "--components 2",
    "lda": "",
    "pca": "--components 5",
    "2dpca": "--components 3",
    "2dlda": "--components 4",
    "dlda": "",
    "rsm": "--parts 3 --components 4",
    "han-bhanu": "",
    "none": "",
}
# No option sets the axes of a band, and with the usual 250 the model would take 22 MB.
SMALL_CROSSVIEW = """
import gaitcli.cli, gaitcli.subspaces.crossview.estimator as crossview
crossview._BAND_AXES = 6
gaitcli.cli.main()
"""


def write_files(program, folder):
    def run(command):
        words = [program, *shlex.split(command), "--quiet"]
        if "--method crossview" in command:
            words[:1] = [Path(program).with_name("python"), "-c", SMALL_CROSSVIEW]
        return subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE).stdout

    sample = shlex.quote(str(SAMPLE))
    run(f"templates {sample} {CHOSEN} -o templates.h5")
    run("templates templates.h5 --select 'view=90 condition=nm' --gabor -o gabor.h5")
    for shard in (1, 2):
        run(f"templates {sample} {CHOSEN} --shard {shard}/2 -o shard-{shard}.h5")
    # Each entry is what follows `gaitcli evaluate`.
    commands = ["shard-1.h5 shard-2.h5 --method lda", "gabor.h5 --method 2dlda --components 4"]
    for name, options in METHODS.items():
        run(f"fit templates.h5 --method {name} {options} -o {name}-model.h5")
        run(f"project templates.h5 --model {name}-model.h5 -o {name}-features.h5")
        run(f"evaluate {name}-features.h5 -o {name}-results.h5")
        commands += [f"templates.h5 --model {name}-model.h5", f"{name}-features.h5"]
        commands += [f"{name}-results.h5", f"templates.h5 --method {name} {options}"]
    run("fit templates.h5 --method lda --train subject=1-2 --test subject=2-3 --protocol "
        "leave-one-out --select condition=cl -o single-model.h5")  # fmt: skip
    run("fit templates.h5 --method lda --gallery condition=nm -o gallery-model.h5")
    run("evaluate templates.h5 --method pca,lda --components 1,2 -o sweep-results.h5")
    run("evaluate templates.h5 --method lda --per-subject 2 --repeats 2 -o repeated-results.h5")
    commands += ["sweep-results.h5", "repeated-results.h5", "lda-results.h5 pca-results.h5"]
    commands += write_motion_files(run, sample) + write_exports(run, sample, folder)
    figures = {
        command: json.loads(run(f"evaluate {command} --format json")) for command in commands
    }
    (folder / "figures.json").write_text(json.dumps(figures))


def write_motion_files(run, sample):
    """Motion templates and a crossview model. Returns what to give `evaluate`."""
    walks = "--select 'subject=1-4 view=54,90 condition=nm take=1,5'"
    split = "--train subject=1-2 --test subject=3-4 --gallery take=1"
    run(f"templates {sample} {walks} --kind motion -o motion.h5")
    run(f"fit motion.h5 --method crossview {split} -o crossview-model.h5")
    run("project motion.h5 --model crossview-model.h5 -o crossview-features.h5")
    run("evaluate crossview-features.h5 --axis view -o crossview-results.h5")
    return [
        "motion.h5 --model crossview-model.h5 --axis view",
        "crossview-features.h5 --axis view",
        "crossview-results.h5",
    ]


def write_exports(run, sample, folder):
    """Exported silhouettes, and a model of aligned frames. Returns what to give `evaluate`."""
    walks = "--select 'subject=1-3 view=90 condition=nm take=1,2,5'"
    run(f"silhouettes {sample} {walks} --size 16x12 -o frames")
    run(f"silhouettes {sample} {walks} --size 32x32 --format opengait -o pickles")
    shutil.copytree(
        folder / "pickles", folder / "plain", ignore=shutil.ignore_patterns("*.csv", "*.json")
    )
    run("fit plain --size 16x12 --method lda -o aligned-model.h5")
    return ["frames --method lda", "pickles --method lda", "plain --model aligned-model.h5"]


def interrupt_a_run(program, folder):
    command = [program, "templates", SAMPLE, "--size", "16x12", "-j1", "-o", "interrupted.h5"]
    with subprocess.Popen(command, cwd=folder) as process:
        while not any(path.stat().st_size > 4000 for path in folder.glob(".*.resume")):
            time.sleep(0.002)
        process.kill()
    next(folder.glob(".*.resume")).rename(folder / ".interrupted.h5.00000000-1.resume")


def main(program, archive_name):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive_name, "x:xz") as archive:
        write_files(program, Path(scratch))
        interrupt_a_run(program, Path(scratch))
        for path in sorted(Path(scratch).iterdir()):
            archive.add(path, path.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
