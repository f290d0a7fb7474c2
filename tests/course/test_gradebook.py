"""The gradebook as a file that the grader and the instructor share, with no notebook run."""

import csv
import os
import shutil
from pathlib import Path

import pytest

from course import CourseError
from course.grading.collecting import class_list
from course.grading.collecting.attempts import Entry
from course.grading.collecting.roster import Roster
from course.grading.collecting.submissions import Submission
from course.grading.marks.gradebook import Gradebook
from iccl._files import NewerFormat
from tests.course.classroom import read


def entry(name, q1=3, q2=0, file="a"):
    return Entry(Submission(name, fingerprint=file), ["graded"], {"q1": q1, "q2": q2})


def edit(path, changes, *, delimiter=",", encoding="utf-8"):
    """Change cells as a spreadsheet would, and save the rows in another order."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | changes.get(i, {}) for i, row in enumerate(csv.DictReader(file))]
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, {k: 0 for row in rows for k in row}, delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows[::-1])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gradebook.csv"


@pytest.fixture
def update(path, toy):
    return lambda *entries, listed=None: Gradebook(path, toy, listed or Roster([])).update(
        list(entries)
    )


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")]
)
def test_marks_survive_a_spreadsheet_and_regrading(update, path, delimiter, encoding):
    update(entry("李 Zoë.ipynb"), entry("b.ipynb"))
    marks = {0: {"q3": "2,5", "q2": "1", "late": "yes"}, 1: {"q3": "0", "comment": "Très bien"}}
    edit(path, marks, delimiter=delimiter, encoding=encoding)
    for _ in range(2):
        first, second = update(entry("李 Zoë.ipynb", 0, 3), entry("b.ipynb", 3, 3))
        assert [first[k] for k in ("q1", "q2", "score", "late")] == ["0", "1", "1", "yes"]
        assert first["total"].replace(",", ".") == "3.5"
        assert [second[k] for k in ("score", "total", "comment")] == ["6", "6", "Très bien"]


def test_an_older_copy_saved_over_it_freezes_no_score(update, path):
    update(entry("a.ipynb", 0))
    older = path.read_bytes()
    update(entry("a.ipynb", 3))
    path.write_bytes(older)
    edit(path, {0: {"q3": "2"}})
    assert update(entry("a.ipynb", 3))[0]["total"] == "5"


def test_clearing_a_cell_gives_it_back_to_the_grader(update, path):
    update(entry("a.ipynb"))
    edit(path, {0: {"score": "1"}})
    assert update(entry("a.ipynb"))[0]["score"] == "1"
    edit(path, {0: {"score": ""}})
    assert update(entry("a.ipynb"))[0]["score"] == "3"


def test_doubtful_marks_are_flagged_and_none_is_lost(update, path):
    update(entry("a.ipynb"), entry("b.ipynb"), entry("c.ipynb"), entry("d.ipynb"))
    edit(path, {0: {"q3": "good"}, 1: {"q3": "2"}, 2: {"q3": "1"}})
    for _ in range(2):
        rows = update(entry("a.ipynb"), entry("b.ipynb", file="b"))
        assert [(row["q3"], row["status"]) for row in rows] == [
            ("good", "graded; check marks"),
            ("2", "graded; changed since marked"),
            ("1", "old row"),
        ]
    edit(path, {1: {"q3": "3"}})
    assert update(entry("b.ipynb", file="b"))[0]["status"] == "graded"


@pytest.mark.parametrize(
    ("typed", "score", "total", "status"),
    [
        ({"q3": "77.5"}, "3", "", "graded; check marks"),
        ({"q3": "2", "q1": "30"}, "", "", "graded; check marks"),
        ({"q3": "2", "score": "60"}, "60", "", "graded; check marks"),
        ({"q3": "2", "total": "90"}, "3", "90", "graded; check marks"),
        ({"q3": "2", "penalty": "-1"}, "3", "", "graded; check marks"),
        ({"q3": "2", "penalty": "some"}, "3", "", "graded; check marks"),
        ({"q3": "2", "counts": "perhaps"}, "3", "", "graded; check marks"),
        ({"q3": "2", "penalty": "1,5"}, "3", "3.5", "graded"),
        ({"q3": "2", "penalty": "10.00%"}, "3", "4.1", "graded"),
        ({"q3": "2", "penalty": "8"}, "3", "0", "graded"),
        ({"q3": "2", "penalty": "1", "total": "5"}, "3", "5", "graded"),
        ({"q3": "2", "counts": "No"}, "3", "", "graded; ignored"),
    ],
)
def test_what_the_entries_add_up_to(update, path, typed, score, total, status):
    update(entry("a.ipynb"))
    edit(path, {0: typed})
    for _ in range(2):
        (row,) = update(entry("a.ipynb"))
        assert (row.get("score", ""), row.get("total", ""), row["status"]) == (score, total, status)
        assert typed.items() <= row.items()


def test_marks_for_a_replaced_file_give_no_total_until_they_are_confirmed(update, path):
    update(entry("a.ipynb"))
    edit(path, {0: {"q3": "2"}})
    for _ in range(2):
        (row,) = update(entry("a.ipynb", file="b"))
        assert (row["q3"], row.get("total")) == ("2", None)
    edit(path, {0: {"status": "graded"}})
    for _ in range(2):
        (row,) = update(entry("a.ipynb", file="b"))
        assert (row["status"], row["total"]) == ("graded", "5")


def test_the_first_format_still_opens_and_its_own_columns_change_no_total(update, path):
    shutil.copy(Path(__file__).with_name("format-1.csv"), path)
    edit(path, {0: {"Penalty": "1", "counts": "no"}})
    for _ in range(2):
        (row,) = update(entry("=1+1.ipynb", 0, 0))
        assert [row[name] for name in ("q1", "q2", "q3", "total")] == ["0", "2", "1.5", "3.5"]
        assert (row["Penalty (yours)"], row["counts (yours)"]) == ("1", "no")


@pytest.mark.parametrize("name", ["q1", "q3", "penalty"])
def test_a_column_with_entries_is_not_lost_in_silence(update, path, name):
    update(entry("a.ipynb"))
    edit(path, {0: {name: "1"}})
    update(entry("a.ipynb"))
    path.write_text(path.read_text().replace(f",{name},", ",renamed,"))
    with pytest.raises(CourseError, match=f"lost its column '{name}'"):
        update(entry("a.ipynb"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format=2", "format=3", "newer format 3"),
        ("assignment=toy", "assignment=other", "gradebook of other"),
        ("submission,", "item,", "not a gradebook"),
    ],
)
def test_another_file_is_left_alone(update, path, old, new, message):
    update(entry("a.ipynb"))
    path.write_text(text := path.read_text().replace(old, new))
    with pytest.raises((CourseError, NewerFormat), match=message):
        update(entry("a.ipynb"))
    assert path.read_text() == text


def test_names_are_never_formulas(update, path):
    names = ["=1+1.ipynb", "+x.ipynb", "-x.ipynb", "@x.ipynb", " =x.ipynb", 'a,"b\n.ipynb']
    update(*map(entry, names))
    with path.open(newline="") as file:
        written = [row["submission"] for row in csv.DictReader(file)]
    assert written == [f"'{name}" for name in names[:-1]] + names[-1:]
    assert len(update(*map(entry, names))) == len(names)


def test_missing_and_duplicate_submissions_and_an_id_typed_in(update, path, listed):
    names = ("alovelace.ipynb", "alovelace (1).ipynb", "hw.ipynb")
    entries = [entry(name, file=str(number)) for number, name in enumerate(names)]
    rows = update(*entries, listed=listed)
    assert [row["status"] for row in rows] == ["graded; duplicate"] * 2 + [
        "graded; not on roster"
    ] + ["missing"] * 4
    assert "Keep one" in rows[0]["details"]
    edit(path, {0: {"student_id": "123"}, 1: {"student_id": "1.2E+2"}, 2: {"student_id": "124"}})
    for _ in range(2):
        rows = update(*entries, listed=listed)
        assert [row["student_id"] for row in rows] == [f"0012{n}" for n in (3, 3, 4, 5, 6, 7)]
    edit(path, {0: {"counts": "yes"}})
    statuses = [row["status"] for row in update(*entries, listed=listed)[:2]]
    assert statuses == ["graded", "graded; superseded"]


def test_a_missing_student_s_mark_follows_them_to_another_id(update, path, listed):
    update(entry("enoether.ipynb"), listed=Roster([class_list.Student("alovelace", "", [])]))
    edit(path, {1: {"total": "7"}})
    rows = update(entry("enoether.ipynb"), listed=listed)
    assert (rows[1]["student_id"], rows[1]["total"], len(rows)) == ("00123", "7", 5)


def test_marks_saved_as_a_workbook_are_not_passed_over_in_silence(course, tmp_path, path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "empty.ipynb").touch()
    course("grade", "in")
    assert "Warning" not in capsys.readouterr().out
    os.utime(path, (0, 0))
    path.with_suffix(".xlsx").write_bytes(b"PK\x03\x04")
    course("grade", "in")
    assert "gradebook.xlsx are not read" in capsys.readouterr().out
    path.with_suffix(".xlsx").replace(path)
    assert course("grade", "in") == 2 and "save it as CSV" in capsys.readouterr().err


def test_a_row_of_averages_is_kept_and_raises_no_flag(course, tmp_path, path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "empty.ipynb").touch()
    course("grade", "in")
    path.write_text(path.read_text() + "Average,4.5\n")
    assert course("grade", "in") == 0 and read(path)[-1]["score"] == "4.5"
    assert "Look at Average" not in capsys.readouterr().out
