"""Claims about the stored softmax encoders, evaluated on fresh prompts."""

from itertools import pairwise

from iccl import Estimate
from iccl.claims import Comparison, Evidence

from .._chapter import Chapter, needs
from ._deep import Grid, Tables, below, pooled, ratio, spread

chapter = Chapter("three-layers")


@chapter.claim(
    "deep-matches-lda",
    source="book",
    statement="A 3-layer softmax encoder learns the paper's tasks about as well as LDA given Λ, "
    "and far better than the one-layer model.",
    prediction="At c = 3, d = 5 and N = M = 100 its error is under 0.06, under 1.1 times LDA's, "
    "and under three quarters of the one-layer model's.",
)
def matches_lda(matched: Tables) -> Evidence:
    three, one, lda = matched["3-layer"], matched["one-layer"], matched["LDA given Λ"]
    return Evidence(
        comparisons=[
            Comparison("error of three layers", pooled(three), "<", 0.06),
            below("over LDA's error", three, lda, 1.1),
            below("over one layer's error", three, one, 0.75),
        ],
        controls=[below("one layer's error over LDA's", one, lda, 1.1)],
    )


@chapter.claim(
    "deep-trends",
    source="A",
    statement="For the 3-layer encoder, as for one layer, error falls with the training length N "
    "and the test length M, and rises with the number of classes c.",
    prediction="From d = 5, c = 3, N = M = 100, each model's error rises when N goes to 10, when M "
    "goes to 25 and then 10, and with each step along c = 2, 3, 5, 8.",
)
def trends(by_length: Grid, by_classes: Grid, few_and_short: Grid, matched: Tables) -> Evidence:
    at = {(N, M): found for (_, N, M), found in by_length.items()}
    classes = {c: found for (c, _, _), found in sorted(by_classes.items())}
    training, testing = (sorted(set(lengths)) for lengths in zip(*at, strict=True))
    needs(
        {(10, 100), (100, 10), (100, 25), (100, 100)} <= at.keys(),
        "the training lengths 10 and 100, and the test lengths 10, 25 and 100",
    )
    checks = []
    for method in ("3-layer", "one-layer"):
        pair = at[100, 100][method], at[10, 100][method]
        checks.append(below(f"{method}: N = 100 over 10", *pair))
        for short, long in pairwise((10, 25, 100)):
            pair = at[100, long][method], at[100, short][method]
            checks.append(below(f"{method}: M = {long} over {short}", *pair))
        for few, many in pairwise(classes):
            pair = classes[few][method], classes[many][method]
            checks.append(below(f"{method}: c = {few} over {many}", *pair))
    data = {
        method: {
            "lengths": {str(N): [spread(at[N, M][method]) for M in testing] for N in training},
            "classes": [spread(found[method]) for found in classes.values()],
        }
        for method in at[100, 100]
    }
    (c, _, M), easy = next(iter(few_and_short.items()))
    name = f"3-layer: c = {c} at M = {M} over c = {min(by_length)[0]} at M = 100"
    return Evidence(
        comparisons=checks,
        controls=[below(name, easy["3-layer"], matched["3-layer"])],
        data={"methods": data, "M": testing, "c": list(classes)},
    )


@chapter.claim(
    "deep-ceiling",
    source="book",
    statement="An encoder trained on short prompts keeps up with LDA at that length, and falls "
    "far behind it on much longer prompts.",
    prediction="Trained at N = 10, its error is under 1.1 times that of LDA given Λ at M = 10, "
    "and more than twice LDA's at M = 400.",
)
def ceiling(by_length: Grid) -> Evidence:
    three, lda = (
        {(N, M): found[method] for (_, N, M), found in by_length.items()}
        for method in ("3-layer", "LDA given Λ")
    )
    needs(
        {(10, 10), (10, 400), (100, 100)} <= three.keys(),
        "the training lengths 10 and 100, and the test lengths 10, 100 and 400",
    )
    return Evidence(
        comparisons=[
            below("M = 10: over LDA's error", three[10, 10], lda[10, 10], 1.1),
            below("M = 400: LDA's over it", lda[10, 400], three[10, 400], 0.5),
        ],
        controls=[below("N = M = 100: LDA's over it", lda[100, 100], three[100, 100], 0.5)],
    )


@chapter.claim(
    "deep-robust",
    source="A",
    statement="Three layers are more robust than one to varying norms and varying covariances.",
    prediction="At c = 3, d = 5, N = M = 100, on each of the two laws, the encoder has under half "
    "the one-layer model's error if both trained on that law, and less error if neither did.",
)
def robust(harder: dict[str, Tables]) -> Evidence:
    checks, data = [], {}
    for word in ("norms", "covariances"):
        found = harder[word]
        data[word] = {name: spread(table) for name, table in found.items()}
        for when, factor in {"trained": 0.5, "shift": 1}.items():
            pair = found[f"3-layer, {when}"], found[f"one-layer, {when}"]
            checks.append(below(f"{word}, {when}: three layers over one", *pair, factor))
    control = checks[-1].against("covariances: half the error without training on them", 0.5)
    return Evidence(comparisons=checks, controls=[control], data=data)


@chapter.claim(
    "deep-shift",
    source="book",
    statement="Depth alone is not enough: an encoder that never saw varying "
    "norms or covariances does worse on them than one that did. One layer gains little or nothing "
    "from seeing them.",
    prediction="At c = 3, d = 5, N = M = 100, training on the test law cuts the encoder's error by "
    "over a tenth for norms, and by over a third for covariances. It cuts the one-layer model's by "
    "less than a tenth, if at all.",
)
def shift(harder: dict[str, Tables], crossed: Tables) -> Evidence:
    def change(word: str, method: str) -> Estimate:
        return ratio(harder[word][f"{method}, trained"], harder[word][f"{method}, shift"])

    factors, unseen = {"norms": 0.9, "covariances": 2 / 3}, harder["covariances"]["3-layer, shift"]
    return Evidence(
        comparisons=[
            Comparison(f"{word}: trained over not", change(word, "3-layer"), "<", factor)
            for word, factor in factors.items()
        ]
        + [
            Comparison(f"one layer, {word}: trained over not", change(word, "one-layer"), ">", 0.9)
            for word in factors
        ],
        controls=[below("trained on the other law", crossed["3-layer"], unseen, 2 / 3)],
    )


@chapter.claim(
    "deep-classical",
    source="book",
    statement="With three classes, both transformers are nearer the true posterior than "
    "k-nearest neighbours and a support vector classifier.",
    prediction="At d = 5 and N = M = 100, with scikit-learn's default settings and, for the "
    "SVC, probabilities calibrated on two folds.",
)
def classical(ranked: Tables, weakened: Tables) -> Evidence:
    wrong = weakened["one-layer"], weakened["kNN"]
    return Evidence(
        comparisons=[
            below(f"{model} over {rival}", ranked[model], ranked[rival])
            for model in ("3-layer", "one-layer")
            for rival in ("kNN", "SVC")
        ],
        controls=[below("one layer without its factor c, over kNN", *wrong)],
        data={name: spread(table) for name, table in ranked.items()},
    )
