"""Times every command as a whole process, beside the same job in OpenCV and scikit-learn.

Prints the tables of docs/performance.md. Rows on public data need GAITCLI_DATA.
"""

import argparse
import multiprocessing
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.timing import GAITCLI, best_of

ROOT = Path(__file__).parent.parent
MATCH = "--method none --gallery condition=even --probe odd:condition=odd --ranks-only"

# How each generated input is made, from the working folder.
INPUTS = {
    "walkers": "benchmarks.walkers {} --subjects 4 --frames 60 --size 240 320 --fps 25",
    "walkers-x10": "benchmarks.walkers {} --subjects 40 --frames 60 --size 240 320 --fps 25",
    "large-frames": "benchmarks.walkers {} --subjects 2 --frames 30 --size 980 1280 --views 90",
    "500.h5": "benchmarks.generated {} 50 10",
    "2000.h5": "benchmarks.generated {} 50 40",
    "5000.h5": "benchmarks.generated {} 125 40",
    "10000.h5": "benchmarks.generated {} 125 80",
    "ou-mvlp.h5": "benchmarks.generated {} 10307 2 --ou-mvlp",
    "500-gabor.h5": "gaitcli templates {here}/500.h5 --gabor -o {}",
    "yale.h5": "gaitcli templates {here}/real/yale -o {}",
}

# The reference script's job, and the commands that do the same.
COMPARED = {
    **{
        f"templates {source} theirs.h5": [f"templates {source} --kind agi -o out.h5"]
        for source in ("real/casia-c", "real/casia-a", "real/casia-b", "walkers", "large-frames")
    },
    "pickles real/casia-b-full theirs.h5": [
        "templates real/casia-b-full --kind agi -o out.h5",
        "templates real/casia-b-full -o out.h5",
    ],
    "gabor 2000.h5 theirs.h5": ["templates 2000.h5 --gabor -o out.h5"],
    "pca 500-gabor.h5 100": ["fit 500-gabor.h5 --method pca --components 100 -o out.h5"],
    "lda 500-gabor.h5": ["fit 500-gabor.h5 --method lda -o out.h5"],
    "pca 5000.h5 100": ["fit 5000.h5 --method pca --components 100 -o out.h5"],
    "lda 5000.h5": ["fit 5000.h5 --method lda -o out.h5"],
    "match 10000.h5": [f"evaluate 10000.h5 {MATCH}"],
    "casia-c real/casia-c": ["evaluate real/casia-c --gabor --method lda"],
    "leave-one-out yale.h5": ["evaluate yale.h5 --method pca --components 30"],
}

LEAVE_ONE_OUT = "real/casia-b-gei --protocol leave-one-out --method"

# A command of ours, and others whose time is given as a multiple of its time.
RELATED = {
    "templates walkers-x10 -o out.h5": [
        f"templates walkers-x10{packed} -o out.h5" for packed in ("-packed", ".zip", ".tar.gz")
    ],
    **{
        f"fit {LEAVE_ONE_OUT} {method} -o out.h5": [f"evaluate {LEAVE_ONE_OUT} {method}"]
        for method in ("lda", "robust")
    },
}

# In order: later commands read what earlier ones wrote.
ALONE = [
    "templates walkers -o walkers.h5",
    "templates walkers-x10 -o x10.h5",
    "templates walkers-x10 --update -o x10.h5",
    "fit x10.h5 -o model.h5",
    "project x10.h5 --model model.h5 -o features.h5",
    "evaluate features.h5 -o results.h5",
    "evaluate features.h5 --ranks-only",
    "evaluate x10.h5 --method pca,2dpca,2dlda,dlda --components 5,10,20,39",
    "evaluate results.h5 --pictures x10.h5 --report out.html",
    "identify walkers/001/bg-01 --enrolled features.h5 --model model.h5",
    "fit 5000.h5 -o out.h5",
    "evaluate real/casia-c --gabor",
    *(f"evaluate yale.h5 --method {name}" for name in ("lda", "dlda", "2dpca", "2dlda", "robust")),
    "info walkers-x10",
    "info x10.h5",
    "plot x10.h5 -o out.png",
    "plot results.h5 -o out.png",
    "fit 2000.h5 --gabor --method lda --memory 400M -o out.h5",
    "fit ou-mvlp.h5 --method lda --components 256 -o ou-model.h5",
    "project ou-mvlp.h5 --model ou-model.h5 -o ou-features.h5",
    "evaluate ou-features.h5 --protocol ou-mvlp",
    "evaluate ou-mvlp.h5",
    "templates real/casia-b-full -o full.h5",
    "fit full.h5 -o full-model.h5",
    "project full.h5 --model full-model.h5 -o full-features.h5",
    "evaluate full-features.h5",
    "templates real/casia-b-full --kind motion -o motion.h5",
    "fit motion.h5 --method crossview --protocol casia-b-lt -o cross-model.h5",
    "project motion.h5 --model cross-model.h5 -o cross-features.h5",
    "evaluate real/casia-b-full --method crossview --protocol casia-b-lt",
]


