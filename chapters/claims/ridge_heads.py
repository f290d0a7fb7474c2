"""Claims of the chapter on many heads and ridge regression."""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from iccl.claims import Comparison, Evidence, claim
from iccl.papers.ridge_heads import DictionaryTasks, ManyHeads, curvatures, fit
from iccl.training.run import Run

FRAMES = [0, 1, 2, 4, 8, 15, 30, 60, 120, 250, 400]
HEADS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48]
paper = partial(claim, source="C", chapter="ridge-heads")


@cache
def descent(seed: int) -> tuple[DictionaryTasks, ManyHeads, Run, Tensor]:
    """The running example: its law, its start, its run, and its coefficients at `FRAMES`."""
    tasks, frames = DictionaryTasks.random(seed=seed), []
    start = ManyHeads(tasks, heads=64, seed=seed)

    def keep(t: int, model: nn.Module) -> None:
        if t in FRAMES and isinstance(model, ManyHeads):
            frames.append(model.coefficients().detach())

    run = fit(start, tasks, steps=400, attention_step=100, observe=keep)
    return tasks, start, run, torch.stack(frames)


def adam(tasks: DictionaryTasks, heads: int, seed: int, steps: int = 300) -> Run:
    """Adam in float32 from entries of deviation 1, with a step of 0.1 lowered along a cosine."""
    return fit(
        ManyHeads(tasks, heads=heads, scale=1, seed=seed).float(),
        tasks,
        steps=steps,
        optimizer=partial(torch.optim.Adam, lr=0.1, betas=(0.9, 0.99), fused=True),
        scheduler=partial(torch.optim.lr_scheduler.CosineAnnealingLR, T_max=steps),
    )


def decades(run: Run) -> float:
    """How many times over the gap fell tenfold."""
    return float((run.history.loss[0] / run.history.loss[-1].clamp(min=1e-30)).log10())


def literal_error(run: Run, labels: Tensor, wanted: Tensor) -> Tensor:
    """The literal model's relative error on the last tokens, as many as `wanted` has."""
    model = run.model
    assert isinstance(model, ManyHeads)
    with torch.no_grad():
        found = model(labels[:, : model.prompt_length])[:, -wanted.shape[1] :]
    return (found - wanted).norm() / wanted.norm()


def library_ridge(tasks: DictionaryTasks, labels: Tensor, penalty: float) -> Tensor:
    """scikit-learn's predictions for the tokens outside each prompt."""
    from sklearn.linear_model import Ridge

    N, Z = tasks.prompt_length, tasks.features.numpy()
    fitted = Ridge(alpha=penalty, fit_intercept=False).fit(Z[:N], labels[:, :N].T.numpy())
    return torch.from_numpy(fitted.predict(Z[N:]).T)


