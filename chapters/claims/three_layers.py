"""Claims about the stored softmax encoders, evaluated on fresh prompts."""

from functools import partial
from itertools import pairwise

from torch import Tensor, nn

from iccl.attention import OneLayerTransformer
from iccl.baselines import LeastSquares, PerPrompt
from iccl.claims._claim import claim
from iccl.claims._evidence import Comparison, Evidence
from iccl.lda import LDA

from . import _deep as deep
from ._deep import (
    COVARIANCES,
    NORMS,
    PAPER,
    PROMPTS,
    Trial,
    below,
    pooled,
    scores,
    spread,
)

ours = partial(claim, source="book", chapter="three-layers")
theirs = partial(claim, source="A", chapter="three-layers")

TRAINING_LENGTHS, CLASS_COUNTS = (10, 25, 50, 100), (2, 3, 5, 8)


@ours(
    "deep-matches-lda",
    statement="A 3-layer softmax encoder learns the paper's tasks about as well as LDA given Λ, "
    "and far better than the one-layer model.",
    prediction="At c = 3, d = 5 and N = M = 100 its error is under 0.06, under 1.1 times LDA's, "
    "and under three quarters of the one-layer model's.",
)
def matches_lda(seed: int) -> Evidence:
    three, one, lda = (
        scores(seed, method, Trial(prompts=deep.MANY))
        for method in ("3-layer", "one-layer", "LDA given Λ")
    )
    return Evidence(
        comparisons=[
            Comparison("error of three layers", pooled(three), "<", 0.06),
            below("over LDA's error", three, lda, 1.1),
            below("over one layer's error", three, one, 0.75),
        ],
        controls=[below("one layer's error over LDA's", one, lda, 1.1)],
    )


@theirs(
    "deep-trends",
    statement="For the 3-layer encoder, as for one layer, error falls with the training length N "
    "and the test length M, and rises with the number of classes c.",
    prediction="From d = 5, c = 3, N = M = 100, each model's error rises when N goes to 10, when M "
    "goes to 25 and then 10, and with each step along c = 2, 3, 5, 8.",
)
def trends(seed: int) -> Evidence:
    checks, data = [], {}
    for method in ("3-layer", "one-layer"):
        errors = partial(scores, seed, method)
        checks.append(below(f"{method}: N = 100 over 10", errors(Trial()), errors(Trial(N=10))))
        for short, long in pairwise((10, 25, 100)):
            name = f"{method}: M = {long} over {short}"
            checks.append(below(name, errors(Trial(M=long)), errors(Trial(M=short))))
        for few, many in pairwise(CLASS_COUNTS):
            pair = errors(Trial(classes=few)), errors(Trial(classes=many))
            checks.append(below(f"{method}: c = {few} over {many}", *pair))
        data[method] = {
            "lengths": {
                str(N): [spread(errors(Trial(N=N, M=M))) for M in PROMPTS] for N in TRAINING_LENGTHS
            },
            "classes": [spread(errors(Trial(classes=c))) for c in CLASS_COUNTS],
        }
    lda = partial(scores, seed, "LDA given Λ")
    data["LDA given Λ"] = {
        "lengths": {str(N): [spread(lda(Trial(M=M))) for M in PROMPTS] for N in TRAINING_LENGTHS},
        "classes": [spread(lda(Trial(classes=c))) for c in CLASS_COUNTS],
    }
    two = scores(seed, "3-layer", Trial(classes=2, M=10, prompts=deep.MANY))
    three = scores(seed, "3-layer", Trial(prompts=deep.MANY))
    return Evidence(
        comparisons=checks,
        controls=[below("3-layer: c = 2 at M = 10 over c = 3 at M = 100", two, three)],
        data={"methods": data, "M": list(PROMPTS), "c": CLASS_COUNTS},
    )


@ours(
    "deep-ceiling",
    statement="An encoder trained on short prompts keeps up with LDA at that length, and falls "
    "far behind it on much longer prompts.",
    prediction="Trained at N = 10, its error is under 1.1 times that of LDA given Λ at M = 10, "
    "and more than twice LDA's at M = 400.",
)
def ceiling(seed: int) -> Evidence:
    three, lda = partial(scores, seed, "3-layer"), partial(scores, seed, "LDA given Λ")
    return Evidence(
        comparisons=[
            below("M = 10: over LDA's error", three(Trial(N=10, M=10)), lda(Trial(M=10)), 1.1),
            below("M = 400: LDA's over it", lda(Trial(M=400)), three(Trial(N=10, M=400)), 0.5),
        ],
        controls=[below("N = M = 100: LDA's over it", lda(Trial(M=100)), three(Trial()), 0.5)],
    )


