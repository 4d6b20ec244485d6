"""A CSV manifest gives paths, labels and ranges of frames."""

from pathlib import Path

import numpy as np
import pytest
from helpers import info, read, refused, save, templates_of, walk

MANIFEST = "path,subject,take,first,last\nwalks/é,007,01,1,14\nwalks/é,008,02,15,\n"


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST.encode(),
        MANIFEST.replace("\n", "\r\n").replace(",", ";").replace("/", "\\").encode("utf-8-sig"),
        MANIFEST.replace(",", "\t").encode("utf-16"),
        (
            "My walks,,\n\n" + MANIFEST.replace("path,subject", " Path , SUBJECT") + ",,,,\n"
        ).encode(),
        MANIFEST.encode("utf-32"),
        MANIFEST.replace("007", "007\xa0").encode(),
        MANIFEST.replace("14", "14.0").replace("é", "e\u0301").encode(),
    ],
)
def test_a_manifest_gives_labels_and_ranges_however_it_was_saved(content):
    save("set/walks/é", frames := walk(frames=30, travel=0))
    Path("set/list.csv").write_bytes(content)
    rows = np.concatenate(list(templates_of("set/list.csv --aligned --kind agi").values()))
    assert np.allclose(255 * rows, [frames[:14].mean(0), frames[14:].mean(0)], atol=1e-3)
    assert (read("made.h5", "subject"), read("made.h5", "take")) == (["007", "008"], ["01", "02"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("x,1,,", "does not exist"),
        ("a,,,", "subject"),
        ("a,1,1.234,", "1.234"),
        ("a,1,9,2", "after"),
        pytest.param(f"a,1,{'9' * 4000},", "plain digits", id="long frame number"),
        pytest.param(f"a,{'9' * 5000},,", "past the limit", id="long label"),
        ("a,1,,,7", "no name"),
    ],
)
def test_a_faulty_manifest_row_is_named(row, cause):
    save("a", walk())
    Path("list.csv").write_text(f"path,subject,first,last\n{row}\n")
    message = refused("templates list.csv -o out.h5")
    assert "list.csv, line 2" in message and cause in message


@pytest.mark.parametrize("name", ["串拦风坎串拦风坎", "Vuno 👩‍💻 ✅", "Zoë\xa0Núñez"])
def test_labels_in_any_script_are_read_as_typed(name):
    save("a", walk())
    Path("list.csv").write_text(f"path,subject,first\na,Zoë,1\na,{name},2\n", "utf-8")
    assert set(info("list.csv")["labels"]["subject"]) == {"Zoë", name.replace("\xa0", " ")}


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("7", "'007' in line 2"),
        ("7.0", "'007' in line 2"),
        ("007.", "'007' in line 2"),
        ("0\0007", "not plain text"),
    ],
)
def test_a_subject_spelled_two_ways_is_refused(other, cause):
    save("a", walk())
    Path("list.csv").write_text(f"path,subject,first\na,007,1\na,{other},2\n")
    assert cause in refused("info list.csv")


def test_a_manifest_in_a_code_page_is_refused_and_not_garbled():
    save("a", walk())
    Path("list.csv").write_bytes("path,subject\na,Łukasz\n".encode("cp1250"))
    assert "line 2: unknown encoding; save it as UTF-8" in refused("info list.csv")


def test_only_first_and_last_cut_frames():
    save("a", walk(frames=20, travel=0))
    Path("list.csv").write_text("path,subject,start,end,first_frame,last_frame\na,1,9,14,2,x\n")
    templates_of("list.csv")
    assert read("made.h5", "sequences/frames_found").tolist() == [20]
    assert (read("made.h5", "start")[0], read("made.h5", "last_frame")[0]) == ("9", "x")


def test_a_first_column_without_a_name_is_an_index():
    save("a", walk(frames=3))
    Path("list.csv").write_text(",path,subject\n0,a,Ada\n")
    assert info("list.csv")["labels"] == {"subject": ["Ada"]}
