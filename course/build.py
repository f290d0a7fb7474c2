"""Build an assignment: the student's notebook, the solution and the Gradescope zip."""

import json
import secrets
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat import NotebookNode, v4

from course import CourseError, cases, checks, gradescope, master
from course.assignment import Assignment, Question, digest
from course.checks import Case
from course.grading.collecting.submissions import read_notebook
from course.grading.running import runner, sandbox
from course.grading.running.meter import Limits
from course.master import Section
from course.setup_cell import setup_cell
from iccl._files import write_atomically

Cases = dict[str, list[Case]]
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
_FOLDED = {"cellView": "form", "jupyter": {"source_hidden": True}}
_INSTRUCTIONS = """\
**Name:**

**Student ID:**

Run the cells in order. Replace each `...` with your code, and keep the functions' names and the \
headings. After each function, `self_check` tries it on public inputs and names the likely \
mistake. The points come from hidden inputs of other sizes. Use NumPy, SciPy or torch as you \
like, but an answer that calls `iccl` earns nothing. The grader limits each cell's time, so aim \
for a few seconds. When you have finished, restart the kernel, run everything, and hand in this \
one `.ipynb` file (in Colab: File → Download)."""
_SELF_CHECKS = """\
# @title Self-checks for the assignment {name} (run this second)
{version}
def self_check(question):
    import json

    checks = {{"__name__": "self_checks"}}
    exec(_CHECKER, checks)
    checks["report"](globals(), json.loads(_PUBLIC_CASES), question)


_CHECKER = r'''{checker}'''
_PUBLIC_CASES = {cases!r}"""
_SAY = "_Say here, in a sentence or two, what your plots show._"
_TYPE = "_Type your answer here, replacing this text._"


def course_seed(given: str | None, out: Path) -> str:
    """The seed given, or else that of the last build in ``out``, or else a new random one."""
    kept = out / "seed.txt"
    if not given and kept.exists():
        given = kept.read_text(encoding="utf-8")
    if not given or not given.strip():
        given = secrets.token_hex(16)
        print(f"No course seed was set, so a random one is kept in {kept}. Keep it private.")
    write_atomically(kept, f"{given.strip()}\n")
    return given.strip()


def _cells(section: Section, *, checked: bool, solved: bool) -> list[NotebookNode]:
    cells = [
        v4.new_markdown_cell(block.text)
        if block.kind == "text"
        else v4.new_code_cell(block.text if solved else master.blanked(block.text))
        for block in section.blocks
        if block.kind in ("text", "code", "ungraded")
    ]
    if rubric := section.texts("rubric"):
        cells.append(v4.new_markdown_cell(_SAY if cells[-1].cell_type == "code" else _TYPE))
        answer = "\n\n".join([*section.texts("solution"), "**Rubric**", *rubric])
        cells += [v4.new_markdown_cell(answer)] if solved else []
    return [*cells, v4.new_code_cell(f'self_check("{section.name}")')] if checked else cells


def _version(sections: list[Section]) -> str:
    """The line by which a grader knows whether a notebook came from these questions."""
    code = [text for each in sections if each.texts("tests") for text in each.texts("code")]
    return f"# Version of the questions: {digest(code)[:8]}"


def _notebook(name: str, sections: list[Section], tests: Cases, *, solved: bool) -> NotebookNode:
    """A notebook that stands alone: it needs neither its metadata nor any file beside it."""
    public = {
        question: [
            {key: value for key, value in case.items() if key != "instead"}
            for case in each
            if not case["hidden"]
        ]
        for question, each in tests.items()
    }
    self_checks = _SELF_CHECKS.format(
        name=name,
        version=_version(sections),
        checker=Path(checks.__file__).read_text(encoding="utf-8"),
        cases=json.dumps(public, separators=(",", ":")),
    )
    title, *rest = (
        cell
        for each in sections
        for cell in _cells(each, checked=bool(public.get(each.name)), solved=solved)
    )
    cells = [
        title,
        v4.new_markdown_cell(_INSTRUCTIONS),
        v4.new_code_cell(setup_cell(pinned=True), metadata=_FOLDED),
        v4.new_code_cell(self_checks, metadata=_FOLDED),
        *rest,
    ]
    cells = [cell for cell in cells if cell.source]
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
    return v4.new_notebook(cells=cells, metadata=_METADATA)


def _saved(notebook: NotebookNode) -> bytes:
    return f"{nbformat.writes(notebook)}\n".encode()


def student_notebook(path: Path) -> bytes:
    """The student's notebook alone. No seed is read and no hidden case is made."""
    sections = master.read(path)
    tests = dict(cases.generate(path, sections, None))
    return _saved(_notebook(path.stem, sections, tests, solved=False))


def _questions(sections: list[Section], tests: Cases) -> Iterator[Question]:
    code: list[str] = []
    for each in sections:
        texts = ["\n\n".join(each.texts(kind)) for kind in ("text", "rubric", "solution")]
        if each.texts("rubric"):
            yield Question(each.name, each.heading, each.points, [], *texts)
            continue
        code += each.texts("code")
        if each.name:
            texts.append("\n\n".join(code))
            yield Question(each.name, each.heading, each.points, tests[each.name], *texts)
            code = []


def _try_test_functions(assignment: Assignment, solution: NotebookNode) -> None:
    """They get only copies and calls of a submission's objects, so see that this is enough."""
    if not any("source" in case for each in assignment.automatic for case in each.cases):
        return
    submission = read_notebook("solution", _saved(solution), assignment)
    with sandbox.start(unconfined=True) as box:
        outcome = runner.run(submission, assignment, Limits(), box)
    for key, failure in outcome.failures.items():
        if failure is not None:
            raise CourseError(
                f"{assignment.master}: in the grader, the solution fails a test of "
                f"{key.partition('/')[0]}. See 'Test functions' in docs/running-submissions.md."
            )


def build(path: Path, out: Path, *, seed: str) -> Assignment:
    """Write ``out/NAME``. If the master has a fault, an earlier build is left as it was."""
    name, sections = path.stem, master.read(path)
    tests = dict(cases.generate(path, sections, seed))
    student = _notebook(name, sections, tests, solved=False)
    assignment = Assignment(
        name=name,
        questions=list(_questions(sections, tests)),
        headings=[each.heading for each in sections],
        handed_out=[
            *(cell.source for cell in student.cells),
            _version([each.replaced or each for each in sections]),
        ],
        ungraded=[text for each in sections for text in each.texts("ungraded")],
        master=str(path.resolve()),
        master_digest=digest(path.read_bytes().hex()),
    )
    solution = _notebook(name, sections, tests, solved=True)
    _try_test_functions(assignment, solution)
    files = {
        f"student/{name}.ipynb": _saved(student),
        f"autograder/{name}.ipynb": _saved(solution),
        "autograder/assignment.json": assignment.to_json().encode(),
        f"autograder/{name}-autograder.zip": gradescope.archive(assignment),
    }
    for file, content in files.items():
        write_atomically(out / name / file, content)
    return assignment
