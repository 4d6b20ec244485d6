"""The JSON files that list a benchmark's training subjects, test subjects and probes."""

from pathlib import Path

from gaitcli.core.errors import GaitError, some
from gaitcli.core.selectors import listed_in_json
from gaitcli.core.textfiles import read_json

TRAIN_SET, TEST_SET, PROBE_SET = "TRAIN_SET", "TEST_SET", "PROBE_SET"
LISTS = {TRAIN_SET: "training subjects", TEST_SET: "test subjects", PROBE_SET: "probes"}


def read_split(path: Path) -> dict[str, list[str]]:
    """The lists that the file has, by their keys. An empty list counts as absent."""
    record = read_json(path)
    if not isinstance(record, dict):
        raise GaitError(f"{path}: expected an object with the lists {', '.join(LISTS)}")
    lists = {}
    for key, listed in record.items():
        name = key.strip().upper()
        if name in LISTS and (values := listed_in_json(listed, f"{path}: {key}")):
            lists[name] = values
    if not lists:
        raise GaitError(
            f"{path}: lists nothing under {', '.join(LISTS)}; "
            f"its keys are {some(list(record)) or 'none'}"
        )
    return lists
