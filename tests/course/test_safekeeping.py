"""No mark is lost or wrong through something that the student did not do."""

import errno
import re
import shutil
import threading
from pathlib import Path

import pytest
from filelock import FileLock

from course import MachineFault
from course.__main__ import main
from course.grading.collecting import extras
from course.grading.marks import grade, gradebook
from course.grading.running import runner
from tests.course.classroom import (
    CANVAS,
    LATE,
    A,
    B,
    canvas_marks,
    column,
    feedback,
    kept,
    read,
    rows,
    type_in,
    unzipped,
)

BOOK = Path("gradebook.csv")
FAILED_SAVES = {
    "empty": lambda content: b"",
    "zeros": lambda content: bytes(len(content)),
    "header": lambda content: content.splitlines()[0],
    "first row": lambda content: b"\n".join(content.splitlines()[:2]),
    "mid-row": lambda content: content[: content.index(B.encode()) + 60],
    "deleted": None,
}


@pytest.mark.parametrize("failure", FAILED_SAVES.values(), ids=FAILED_SAVES)
def test_a_failed_save_is_refused_and_costs_no_backup(course, marked, failure):
    course("grade", "in")
    BOOK.write_bytes(failure(BOOK.read_bytes())) if failure else BOOK.unlink()
    assert course("grade", "in") == course("export", "canvas") == 2
    for backup in ("previous.csv", "history/latest.csv"):
        shutil.copy(f"gradebook-files/{backup}", BOOK)
        assert course("export", "canvas") == 0
        assert canvas_marks() == {"41001": "8.5", "41002": "4", "41003": "0"}


def test_rows_can_be_dropped_on_purpose_and_every_state_is_kept(course, marked, capsys):
    for comment in ("FIRST", "SECOND", "THIRD"):
        type_in({A: {"comment": comment}})
        course("grade", "in")
    BOOK.unlink()
    assert course("grade", "in") == 2 and "delete gradebook-files" in capsys.readouterr().err
    Path("gradebook-files/history/latest.csv").unlink()
    assert course("grade", "in") == course("grade", "in") == 0
    assert rows()[A]["comment"] == "" and all(map(kept, (b"FIRST", b"SECOND", b"THIRD")))


def test_marks_that_are_saved_while_it_grades_are_kept(course, hand_in, marked, monkeypatch):
    run = runner.run

    def run_while_marking(*arguments, **options):
        type_in({B: {"q3": "3"}})
        return run(*arguments, **options)

    monkeypatch.setattr(runner, "run", run_while_marking)
    hand_in(f"in/{LATE}")
    assert course("grade", "in") == 0 and rows()[B]["total"] == "6"


@pytest.mark.parametrize("command", [("grade", "in"), ("export", "canvas")])
def test_a_second_command_waits_for_the_first(course, marked, monkeypatch, command):
    waiting, statuses, before = threading.Event(), [], BOOK.read_bytes()
    monkeypatch.setattr(grade, "say", lambda line: "Waiting" in line and waiting.set())
    second = threading.Thread(target=lambda: statuses.append(course(*command)))
    with FileLock("gradebook-files/lock"):
        second.start()
        assert waiting.wait(60) and BOOK.read_bytes() == before
    second.join()
    assert statuses == [0] and rows()[A]["total"] == "8.5"


def test_a_fault_of_the_machine_is_no_result_and_holds_up_nobody(course, hand_in, monkeypatch):
    run = runner.run

    def fail_for_a(submission, *arguments, **options):
        if submission.name == A:
            raise MachineFault("The disk is full.")
        return run(submission, *arguments, **options)

    hand_in(f"in/{A}")
    hand_in(f"in/{B}")
    with monkeypatch.context() as patch:
        patch.setattr(runner, "run", fail_for_a)
        assert course("grade", "in", "--workers", "1") == 2
    assert column("status") == {A: "waiting", B: "graded"}
    assert course("grade", "in") == 0 and column("score") == {A: "6", B: "6"}


