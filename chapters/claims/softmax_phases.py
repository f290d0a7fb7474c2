"""Claims of the chapter on the phases of softmax attention."""

import math
from functools import partial

import torch
from torch import Tensor

from iccl._runtime import derive_seed
from iccl.claims import Comparison, Evidence, claim
from iccl.evaluation import Estimate
from iccl.papers.softmax_phases import (
    FeatureAttention,
    FeatureTasks,
    Trajectory,
    balanced_time,
    feature_losses,
    fit,
)
from iccl.training.descent import optimise

from ._main_path import exact
from ._phases import (
    BALANCED,
    ETA,
    FRAMES,
    IMBALANCED,
    N,
    balanced,
    imbalanced,
    sampled_losses,
    settled,
    story,
    time_to,
)

LENGTHS = [4, 8, 16, 24, 32, 48]
paper = partial(claim, source="B", chapter="softmax-phases")
ours = partial(claim, source="book", chapter="softmax-phases")


@paper(
    "phases-convergence",
    statement="With balanced or imbalanced features, descent teaches every query to attend to its "
    "own feature, and every feature's error falls close to zero.",
    prediction="At K = 20, N = 2,000 and η = 2, after 2,500 steps, each feature has over 90% of "
    "its query's attention. On 600 fresh prompts the literal layer has the exact loss, below 0.01.",
)
def phases_convergence(seed: int) -> Evidence:
    comparisons, data = [], {}
    for name, run, p in [("balanced", balanced(20), None), ("imbalanced", imbalanced(20), 0.5)]:
        draw = partial(
            sampled_losses, run.model, FeatureTasks.of(20, dominant=p), prompts=50, prompt_length=N
        )
        with torch.no_grad():
            losses = torch.cat([draw(derive_seed(seed, name, part)) for part in range(12)])
        loss = Estimate.of(losses.mean(1))
        main = Comparison(f"{name}: mean loss of the features", loss, "=", run.losses[-1].mean())
        comparisons += [
            Comparison(f"{name}: least own attention", run.attention[-1].diag().min(), ">", 0.9),
            Comparison(f"{name}: largest loss", run.losses[-1].max(), "<", 0.01),
            main,
        ]
        data[name] = {"losses": run.losses[:, :2].T, "attention": run.attention[FRAMES]}
    return Evidence(
        comparisons=comparisons,
        controls=[main.against("the loss after half the steps", float(run.losses[1250].mean()))],
        data={"steps": FRAMES, "runs": data},
    )


@paper(
    "phases-balanced",
    statement="Balanced features are learned in two phases.",
    prediction="At N = 2,000 and η = 2, our rules find two phases for each K. At K = 32, A_k "
    "gathers speed in the first and loses it in the second, and each B_kn moves 1/(K − 1) as far.",
)
def phases_balanced(seed: int) -> Evidence:
    def moved(run: Trajectory) -> Tensor:
        row = run.scores[run.phases(feature=1)["convergence"], 1]
        return -row.min() / row[1]

    run = balanced(32)
    speed, turn = run.scores[:, 1, 1].diff(), run.phases(feature=1)["convergence"]
    return Evidence(
        comparisons=[
            *(
                Comparison(f"phases at K = {K}", len(balanced(K).phases(feature=1)), "=", 2)
                for K in BALANCED
            ),
            exact("fall of B_kn over rise of A_k", moved(run), "=", 1 / 31),
            Comparison(
                "speed of A_k at the boundary over that at the start",
                speed[turn] / speed[0],
                ">",
                2,
            ),
            Comparison(
                "its speed at the boundary over that at the end", speed[turn] / speed[-1], ">", 2
            ),
        ],
        controls=[exact("a rare feature's B_kn barely move", moved(imbalanced(20)), "<=", 1 / 19)],
        data=story(run, 1),
    )


@paper(
    "phases-time",
    statement="The time to learn K balanced features grows no faster than about K².",
    prediction="At N = 2,000 and η = 2, each doubling of K from 4 to 32 multiplies the steps to a "
    "loss of 0.05 by at most 4.",
)
def phases_time(seed: int) -> Evidence:
    times = {K: time_to(balanced(K), 0.05, 0) for K in BALANCED}
    factors = [
        Comparison(f"factor from K = {K} to {2 * K}", times[2 * K] / times[K], "<=", 4)
        for K in (4, 8, 16)
    ]
    return Evidence(
        comparisons=factors,
        controls=[factors[-1].against("a time of order K^(3/2)", 2**1.5)],
        data={"features": list(times), "steps": list(times.values())},
    )


