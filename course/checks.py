"""Compare a student's function with stored numbers.

This one file runs in the student's notebook too, so it needs nothing but NumPy. A case holds inputs
and what should come of them, never a solution. In grading, ``results`` runs in the submission's
process, and ``compare`` in the grader's.
"""

import ast
import inspect
import sys
import time
import warnings
from collections.abc import Callable, Container
from types import CodeType, FunctionType
from typing import Any

import numpy as np

Case = dict[str, Any]
Arrays = list[np.ndarray]
#: How many standard errors a sampler's statistic may stray. Chance does so once in 500 million.
STANDARD_ERRORS = 6
#: CPU seconds for one public case, beyond which a larger hidden one might meet the time limit.
SLOW = 1.0


class WrongValue(AssertionError):
    """The function returned a result, and it is not the right one."""


def inputs(case: Case) -> list[Any]:
    """A fresh copy of the case's inputs."""
    return [np.array(value) if isinstance(value, list) else value for value in case["inputs"]]


def call(function: Any, case: Case, parts: int = 1) -> Any:
    """The function's result on the case's inputs. It is meant to return ``parts`` values."""
    rng = [np.random.default_rng(case["seed"])] if "seed" in case else []
    borrowed = []

    def watch(frame: Any, event: str, _: Any) -> None:
        # Anything that looks through the modules calls the package's __getattr__.
        package = str(frame.f_globals.get("__name__")).split(".")[0]
        if event == "call" and package == "iccl" and frame.f_code.co_name != "__getattr__":
            borrowed.append(True)

    # Watching every call is slow, and needless until the package has been imported.
    before, watched = sys.getprofile(), "iccl" in sys.modules
    sys.setprofile(watch if watched else before)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if "calls" in case:  # each call is one draw, to see that nothing ties its rows together
                draws = [function(*inputs(case), *rng) for _ in range(case["calls"])]
                result = tuple(zip(*draws, strict=True)) if parts > 1 else draws
            else:
                result = function(*inputs(case), *rng)
    except (Exception, SystemExit) as error:
        if not borrowed:
            raise AssertionError(f"It raised {type(error).__name__}: {error}") from None
    finally:
        sys.setprofile(before)
    if not watched and "iccl" in sys.modules:
        return call(function, case, parts)
    if borrowed:
        raise AssertionError("It calls iccl. An answer must do the work itself to earn points.")
    return result


def plain(value: Any) -> Any:
    """The same value with each tensor, even one inside a list, as a NumPy array."""
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def arrays(result: Any, parts: int) -> Arrays:
    """The ``parts`` values that a function returned, as arrays of floats."""
    if result is None or result is Ellipsis:
        raise AssertionError("It returns nothing yet. Replace the ... and end with `return`.")
    try:
        values = [result] if parts == 1 else list(result)
        found = [np.asarray(plain(value), dtype=float) for value in values]
    except (TypeError, ValueError):
        found = []
    if len(found) != parts:
        wanted = "one array or number" if parts == 1 else f"{parts} values, as a tuple"
        raise AssertionError(f"It should return {wanted}.")
    return [value.reshape(()) if value.size == 1 else value for value in found]


def results(function: Any, case: Case, parts: int) -> Arrays:
    return arrays(call(function, case, parts), parts)


def summary(parts: Arrays, case: Case) -> dict[str, Any]:
    """Their shapes, and their values or, for draws, means and variances of bounded functions."""
    shapes = [list(part.shape) for part in parts]
    if "seed" not in case:
        return {"shapes": shapes, "values": parts}
    if shapes != case["shapes"]:
        return {"shapes": shapes}
    z = (columns(parts, case) - case["centre"]) / case["scale"]
    u = np.nan_to_num(np.tanh(z), nan=2.0)
    i, j = np.triu_indices(u.shape[1])
    # The means of u_i u_j, of its square and of its fourth power, for every pair of columns.
    first, second, fourth = ((v.T @ v)[i, j] / len(u) for v in (u, u * u, (u * u) ** 2))
    # This compares each draw with the next, to see that they are independent.
    centred = u - u.mean(0)
    successive = centred * np.roll(centred, 1, axis=0)
    mean = np.hstack([u.mean(0), first, second, successive.mean(0)])
    variance = np.hstack([u.var(0), second - first**2, fourth - second**2, successive.var(0)])
    return {"shapes": shapes, "mean": mean, "variance": variance.clip(0) / len(u)}


def columns(parts: Arrays, case: Case) -> np.ndarray:
    """One row for each draw: its numbers, then whatever else the question observes."""
    scope: dict[str, Any] = {"np": np}
    exec(case.get("observe", "observe = None"), scope)
    extra = [scope["observe"](*parts, *inputs(case))] if scope["observe"] else []
    return np.hstack([part.reshape(len(part), -1) for part in [*parts, *extra]])


def agrees(found: dict[str, Any], stored: dict[str, Any], case: Case) -> bool:
    if found["shapes"] != stored["shapes"]:
        return False
    if "values" in stored:
        for value, target in zip(found["values"], map(np.array, stored["values"]), strict=True):
            slack = 0.1 * case["tolerance"] * np.abs(target[np.isfinite(target)]).max(initial=1e-3)
            if not np.allclose(value, target, rtol=case["tolerance"], atol=slack, equal_nan=True):
                return False
    if "mean" in stored:
        spread = np.sqrt(found["variance"] + stored["variance"])
        return bool(np.all(abs(found["mean"] - stored["mean"]) <= STANDARD_ERRORS * spread + 1e-3))
    return True


