"""The Gradescope zip, and what it runs there: the folder grader's engine on one submission."""

import io
import json
import sys
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from course import PROJECT, CourseError
from course.assignment import Assignment
from course.grading.collecting.downloads import collect
from course.grading.running import runner, sandbox
from course.grading.running.meter import Limits
from course.grading.running.outcome import Outcome

_SETUP = """\
#!/usr/bin/env bash
# For Gradescope's Ubuntu 22.04 image, whose own Python is too old.
set -euo pipefail
apt-get update
apt-get install -y python3-pip libseccomp2
python3 -m pip install --target /opt/uv uv
uv=/opt/uv/bin/uv
export UV_PYTHON_INSTALL_DIR=/opt/python  # submissions run as nobody, who cannot enter /root
cd /autograder
$uv venv --python {python} venv
install="$uv pip install --python venv/bin/python --no-cache --compile-bytecode"
$install --torch-backend cpu torch=={torch}
$install -r source/requirements.txt
venv/bin/python -c "import matplotlib.pyplot"  # builds the font cache
"""
_RUN = """\
#!/usr/bin/env bash
# The numbers are the CPU seconds for each cell and each test, the megabytes for the notebook, and
# the seconds for everything. Keep the last a minute under the autograder's timeout.
# If this machine cannot confine a notebook, --unconfined after them runs it all the same.
chmod -f go= source/assignment.json submission* results *.zip
PYTHONPATH="$PWD/source" exec venv/bin/python -m course.gradescope {seconds:g} {megabytes:g} 540
"""


def _requirements() -> str:
    """The package's dependencies, with our NumPy and SciPy, and the kit's."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pinned = ("numpy", "scipy")
    lines = [f"{name}=={version(name)}" for name in pinned]
    lines += [each for each in project["dependencies"] if not each.startswith(pinned)]
    kit = (PROJECT / "course" / "requirements.txt").read_text(encoding="utf-8").splitlines()
    return "\n".join([*lines, *(line for line in kit if not line.startswith("#")), ""])


def archive(assignment: Assignment) -> bytes:
    """The zip to upload: two scripts, the cases, the kit without its masters, and the package."""
    python = "{}.{}".format(*sys.version_info)
    files = {
        "setup.sh": _SETUP.format(python=python, torch=version("torch").split("+")[0]),
        "run_autograder": _RUN.format(**vars(Limits())),
        "requirements.txt": _requirements(),
        "assignment.json": assignment.to_json(),
    }
    patterns = ("course/**/*.py", "iccl/**/*.py", "iccl/**/*.pyi")
    for path in sorted(path for pattern in patterns for path in PROJECT.glob(pattern)):
        files[path.relative_to(PROJECT).as_posix()] = path.read_text(encoding="utf-8")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for name, text in files.items():
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Unix, so that a zip made on Windows has permissions too
            member.external_attr = (0o100755 if text.startswith("#!") else 0o100644) << 16
            zipped.writestr(member, text, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _results(outcome: Outcome, assignment: Assignment) -> dict[str, Any]:
    """Self-checks are shown at once. Points, and so the total, when the grades are published."""
    shown, scored = [], []
    for question in assignment.automatic:
        if not all(case["hidden"] for case in question.cases):
            failed = outcome.self_check(question)
            shown.append(
                {
                    "name": f"Self-check of {question.name}",
                    "status": "failed" if failed else "passed",
                    "output": failed,
                    "visibility": "visible",
                }
            )
        scored.append(
            {
                "name": question.heading,
                "score": round(outcome.points(question), 6),
                "max_score": question.points,
                "output": "\n".join(outcome.hidden_tests(question)),
                "visibility": "after_published",
            }
        )
    return {
        "score": round(sum(outcome.points(each) for each in assignment.automatic), 6),
        "output": "\n".join(outcome.trouble()),
        "output_format": "text",
        "tests": [*shown, *scored],
    }


def grade(home: Path, *, limits: Limits, within: float, unconfined: bool = False) -> None:
    """Grade ``home/submission`` into ``home/results``. Of several notebooks, the best counts."""
    tests = home / "source" / "assignment.json"
    assignment = Assignment.load(tests)
    others = {each.resolve() for each in home.iterdir() if each.name != "submission"}
    found = collect(home, assignment, skip=others)
    notebooks, results = [each for each in found if not each.problem], []
    if notebooks:
        share = within / len(notebooks)
        with sandbox.start(unconfined=unconfined, private=[tests]) as box:
            for each in notebooks:
                outcome = runner.run(each, assignment, limits, box, within=share)
                results.append(_results(outcome, assignment))
    problems = [f"{each.name}: {each.problem}. {each.details}" for each in found]
    output = "\n".join(["Nothing could be graded. Hand in your .ipynb file.", *problems])
    nothing = {"score": 0, "output": output, "output_format": "text"}
    best = max(results, key=lambda each: each["score"], default=nothing)
    (home / "results").mkdir(exist_ok=True)
    (home / "results" / "results.json").write_text(json.dumps(best), encoding="utf-8")


if __name__ == "__main__":
    seconds, megabytes, overall = map(float, sys.argv[1:4])
    try:
        unconfined = "--unconfined" in sys.argv
        grade(Path.cwd(), limits=Limits(seconds, megabytes), within=overall, unconfined=unconfined)
    except CourseError as error:  # with no results, Gradescope reports a failure and gives no mark
        sys.exit(f"error: {error}\nOn Gradescope, options go on the last line of run_autograder.")
