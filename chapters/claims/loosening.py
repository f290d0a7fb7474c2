"""Claims about the dense layer, the decoders, and pre-training on two kinds of task."""

import copy
import math
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from iccl._runtime import derive_seed
from iccl.attention import OneLayerTransformer
from iccl.claims._claim import claim
from iccl.claims._evidence import Comparison, Evidence
from iccl.deep import DenseAttention, mixed
from iccl.evaluation import Estimate
from iccl.predictors import batch_logits
from iccl.tasks import GaussianMixtures
from iccl.training.descent import optimise
from iccl.training.train import cross_entropy, train

from . import _deep as deep
from ._deep import CLASSES, DIM, PAPER, below, pooled, ratio, spread

ours = partial(claim, source="book", chapter="loosening")

TEST_LENGTHS = {10: (5, 10, 15, 20, 40, 100), 100: (25, 50, 100, 200, 400)}  # by training length
SHUFFLES = 30


def stored(block: str, **settings: Any) -> list[Any]:
    """The stored models of one block, one for each training seed."""
    from iccl.sweeps import find

    return [find("loosening", block=block, seed=seed, **settings).model() for seed in deep.SEEDS]


def dense_descent(
    *, scale: float, steps: int, step_size: float, seed: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Plain descent on the dense layer at N = 100. Returns the paths of W^V, W^KQ and the loss."""
    tasks = GaussianMixtures(DIM, CLASSES)
    model, path = DenseAttention(dim=DIM, classes=CLASSES, scale=scale, seed=seed), []

    def loss_at(step: int) -> Tensor:
        stream = derive_seed(seed, "dense", step)
        batch = tasks.sample_summary(
            prompts=512, prompt_length=100, queries=8, seed=stream, extras=model.needs
        )
        return cross_entropy(batch_logits(model, batch), batch.posterior)

    history, _ = optimise(
        model,
        loss_at,
        steps=steps,
        optimizer=partial(torch.optim.SGD, lr=step_size),
        observe=lambda *_: path.append(torch.stack([model.value, model.key_query]).detach()),
    )
    values, key_queries = torch.stack(path, 1)
    return values, key_queries, history.loss


def sparse_part(values: Tensor, key_queries: Tensor) -> Tensor:
    """The component s of the weights along the paper's pattern, at each step of a path."""
    labels = values[:, DIM:, DIM:]
    centred = (labels - labels.mean(1, keepdim=True)).diagonal(0, 1, 2).sum(1)
    trace = key_queries[:, :DIM, :DIM].diagonal(0, 1, 2).sum(1)
    return centred / math.sqrt(CLASSES - 1) + trace / math.sqrt(DIM)


@ours(
    "deep-saddle",
    statement="With both matrices free, zero is a saddle, and descent leaves it along the paper's "
    "sparse pattern at the rate √(d(c − 1))/c².",
    prediction="At c = 3, d = 5, N = 100, from a start of size 10⁻¹² with step 1, the sparse "
    "component grows by that fraction in each of steps 25 to 65.",
)
def saddle(seed: int) -> Evidence:
    values, key_queries, _ = dense_descent(scale=1e-12, steps=65, step_size=1, seed=seed)
    s = sparse_part(values, key_queries)[25:]
    rate = math.sqrt(DIM * (CLASSES - 1)) / CLASSES**2
    main = Comparison("growth in a step", Estimate.of(s[1:] / s[:-1] - 1), "=", rate)
    wrong = main.against("c in place of c − 1", math.sqrt(DIM * CLASSES) / CLASSES**2)
    return Evidence(comparisons=[main], controls=[wrong])


@ours(
    "deep-dense",
    statement="Trained from a small random start, the dense layer ends with nearly the answers, "
    "and the error, of the paper's sparse minimiser.",
    prediction="At c = 3, d = 5, N = M = 100, its answers are within 0.005 in total variation of "
    "the sparse minimiser's, and its error is within 2% of that model's.",
)
def dense(seed: int) -> Evidence:
    tasks, batch = GaussianMixtures(DIM, CLASSES), deep.fresh(seed, PAPER, 100, 3000, CLASSES)
    best = train(
        tasks,
        prompt_length=100,
        method="newton",
        use_symmetry=True,
        seed=seed,
        prompts=50_000,
        queries=4,
    )
    limit = OneLayerTransformer(dim=DIM, classes=CLASSES, weight=CLASSES * torch.eye(DIM))
    free, sparse, lda = (
        deep.answers(models, batch) for models in (stored("dense"), [best.model], [limit])
    )
    errors = deep.distance(free, batch.posterior), deep.distance(sparse, batch.posterior)
    return Evidence(
        comparisons=[
            Comparison("distance to W*'s answers", pooled(deep.distance(free, sparse)), "<", 0.005),
            below("dense error over sparse", *errors, 1.02),
            below("sparse error over dense", *errors[::-1], 1.02),
        ],
        controls=[
            Comparison("to those of W = cΛ⁻¹", pooled(deep.distance(free, lda)), "<", 0.005),
        ],
    )


@cache
def _team(name: str, N: int) -> list[nn.Module]:
    if name == "encoder":
        return deep.encoders(prompt_length=N)
    if N == 100:
        return stored("decoder")
    return stored("tokens", interleaved=name == "interleaved decoder")


@cache
def _errors(seed: int, name: str, N: int, M: int) -> Tensor:
    return deep.errors(_team(name, N), deep.fresh(seed, PAPER, M, 250 if N == 10 else 120, CLASSES))


@claim(
    "deep-decoder",
    source="A",
    chapter="loosening",
    statement="A GPT-2-style decoder gets worse on test prompts longer than those it trained on, "
    "and the encoder does not.",
    prediction="At c = 3 and d = 5, with three layers, the decoder's error at M = 4N is above its "
    "error at M = N, and the encoder's is below.",
    stated="qualified",
    caveat="It holds where an example and its label are separate tokens (N = 10). A decoder with "
    "one token for each labelled example keeps improving (N = 10 and N = 100).",
)
def decoder(seed: int) -> Evidence:
    def change(name: str, N: int, relation: str, beyond: bool = False) -> Comparison:
        measured = ratio(_errors(seed, name, N, N), _errors(seed, name, N, 4 * N))
        return Comparison(f"{name}, N = {N}: at N over at 4N", measured, relation, 1, beyond=beyond)

    batches = (deep.fresh(seed, PAPER, M, deep.MANY, CLASSES) for M in (2, 8))
    within = ratio(*(deep.errors(_team("interleaved decoder", 10), one) for one in batches))
    names = {10: ("interleaved decoder", "decoder", "encoder"), 100: ("decoder", "encoder")}
    return Evidence(
        comparisons=[
            change("interleaved decoder", 10, "<"),
            *(change("encoder", N, ">") for N in names),
            *(change("decoder", N, "<", beyond=True) for N in names),
        ],
        controls=[Comparison("interleaved decoder, N = 10: at 2 over at 8", within, "<", 1)],
        data={
            str(N): {
                "M": lengths,
                "errors": {
                    name: [spread(_errors(seed, name, N, M)) for M in lengths] for name in names[N]
                },
            }
            for N, lengths in TEST_LENGTHS.items()
        },
    )


def _shuffled(model: Any, length: int, seed: int) -> nn.Module:
    """A decoder whose first `length` examples get one another's position vectors."""
    model, count = copy.deepcopy(model), length * (2 if model.interleaved else 1)
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    model.positions.data[:count] = model.positions.data[order]
    return model


def _shuffling_cost(seed: int, name: str) -> Estimate:
    """Error with intact positions over that with shuffled ones, on new prompts each shuffle."""
    team, columns = _team(name, 10), []
    for shuffle in range(SHUFFLES):
        stream = derive_seed(seed, "positions", shuffle)
        models = [_shuffled(model, 10, derive_seed(stream, run)) for run, model in enumerate(team)]
        batch = deep.fresh(stream, PAPER, 10, 20, CLASSES)
        columns.append(deep.errors(team + models, batch).mean(1))
    return ratio(*torch.stack(columns, 1).chunk(2))


@ours(
    "deep-positions",
    statement="Shuffling its positions harms the decoder that fails on long prompts. It does the "
    "other little or no harm, and that one's error falls beyond its training length.",
    prediction="At N = M = 10, shuffling the examples' position vectors raises the error by over "
    "half with separate tokens, and by about 5% at most with one token an example. "
    "The latter's error at M = 4N is below that at M = N.",
)
def positions(seed: int) -> Evidence:
    cost = {name: _shuffling_cost(seed, name) for name in ("interleaved decoder", "decoder")}
    errors = partial(_errors, seed, "decoder")
    return Evidence(
        comparisons=[
            Comparison(
                "interleaved: intact over shuffled", cost["interleaved decoder"], "<", 2 / 3
            ),
            Comparison("one token: intact over shuffled", cost["decoder"], ">", 0.95),
            *(
                below(f"one token, N = {N}: at 4N over at N", errors(N, 4 * N), errors(N, N))
                for N in TEST_LENGTHS
            ),
        ],
        controls=[Comparison("one token relies on them", cost["decoder"], "<", 2 / 3)],
    )


def _mixed_errors(seed: int, kind: str) -> dict[str, Tensor]:
    """Squared error of a regression's mean, or total variation of a classification."""
    law = {"regression": mixed.regression, "classification": mixed.classification}[kind]
    problems = law(prompts=1000, prompt_length=40, queries=16, seed=derive_seed(seed, kind))
    own = int(kind == "regression")
    with torch.no_grad():
        numbers = {
            name: torch.stack([mixed.respond(m, problems) for m in stored("mixed", share=share)])
            for name, share in {
                "specialist": own,
                "mixed": 0.5,
                "other specialist": 1 - own,
            }.items()
        }
    if kind == "regression":
        numbers["ridge"] = mixed.ridge(problems)[None]
        return {name: (z - problems.truth).square().mean(-1) for name, z in numbers.items()}
    chances = {name: z.sigmoid() for name, z in numbers.items()}
    labels = problems.responses > 0
    chances["LDA given Λ"] = deep.lda(2)[0](problems.examples, labels, problems.queries)[
        None, ..., 1
    ]
    return {name: (p - problems.truth).abs().mean(-1) for name, p in chances.items()}


@ours(
    "deep-mixed",
    statement="One encoder learns regression and classification together, with no flag to tell "
    "them apart. In the stored runs, of equal cost, it has more error than a specialist, but less "
    "than twice as much.",
    prediction="At d = 5, c = 2 and N = M = 40, on each kind of task, its error is from one to two "
    "times the specialist's, and under half the other kind's specialist's. The lower limit is for "
    "the mean of the three runs, with a standard error over prompts alone.",
)
def mixed_training(seed: int) -> Evidence:
    checks, data = [], {}
    for kind in ("regression", "classification"):
        found = _mixed_errors(seed, kind)
        both, own, other = found["mixed"], found["specialist"], found["other specialist"]
        behind = ratio(deep.averaged(both), deep.averaged(own))
        checks += [
            Comparison(f"{kind}: behind the specialist", behind, ">", 1),
            below(f"{kind}: mixed over specialist", both, own, 2),
            below(f"{kind}: mixed over other specialist", both, other, 0.5),
        ]
        data[kind] = {name: spread(table) for name, table in found.items()}
    control = Comparison("the regression specialist classifies too", ratio(own, other), ">", 0.5)
    return Evidence(comparisons=checks, controls=[control], data=data)
