"""The benchmark's jobs as one would script them with OpenCV and scikit-learn.

python benchmarks/reference.py JOB SOURCE [ARGUMENT]
"""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import h5py
import numpy as np

ASSUMED_CYCLE = 26  # Spares this script the search that gaitcli does.


def silhouettes(folder: Path) -> Any:
    """Each frame's largest component at 128x88, centred on its upper half."""
    import cv2

    cv2.setNumThreads(1)
    aligned = []
    for file in sorted(folder.glob("*.png")):
        frame = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        left, top, width, height = cv2.boundingRect(frame)
        if height:
            inked = frame[top : top + height, left : left + width]
            _, pieces, boxes, _ = cv2.connectedComponentsWithStats(inked)
            largest = boxes[1:, -1].argmax() + 1
            left, top, width, height, _ = boxes[largest]
            body = cv2.inRange(pieces[top : top + height, left : left + width], *[int(largest)] * 2)
            mass, zoom = cv2.moments(body[: (height + 1) // 2]), 128 / height
            forward = [
                [zoom, 0, 43.5 - zoom * mass["m10"] / mass["m00"]],
                [0, zoom, (zoom - 1) / 2],
            ]
            aligned.append(cv2.warpAffine(body, np.array(forward), (88, 128)))
    return np.stack(aligned)


def average(frames: Any) -> Any:
    return frames.mean(0, dtype="f4") / 255


@lru_cache
def kernel(scale: int, orientation: int, phase: float) -> Any:
    import cv2

    sigma = 2 ** (scale / 2 + 2)  # Equal to the wavelength.
    side, angle = 2 * int(4 * sigma) + 1, orientation * np.pi / 8
    return cv2.getGaborKernel((side, side), sigma, angle, sigma, 1, phase, cv2.CV_32F) / sigma**2


def magnitudes(template: Any) -> Any:
    import cv2

    cv2.setNumThreads(1)
    tiles = np.empty((5, 64, 8, 44), "f4")
    for scale, turn in np.ndindex(5, 8):
        real, imaginary = (
            cv2.filter2D(template, -1, kernel(scale, turn, phase), borderType=cv2.BORDER_CONSTANT)
            for phase in (0, np.pi / 2)
        )
        tiles[scale, :, turn] = cv2.magnitude(real[::2, ::2], imaginary[::2, ::2])
    return tiles.ravel()


def walk_average(folder: Path) -> Any:
    return average(silhouettes(folder))


def walk_magnitudes(folder: Path) -> Any:
    frames = silhouettes(folder)
    cycles = max(1, len(frames) // ASSUMED_CYCLE)
    return [magnitudes(average(c)) for c in np.split(frames[: cycles * ASSUMED_CYCLE], cycles)]


def on_all_cores(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    with Pool() as pool:
        return pool.map(function, items, 4)


def walks_in(root: str) -> list[Path]:
    import os

    return sorted(Path(top) for top, _, names in os.walk(root) if any(".png" in n for n in names))


def stored(path: str) -> tuple[Any, Any]:
    with h5py.File(path) as file:
        return file["templates"][:].reshape(len(file["subject"]), -1), file["subject"][:].astype(
            str
        )


def discriminant(rows: Any, subjects: Any) -> Any:
    from sklearn import decomposition, discriminant_analysis, pipeline

    pca = decomposition.PCA(2 * len(np.unique(subjects)), random_state=0)
    steps = pipeline.make_pipeline(pca, discriminant_analysis.LinearDiscriminantAnalysis())
    return steps.fit(rows, subjects)


def templates(root: str, output: str) -> None:
    with h5py.File(output, "w") as file:
        file["templates"] = on_all_cores(walk_average, walks_in(root))


def pickled_average(path: Path) -> Any:
    import pickle

    with path.open("rb") as file:
        return average(pickle.load(file))


def pickles(root: str, output: str) -> None:
    with Pool() as pool, h5py.File(output, "w") as file:
        file["templates"] = pool.map(pickled_average, sorted(Path(root).glob("*/*/*/*.pkl")), 64)


def gabor(path: str, output: str) -> None:
    with h5py.File(output, "w") as file:
        file["templates"] = on_all_cores(magnitudes, stored(path)[0].reshape(-1, 128, 88))


def pca(path: str, components: str) -> None:
    from sklearn.decomposition import PCA

    PCA(int(components), random_state=0).fit(stored(path)[0])


def lda(path: str) -> None:
    discriminant(*stored(path))


def match(path: str) -> None:
    from sklearn.neighbors import NearestNeighbors

    rows, _ = stored(path)
    NearestNeighbors(algorithm="brute").fit(rows[0::2]).kneighbors(rows[1::2])


def leave_one_out(path: str) -> None:
    from sklearn.decomposition import PCA

    (rows, subjects), hits = stored(path), 0
    for probe, others in enumerate(~np.eye(len(rows), dtype=bool)):
        features = PCA(30, random_state=0).fit(rows[others]).transform(rows)
        nearest = np.linalg.norm(features[others] - features[probe], axis=1).argmin()
        hits += subjects[others][nearest] == subjects[probe]
    print(hits, "of", len(rows))


def casia_c(root: str) -> None:
    folders = walks_in(root)
    by_walk = on_all_cores(walk_magnitudes, folders)
    walks = np.repeat(np.arange(len(folders)), list(map(len, by_walk)))
    rows, subjects = np.concatenate(by_walk), np.array([folder.parent.name for folder in folders])
    enrolled = np.array([folder.name in ("fn00", "fn01", "fn02") for folder in folders])
    model = discriminant(rows[enrolled[walks]], subjects[walks[enrolled[walks]]])
    scores, asked = model.decision_function(rows[~enrolled[walks]]), walks[~enrolled[walks]]
    named = [model.classes_[scores[asked == walk].sum(0).argmax()] for walk in np.unique(asked)]
    print((named == subjects[~enrolled]).sum(), "of", len(named))


if __name__ == "__main__":
    jobs: list[Callable[..., None]] = [templates, pickles, gabor, pca, lda]
    jobs += [match, leave_one_out, casia_c]
    {job.__name__.replace("_", "-"): job for job in jobs}[sys.argv[1]](*sys.argv[2:])