@ours(
    "phases-clock",
    statement="On long prompts, the closed form for gradient flow gives the step at which balanced "
    "features reach a given loss.",
    prediction="At N = 2,000 and η = 2, it gives the steps to a loss of 0.05.",
)
def phases_clock(seed: int) -> Evidence:
    comparisons = []
    for K in BALANCED:
        t = float(balanced_time(0.05, features=K, step_size=ETA))
        comparisons.append(
            Comparison(
                f"steps at K = {K}",
                time_to(balanced(K), 0.05, 0),
                "=",
                t,
                allowance=4 * K / N * t + 1 + math.log(K) / 2,
                because="the counts' relative variance K/N, which shifts the time by under 4K/N of "
                "itself, and 1 + ½ log K steps for descent's lag behind the flow",
            )
        )
    return Evidence(
        comparisons=comparisons,
        controls=[comparisons[-1].against("the leading term K²/η alone", 32**2 / ETA)],
        data={str(K): balanced(K).losses[:, 0] for K in BALANCED},
    )


@paper(
    "phases-dominant",
    statement="A dominant feature converges first, in one phase.",
    prediction="With p_0 = ½, N = 2,000 and η = 2, our rules find one phase for it. At K = 20 its "
    "loss passes 0.01 over ten times sooner than a rare feature's, and at nearly the same step as "
    "at K = 6.",
)
def phases_dominant(seed: int) -> Evidence:
    first, rare = (time_to(imbalanced(20), 0.01, k) for k in (0, 1))
    slowing = time_to(imbalanced(20), 0.05, 1) / time_to(imbalanced(6), 0.05, 1)
    return Evidence(
        comparisons=[
            *(
                Comparison(f"phases at K = {K}", len(imbalanced(K).phases(feature=0)), "=", 1)
                for K in IMBALANCED
            ),
            Comparison("a rare feature's steps over its own", rare / first, ">", 10),
            Comparison(
                "its steps at K = 20 over those at 6",
                first / time_to(imbalanced(6), 0.01, 0),
                "<",
                1.5,
            ),
        ],
        controls=[Comparison("a rare feature's time ignores K too", slowing, "<", 1.5)],
    )


@paper(
    "phases-rare",
    statement="When one feature is dominant, each rare feature is learned in four phases.",
    prediction="With p_0 = ½, N = 2,000 and η = 2, our rules find suppression, handover, growth "
    "and convergence at K = 10 and 20. At K = 20, over two thirds of the loss is left when growth "
    "begins.",
)
def phases_rare(seed: int) -> Evidence:
    def four(name: str, run: Trajectory) -> Comparison:
        return Comparison(name, len(run.phases(feature=1)), "=", 4)

    run = imbalanced(20)
    left = run.losses[run.phases(feature=1)["growth"], 1] / run.losses[0, 1]
    return Evidence(
        comparisons=[
            *(four(f"phases at K = {K}", imbalanced(K)) for K in (10, 20)),
            Comparison("share of the loss left after two phases", left, ">", 2 / 3),
        ],
        controls=[
            four("four phases with no dominant feature", balanced(20)),
            four("four phases at K = 6", imbalanced(6)),
        ],
        data={str(K): story(imbalanced(K), 1) for K in IMBALANCED},
    )


@ours(
    "phases-floor",
    statement="The loss cannot fall below a floor set by prompts that lack the query's feature, "
    "and descent reaches it. For linear attention the floor is (K − 1)/(2(N + K − 1)).",
    prediction="At K = 8, after 300 steps of size 100, both layers are at their floors. The "
    "softmax is the worse at N = 4, and over ten times the better at N = 48.",
)
def phases_floor(seed: int) -> Evidence:
    soft, linear = (
        {M: float(settled(M, kind).losses[-1, 0]) for M in LENGTHS} for kind in (True, False)
    )
    comparisons = []
    for M in (8, 24):
        row = settled(M).scores[-1, 0]
        main = Comparison(
            f"softmax at N = {M}",
            soft[M],
            "=",
            (7 / 8) ** M / 2 * (1 + 1 / 7 + 6 / (7 * M)),
            allowance=float(M * (row[1] - row[0]).exp()) ** 2,
            because="the loss on prompts that do hold the feature, at most (N exp(B − A))²",
        )
        comparisons += [main, exact(f"linear at N = {M}", linear[M], "=", 7 / (2 * (M + 7)))]
    return Evidence(
        comparisons=[
            *comparisons,
            Comparison("softmax over linear at N = 4", soft[4] / linear[4], ">", 1),
            Comparison("linear over softmax at N = 48", linear[48] / soft[48], ">", 10),
        ],
        controls=[comparisons[0].against("the floor of the best predictor", (7 / 8) ** 8 / 2)],
        data={"lengths": LENGTHS, "softmax": list(soft.values()), "linear": list(linear.values())},
    )


