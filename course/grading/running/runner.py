"""Run one submission in passes, each from the top in a new worker and folder.

The first pass has only the public cases, and is the only one whose text and figures are kept. The
others have the hidden cases, and give only numbers. One is enough, unless an answer calls an
earlier one that is faulty: it then waits for the next pass, when the earlier mark is settled.

A step that overruns or crashes takes its worker with it. The pass then starts again without that
step, so the questions that it does not touch still score.
"""

import math
import re
import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from course.assignment import Assignment
from course.grading.collecting.submissions import Submission
from course.grading.running.link import LONGEST, Message
from course.grading.running.meter import Limits, Meter, Step, Stopped
from course.grading.running.outcome import Outcome
from course.grading.running.sandbox import Attempt, Sandbox
from course.grading.running.trials import Answer, Result, Trials

#: Raised when a notebook may earn other marks than before, so that stored outcomes are redone.
ENGINE = 5
#: The most workers in a pass, packages named as missing, and characters printed by a cell.
_ATTEMPTS, _PACKAGES, _PRINTED = 100, 20, 40_000
#: A figure takes at least this much of the room for figures, which so bounds their number too.
_SMALLEST_PLOT = 10_000


def _text(said: str, most: int) -> str:
    return said[:most].encode(errors="replace").decode()


class _Transcript:
    """What the workers of one pass have said, cut down to size."""

    def __init__(self) -> None:
        self.outcome, self._room = Outcome(), LONGEST
        #: The packages that were not found. The notebook has a fallback for an optional one.
        self.packages: dict[str, set[str]] = {"missing": set(), "optional": set()}

    def hear(self, message: Message, cell: str) -> bool:
        """Return whether it is something that a worker may say."""
        outcome = self.outcome
        match list(message.items()):
            case [("error", str(text))]:
                outcome.errors.setdefault(cell, _text(text, 300))
            case [("printed", str(text))]:
                if text:
                    outcome.printed[cell] = _text(text, _PRINTED)
            case [("plot", str(png))] if re.fullmatch(r"[A-Za-z0-9+/=]+", png):
                self._room -= max(len(png), _SMALLEST_PLOT)
                if self._room > 0:
                    outcome.plots.setdefault(cell, []).append(f"data:image/png;base64,{png}")
            case [("missing" | "optional" as kind, str() | None as name)]:
                names = self.packages[kind]
                if name and re.fullmatch(r"(?a)[A-Za-z]\w{0,60}", name) and len(names) < _PACKAGES:
                    names.add(name)
            case _:
                return False
        return True


@dataclass
class _Run:
    """One submission, and what its passes so far have found, so that no wait is repeated."""

    sandbox: Sandbox
    cells: dict[int, str]
    files: dict[str, bytes]
    limits: Limits
    end: float
    cuts: dict[int, list[int]] = field(default_factory=dict)
    known: dict[Hashable, Result] = field(default_factory=dict)
    incidents: set[str] = field(default_factory=set)

    def make_pass(self, answers: list[Answer], *, scored: bool) -> _Transcript:
        """It may take half of the time that is left, since another may follow."""
        transcript, meter = _Transcript(), Meter(self.limits, (time.monotonic() + self.end) / 2)
        for _ in range(_ATTEMPTS):
            try:
                with self.sandbox.attempt(self.files, meter) as attempt:
                    self._converse(attempt, answers, transcript, scored)
                break
            except Stopped as stopped:
                if not self._blame(stopped, transcript):
                    break
        return transcript

    def _blame(self, stopped: Stopped, transcript: _Transcript) -> bool:
        """Charge a step with its incident. Return whether another attempt can avoid it."""
        self.incidents.add(stopped.incident)
        task, statement = stopped.step
        if not isinstance(task, int):
            if not stopped.final:
                self.known[task] = Result(stopped.words, incident=stopped.incident)
            return not stopped.final
        transcript.outcome.errors[str(task)] = stopped.words
        cuts = self.cuts.setdefault(task, [])
        cuts.append(statement)
        return not stopped.final and cuts.count(statement) < 3

    def _converse(
        self, attempt: Attempt, answers: list[Answer], transcript: _Transcript, scored: bool
    ) -> None:
        link = attempt.worker("notebook")
        trials = Trials(answers, self.known, attempt, link, scored=scored)
        names = {each.question.name: each.names for each in answers}
        cell = Step(min(self.cells, default=0))

        def hear(message: Message) -> None:
            match message:
                case {"call": function, "arguments": tuple(arguments), "named": dict(named)}:
                    link.reply(lambda: function(*arguments, **named))
                case {"attribute": _}:
                    link.send(raised="AttributeError", text="the grader's objects show nothing")
                case _ if not transcript.hear(message, str(cell.task)):
                    link.broken(True)

        link.handle = hear
        link.send(cells=self.cells, cuts=self.cuts, names=names, drawing=not scored)
        while not (scored and trials.finished()):
            match message := link.receive():
                case {"finished": True}:
                    return
                case {"cell": int(number), "statement": int(index)} if number in self.cells:
                    attempt.meter.step = cell = Step(int(number), min(max(index, -1), 10**6))
                case {"due": str(q), "place": str(at), "rebound": set(new), "functions": set(has)}:
                    if q not in names:
                        link.broken(True)
                    trials.due(q, at[:200], new, has)
                    attempt.meter.step = cell
                    link.send(value=None)
                case _:
                    hear(message)


