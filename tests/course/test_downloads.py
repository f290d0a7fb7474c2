"""What students hand in, and how the course sites pack it."""

import io
import zipfile

import pytest

from course import CourseError
from course.grading.collecting import class_list, extras
from course.grading.collecting.downloads import collect
from course.grading.collecting.roster import Roster
from course.grading.collecting.submissions import read_notebook


def test_what_is_handed_in(tmp_path, toy, notebook):
    good = notebook("def first(): ...")
    files = {
        "bom.ipynb": good.replace("\n", "\r\n").encode("utf-8-sig"),
        "Zoe\u0308/work/hw.IPYNB": good.encode("utf-16"),
        "Zoe\u0308/report.pdf": b"%PDF",
        "Zoe\u0308/.ipynb_checkpoints/hw-checkpoint.ipynb": good.encode(),
        "hw.ipynb.txt": good.encode(),
        "absent/notes.txt": b"sorry",
        "empty.ipynb": b"",
        "cut.ipynb": good[:40].encode(),
        "cut.zip": b"PK\x03\x04",
        "essay.pdf": b"%PDF\xff",
        "list.ipynb": b"[1]",
        "other.ipynb": notebook("# Self-checks for the assignment descent").encode(),
        ".DS_Store": b"",
        "HW_ada_attempt_2026-01-05-10-11-12.txt": b"Name: Ada Lovelace (ada)",
        "HW_ada_attempt_2026-01-05-10-11-12_hw.ipynb": good.encode(),
        "HW_emmy_attempt_2026-01-05-10-11-12.txt": b"No files were attached.",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr("hw/hw.ipynb", good)
        archive.writestr("hw/scratch.ipynb", notebook("print(1)"))
        archive.writestr("__MACOSX/hw/._hw.ipynb", "junk")
    assert {each.name: each.problem for each in collect(tmp_path, toy, skip=set())} == {
        **dict.fromkeys(["bom.ipynb", "Zoë/work/hw.IPYNB", "hw.ipynb.txt", "packed.zip"], ""),
        **dict.fromkeys(["cut.ipynb", "cut.zip"], "truncated or damaged file"),
        **dict.fromkeys(["essay.pdf", "list.ipynb"], "not a notebook"),
        "HW_ada_attempt_2026-01-05-10-11-12_hw.ipynb": "",
        "HW_emmy_attempt_2026-01-05-10-11-12.txt": "not a notebook",
        "absent": "no notebook",
        "empty.ipynb": "empty file",
        "other.ipynb": "wrong assignment",
    }


def test_a_notebook_from_before_a_question_was_replaced_is_no_other_version(toy, notebook):
    toy.handed_out.extend(f"# Version of the questions: {each}" for each in "ab")
    for version, other in zip("abc", [False, False, True], strict=True):
        content = notebook("def first(): ...", f"# Version of the questions: {version}").encode()
        assert read_notebook("a.ipynb", content, toy).other_version == other


def test_a_class_s_zip_loses_nobody(tmp_path, toy, notebook):
    good = notebook("def first(): pass")
    files = {"ZoXX": good, "b": good, "cut": good[:30], "other": notebook("print(1)")}
    path = tmp_path / "all.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"{name}.ipynb", content)
    # A name in UTF-8, without the flag that says so.
    path.write_bytes(path.read_bytes().replace(b"ZoXX", "Zoë".encode()))
    assert {each.name: each.problem for each in collect(tmp_path, toy, skip=set())} == {
        "all.zip/Zoë.ipynb": "",
        "all.zip/b.ipynb": "",
        "all.zip/cut.ipynb": "truncated or damaged file",
        "all.zip/other.ipynb": "wrong assignment",
    }


@pytest.fixture(params=["folder", "nested", "zip"])
def download(request, tmp_path, toy, notebook):
    """Collect these files, unpacked or not. Gives (student ids, submission) for each row."""

    def read(files, listed):
        (tmp_path / "roster.csv").write_text(listed)
        (folder := tmp_path / "in").mkdir()
        good = notebook("def first(): ...", "md:![](fig.png)")
        files = {name: good if text is None else text for name, text in files.items()}
        if request.param == "zip":
            with zipfile.ZipFile(folder / "all.zip", "w") as archive:
                for name, text in files.items():
                    archive.writestr(name, text)
        else:
            for name, text in files.items():
                path = folder / ("all" if request.param == "nested" else "") / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
        students = Roster(class_list.read(tmp_path / "roster.csv"))
        found = collect(folder, toy, skip=set(), match=students.match)
        rows = [(" ".join(s.id for s in students.whose(each)), each) for each in found]
        return sorted(rows, key=lambda row: (row[0], row[1].attempt))

    return read


def summary(rows):
    return [(ids, bool(each.cells), sorted(each.files)) for ids, each in rows]


LISTED = "Student ID,Name,Login\n7701,Student A,sa\n7702,Student B,sb\n7703,Student C,sc\n"


def test_canvas(download, notebook):
    files = {
        "astudent_41_7702_hw.ipynb": None,  # the file's number is no student's id
        "astudent_41_7703_hw.ipynb - Colab.pdf": "%PDF",
        "astudent_41_7704_fig-1.png": "",
        "astudent_41_7705_scratch.ipynb": notebook("print(1)"),
        "astudent_LATE_42_7706_hw.ipynb": None,
        "astudent_49_7707_hw.ipynb": None,  # a namesake who is not on the list
        "cstudent_43_text.html": "Sorry",
    }
    listed = "Student,ID,SIS User ID,SIS Login ID,Section\n"
    listed += "Student A,41,7701\nStudent A,42,7702\nStudent C,43,7703"
    rows = download(files, listed)
    assert summary(rows) == [
        ("", True, []),
        ("7701", True, ["fig.png", "hw.ipynb - Colab.pdf", "scratch.ipynb"]),
        ("7702", True, []),
        ("7703", False, ["text.html"]),
    ]
    said = [(each.site, each.site_id, each.attempt, each.late) for _, each in rows[1:3]]
    assert said == [("canvas", "41", 7702, False), ("canvas", "42", 7706, True)]


@pytest.mark.parametrize("joint", ["_/", "/", "_"])
def test_moodle(download, joint):
    files = {
        f"Student A_3302_assignsubmission_file{joint}hw.ipynb": None,
        f"Student A_3302_assignsubmission_onlinetext{joint}onlinetext.html": "Hello",
        f"Student B_3301_assignsubmission_file{joint}hw.pdf": "%PDF",  # another assignment's number
        f"Student B_3301_assignsubmission_onlinetext{joint}onlinetext.html": "Hello",
    }
    listed = "Identifier,Full name\n" + "".join(
        f"Participant 330{n},Student {letter}\n" for n, letter in enumerate("AAB", 1)
    )
    assert summary(download(files, listed)) == [
        ("Participant 3302", True, ["onlinetext.html"]),
        ("Participant 3303", False, ["hw.pdf", "onlinetext.html"]),
    ]


def test_blackboard(download):
    first, second = (f"HW 7703_x1_attempt_2026-01-{day}-10-11-12" for day in ("05", "06"))
    files = {
        f"{first}.txt": "Name: Student A (x1)\r\nAssignment: HW",
        f"{first}_hw.ipynb": None,
        f"{first}_fig.png": "",
        f"{second}.txt": "Name: Student A (x1)",
        f"{second}_hw.ipynb": None,
        "HW 7703_sb_attempt_2026-01-05-10-11-12.txt": "No files were attached.",
    }
    rows = download(files, LISTED)
    said = [(ids, bool(each.cells), "fig.png" in each.files) for ids, each in rows]
    assert said == [("7701", True, True), ("7701", True, False), ("7702", False, False)]
    assert [each.attempt for _, each in rows[:2]] == [20260105101112, 20260106101112]


@pytest.mark.parametrize("joint", ["/", " - "])
def test_brightspace(download, joint):
    files = {
        f"7703-99 - Student A - Jan 5, 2026 1159 AM{joint}hw.ipynb": None,
        f"7703-99 - Student A - Jan 5, 2026 105 PM{joint}hw.ipynb": None,
        f"7703-99 - Student A - Jan 5, 2026 106 PM{joint}report.pdf": "%PDF",
        f"12-99 - Student B - Jan 5, 2026 106 PM{joint}report.pdf": "%PDF",
        "index.html": "<html>",
    }
    rows = download(files, LISTED)
    assert summary(rows) == [("7701", True, ["report.pdf"])] * 2 + [("7702", False, ["report.pdf"])]
    assert [each.attempt for _, each in rows[:2]] == [20260105115900, 20260105130500]


METADATA = """---
submission_7703:
  :submitters:
  - {":name": A. Student, ":sid": '7701', ":email": a@x.edu}
  - :name: Student B
    :sid:
    :email: sb@x.edu
  - :name: Student Z
  :created_at: 2026-01-05 10:11:12.345000000 Z
  :results:
    output: !binary |-
      /w==
"""


def test_gradescope(download):
    files = {"export/submission_7703/hw.ipynb": None, "export/submission_7703/fig.png": ""}
    rows = download(files | {"export/submission_metadata.yml": METADATA}, LISTED)
    assert summary(rows) == [(ids, True, ["fig.png"]) for ids in ("", "7701", "7702")]
    assert len({each.name for _, each in rows}) == 3
    assert rows[1][1].attempt == 20260105101112


def test_gradescope_s_index_is_needed_whole(download):
    with pytest.raises(CourseError, match="submission_metadata.yml is damaged"):
        download({"submission_metadata.yml": METADATA[:60], "a/hw.ipynb": None}, LISTED)


def test_files_that_came_from_no_site(download):
    files = {
        "7701.ipynb": None,
        "Student A essay.pdf": "%PDF",
        "Student B/work/hw.ipynb": None,
        "Student B/work/figs/a.png": "",
        "Student B/essay.pdf": "%PDF",
        "Student C/essay.pdf": "%PDF",
        "hw_1_101_x.ipynb": None,  # these are not two files of one Canvas user
        "hw_1_102_y.pdf": "%PDF",
    }
    found = [(ids, cells, len(names)) for ids, cells, names in summary(download(files, LISTED))]
    assert found == [("", 1, 0), ("", 0, 1), ("7701", 1, 1), ("7702", 1, 2), ("7703", 0, 1)]


def test_extra_files_have_safe_names_and_a_limit(tmp_path, toy, notebook, monkeypatch):
    monkeypatch.setattr(extras, "MOST_BYTES", 10)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("hw/hw.ipynb", notebook("def first(): open('used.csv')"))
        for name, size in {"hw/d/used.csv": 8, "hw/big.csv": 5, "../up": 1, "/C:/root": 1}.items():
            archive.writestr(name, "x" * size)
    (found,) = collect(tmp_path, toy, skip=set())
    assert (found.name, found.files) == (
        "a.zip",
        {"d/used.csv": b"x" * 8, "up": b"x", "C_/root": b"x"},
    )
    assert "big.csv" in found.details


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_what_is_past_a_limit_gets_a_row_and_costs_nobody_else(
    tmp_path, toy, notebook, monkeypatch
):
    monkeypatch.setattr("course.grading.collecting.files.LARGEST_NOTEBOOK", 300_000)
    monkeypatch.setattr("course.grading.collecting.files.UNPACKED_BYTES", 500_000)
    good, padded = notebook("def first(): ..."), notebook("def first(): ...", " " * 200_000)
    files = {
        "good.zip": zipped({"hw.ipynb": padded}),
        "long.ipynb": notebook(" " * 300_000).encode(),
        "cells.ipynb": notebook(*["x = 1"] * 2001).encode(),
        "many.zip": zipped({f"{n}.ipynb": padded for n in range(5)}),
        "nested.zip": zipped({f"{n}.zip": zipped({"hw.ipynb": padded}) for n in range(5)}),
        "class.zip": zipped({"a.ipynb": good, "b.ipynb": good, "c.ipynb": " " * 10**6}),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    too_large = ["long.ipynb", "cells.ipynb", "many.zip", "nested.zip", "class.zip/c.ipynb"]
    assert {each.name: each.problem for each in collect(tmp_path, toy, skip=set())} == {
        **dict.fromkeys(["good.zip", "class.zip/a.ipynb", "class.zip/b.ipynb"], ""),
        **dict.fromkeys(too_large, "file too large"),
    }