@ours(
    "phases-restriction",
    statement="The residual connection changes no prediction, and freeing every weight cannot beat "
    "the floor set by absent features, which the restricted layer nearly reaches.",
    prediction="At K = N = 8, a layer with all its weights trained by Adam stays above that floor "
    "on 20,000 prompts. The restricted layer is within 26% of it.",
)
def phases_restriction(seed: int) -> Evidence:
    tasks, restricted, floor = FeatureTasks.of(8), settled(8), (7 / 8) ** 8 / 2
    draw = partial(sampled_losses, tasks=tasks, prompt_length=8)
    free = FeatureAttention(dim=8, restricted=False, residual=True)
    optimise(
        free,
        lambda t: draw(free, seed=derive_seed(seed, t), prompts=256).mean(),
        steps=400,
        optimizer=partial(torch.optim.Adam, lr=0.05, betas=(0.9, 0.99)),
        scheduler=partial(torch.optim.lr_scheduler.CosineAnnealingLR, T_max=400),
    )
    joined = FeatureAttention(dim=8, weight=restricted.model.weight, residual=True)
    with torch.no_grad():
        loose, plain, kept = (
            draw(each, seed=seed, prompts=20_000) for each in (free, restricted.model, joined)
        )
        longer = sampled_losses(free, tasks, seed, prompts=20_000, prompt_length=12)
    main = Comparison(
        "the free layer's loss over the floor", Estimate.of(loose.mean(1) / floor), ">=", 1
    )
    return Evidence(
        comparisons=[
            exact("largest change from the residual", (plain - kept).abs().max()),
            main,
            Comparison(
                "the restricted layer's loss over the floor",
                restricted.losses[-1, 0] / floor,
                "<",
                1.26,
            ),
        ],
        controls=[
            Comparison(
                "the free layer on prompts of length 12",
                Estimate.of(longer.mean(1) / floor),
                ">=",
                1,
            ),
            Comparison(
                "linear attention within 26%", settled(8, False).losses[-1, 0] / floor, "<", 1.26
            ),
        ],
    )


@ours(
    "phases-unseen",
    statement="On any task w, however unlike those of training, a feature's loss is at most |w|² "
    "times its loss on the training law.",
    prediction="The layer trained at K = 8 meets the bound for the query v_0, on 2,000 prompts of "
    "length 200 for each of three tasks. The first comes close to it.",
)
def phases_unseen(seed: int) -> Evidence:
    tasks, model = FeatureTasks.of(8), balanced(8).model
    bound = float(feature_losses(model, tasks, prompt_length=200)[0])
    far = {
        "w = 100 v_0": [100] + [0] * 7,
        "w = (5, −5, 5, …)": [5, -5] * 4,
        "w = (1, 2, …, 8)": range(1, 9),
    }
    comparisons = []
    for name, entries in far.items():
        w = torch.tensor(list(entries), dtype=torch.float64)
        with torch.no_grad():
            losses = sampled_losses(
                model, tasks, derive_seed(seed, name), prompts=2000, prompt_length=200, task=w
            )
        ratio = Estimate.of(losses[:, 0] / (w @ w * bound))
        comparisons.append(Comparison(f"loss over the bound, {name}", ratio, "<=", 1))
    return Evidence(
        comparisons=comparisons, controls=[comparisons[0].against("half the bound", 0.5)]
    )


@ours(
    "phases-correlated",
    statement="If balanced features all have inner product γ, descent follows the orthonormal path "
    "with its step multiplied by (1 − γ)³ and its loss by 1 − γ.",
    prediction="At K = 8 and N = 2,000, γ = ½ with η = 16 gives half the loss of γ = 0 with η = 2, "
    "at each of 400 steps.",
)
def phases_correlated(seed: int) -> Evidence:
    def losses(eta: float, gamma: float = 0.5, softmax: bool = True) -> Tensor:
        model, tasks = (
            FeatureAttention(dim=8, softmax=softmax),
            FeatureTasks.of(8, correlation=gamma),
        )
        return fit(model, tasks, prompt_length=N, step_size=eta, steps=400).losses[:, 0]

    plain = balanced(8).losses[:, 0]
    return Evidence(
        comparisons=[exact("largest difference in the loss", (losses(16) - plain / 2).abs().max())],
        controls=[exact("a slowing by (1 − γ)²", (losses(8) - plain / 2).abs().max())],
        data={"softmax": plain, "correlated": losses(ETA), "linear": losses(ETA, 0, False)},
    )