def _code(submission: Submission, assignment: Assignment) -> dict[int, str]:
    """The cells to run, by number. One keystroke turns code into Markdown, so that may count."""
    ungraded = {"".join(source.split()) for source in assignment.ungraded}
    own = [cell for cell in submission.cells if cell.source not in assignment.handed_out]
    tested = assignment.tested

    def defined(source: str) -> set[str]:
        return tested & set(re.findall(r"(?m)^def +(\w+)\(", source))

    answered = {name for cell in own if cell.kind == "code" for name in defined(cell.source)}
    cells = {}
    for number, cell in enumerate(submission.cells, 1):
        if cell.kind == "code":
            if "".join(cell.source.split()) not in ungraded:
                cells[number] = cell.source
        elif defined(cell.source) - answered and cell.source not in assignment.handed_out:
            cells[number] = re.sub(r"(?m)^```.*", "", cell.source)
    return cells


def _outcome(
    transcript: _Transcript, public: list[Answer], scored: list[Answer], passed: list[str]
) -> Outcome:
    """Text comes from the public pass alone. The others give only yes or no for each case."""
    outcome, missing, mended = transcript.outcome, transcript.packages["missing"], set[str]()
    for shown, answer in zip(public, scored, strict=True):
        name = answer.question.name
        hidden = [each.failure and "" for each in answer.best[len(shown.best) :]]
        told = [each.failure and _text(each.failure, 1000) for each in shown.best]
        outcome.failures |= {f"{name}/{i}": each for i, each in enumerate([*told, *hidden])}
        if name in passed and any(told) and "" in hidden:
            outcome.disputed.append(name)
        if any(told) or "" in hidden:
            missing |= transcript.packages["optional"]  # the student's fallback may be what failed
        else:
            mended |= answer.names
        if carried := {function for each in answer.best for function in each.carried} - mended:
            outcome.carried[name] = sorted(carried)
    outcome.missing = sorted(missing)
    return outcome


def run(
    submission: Submission,
    assignment: Assignment,
    limits: Limits,
    sandbox: Sandbox,
    *,
    within: float = math.inf,
) -> Outcome:
    """Run a notebook's code cells and try its answers.

    Within ``within`` seconds on the clock, it ends with the points that have been earned.
    It raises MachineFault, and gives no outcome, if the machine let the notebook down.
    """
    cells, questions = _code(submission, assignment), assignment.automatic
    passes = _Run(sandbox, cells, submission.files, limits, time.monotonic() + within)
    public = [Answer(q, [case for case in q.cases if not case["hidden"]]) for q in questions]
    transcript = passes.make_pass(public, scored=False)
    scored = [Answer(q, q.cases) for q in questions]
    while not all(each.settled for each in scored):
        passes.make_pass(scored, scored=True)
        for each in scored:
            each.settled, each.deferred = each.settled or not each.deferred, False
    saved = "\n".join(text for cell in submission.cells for _, text in cell.outputs)
    passed = re.findall(r"(q\d+) passes its self-check", saved)
    transcript.outcome.incidents = sorted(passes.incidents)
    return _outcome(transcript, public, scored, passed)
