"""The three folders in which OpenGait expects a walk: its subject, type and view."""

from gaitcli.core.labels import canonical
from gaitcli.core.settings import STANDARD_LABELS
from gaitcli.datasets.layouts import Layout, named_layout, presets


def opengait_folders(
    paths: list[str], labels: list[dict[str, str]], named: Layout | None
) -> list[list[str]]:
    """The three names for each walk, from its path and its labels.

    Precedence: the key `opengait` of the `named` layout; that of a preset which reads the same
    labels back from the folders; then subject, condition with take, and view.
    """
    layouts = [named_layout(name) for name, preset in presets().items() if preset.opengait]
    # CASIA-E's walks also have all of CASIA-B's labels, so presets with more labels come first.
    layouts.sort(key=lambda layout: -layout.opengait.count("{"))
    folders = [
        (named and named.opengait_folders(walk))
        or (_by_labels(layouts, walk) if walk["subject"] else _by_path(layouts, path))
        or _plain(path, walk, STANDARD_LABELS)
        for path, walk in zip(paths, labels)
    ]
    # Where only further labels, such as a speed, tell walks apart, those join the type.
    detailed = [_plain(path, walk, tuple(walk)) for path, walk in zip(paths, labels)]
    is_needed = len(set(map(tuple, detailed))) > len(set(map(tuple, folders)))
    return detailed if is_needed and not (named and named.opengait) else folders


def _plain(path: str, labels: dict[str, str], names: tuple[str, ...]) -> list[str]:
    parts = [labels[name] for name in names if name not in ("subject", "view") and labels[name]]
    return [labels["subject"] or "unknown", "-".join(parts) or path, labels["view"] or "000"]


def _by_labels(layouts: list[Layout], labels: dict[str, str]) -> list[str] | None:
    for layout in layouts:
        folders = layout.opengait_folders(labels)
        if folders and (match := layout.match("/".join(folders))):
            read_back = match[1]
            names = {*STANDARD_LABELS, *read_back}
            if all(canonical(read_back.get(n, "")) == canonical(labels.get(n, "")) for n in names):
                return folders
    return None


def _by_path(layouts: list[Layout], path: str) -> list[str] | None:
    """For a benchmark's unlabelled probes, which a further pattern of its preset describes."""
    for tree in (tree for layout in layouts for tree in layout.also if tree.opengait):
        if match := tree.match(path):
            return tree.opengait_folders(match[1])
    return None