@pytest.mark.parametrize("room", range(0, 12))
def test_a_disk_that_fills_at_any_write_loses_nothing(course, hand_in, marked, monkeypatch, room):
    write, written = Path.write_bytes, []

    def write_until_full(path, content):
        written.append(path)
        if len(written) > room:
            write(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    hand_in(f"late/{LATE}")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        assert course("grade", "late", "--penalty", "1") == 2
    assert course("grade", "late", "--penalty", "1") == 0
    assert column("total") == {A: "8.5", B: "4", LATE: ""}
    assert (rows()[LATE]["score"], rows()[LATE]["penalty"]) == ("6", "1")


def test_a_marked_file_that_cannot_be_read_any_more_is_not_exported_with_0(course, marked):
    Path("in", B).unlink()
    Path("in", B).symlink_to("nowhere")
    course("grade", "in")
    assert course("export", "canvas") == 1 and "41002" not in canvas_marks()
    assert kept(b"Answer of B")


def test_a_damaged_state_does_not_drop_the_class_list_in_silence(course, marked, capsys):
    for path in Path("gradebook-files/state").iterdir():
        path.write_bytes(b"")
    assert course("grade", "in") == 2 and "roster.json is damaged" in capsys.readouterr().err
    Path("gradebook-files/state/roster.json").unlink()
    assert course("export", "canvas", "--roster", "class.csv") == 0
    assert canvas_marks()["41001"] == "8.5"


def test_a_lost_build_is_not_replaced_by_the_book_s(tmp_path, capsys):
    (tmp_path / "book.csv").write_text("submission,status")
    options = ["--gradebook", str(tmp_path / "book.csv"), "--assignments", str(tmp_path / "gone")]
    assert main(["grade", "descent", str(tmp_path), *options]) == 2
    assert "same masters and seed" in capsys.readouterr().err and not (tmp_path / "gone").exists()


def test_a_file_that_is_taken_out_or_overwritten_is_kept_and_gives_no_0(course, hand_in):
    hand_in(f"in/{A}", "Answer of A")
    hand_in(f"in/{B}", "Answer of B")
    course("grade", "in", "--roster", "class.csv")
    Path("in", B).unlink()
    course("grade", "in")
    hand_in(f"in/{A}", "Another answer")
    course("grade", "in")
    assert kept(b"Answer of A") and kept(b"Answer of B")
    assert course("export", "canvas") == 1 and canvas_marks() == {"41003": "0"}
    type_in({B: {"counts": "no"}})
    assert course("export", "canvas") == 1 and canvas_marks() == {"41002": "0", "41003": "0"}


def test_lost_points_with_an_answer_in_a_text_cell_are_held_back(course, hand_in):
    text = "Here it is:\n```python\ndef second(x):\n    return x\n```"
    hand_in(f"in/{A}", text, "return 0")
    hand_in(f"in/{B}", text)
    course("grade", "in")
    assert column("status") == {A: "graded; code in text", B: "graded"}
    assert "Markdown" in feedback(A)
    type_in({A: {"q3": "1"}, B: {"q3": "1"}})
    assert course("export", "canvas") == 1 and canvas_marks() == {"41002": "7"}


def test_lost_points_with_a_file_left_out_are_held_back(course, hand_in, monkeypatch):
    monkeypatch.setattr(extras, "MOST_BYTES", 3)
    hand_in(f"in/{A}", code="return 0")
    Path("in/astudent_41001_900005_helper.py").write_text("x = 1")
    course("grade", "in")
    type_in({A: {"q3": "1"}})
    assert course("export", "canvas") == 2 and rows()[A]["status"] == "graded; files left out"


def test_ids_that_were_saved_with_decimals_still_match(course, marked):
    Path("class.csv").write_text(re.sub(r",(4100\d),(770\d)", r",\1.0,\2.0", CANVAS))
    type_in({name: {"student_id": f"{text}.0"} for name, text in column("student_id").items()})
    assert course("export", "canvas", "--roster", "class.csv") == 0
    sheet = read("gradebook-files/canvas/marks.csv")[1:]
    assert [(row["ID"], row["SIS User ID"]) for row in sheet] == [
        (f"4100{n}", f"770{n}") for n in (1, 2, 3)
    ]
    assert "id=hand" not in BOOK.read_text()


@pytest.mark.parametrize(("heading", "cell"), [("", ""), ("SIS User ID,", "s{},")])
def test_canvas_s_export_may_lack_the_logins(course, hand_in, heading, cell):
    lines = [f'"{name}, Student",4100{n},{cell.format(n)}1' for n, name in enumerate("AB", 1)]
    Path("class.csv").write_text(
        "\n".join([f"Student,ID,{heading}Section", "Points Possible", *lines])
    )
    hand_in(f"in/{A}")
    course("grade", "in", "--roster", "class.csv")
    type_in({A: {"q3": "1"}})
    assert course("export", "canvas") == 0
    assert [row["ID"] for row in read("gradebook-files/canvas/marks.csv")[1:]] == ["41001", "41002"]


@pytest.mark.parametrize(
    ("file", "signature", "zeros"),
    [("team1_41001_900001_toy.ipynb", "", {}), (A, "Student A, Student B", {"41003": "0"})],
)
def test_no_0_can_replace_a_canvas_group_s_mark(course, hand_in, file, signature, zeros):
    hand_in(f"in/{file}", name=signature)
    course("grade", "in", "--roster", "class.csv")
    type_in({file: {"q3": "1"}})
    assert course("export", "canvas") == 1 and canvas_marks() == {"41001": "7"} | zeros
    assert course("export", "canvas", "--skip-missing") == 0 and canvas_marks() == {"41001": "7"}


def moodle_marks():
    """As Moodle takes them: it skips a grade that equals 0, and stores five decimals."""
    sheet = read("gradebook-files/moodle/marks.csv")
    grades = {int(row["Identifier"].split()[1]): float(row["Grade"]) for row in sheet}
    return {number: round(value, 5) for number, value in grades.items() if value}


def test_a_moodle_group_shares_its_mark_and_gets_its_own_feedback(course, hand_in):
    members = zip("ABCDE", ["Red", "Red", "Blue", "Blue", "Green"], strict=True)
    lines = [f"Participant {n},Student {s},{group}" for n, (s, group) in enumerate(members, 1)]
    Path("class.csv").write_text("\n".join(["Identifier,Full name,Group", *lines]))
    red, blue = (f"{group}_assignsubmission_file/toy.ipynb" for group in ("Red_3", "Blue_1"))
    hand_in(f"in/{red}", name="Student B")
    hand_in(f"in/{blue}", code="return 0")
    course("grade", "in", "--roster", "class.csv")
    type_in({red: {"q3": "1"}})
    assert course("export", "moodle") == 1 and moodle_marks() == {1: 7, 2: 7, 5: 0}
    type_in({blue: {"q3": "2"}, "Participant 4": {"total": "1"}})
    assert course("export", "moodle") == 0 and moodle_marks() == {1: 7, 2: 7, 3: 5, 4: 1, 5: 0}
    returned = {name.split("_")[1]: text.decode() for name, text in unzipped("moodle").items()}
    assert returned == {"3": feedback(red), "1": feedback(blue)}


@pytest.mark.parametrize("options", [[], ["--roster", "class.csv"]])
def test_a_moodle_group_s_number_is_never_taken_for_a_participant_s(course, hand_in, options):
    name = "Red_3_assignsubmission_file/toy.ipynb"
    hand_in(f"in/{name}", name="Student A")
    course("grade", "in", *options)
    type_in({name: {"q3": "1"}})
    assert course("export", "moodle") == 2


def test_the_work_grows_in_proportion_to_the_class(course, hand_in, monkeypatch):
    """It counts how often a row's record is read, which every step on a row does."""
    record, reads = gradebook.Row.record.fget, []
    counted = property(lambda row: reads.append(1) or record(row))
    monkeypatch.setattr(gradebook.Row, "record", counted)
    cost = []
    for size in (20, 100):
        for number in range(size):
            hand_in(f"in{size}/{number}.ipynb")
        reads.clear()
        assert course("grade", f"in{size}", "--gradebook", f"{size}.csv") == 0
        cost.append(len(reads))
    assert cost[1] < 8 * cost[0]  # the square would be 25
