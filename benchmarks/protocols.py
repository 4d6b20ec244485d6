"""Time and memory of each benchmark's protocol, on generated embeddings with OpenGait's names.

    python -m benchmarks.protocols FOLDER [PROTOCOL...]

Each set has about the number of sequences of the real test set. The embeddings are much shorter
than a network's, so the table shows what the protocol costs beside the products of the distances.
"""

import argparse
import json
import multiprocessing
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from benchmarks.timing import GAITCLI, measure

CHANNELS, PARTS = 16, 2
Names = Iterable[tuple[str, ...]]  # Each sequence's label, type and view.


def gait3d() -> Names:
    for number in range(6369):
        yield f"{number % 1000:04}", f"camid{number % 39}_videoid2", f"seq{number // 1000}"


def grew() -> Names:
    for subject, take in product(range(1, 6001), (1, 2)):
        yield f"{subject:05}", f"{take:02}", f"w{subject:05}n{take}"
        yield "probe", "03", f"p{subject:05}n{take}"


def ccpg() -> Names:
    outfits = ("U0_D0", "U0_D0_BG", "U0_D3", "U1_D0", "U1_D1", "U2_D2", "U3_D3")
    views = [f"{camera:02}_0" for camera in range(1, 11)] + ["01_1", "02_1"]
    return product(map(str, range(100, 200)), outfits, views)


def sustech1k() -> Names:
    views = [f"{angle:03}" for angle in range(0, 360, 45)]
    views += ["000-far", "090-near", "180-far", "270-far"]
    others = ("nm", "bg", "cl", "cr", "ub", "uf", "oc", "nt", "bg-nt", "cr-ub")
    for subject in range(800):
        yield from product([f"{subject:04}"], ["00-nm", f"01-{others[subject % 10]}"], views)


def casia_e() -> Names:
    scenes = ("scene1", "scene2", "scene3", "scene3_s")
    types = ["-".join(own) for own in product("HL", scenes, ("nm", "bg", "cl"), "12")]
    views = [f"{angle:03}" for angle in (*range(0, 181, 15), 225, 270, 315)]
    return product(map(str, range(201, 1015)), types, views)


def ou_lp() -> Names:
    subjects = (f"{subject:07}" for subject in range(4007))
    return product(subjects, ("Seq00", "Seq01"), ("55", "65", "75", "85"))


SETS = {"gait3d": gait3d, "grew": grew, "ccpg": ccpg, "sustech1k": sustech1k}
SETS |= {"casia-e": casia_e, "ou-lp": ou_lp}


def write_set(name: str, folder: Path) -> int:
    """Writes NAME.npz and the split file NAME.json, and returns the number of sequences."""
    import numpy as np

    names = list(SETS[name]())
    labels, types, views = map(np.array, zip(*names))
    subjects, firsts, owners = np.unique(labels, return_index=True, return_inverse=True)
    random = np.random.default_rng(0)
    embeddings = random.standard_normal((len(subjects), CHANNELS, PARTS), np.float32)[owners]
    embeddings += 0.8 * random.standard_normal(embeddings.shape, np.float32)
    np.savez(folder / f"{name}.npz", embeddings=embeddings, labels=labels, types=types, views=views)
    lists = {"TEST_SET": subjects.tolist(), "PROBE_SET": ["-".join(names[i]) for i in firsts]}
    (folder / f"{name}.json").write_text(json.dumps(lists))
    return len(names)


def main() -> None:
    from gaitcli.evaluation.protocol import built_in_protocols

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("protocols", nargs="*", help=f"Some of {', '.join(SETS)}; by default all.")
    arguments = parser.parse_args()
    if unknown := set(arguments.protocols) - set(SETS):
        parser.error(f"no generated set for {', '.join(unknown)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| Protocol | Sequences | Seconds | Peak MB |\n|---|--:|--:|--:|")
    for name in arguments.protocols or SETS:
        # In a process of its own, since a child's peak memory starts at ours.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            count = pool.apply(write_set, (name, arguments.folder))
        command = [GAITCLI, "evaluate", f"{name}.npz", "--protocol", name, "--quiet"]
        if "PROBE_SET" in built_in_protocols()[name].get("needs", ()):
            command += ["--split", f"{name}.json"]
        cost = measure(command, arguments.folder)
        print(f"| `{name}` | {count:,} | {cost.seconds:.1f} | {cost.megabytes:,} |", flush=True)


if __name__ == "__main__":
    main()
