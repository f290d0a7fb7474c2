"""The transformer's paired lead over another method, by the length of the test prompt."""

from collections.abc import Iterable, Mapping

from iccl import Estimate, Scores

from .._chapter import needs

SETTING = "Three classes, d = 5, Λ = I, trained at N = 100; gaps are paired on the same prompts."
#: Scores by the test length M.
Curves = Mapping[int, Scores]
#: The same, by the multiple of Λ at which they were tested.
Rounds = Mapping[float, Curves]


def lead(scores: Scores, rival: str, score: str = "error") -> Estimate:
    """How far the transformer is ahead of a rival, with its paired standard error."""
    if score == "error":
        return scores.error_gap[rival, "transformer"]
    return scores.accuracy_gap["transformer", rival]


def mean_lead(curves: Curves, rival: str, lengths: Iterable[int], score: str = "error") -> Estimate:
    """The lead, averaged over these lengths."""
    found = [lead(curves[M], rival, score) for M in lengths]
    needs(found, "both prompts of up to 12 examples and prompts of 25 or more")
    return sum(found[1:], found[0]) / len(found)


def leads(
    curves: Curves, rival: str, shortest: int = 0, score: str = "error"
) -> dict[int, Estimate]:
    """The lead at each length from `shortest` on."""
    return {M: lead(scores, rival, score) for M, scores in curves.items() if shortest <= M}
