"""Class lists, and whose each submission is."""

import pytest

from course import CourseError
from course.grading import roster
from course.grading.roster import Roster

CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section
    Points Possible,,,,
"Lovelace, Ada",501,00123,alovelace,A
"Noether, Émmy",502,00124,enoether,A
"Lee, Ann",503,00125,alee,A
"Lee, Mary Ann",504,00126,mlee,A
"Lee, Ann",505,00127,alee2,B
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "roster.csv"


@pytest.fixture
def listed(path):
    path.write_text(CANVAS, encoding="utf-8")
    return Roster(roster.read(path))


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("lovelaceada_LATE_501_99871_descent-1.ipynb", ["00123"]),
        ("Emmy Noether_7781_assignsubmission_file_/descent.ipynb", ["00124"]),
        ("HW 2_enoether_attempt_2026-01-05-10-11-12_descent.ipynb", ["00124"]),
        ("AdaLovelaceHW2 (1).zip", ["00123"]),
        ("123.ipynb", ["00123"]),
        ("Mary Ann Lee.ipynb", ["00126"]),
        ("Ann Lee.ipynb", ["00125", "00127"]),
        ("leeann_505_1_descent.ipynb", ["00127"]),
        ("Joann Lee 1234.ipynb", []),
    ],
)
def test_whose_file_it_is(listed, name, ids):
    assert [student.id for student in listed.match(name)] == ids


@pytest.mark.parametrize(
    ("name", "ids"),
    [("hw2.ipynb", []), ("Ada Lovelace (2).ipynb", ["001"]), ("hw1_002.ipynb", ["002"])],
)
def test_a_small_number_in_a_file_s_name_is_no_id(path, name, ids):
    path.write_text("ID,Name\n001,Ada Lovelace\n002,Emmy Noether\n")
    assert [student.id for student in Roster(roster.read(path)).match(name)] == ids


@pytest.mark.parametrize(
    "content",
    [
        "Class list\r\n\r\nLast name;First name;Student ID\r\nNoether;Émmy;7\r\n;;\r\n".encode(
            "cp1252"
        ),
        "ID,Name\n7,Émmy Noether\0\n---\nExported on Monday\n".encode(),
        "ID\tName\n7\tÉmmy Noether\n".encode("utf-16"),
        'sep=,\n Full Name , SID \n"Émmy  Noether",="7"\n'.encode("utf-8-sig"),
    ],
)
def test_rosters_as_spreadsheets_save_them(path, content):
    path.write_bytes(content)
    assert [(each.id, each.name) for each in roster.read(path)] == [("7", "Émmy Noether")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ID,Name\n1,A\n1,B\n", "share the id"),
        ("ID,Name\n1.23E+11,A\n", "rounded"),
        ("1,A\n", "no header"),
    ],
)
def test_a_doubtful_roster_is_refused(path, content, message):
    path.write_text(content)
    with pytest.raises(CourseError, match=message):
        roster.read(path)