@theirs(
    "deep-robust",
    statement="Three layers are more robust than one to varying norms and varying covariances.",
    prediction="At c = 3, d = 5, N = M = 100, on each of the two laws, the encoder has under half "
    "the one-layer model's error if both trained on that law, and less error if neither did.",
)
def robust(seed: int) -> Evidence:
    checks, data = [], {}
    for law, word in {NORMS: "norms", COVARIANCES: "covariances"}.items():
        found = {
            f"{method}, {when}": scores(seed, method, Trial(trained=trained, tested=law))
            for when, trained in {"shift": PAPER, "trained": law}.items()
            for method in ("one-layer", "3-layer")
        }
        found["LDA estimated"] = scores(seed, "LDA estimated", Trial(tested=law))
        data[word] = {name: spread(table) for name, table in found.items()}
        for when, factor in {"trained": 0.5, "shift": 1}.items():
            pair = found[f"3-layer, {when}"], found[f"one-layer, {when}"]
            checks.append(below(f"{word}, {when}: three layers over one", *pair, factor))
    control = checks[-1].against("covariances: half the error without training on them", 0.5)
    return Evidence(comparisons=checks, controls=[control], data=data)


@ours(
    "deep-shift",
    statement="Depth alone is not enough: an encoder that never saw varying "
    "norms or covariances does worse on them than one that did. One layer gains little or nothing "
    "from seeing them.",
    prediction="At c = 3, d = 5, N = M = 100, training on the test law cuts the encoder's error by "
    "over a tenth for norms, and by over a third for covariances. It cuts the one-layer model's by "
    "less than a tenth, if at all.",
)
def shift(seed: int) -> Evidence:
    def errors(trained: str, tested: str, method: str = "3-layer") -> Tensor:
        return scores(seed, method, Trial(trained=trained, tested=tested))

    def one_layer(word: str, law: str) -> Comparison:
        change = deep.ratio(errors(law, law, "one-layer"), errors(PAPER, law, "one-layer"))
        return Comparison(f"one layer, {word}: trained over not", change, ">", 0.9)

    unseen = errors(PAPER, COVARIANCES)
    return Evidence(
        comparisons=[
            below("norms: trained over not", errors(NORMS, NORMS), errors(PAPER, NORMS), 0.9),
            below("covariances: trained over not", errors(COVARIANCES, COVARIANCES), unseen, 2 / 3),
            one_layer("norms", NORMS),
            one_layer("covariances", COVARIANCES),
        ],
        controls=[below("trained on the other law", errors(NORMS, COVARIANCES), unseen, 2 / 3)],
    )


@ours(
    "deep-classical",
    statement="With three classes, both transformers are nearer the true posterior than "
    "k-nearest neighbours and a support vector classifier.",
    prediction="At d = 5 and N = M = 100, with scikit-learn's default settings and, for the "
    "SVC, probabilities calibrated on two folds.",
)
def classical(seed: int) -> Evidence:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.svm import SVC

    rivals: dict[str, list[nn.Module]] = {
        "3-layer": deep.encoders(),
        "one-layer": deep.one_layer(seed, PAPER, 100, 3),
        "LDA given Λ": deep.lda(),
        "LDA estimated": [LDA(classes=3)],
        "least squares": [LeastSquares(classes=3)],
        "kNN": [PerPrompt(KNeighborsClassifier(), classes=3)],
        "SVC": [PerPrompt(CalibratedClassifierCV(SVC(), ensemble=False, cv=2), classes=3)],
    }
    batch = deep.fresh(seed, PAPER, 100, 120, 3)
    found = {name: deep.errors(models, batch) for name, models in rivals.items()}
    W = rivals["one-layer"][0].get_parameter("weight")
    faint = [OneLayerTransformer(dim=deep.DIM, classes=3, weight=W / 3)]
    wrong, knn = (deep.errors(models, Trial().batch(seed)) for models in (faint, rivals["kNN"]))
    return Evidence(
        comparisons=[
            below(f"{model} over {rival}", found[model], found[rival])
            for model in ("3-layer", "one-layer")
            for rival in ("kNN", "SVC")
        ],
        controls=[below("one layer without its factor c, over kNN", wrong, knn)],
        data={name: spread(table) for name, table in found.items()},
    )
