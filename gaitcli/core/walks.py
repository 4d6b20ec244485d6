"""Telling from labels and paths which sequences come from one walk.

Several cameras may film a walk, and a folder may hold several ready-made GEIs of it. Where the
labels leave it open, sequences are taken for one walk, because that cannot inflate a rate.
"""

import re
from collections import defaultdict

from gaitcli.core.arrays import Array
from gaitcli.core.labels import canonical

CAMERA_LABELS = ("view", "camera", "cam", "angle")
_TAKE_LABELS = ("take", "walk", "trial", "run", "seq", "recording")
_OCCASION_LABELS = ("condition", "session", "day", "date", "scene", "speed")
KNOWN_LABELS = ("subject", "sequence", "path", *CAMERA_LABELS, *_TAKE_LABELS, *_OCCASION_LABELS)
_WORDS_AND_NUMBERS = re.compile(r"[0-9]+|[^\W0-9_]+")


def walk_keys(labels: dict[str, Array], paths: Array, is_picture: Array) -> list[object]:
    """For each sequence, a key that it shares with the rest of its walk, or None.

    Every argument has one entry a sequence. `is_picture` marks ready-made templates.
    """

    def joined(names: tuple[str, ...]) -> list[str]:
        columns = [labels[name].tolist() for name in names if name in labels]
        return ["/".join(filter(None, own)) for own in zip(*columns)] or [""] * len(paths)

    subjects = labels["subject"].tolist()
    folders_of = defaultdict(set)
    for subject, path in zip(subjects, paths):
        folders_of[subject].add(_folder(path))

    keys: list[object] = []
    columns = map(joined, (_OCCASION_LABELS, _TAKE_LABELS, CAMERA_LABELS))
    for subject, path, picture, occasion, take, camera in zip(
        subjects, paths, is_picture.tolist(), *columns
    ):
        if take:
            keys.append((subject, occasion, take))
        elif camera:
            keys.append((subject, occasion, _without(camera, _folder(path) if picture else path)))
        elif picture and (occasion or len(folders_of[subject]) > 1):
            keys.append((subject, occasion, _folder(path)))
        else:
            keys.append(None)
    return keys


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _without(camera: str, path: str) -> tuple[str, ...]:
    """The words and numbers of `path` apart from the camera's, so that all cameras share them."""
    words = [canonical(word) for word in _WORDS_AND_NUMBERS.findall(path)]
    for word in map(canonical, _WORDS_AND_NUMBERS.findall(camera)):
        if word not in words:
            return ()
        words.remove(word)
    return tuple(sorted(words))
