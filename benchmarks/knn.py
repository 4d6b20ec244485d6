"""The usual script for video: OpenCV's KNN background subtractor, and one mean template a file.

    python benchmarks/knn.py FOLDER OUTPUT.h5

It decodes with PyAV as gaitcli does, since OpenCV's reader crashes on uncompressed AVI files.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import cv2
import h5py
import numpy as np

from gaitcli.core.arrays import Array

HEIGHT, WIDTH = 128, 88


def template(path: Path) -> Array:
    """(HEIGHT, WIDTH), the mean of the largest moving shape of each frame."""
    subtractor, opening = cv2.createBackgroundSubtractorKNN(), np.ones((3, 3), np.uint8)
    total, count = np.zeros((HEIGHT, WIDTH), np.float32), 0
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            mask = subtractor.apply(frame.to_ndarray(format="bgr24"))
            mask = cv2.morphologyEx((mask == 255).view(np.uint8), cv2.MORPH_OPEN, opening)
            contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            if not contours:
                continue
            left, top, width, height = cv2.boundingRect(max(contours, key=cv2.contourArea))
            if height < len(mask) / 4 or left == 0 or left + width == mask.shape[1]:
                continue
            scale = HEIGHT / height
            move = [[scale, 0, WIDTH / 2 - scale * (left + width / 2)], [0, scale, -scale * top]]
            total += cv2.warpAffine(mask, np.array(move), (WIDTH, HEIGHT))
            count += 1
    return total / max(count, 1)


def main() -> None:
    folder, output = sys.argv[1:]
    videos = sorted(path for path in Path(folder).iterdir() if path.suffix in (".avi", ".mp4"))
    with ProcessPoolExecutor() as pool, h5py.File(output, "w") as file:
        file["templates"] = np.array(list(pool.map(template, videos)))


if __name__ == "__main__":
    main()
