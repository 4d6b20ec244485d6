"""What a file's name says: whether it is a frame, an archive or litter, and its number."""

import re
import unicodedata
from collections import Counter

from gaitcli.arrays import natural_key

File = tuple[str, int, int]  # Its name and, inside an archive, its place and size.
Chain = tuple[File, ...]  # An archive on disk, then the archives within it, outermost first.

IMAGE_ENDINGS = tuple(
    f".{e}"
    for e in "png jpg jpeg jpe bmp gif tif tiff pbm pgm ppm pnm webp".split()  # noqa: SIM905
)
_ARCHIVE_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_LITTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
_DOCUMENT = re.compile(
    r"^(readme|license|licence|copying|makefile|icon\r$)"
    r"|\.(txt|md|db|ini|csv|tsv|json|toml|ya?ml|xml|html?|pdf|docx?|xlsx?|log|py|m|sh|h5|mat|npy"
    r"|avi|mp4|mov|bak|tmp)$|~$|:zone\.identifier$"
)
_NUMBERS = re.compile(r"[0-9]{1,18}")


def chain_name(chain: Chain) -> str:
    return "/".join(link[0] for link in chain)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_ENDINGS)


def is_pickle(name: str) -> bool:
    return name.lower().endswith(".pkl")


def may_be_data(name: str) -> bool:
    """Images without an extension, such as the Yale faces, count."""
    return is_image(name) or is_pickle(name) or not _DOCUMENT.search(name.lower())


def archive_stem(name: str) -> str | None:
    lowered = name.lower()
    if not lowered.endswith(_ARCHIVE_ENDINGS):
        return None
    return next(name[: -len(e)] for e in _ARCHIVE_ENDINGS if lowered.endswith(e))


def as_label(name: str) -> str:
    """The same text on every system: macOS decomposes accents, and Linux allows any bytes."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name.encode("utf-8", "backslashreplace").decode())


def in_frame_order(names: list[str]) -> tuple[list[tuple[int, str]], list[str]]:
    """The frames as (number, name) in order, and the pictures that are not among them."""
    stems = {name: name.rpartition(".")[0] for name in names}
    shapes = {name: _NUMBERS.sub("#", stem).lower() for name, stem in stems.items()}
    frames = sorted(names, key=lambda name: natural_key(stems[name].lower()))
    counts = Counter(shapes.values())
    # A numbered series is a part of the walk; `preview.png` and `003 - Copy.png` are not.
    series = {shape for shape, count in counts.items() if "#" in shape and 5 * count > len(names)}
    if not series:
        return list(enumerate(frames)), []
    series -= {s for s in series for t in series if s != t and s.startswith(t) and "#" in t}
    frames = list({stems[n]: n for n in reversed(frames) if shapes[n] in series}.values())[::-1]
    digits = [_NUMBERS.findall(stems[name]) for name in frames]
    # The frame number is the last one in the name that changes.
    places = range(-1, -min(map(len, digits)) - 1, -1)
    place = next((p for p in places if any(d[p] != digits[0][p] for d in digits)), -1)
    numbered = [(int(d[place]), name) for d, name in zip(digits, frames)]
    return numbered, sorted(set(names) - set(frames))
