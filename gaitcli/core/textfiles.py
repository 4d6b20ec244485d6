"""Reading the files that users type: manifests, layouts, protocols and subject lists."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from gaitcli.core import limits
from gaitcli.core.errors import GaitError

_UNDECODED = re.compile("[\udc80-\udcff]")  # What `surrogateescape` makes of a stray byte.
_LONGEST_LINE = 64 << 20  # Bounds the memory if a binary file is given by mistake.
_TYPE_NAMES = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    dict: "a table",
    list: "a list in square brackets",
}


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8, UTF-16 or UTF-32 file, one at a time, each ending in a line feed."""
    with path.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        try:
            for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
                if not line.isascii() and _UNDECODED.search(line):
                    raise GaitError(f"{path}, line {number}: unknown encoding; save it as UTF-8")
                if "\0" in line or len(line) == _LONGEST_LINE:
                    raise GaitError(f"{path}: not plain text; save it as UTF-8")
                yield line
        except UnicodeDecodeError as error:
            raise GaitError(f"{path}: unknown encoding; save it as UTF-8") from error


def require_small(path: Path) -> None:
    """Refuses a text file that is too large to be held in memory."""
    if path.stat().st_size > limits.TEXT_BYTES:
        raise GaitError(f"{path}: past the limit of {limits.TEXT_BYTES >> 20} MiB for a text file")


def read_text(path: Path) -> str:
    """The whole text of `read_lines`."""
    require_small(path)
    return "".join(read_lines(path))


def read_toml(path: Path) -> dict[str, Any]:
    """The content of a TOML file, or an error that names the file."""
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:  # Also a number with too many digits.
        raise GaitError(f"{path}: not valid TOML: {error}") from error


def read_json(path: Path) -> Any:
    """The content of a JSON file, or an error that names the file."""
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise GaitError(f"{path}: not valid JSON: {error}") from error


def built_in(package: str, folder: str) -> dict[str, dict[str, Any]]:
    """The content of each TOML file that ships in a package's `folder`, by the file's stem."""
    shipped = sorted(files(package).joinpath(folder).iterdir(), key=lambda file: file.name)
    return {f.name.removesuffix(".toml"): tomllib.loads(f.read_text("utf-8")) for f in shipped}


def check_keys(record: dict[str, Any], types: dict[str, type], where: str) -> None:
    """Refuses a key that is not in `types`, and a value that is not of its key's type."""
    for key, value in record.items():
        if key not in types:
            raise GaitError(f"{where}: unknown key '{key}'; the keys are {', '.join(types)}")
        if type(value) is not types[key]:
            raise GaitError(f"{where}: '{key}' must be {_TYPE_NAMES[types[key]]}, not {value!r}")