def _difference(found: dict[str, Any], case: Case) -> str:
    if found["shapes"] != case["shapes"]:
        got, wanted = (" and ".join(str(tuple(s)) for s in x["shapes"]) for x in (found, case))
        return f"The result has shape {got}, and should have {wanted}."
    if "seed" in case:
        return "The draws do not have the right distribution, or are not independent."
    with np.printoptions(precision=4, threshold=30, suppress=True):
        wanted = "\n".join(str(np.array(value)) for value in case["expected"]["values"])
        return "Expected\n{}\nbut got\n{}".format(wanted, "\n".join(map(str, found["values"])))


def compare(parts: Arrays, case: Case) -> None:
    """Raise WrongValue, with any hint that fits, unless these results pass the case."""
    found = summary(parts, case)
    if not agrees(found, case["expected"], case):
        hints = [hint for hint, wrong in case["mistakes"].items() if agrees(found, wrong, case)]
        lines = [f"Likely mistake: {hint}" for hint in hints[:1]]
        raise WrongValue("\n".join([*lines, _difference(found, case)]))


def run_test(case: Case, variable: Callable[[str], Any]) -> None:
    """Run a test that is written as a function, whose parameters name what it needs."""
    scope: dict[str, Any] = {"np": np, "COURSE_SEED": case["course_seed"]}
    exec(case["source"], scope)
    test = scope[case["test"]]
    test(*map(variable, inspect.signature(test).parameters))


def applicable(case: Case, functions: Container[str]) -> Case:
    """The case for a notebook with these functions, which may have an earlier question's."""
    for each in (case, case.get("instead", case)):
        if each["function"] in functions:
            return each
    raise AssertionError(
        f"{case['function']} is not a function. Run its definition, and keep its name for it alone."
    )


def verify(env: dict[str, Any], case: Case) -> None:
    """Raise an AssertionError that explains the failure, unless ``env`` passes the case."""
    if "source" in case:
        call(lambda: run_test(case, env.get), {"inputs": []})
    else:
        case = applicable(case, {name for name in names([case]) if callable(env.get(name))})
        compare(results(env[case["function"]], case, len(case["shapes"])), case)


def names(cases: list[Case]) -> set[str]:
    """The student's names that these cases test."""
    found = set()
    for case in [*cases, *(case["instead"] for case in cases if "instead" in case)]:
        if "source" in case:
            test = ast.parse(case["source"]).body[-1]
            found |= {node.arg for node in ast.walk(test) if isinstance(node, ast.arg)}
        else:
            found.add(case["function"])
    return found


def reach(env: dict[str, Any], roots: set[str]) -> dict[str, Any]:
    """Those of these variables that exist, and all that their functions mention, at any depth."""
    found: dict[str, Any] = {}
    waiting: list[Any] = list(roots)
    while waiting:
        item = waiting.pop()
        if isinstance(item, CodeType):
            waiting += [*item.co_names, *(c for c in item.co_consts if isinstance(c, CodeType))]
        elif item in env and item not in found:
            found[item] = value = env[item]
            inner = inspect.getattr_static(value, "__wrapped__", None)
            parts = vars(value).values() if isinstance(value, type) else [value, inner]
            functions = [each for each in parts if isinstance(each, FunctionType)]
            waiting += [each.__code__ for each in functions if each.__globals__ is env]
    return found


def _first_failure(env: dict[str, Any], cases: list[Case]) -> tuple[str, float]:
    """What to say of the first case that fails, and the CPU seconds of the slowest."""
    slowest = 0.0
    for case in cases:
        start = time.process_time()
        try:
            verify(env, case)
        except AssertionError as error:
            setting = f" with {case['setting']}" if case.get("setting") else ""
            return f"fails its self-check{setting}.\n{error}", slowest
        slowest = max(slowest, time.process_time() - start)
    return "", slowest


def report_exercise(env: dict[str, Any], cases: list[Case]) -> AssertionError | None:
    """Print the verdict on an exercise in a chapter, and return its first failure."""
    for case in cases:
        try:
            verify(env, case)
        except AssertionError as error:
            print(f"{case['function']} fails its check with {case['setting']}.\n{error}")
            return error
    print(f"{cases[0]['function']} passes its checks.")
    return None


def report(env: dict[str, Any], questions: dict[str, list[Case]], name: str) -> None:
    """Print the result of a question's self-check."""
    if name not in questions:
        raise ValueError(f"{name!r} has no self-check. Choose from {', '.join(questions)}.")
    failure, seconds = _first_failure(env, questions[name])
    if not failure:
        print(f"{name} passes its self-check. The grader will try other inputs too.")
        if seconds > SLOW:
            print(
                f"Warning: it is slow. One test took {seconds:.1f} s, and the grader stops a test "
                "at 30 s unless your instructor has set another limit. Its inputs may be larger "
                "and its computer slower, so try array operations in place of loops."
            )
        return
    own = names(questions[name])
    used = set(reach(env, own)) - own
    for earlier in list(questions)[: list(questions).index(name)]:
        called = sorted(used & names(questions[earlier]))
        if called and _first_failure(env, questions[earlier])[0]:
            print(
                f"{name} fails its self-check, but the fault may lie in {', '.join(called)}, which "
                f"it calls and which fails its own. Mend {earlier} first, then check {name} again."
            )
            return
    print(f"{name} {failure}")
