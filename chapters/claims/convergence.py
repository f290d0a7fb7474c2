"""Claims of the chapter on linear convergence."""

from itertools import pairwise

from torch import Tensor

from iccl import Estimate, Run
from iccl.claims import Comparison, slope

from .._chapter import Chapter, Checks, Control, needs
from ._descent import linear_convergence, predicted_rates, same_loss
from ._exact import exact

chapter = Chapter("convergence")


@chapter.claim(
    "convex-and-smooth",
    source="A",
    statement="The binary loss has a positive definite Hessian, which never exceeds ¼ E[|p|²|q|²].",
    prediction="At d = 5, N = 100, this holds at W = 0 and at 20 random W, on 5,000 prompts. So "
    "does the book's smaller bound ℓ, which is attained at 0. Over 20 samples the "
    "paper's bound averages more than 10 ℓ. At d = 3, the loss and its derivatives are the "
    "formula's.",
)
def convex_and_smooth(curvatures: Tensor, bounds: Tensor, reported: float, seed: int) -> Checks:
    largest, (ours, papers) = curvatures.max(), bounds.T
    yield exact("smallest curvature", curvatures.min(), ">")
    yield exact("largest curvature, against the paper's bound", largest, "<=", papers[-1])
    yield exact("largest curvature, against ℓ", largest, "=", ours[-1])
    yield exact("the package's ℓ, against the features'", reported, "=", ours[-1])
    yield Comparison("the paper's bound over ℓ", Estimate.of(papers / ours), ">", 10)
    yield from same_loss(2, seed)
    yield Control(exact("a bound of 0.9 ℓ", largest, "<=", 0.9 * ours[-1]))


@chapter.claim(
    "binary-linear-convergence",
    source="A",
    statement="For two classes, gradient descent with a short enough step converges linearly to "
    "the one minimiser.",
    prediction="On 4,000 prompts at d = 5, N = 100, three starts reach Newton's minimiser with "
    "η = 1/ℓ. Each gains as many digits in the last quarter of its run as in the quarter before, "
    "and all end at the same pace.",
)
def binary_linear_convergence(distances: dict[str, Tensor], fading: Tensor) -> Checks:
    yield from linear_convergence(distances, fading)


@chapter.claim(
    "binary-rate",
    source="book",
    statement="With the step η = 1/ℓ, the distance to W* ends up shrinking by ρ = 1 − η λ_min a "
    "step, where λ_min is the smallest eigenvalue of the Hessian at W*.",
    prediction="At d = 2, N = 100 and Λ = diag(1, s), training takes the step 1/ℓ, and the rate "
    "read from the iterates has 1 − ρ = λ_min/ℓ. Descent slows as s grows from 1 to 12.",
)
def binary_rate(runs: dict[float, Run]) -> Checks:
    yield from predicted_rates({f"s = {s}": run for s, run in runs.items()})
    rates = {s: run.rate_measured for s, run in runs.items() if s >= 1}
    for s, t in pairwise(sorted(rates)):
        yield exact(f"ρ at s = {t}, against s = {s}", rates[t], ">", rates[s])


@chapter.claim(
    "stability-edge",
    source="book",
    statement="Near W*, descent converges for steps below 2/λ_max and moves away for steps above "
    "it. At d = 5, Λ = I and N = 100 that threshold is over ten times the theorem's step.",
    prediction="A run of 400 steps from near W* ends nearer than it began at each of nine steps "
    "from 0.05 to 0.99 of the threshold, and farther at 1.01, 1.05 and 1.3.",
)
def stability_edge(responses: dict[float, tuple[Tensor, float]], headroom: float) -> Checks:
    growth = {
        share: float((distance[-1] / distance[0]).clamp(min=1e-16).log10())
        for share, (distance, _) in responses.items()
    }
    below = [growth[share] for share in growth if share < 1]
    above = [growth[share] for share in growth if share > 1]
    needs(below and above, "steps on both sides of the threshold")
    yield exact("most decades of growth below the threshold", max(below), "<")
    yield exact("fewest decades of growth above the threshold", min(above), ">")
    yield exact("the threshold over 1/ℓ", headroom, ">", 10)
    yield Control(exact("a threshold at 1/λ_max: growth at 1.2/λ_max", growth[0.6], ">"))


@chapter.claim(
    "noise-floor",
    source="book",
    statement="With a constant step on fresh prompts, the squared distance to W* stops falling, "
    "at a floor about inversely proportional to the batch size.",
    prediction="At d = 2, N = 100 and η = 1/ℓ, the mean squared distance over steps 500 to 3,500 "
    "has log-log slope −1 between batches of 32 and 2,048 prompts, and is the same in both "
    "halves of that stretch. It is under a tenth of |W*|².",
)
def noise_floor(fresh: dict[int, Tensor], target: Tensor) -> Checks:
    needs(all(len(distance) >= 1000 for distance in fresh.values()), "1,000 steps or more")
    blocks = {  # twelve stretches of steps, each of which outlasts the iterates' memory
        size: [block.square().mean() for block in distance[500:].tensor_split(12)]
        for size, distance in fresh.items()
    }
    floors = [Estimate.of(means) for means in blocks.values()]
    highest = max(floors, key=lambda floor: floor.mean) / float(target.square().sum())
    main = Comparison(
        "slope of the floor against the batch size",
        slope(list(fresh), floors),
        "=",
        -1,
        allowance=min(highest.mean, 0.1),
        because="the loss's departure from a quadratic, of the order of the floor over |W*|²",
    )
    yield main
    yield Comparison("the highest floor over |W*|²", highest, "<", 0.1)
    for size, means in blocks.items():
        name = f"second half of the floor over the first, batches of {size:,}"
        yield Comparison(name, Estimate.of(means[6:]) / Estimate.of(means[:6]), "=", 1)
    yield Control(main.against("slope −1/2", -0.5))
