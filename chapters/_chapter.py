"""A chapter's claims, which judge the results of that chapter's own cells."""

import ast
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from iccl.claims import Claim, Comparison, Evidence, Result
from iccl.claims._ledger import remember, warned

from ._cells import Cells, Experiments


@dataclass(frozen=True)
class Control:
    """Marks a judge's comparison as a control: a wrong prediction, which must be rejected."""

    comparison: Comparison


Checks = Iterator[Comparison | Control]
Judge = Callable[..., Checks | Evidence]


@cache
def cells(chapter: str) -> Cells:
    """The experiments in ``chapter.md``, not yet run."""
    return Cells(Path(__file__).with_name(f"{chapter}.md"))


def experiments(chapter: str, seed: int = 0) -> Experiments:
    """A chapter's functions and results, by name. Each result is computed once, when asked for."""
    return _latest(chapter, seed)


@lru_cache(maxsize=1)  # claims run chapter by chapter, and a chapter's results can be large
def _latest(chapter: str, seed: int) -> Experiments:
    return Experiments(cells(chapter), seed)


def _inputs(judge: Judge) -> list[str]:
    return [name for name in inspect.signature(judge).parameters if name != "seed"]


def _weigh(judge: Judge, results: list[Any], seed: int) -> Evidence:
    own = {"seed": seed} if "seed" in inspect.signature(judge).parameters else {}
    found = judge(*results, **own)
    if isinstance(found, Evidence):
        return found
    checks = list(found)
    return Evidence(
        comparisons=[one for one in checks if not isinstance(one, Control)],
        controls=[one.comparison for one in checks if isinstance(one, Control)],
    )


@dataclass(frozen=True, repr=False)
class Unjudged:
    """What a notebook shows in place of a card, if a reader's results do not bear on the claim."""

    id: str
    reason: str

    def __repr__(self) -> str:
        return f"The claim {self.id} cannot be judged at these settings.\n{self.reason}"


@dataclass(frozen=True, kw_only=True)
class ChapterClaim(Claim):
    """A claim whose experiment is the chapter's cells, followed by `weigh`."""

    weigh: Judge = field(repr=False)

    @property
    def inputs(self) -> list[str]:
        """The chapter's names for the results that the claim judges."""
        return _inputs(self.weigh)

    @property
    def version(self) -> str:
        """A hash of the chapter's experiments."""
        return cells(self.chapter).version

    @property
    def has_card(self) -> bool:
        """Whether the chapter's page shows it. If not, it is in the ledger alone."""
        call = f".{self.weigh.__name__}.judge("
        return not any(call in ast.unparse(one) for one in cells(self.chapter).off_the_page)

    def judge(self, *results: Any) -> Result | Unjudged:
        """The card for these results, which says so if they are not from the book's settings."""
        if len(results) != len(self.inputs):
            raise TypeError(f"{self.id} judges {', '.join(self.inputs)}; pass one result for each.")
        if self._are_the_books(results):
            return warned(remember(Result(self, 0, _weigh(self.weigh, list(results), 0).plain())))
        try:
            return _Edited(self, 0, _weigh(self.weigh, list(results), 0).plain())
        except KeyError as error:
            return Unjudged(self.id, f"It needs a result for {error}, and these give none.")
        except (IndexError, ValueError) as error:
            return Unjudged(self.id, str(error))

    def _are_the_books(self, results: tuple[Any, ...]) -> bool:
        """Whether the running notebook got these very objects from the chapter's unedited code."""
        from IPython import get_ipython

        names = getattr(get_ipython(), "user_ns", {})
        return all(
            name in names and names[name] is result
            for name, result in zip(self.inputs, results, strict=True)
        ) and cells(self.chapter).were_run(self.inputs, names.get("_ih", []))


class _Edited(Result):
    note = (
        "The statement, the prediction and the tolerances were set for the chapter's defaults, so "
        "this verdict is not the book's."
    )


@dataclass(frozen=True)
class Chapter:
    """The page ``name.md``."""

    name: str

    @property
    def experiments(self) -> Experiments:
        """Its functions and results, at the seed 0."""
        return experiments(self.name)

    def claim(self, id: str, **fields: str) -> Callable[[Judge], ChapterClaim]:
        """Turn a judge into a claim of this chapter, with these fields of :class:`Claim`.

        The judge's parameters are names from the chapter's experiments. One more, ``seed``, is for
        a judge that draws random numbers of its own, for a second route. It yields its
        comparisons, each control inside a :class:`Control`, or returns them as :class:`Evidence`.
        """

        def made(judge: Judge) -> ChapterClaim:
            def experiment(seed: int) -> Evidence:
                page = experiments(self.name, seed)
                return _weigh(judge, [getattr(page, name) for name in _inputs(judge)], seed)

            return ChapterClaim(
                id=id, chapter=self.name, experiment=experiment, weigh=judge, **fields
            )

        return made


def needs(condition: object, what: str) -> None:
    """In a judge, refuse results that are beside the point: ``needs(c == 2, "two classes")``."""
    if not condition:
        raise ValueError(f"It needs {what}.")