def prepare(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "real").unlink(missing_ok=True)
    if real := os.environ.get("GAITCLI_DATA"):
        (folder / "real").symlink_to(Path(real).resolve())
    for name, recipe in INPUTS.items():
        if not (folder / name).exists() and _has_data(recipe.replace("{here}/", ""), folder):
            words = [word.format(folder / "making", here=folder) for word in recipe.split()]
            subprocess.run([sys.executable, "-m", *words], cwd=ROOT, check=True)
            (folder / "making").rename(folder / name)
    for kind in ("zip", "gztar"):
        shutil.make_archive(str(folder / "walkers-x10"), kind, folder / "walkers-x10")
    for subject in (folder / "walkers-x10").iterdir():
        if not (packed := folder / "walkers-x10-packed" / f"{subject.name}.tar.gz").exists():
            shutil.make_archive(str(packed).removesuffix(".tar.gz"), "gztar", subject)


def _has_data(command: str, folder: Path) -> bool:
    made_from_real = ("yale.h5", "motion.h5", "full.h5", "full-features.h5")
    words = command.partition(" -o ")[0].split()
    needed = [word for word in words if word.startswith("real/") or word in made_from_real]
    return all((folder / word).exists() for word in needed)


def _ours(command: str) -> list[str]:
    return [GAITCLI, *shlex.split(command), "--quiet"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for about 9 GB of inputs and outputs")
    parser.add_argument("--only", default="", help="run the commands that hold this text")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--reference", type=Path, default=ROOT / "benchmarks" / "reference.py")
    options = parser.parse_args()
    folder = options.folder.resolve()
    # In a process of its own, since a child's peak memory starts at ours.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(prepare, (folder,))

    print("| Command | s | MB | Script, s | Script, MB | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for job, commands in COMPARED.items():
        commands = [command for command in commands if options.only in command]
        if commands and _has_data(job, folder):
            script = [sys.executable, str(options.reference.resolve()), *job.split()]
            theirs, *ours = best_of([script, *map(_ours, commands)], folder, options.rounds)
            for command, cost in zip(commands, ours):
                cells = (f"{c.seconds:.2f} | {c.megabytes}" for c in (cost, theirs))
                ratio = theirs.seconds / cost.seconds
                print(f"| `{command}` | {' | '.join(cells)} | {ratio:.1f}x |", flush=True)

    print("\n| Command | s | MB | Beside | s | Times as long |\n|---|--:|--:|---|--:|--:|")
    for first, commands in RELATED.items():
        commands = [command for command in commands if options.only in command]
        if commands and _has_data(first, folder):
            unit, *costs = best_of(list(map(_ours, [first, *commands])), folder, options.rounds)
            for command, cost in zip(commands, costs):
                both = f"{cost.seconds:.2f} | {cost.megabytes} | `{first}` | {unit.seconds:.2f}"
                print(f"| `{command}` | {both} | {cost.seconds / unit.seconds:.2f} |", flush=True)

    print("\n| Command | s | MB | Output, MB |\n|---|--:|--:|--:|")
    for command in ALONE:
        if options.only in command and _has_data(command, folder):
            is_slow = any(word in command for word in ("ou-", "motion", "crossview", "full"))
            (cost,) = best_of([_ours(command)], folder, 1 if is_slow else options.rounds)
            output = command.partition(" -o ")[2]
            size = f"{(folder / output).stat().st_size / 2**20:.0f}" if output else ""
            print(f"| `{command}` | {cost.seconds:.2f} | {cost.megabytes} | {size} |", flush=True)
    starts = [[GAITCLI, "--help"], [sys.executable, "-c", "import click"]]
    for label, cost in zip(("--help", 'python -c "import click"'), best_of(starts, folder, 30)):
        print(f"| `{label}` | {cost.seconds:.3f} | {cost.megabytes} | |")


if __name__ == "__main__":
    main()
