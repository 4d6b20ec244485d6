"""What a file's name says: whether it is a frame, an archive or litter."""

import re

from gaitcli.datasets.formats import PICTURES, reader_for

File = tuple[str, int, int]  # Its name and, inside an archive, its place and size.
Chain = tuple[File, ...]  # An archive on disk, then the archives within it, outermost first.

EXPORT_RECORD = "silhouettes.json"
BROKEN_LINK = "broken link"
SECOND_LINK = "second link to a folder"

_ARCHIVE_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_LITTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
# The name of an HDF5 file does not tell data from gaitcli's outputs, so the listing looks inside.
_DOCUMENT = re.compile(
    r"^(readme|license|licence|copying|makefile|icon\r$)"
    r"|^(changelog|changes|authors|notice|notes|citation|version|(md5|sha[0-9]*)sums?)$"
    r"|\.(txt|md|rst|rtf|tex|bib|pdf|docx?|xlsx?|pptx?|od[tsp]|html?|svg|csv|tsv|json|toml|ya?ml"
    r"|xml|xmp|ini|cfg|db|log|py|pyc|ipynb|m|sh|bat|lnk|url|md5|sha[0-9]*|h5|hdf5|bak|tmp)$"
    r"|~$|:zone\.identifier$"
)


def chain_name(chain: Chain) -> str:
    """The path of a nested archive, for messages."""
    return "/".join(link[0] for link in chain)


def is_hidden(name: str) -> bool:
    """Whether a file or folder belongs to the operating system and not to the data."""
    return name.startswith(".") or name.lower() in _LITTER


def is_image(name: str) -> bool:
    """Whether the ending is that of a picture."""
    return name.lower().endswith(PICTURES.endings)


def may_be_data(name: str) -> bool:
    """Anything but documents. Images without an extension, such as the Yale faces, count."""
    return reader_for(name) is not None or not _DOCUMENT.search(name.lower())


def archive_stem(name: str) -> str | None:
    """The name of a zip or tar archive without its ending; None for any other file."""
    lowered = name.lower()
    if not lowered.endswith(_ARCHIVE_ENDINGS):
        return None
    return next(name[: -len(e)] for e in _ARCHIVE_ENDINGS if lowered.endswith(e))
