"""Claims of the chapter on linear convergence."""

from torch import Tensor

from iccl import Estimate, Run
from iccl.claims import Comparison, Evidence, slope

from .._chapter import Chapter, needs
from ._descent import linear_convergence, predicted_rates
from ._exact import exact

chapter = Chapter("convergence")


@chapter.claim(
    "convex-and-smooth",
    source="A",
    statement="The binary loss has a positive definite Hessian, which never exceeds ¼ E[|p|²|q|²].",
    prediction="At d = 5, N = 100, this holds at W = 0 and at 20 random W, on 5,000 prompts. So "
    "does the book's smaller bound ℓ, which is attained at 0. Over 20 samples the "
    "paper's bound averages more than 10 ℓ.",
)
def convex_and_smooth(curvatures: Tensor, bounds: Tensor) -> Evidence:
    largest, (ours, papers) = curvatures.max(), bounds.T
    return Evidence(
        comparisons=[
            exact("least curvature", curvatures.min(), ">"),
            exact("largest curvature, against the paper's bound", largest, "<=", papers[-1]),
            exact("largest curvature, against ℓ", largest, "=", ours[-1]),
            Comparison("the paper's bound over ℓ", Estimate.of(papers / ours), ">", 10),
        ],
        controls=[exact("a bound of 0.9 ℓ", largest, "<=", 0.9 * ours[-1])],
    )


@chapter.claim(
    "binary-linear-convergence",
    source="A",
    statement="For two classes, gradient descent converges linearly to the one minimiser.",
    prediction="On 8,000 prompts at d = 5, N = 100, three starts reach Newton's minimiser, and "
    "each gains as many digits in the last quarter of its run as in the quarter "
    "before.",
)
def binary_linear_convergence(distances: dict[str, Tensor], fading: Tensor) -> Evidence:
    return linear_convergence(distances, fading)


@chapter.claim(
    "binary-rate",
    source="book",
    statement="The distance to W* ends up shrinking by ρ = 1 − η λ_min a step, where λ_min is the "
    "least eigenvalue of the Hessian at W*.",
    prediction="At d = 2, N = 100, Λ = diag(1, s) and η = 1/ℓ, the rate read from the iterates "
    "gives the same 1 − ρ as the Hessian.",
)
def binary_rate(runs: dict[float, Run]) -> Evidence:
    return predicted_rates({f"s = {s}": run for s, run in runs.items()})


@chapter.claim(
    "stability-edge",
    source="book",
    statement="Near W*, descent converges for steps below 2/λ_max and moves away for steps above "
    "it. At d = 5 that edge is over ten times the theorem's step.",
    prediction="At d = 5, N = 100, a run of 400 steps from near W* ends nearer than it began at "
    "0.95 of the edge, and farther at 1.05.",
)
def stability_edge(responses: dict[float, tuple[Tensor, float]], headroom: float) -> Evidence:
    def growth(share: float) -> Tensor:
        distance, _ = responses[share]
        return (distance[-1] / distance[0]).clamp(min=1e-16).log10()

    runs = {str(share): {"distance": d, "rate": rate} for share, (d, rate) in responses.items()}
    return Evidence(
        comparisons=[
            exact("decades of growth at 0.95 of the edge", growth(0.95), "<"),
            exact("decades of growth at 1.05 of the edge", growth(1.05), ">"),
            exact("the edge over 1/ℓ", headroom, ">", 10),
        ],
        controls=[exact("an edge at 1/λ_max: growth at 1.2/λ_max", growth(0.6), ">")],
        data={"runs": runs, "theorem": 1 / headroom},
    )


@chapter.claim(
    "noise-floor",
    source="book",
    statement="With a constant step on fresh prompts, the squared distance to W* stops falling, "
    "at a floor inversely proportional to the batch size.",
    prediction="At d = 2, N = 100 and η = 1/ℓ, the mean squared distance over steps 500 to 3,500 "
    "has log-log slope −1 between batches of 32 and 2,048 prompts.",
)
def noise_floor(fresh: dict[int, Tensor], fixed: Run, target: Tensor) -> Evidence:
    needs(all(len(distance) >= 1000 for distance in fresh.values()), "1,000 steps or more")
    floors = [  # from twelve blocks of steps, each of which outlasts the iterates' memory
        Estimate.of([block.square().mean() for block in distance[500:].tensor_split(12)])
        for distance in fresh.values()
    ]
    main = Comparison(
        "slope of the floor against the batch size",
        slope(list(fresh), floors),
        "=",
        -1,
        allowance=floors[0].mean / float(target.square().sum()),
        because="the loss's departure from a quadratic, of the order of the floor over |W*|²",
    )
    runs = {f"{size:,} fresh prompts": distance[:1001] for size, distance in fresh.items()}
    return Evidence(
        comparisons=[main],
        controls=[main.against("slope −1/2", -0.5)],
        data=runs | {"one fixed sample": fixed.history.distance},
    )
