"""Times `templates` on video, against real time and beside OpenCV's KNN subtractor.

    python -m benchmarks.video FOLDER

The row for KTH needs GAITCLI_DATA.
"""

import argparse
import multiprocessing
import os
import sys
from pathlib import Path

from benchmarks.timing import GAITCLI, best_of

KTH_LAYOUT = "person{subject}_walking_{condition}_*"


def write_clip(path: Path) -> None:
    """A walker goes there and back at 1920x1080, with a shadow, drifting light and shake."""
    import cv2

    from benchmarks.films import Scene, filmed, there_and_back, write_video
    from benchmarks.walkers import Body

    small = there_and_back(Body(), (360, 640), pause=40)
    masks = (cv2.compare(cv2.resize(mask, (1920, 1080)), 127, cv2.CMP_GT) for mask in small)
    scene = Scene((1080, 1920), noise=3, shadow=0.3, drift=0.1, shake=0.002)
    write_video(path, filmed(masks, scene))


def seconds_of(folder: Path) -> float:
    """The length of all its videos."""
    import av

    total = 0.0
    for path in [*folder.glob("*.avi"), *folder.glob("*.mp4")]:
        with av.open(str(path)) as container:
            total += (container.duration or 0) / av.time_base
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    folder = options.folder.resolve()
    sources = {folder / "1080p": "{subject}"}
    if (kth := Path(os.environ.get("GAITCLI_DATA", ""), "kth-video").resolve()).is_dir():
        sources[kth] = KTH_LAYOUT

    # In a process of its own, since a child's peak memory starts at ours.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        if not (clip := folder / "1080p" / "walker.mp4").exists():
            pool.apply(write_clip, (clip,))
        lengths = pool.map(seconds_of, sources)

    print("| Video | Length, s | s | MB | Times real time | Script, s | Script, MB | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for (source, layout), length in zip(sources.items(), lengths):
        command = [GAITCLI, "templates", str(source), "--layout", layout, "-o", "out.h5", "--quiet"]
        script = [sys.executable, str(Path(__file__).with_name("knn.py")), str(source), "knn.h5"]
        ours, theirs = best_of([command, script], folder, options.rounds)
        print(
            f"| `{source.name}` | {length:.0f} | {ours.seconds:.2f} | {ours.megabytes} "
            f"| {length / ours.seconds:.1f} | {theirs.seconds:.2f} | {theirs.megabytes} "
            f"| {theirs.seconds / ours.seconds:.1f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