@paper(
    "heads-linear-convergence",
    statement="With enough heads, gradient descent with a step size for each block converges "
    "linearly to the least loss.",
    prediction="At N = 8, m = 20, K = 40 and H = 64, the gap falls over six decades in 400 steps. "
    "Over its first 20 decades, which are clear of rounding error, each step beats the factor "
    "1 − η_w α/2, and the second half of the steps gains more than the quarter before it, where a "
    "power law would gain the same.",
)
def heads_linear_convergence(seed: int) -> Evidence:
    tasks, start, run, frames = descent(seed)
    gap, spectrum = run.history.loss, curvatures(start, tasks)
    share = float(spectrum.min() / spectrum.max())
    labels = tasks.sample(prompts=1, seed=seed)[0, :8]
    few = fit(ManyHeads(tasks, heads=4, seed=seed), tasks, steps=400, attention_step=100)
    # The gap is a square, so rounding in float64 stops it some 30 decades down.
    end = int((gap > 1e-20 * gap[0]).cumprod(0).sum()) - 1
    gains = (gap[end // 2] / gap[end]).log() / (gap[end // 4] / gap[end // 2]).log()
    factors = gap[1 : end + 1] / gap[:end]
    return Evidence(
        comparisons=[
            Comparison("decades", decades(run), ">", 6),
            Comparison("largest factor of a step", factors.max(), "<", 1 - share / 2),
            Comparison("gain in the second half over that in the second quarter", gains, ">", 1.25),
        ],
        controls=[Comparison("six decades with 4 heads", decades(few), ">", 6)],
        data={
            "gap": gap,
            "few": few.history.loss,
            "share": share,
            "steps": FRAMES,
            "predictions": frames @ labels,
            "ridge": tasks.ridge() @ labels,
        },
    )


def agreement(seed: int, **shift: float) -> Evidence:
    tasks, _, run, _ = descent(seed)
    y = tasks.sample(prompts=200, seed=seed, **shift)
    with torch.no_grad():
        copied = (run.model(y[:, :8])[:, :8] - y[:, :8]).norm() / y[:, :8].norm()

    def error(name: str, penalty: float) -> Comparison:
        return Comparison(name, literal_error(run, y, library_ridge(tasks, y, penalty)), "<", 1e-3)

    return Evidence(
        comparisons=[
            Comparison("relative error in copying the given labels", copied, "<", 1e-3),
            error("relative distance to ridge on the other tokens", tasks.penalty),
        ],
        controls=[error("ridge with the penalty Nτ", 8 * tasks.noise_variance)],
    )


@paper(
    "heads-ridge",
    statement="The trained model copies the given labels, and predicts those of the tokens outside "
    "the prompt by ridge regression on representations that it never saw, even with N < m.",
    prediction="On 200 prompts with N = 8 and m = 20, the literal model is within 0.1% of "
    "scikit-learn's ridge with the penalty mτ.",
)
def heads_ridge(seed: int) -> Evidence:
    return agreement(seed)


@paper(
    "heads-shift",
    statement="Many trained heads still compute their ridge estimator when the task λ comes from "
    "another law.",
    prediction="At N = 8 and m = 20, a model trained on λ ~ N(0, I) is within 0.1% of "
    "scikit-learn's ridge on 200 prompts with λ ~ N(1, 4I).",
)
def heads_shift(seed: int) -> Evidence:
    return agreement(seed, task_mean=1, task_deviation=2)


@paper(
    "heads-other-ridge",
    statement="The trained model is nearest to the ridge estimator with the penalty Nτ at N = m.",
    prediction="With m = 10 and 48 heads trained by Adam, the mean squared difference on the "
    "tokens outside the prompt is over ten times smaller at N = 10 than at six other lengths from "
    "3 to 20.",
)
def heads_other_ridge(seed: int) -> Evidence:
    def difference(tasks: DictionaryTasks, a: Tensor) -> float:
        N = tasks.prompt_length
        error = (a - tasks.ridge(penalty=N * tasks.noise_variance))[N:]
        return float((error @ tasks.covariance * error).sum(1).mean())

    laws = {
        N: DictionaryTasks.random(features=10, prompt_length=N, seed=seed) for N in range(3, 21)
    }
    found = {}
    for N in (3, 5, 8, 10, 13, 16, 20):
        model = adam(laws[N], 48, seed).model
        assert isinstance(model, ManyHeads)
        found[N] = difference(laws[N], model.coefficients().detach().double())

    def least_at(N: int, name: str) -> Comparison:
        return Comparison(name, found[N] / min(found[M] for M in found if M != N), "<", 0.1)

    return Evidence(
        comparisons=[least_at(10, "difference at N = m over the least of the others")],
        controls=[least_at(8, "least at N = 8"), least_at(13, "least at N = 13")],
        data={
            "measured": [[N / 10 for N in found], list(found.values())],
            "limit": [[N / 10 for N in laws], [difference(t, t.ridge()) for t in laws.values()]],
        },
    )


@paper(
    "heads-rank",
    statement="From a Gaussian start, every token's matrix of softmax vectors has full row rank as "
    "soon as H ≥ N.",
    prediction="At N = 8, all 40 matrices have rank 8 at H = 8, in each of 20 starts. None has at "
    "H = 7, or when the prompt repeats a token.",
)
def heads_rank(seed: int) -> Evidence:
    tasks = DictionaryTasks.random(seed=seed)
    twice = DictionaryTasks(
        tokens=tasks.tokens[[1, *range(1, 40)]],
        features=tasks.features,
        prompt_length=8,
        noise_variance=0.1,
    )

    def starts(law: DictionaryTasks, H: int, scale: float) -> list[ManyHeads]:
        return [ManyHeads(law, heads=H, scale=scale, seed=20 * seed + s) for s in range(20)]

    def full(name: str, law: DictionaryTasks, H: int) -> Comparison:
        P = torch.cat([each.attention().detach().permute(2, 1, 0) for each in starts(law, H, 1)])
        return Comparison(name, (torch.linalg.matrix_rank(P) == 8).double().mean(), "=", 1)

    def condition(H: int, scale: float) -> float:
        spectra = [curvatures(each, tasks) for each in starts(tasks, H, scale)]
        return float(np.median([float(c.max() / c.min()) for c in spectra]))

    heads = [9, 12, 16, 24, 32, 64, 128]
    return Evidence(
        comparisons=[full("share of full rank at H = 8", tasks, 8)],
        controls=[full("at H = 7", tasks, 7), full("with a repeated token, at H = 64", twice, 64)],
        data={
            "heads": heads,
            "conditions": {str(s): [condition(H, s) for H in heads] for s in (0.25, 1, 4)},
        },
    )


@paper(
    "heads-one",
    statement="One head cannot do ridge regression, since its weights on the labels share a sign.",
    prediction="At N = 8, the least gap of any coefficients that share a sign is over 1% of the "
    "gap at the start. One head trained by Adam stays above it, and eight heads go far below.",
)
def heads_one(seed: int) -> Evidence:
    from scipy.optimize import nnls

    tasks = DictionaryTasks.random(seed=seed)
    root, best = torch.linalg.cholesky(tasks.covariance).T.numpy(), tasks.ridge().numpy()
    floor = sum(min(nnls(root, sign * root @ a)[1] for sign in (1, -1)) ** 2 for a in best) / 80
    one, eight = (adam(tasks, H, seed).history.loss for H in (1, 8))
    return Evidence(
        comparisons=[
            Comparison("the floor over the gap at the start", floor / one[0], ">", 0.01),
            Comparison("one head's least gap over the floor", one.min() / floor, ">=", 1),
        ],
        controls=[Comparison("the same floor for eight heads", eight.min() / floor, ">=", 1)],
    )


@paper(
    "heads-needed",
    statement="The smallest number of heads that works grows with N.",
    prediction="Say that H works if 300 steps of Adam shrink the gap by four decades. At K = 40 "
    "and d = 20, six heads work at N = 2. At N = 32 no number up to six does, but 48 heads do.",
)
def heads_needed(seed: int) -> Evidence:
    @cache
    def gain(N: int, H: int) -> float:
        return decades(adam(DictionaryTasks.random(prompt_length=N, seed=seed), H, seed))

    tried: dict[int, list[float]] = {N: [] for N in (2, 4, 8, 16, 32)}
    for N, gains in tried.items():
        for H in HEADS:
            gains.append(gain(N, H))
            if gains[-1] >= 4:
                break
    few = max(gain(32, H) for H in HEADS if H <= 6)
    return Evidence(
        comparisons=[
            Comparison("decades at N = 2 with 6 heads", gain(2, 6), ">", 4),
            Comparison("most decades at N = 32 with up to 6 heads", few, "<", 4),
            Comparison("decades at N = 32 with 48 heads", gain(32, 48), ">", 4),
        ],
        controls=[Comparison("four heads work at N = 16", gain(16, 4), ">", 4)],
        data={"heads": HEADS, "decades": {str(N): gains for N, gains in tried.items()}},
    )


def large_tasks(seed: int) -> DictionaryTasks:
    return DictionaryTasks.random(
        tokens=200, dim=100, prompt_length=30, noise_variance=0.01, seed=seed
    )


@paper(
    "heads-paper-setting",
    statement="At the sizes of paper C's experiments, Adam takes 64 heads close to the least "
    "loss and to the ridge estimator.",
    prediction="At N = 30, K = 200, d = 100, m = 20 and τ = 0.01, after 300 steps, the gap is "
    "under 1% of L* and the literal model is within 2% of scikit-learn's ridge, also for λ ~ N(1, "
    "4I).",
)
def heads_paper_setting(seed: int) -> Evidence:
    tasks = large_tasks(seed)
    runs = {H: adam(tasks, H, seed) for H in (4, 64)}
    gaps = {str(H): run.history.loss / tasks.least_loss for H, run in runs.items()}
    comparisons = [Comparison("gap over L*", gaps["64"][-1], "<", 0.01)]
    for name, mean, deviation in [("λ ~ N(0, I)", 0, 1), ("λ ~ N(1, 4I)", 1, 2)]:
        y = tasks.sample(prompts=200, task_mean=mean, task_deviation=deviation, seed=seed)
        error = literal_error(runs[64], y, library_ridge(tasks, y, tasks.penalty))
        comparisons.append(Comparison(f"relative distance to ridge, {name}", error, "<", 0.02))
    return Evidence(
        comparisons=comparisons,
        controls=[Comparison("gap over L* with 4 heads", gaps["4"][-1], "<", 0.01)],
        data=gaps,
    )


@claim(
    "heads-fewer",
    source="book",
    chapter="ridge-heads",
    statement="At paper C's sizes, 16 heads need not stall, although the rank condition asks for "
    "30: training Q makes up for it.",
    prediction="At N = 30, K = 200 and d = 100, after 1,200 steps of Adam, the gap is under 1% of "
    "L* and the literal model is within 2% of scikit-learn's ridge. With Q frozen, no read-out "
    "weights come near.",
)
def heads_fewer(seed: int) -> Evidence:
    tasks = large_tasks(seed)
    run, y = adam(tasks, 16, seed, 1200), tasks.sample(prompts=200, seed=seed)
    P = ManyHeads(tasks, heads=16, scale=1, seed=seed).attention().detach().permute(2, 1, 0)
    root = torch.linalg.cholesky(tasks.covariance).T
    w = torch.linalg.lstsq(root @ P, root @ tasks.ridge()[..., None]).solution
    gap, frozen = run.history.loss / tasks.least_loss, tasks.gap((P @ w)[..., 0]) / tasks.least_loss
    error = literal_error(run, y, library_ridge(tasks, y, tasks.penalty))
    return Evidence(
        comparisons=[
            Comparison("gap over L*", gap[-1], "<", 0.01),
            Comparison("relative distance to ridge", error, "<", 0.02),
        ],
        controls=[Comparison("least gap over L* with Q frozen", frozen, "<", 0.01)],
        data={"16": gap},
    )
