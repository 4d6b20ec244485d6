"""Matching what a source holds against a layout."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from sys import intern
from typing import NamedTuple

from gaitcli.arrays import natural_key
from gaitcli.data import Skip
from gaitcli.datasets import names
from gaitcli.datasets.layouts import Layout, presets
from gaitcli.datasets.listing import Folder, list_folder, list_source
from gaitcli.datasets.names import File
from gaitcli.datasets.sequences import Found, Sequence
from gaitcli.errors import GaitError
from gaitcli.runtime.machine import Machine

_FOLDERS_SAMPLED = 400


class _Candidate(NamedTuple):
    path: str
    folder: Folder
    single: File | None
    weight: int  # The frames it stands for; 0 for what may be no data at all.


def find_sequences(
    source: Path, layout: Layout | None, kind: str | None, machine: Machine, labelled: bool = True
) -> Found:
    """Without `labelled`, whatever fits no layout is still a sequence, with empty labels."""
    if source.suffix.lower() in (".csv", ".tsv", ".txt"):
        from gaitcli.datasets.manifest import read_manifest

        return read_manifest(source)
    if source.is_file() and not names.archive_stem(source.name):
        folder, _ = list_folder(str(source.absolute().parent), "")
        alone = Sequence(names.as_label(source.name), {}, folder, (source.name, 0, 0))
        if labelled or not (names.is_image(source.name) or alone.pickled or kind == "image"):
            raise GaitError(
                f"{source}: not a folder, an archive, a manifest or a file of gaitcli's"
            )
        return Found([alone], aligned=alone.pickled)

    folders = list_source(source, machine)
    layout = layout or _recognise(folders)
    by_file = (kind or (layout and layout.kind)) == "image"
    if layout is None and not labelled:
        candidates = [c for c in _candidates(folders, by_file) if c.weight]
        top = len(candidates[0].path.partition("/")[0]) + 1 if candidates else 0
        found = Found([Sequence(c.path[top:] or c.path, {}, *c[1:3]) for c in candidates])
    elif layout is None:
        found = Found([])
    else:
        found = _apply(layout, folders, by_file)
    if not any(s.single or s.folder.frame_count for s in found.sequences):
        raise GaitError(f"{source}: {_why_nothing_matches(layout, folders, by_file)}")
    filled = [s for s in found.sequences if s.single or s.folder.frame_count]
    found.aligned |= all(s.pickled for s in filled)
    found.sequences.sort(key=lambda sequence: natural_key(sequence.path))
    return found


def _candidates(folders: list[Folder], by_file: bool) -> Iterator[_Candidate]:
    for folder in folders:
        if not by_file:
            yield _Candidate(folder.path, folder, None, folder.frame_count)
            continue
        place = folder._replace(packed=b"")  # Each file travels to a worker without the list.
        for file in folder.files():
            path = f"{folder.path}/{names.as_label(file[0])}"
            yield _Candidate(path, place, file, names.is_image(file[0]))


def _match(layout: Layout, candidate: _Candidate) -> tuple[str, dict[str, str]] | None:
    if candidate.single and names.is_image(candidate.path):
        return layout.match(candidate.path.rpartition(".")[0]) or (
            layout.match(candidate.path) if "." in layout.pattern[-6:] else None
        )
    return layout.match(candidate.path)


def _recognise(folders: list[Folder]) -> Layout | None:
    """The preset that accounts for the most frames, if that is over half of them."""
    sample = [folder for folder in folders if folder.frame_count] or folders
    sample = sample[:: max(1, len(sample) // _FOLDERS_SAMPLED)]
    least = sum(folder.frame_count for folder in sample) / 2
    # Presets of frames come first: they are the cheaper to try.
    for by_file in (False, True):
        candidates = list(_candidates(sample if not by_file else [*folders[:9], *sample], by_file))
        scores = {
            layout: sum(max(c.weight, by_file) for c in candidates if _match(layout, c))
            for layout in presets().values()
            if layout.recognise and (layout.kind == "image") == by_file
        }
        best = max(scores, key=scores.__getitem__)
        if scores[best] > (sum(c.weight for c in candidates) / 2 if by_file else least):
            return best
    pickled = all(folder.pickled for folder in sample)
    return presets()["opengait"] if pickled and sample[0].path.count("/") >= 3 else None


def _apply(layout: Layout, folders: list[Folder], by_file: bool) -> Found:
    found = Found([], layout.kind, layout.aligned, layout.protocol, layout.name)
    matches = []
    depths: Counter[tuple[int, bool]] = Counter()
    for candidate in _candidates(folders, by_file):
        if match := _match(layout, candidate):
            # Archives may add folders of their own, so they are counted apart.
            depth = match[0].count("/"), bool(candidate.folder.chain)
            depths[depth] += candidate.weight or by_file
            matches.append((candidate, match, depth))
        elif candidate.weight:
            found.unmatched.append(_unmatched(candidate))

    # A loose pattern also fits a folder nested twice; sequences lie at the usual depth.
    usual = {
        archived: (depth, archived) for (depth, archived), n in depths.most_common()[::-1] if n
    }
    kept = [(candidate, match) for candidate, match, depth in matches if depth in usual.values()]
    found.unmatched += [
        _unmatched(c) for c, _, d in matches if c.weight and d not in usual.values()
    ]
    wrappers = {wrapper for _, (wrapper, _) in kept}
    shared = {
        depth: posixpath.dirname(
            posixpath.commonprefix([w for w in wrappers if w.count("/") == depth])
        )
        for depth, _ in usual.values()
    }
    best: dict[str, _Candidate] = {}
    sequences: dict[str, Sequence] = {}
    for candidate, (wrapper, labels) in kept:
        above = shared[wrapper.count("/")]
        path = candidate.path[len(above) + 1 :] if above else candidate.path
        if rival := best.get(path):
            # An archive beside its unpacked copy, which may be incomplete.
            lesser = candidate if candidate.weight <= rival.weight else rival
            if lesser.weight:
                found.unmatched.append(
                    Skip(path, "in a second copy of a sequence", lesser.weight, "")
                )
            if lesser is candidate:
                continue
        best[path] = candidate
        labels = {name: intern(value or "") for name, value in labels.items()}
        sequences[path] = Sequence(path, labels, candidate.folder, candidate.single)
    found.sequences = list(sequences.values())
    found.unmatched.sort()
    return found


def _unmatched(candidate: _Candidate) -> Skip:
    below_source = candidate.path.partition("/")[2] or "."
    return Skip(below_source, "outside the layout", int(candidate.weight), "")


def _why_nothing_matches(layout: Layout | None, folders: list[Folder], by_file: bool) -> str:
    fullest = max(folders, key=lambda f: (f.frame_count, len(f.packed)), default=None)
    if fullest is None or not fullest.files():
        return "holds no pictures"
    name = min((file[0] for file in fullest.files()), key=lambda n: (not names.is_image(n), n))
    example = f"{fullest.path}/{name}".partition("/")[2]
    if layout is None:
        return (
            f"no preset fits paths such as '{example}'; describe them with --layout, "
            "as in --layout '{subject}/{condition}-{take}'"
        )
    hint = ""
    if not by_file and any(_match(layout, c) for c in _candidates([fullest], True)):
        hint = "; if each file is a finished template, use --kind image"
    what = "files" if by_file else "folders of frames"
    return f"expected {what} at '{layout.pattern}', but found paths such as '{example}'{hint}"
