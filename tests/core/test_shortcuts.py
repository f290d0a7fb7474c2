"""For every public predictor and law, a shortcut equals the long way or is not taken."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import iccl
from iccl import asymptotics, baselines, deep, repair
from iccl.batches import draw
from iccl.mixtures import Mixtures
from iccl.predictors import needs_of

D, C, COVARIANCE = 3, 3, torch.tensor([[1, 0.3, 0], [0.3, 2, 0], [0, 0, 0.5]]).double()
W, A = torch.tensor(np.random.default_rng(0).normal(size=(2, D, D)))
SIZE = {"dim": D, "classes": C}
REPAIRS = [getattr(repair, name) for name in repair.__all__ if name.endswith("Repair")]
PREDICTORS = [
    (iccl.OneLayerTransformer, SIZE | {"weight": W}),
    (iccl.LinearAttention, SIZE | {"weight": W}),
    (baselines.SquaredLossAttention, SIZE | {"weight": W}),
    *((kind, SIZE | {"weight": W, "quadratic": A}) for kind in REPAIRS),
    (repair.OneLayerRepair, SIZE | {"weight": W, "quadratic": A, "normalise": "length"}),
    *((kind, {"classes": C, "covariance": given})
      for kind in (iccl.LDA, iccl.LeastSquares) for given in (None, COVARIANCE)),
    (repair.NormalisedLayer, SIZE),
    (iccl.PerPrompt, {"estimator": LogisticRegression(), "classes": C}),
    (iccl.QDA, {"classes": C}),
    (iccl.PosteriorPredictive, {"tasks": iccl.GaussianMixtures(D, C)}),
    (iccl.PosteriorPredictive, {"tasks": iccl.UnequalNorms(D, C, COVARIANCE)}),
    (deep.DenseAttention, SIZE | {"scale": 1}),
    (deep.DenseStack, SIZE | {"depth": 2, "scale": 0.1}),
    (deep.WhiteningStack, SIZE | {"depth": 2}),
    (deep.Encoder, SIZE | {"depth": 1}),
    (deep.Decoder, SIZE | {"depth": 1}),
]  # fmt: skip
LAWS = [
    (iccl.GaussianMixtures, (D, C, COVARIANCE), {}),
    (iccl.FixedTask, (W,), {"covariance": COVARIANCE}),
    (iccl.UnequalNorms, (D, C, COVARIANCE), {}),
    (iccl.ScaledCovariance, (D, C, COVARIANCE), {}),
    (iccl.VaryingCovariance, (D, C, COVARIANCE), {}),
    (iccl.VaryingCovariance, (D, C, COVARIANCE), {"by": "class"}),
    (iccl.VaryingCovariance, (D, C, COVARIANCE), {"rotate": True}),
    (deep.OwnCovariance, (D, C), {}),
    (iccl.TaskPool, (iccl.FlippedLabels(D, C, COVARIANCE),), {"size": 4}),
    (iccl.UnequalPriors, (D, C, COVARIANCE), {}),
    (iccl.FlippedLabels, (D, C, COVARIANCE), {}),
]
TASKS = iccl.GaussianMixtures(D, C, COVARIANCE)
every_predictor = pytest.mark.parametrize(
    ("kind", "options"), PREDICTORS, ids=[kind.__name__ for kind, _ in PREDICTORS]
)
every_law = pytest.mark.parametrize(
    ("kind", "arguments", "options"), LAWS, ids=[law[0].__name__ for law in LAWS]
)


def cooled(kind, options, how):
    """The predictor with its logits divided by ten, in one of the ways that a user might write."""

    def soften(probabilities):
        return (probabilities.clamp(min=1e-30).log() / 10).softmax(-1)

    def logits(self, x, y, q):
        return kind.logits(self, x, y, q) / 10

    members = {
        "logits": {"logits": logits},
        "forward": {"forward": lambda self, *prompt: soften(kind.forward(self, *prompt))},
        "call": {"__call__": lambda self, *prompt: soften(kind.__call__(self, *prompt))},
    }
    model = type("Cooled", (kind,), members.get(how, {}))(**options).eval()
    if how == "hook":
        model.register_forward_hook(lambda _, __, output: soften(output))
    if how == "instance":
        model.logits = logits.__get__(model)
    return model


def test_every_public_predictor_and_law_is_listed():
    public = [getattr(m, name) for m in (iccl, baselines, deep, repair) for name in m.__all__]
    kinds = {one for one in public if isinstance(one, type)}
    found = {one for one in kinds if issubclass(one, iccl.Predictor) or hasattr(one, "draw_tasks")}
    listed = {entry[0] for entry in (*PREDICTORS, *LAWS)}
    assert found - {iccl.Predictor, iccl.SummaryPredictor} == listed


@every_predictor
@pytest.mark.parametrize("length", [1, 5, 40])
def test_predict_and_summaries_equal_a_call(kind, options, length):
    model = kind(**options).eval()
    batch = TASKS.sample(prompts=6, prompt_length=length, queries=3, seed=length)
    called = model(batch.examples, batch.labels, batch.queries).detach().double()
    torch.testing.assert_close(iccl.predict(model, batch), called, atol=1e-6, rtol=0)
    assert (needs_of(model) is not None) == isinstance(model, iccl.SummaryPredictor)
    for extras in (model.needs, needs_of(model)) if needs_of(model) is not None else ():
        found = iccl.predict(model, batch.summarise(extras=extras))
        torch.testing.assert_close(found, called, atol=1e-6, rtol=0)


@every_predictor
def test_a_changed_model_is_scored_as_itself(kind, options):
    def error(model):
        return iccl.inference_error(model, TASKS, prompt_length=12, prompts=4, queries=8).mean

    def error_of_calls(model):
        return error(lambda *prompt: model(*prompt))

    parent = error_of_calls(kind(**options).eval())
    for how in ("logits", "forward", "call", "hook", "instance"):
        found = error(model := cooled(kind, options, how))
        assert found == pytest.approx(error_of_calls(model), abs=1e-6), how
        assert found != pytest.approx(parent, abs=1e-5), how


@pytest.mark.parametrize("how", ["logits", "forward", "hook"])
def test_a_changed_model_is_trained_as_itself(how):
    options = {"prompt_length": 20, "prompts": 50, "steps": 1, "step_size": 1.0}
    model = cooled(iccl.OneLayerTransformer, SIZE, how)
    ours = iccl.train(TASKS, model=model, **options).weight
    literal = iccl.train(TASKS, model=iccl.LinearAttention(**SIZE), **options).weight
    torch.testing.assert_close(ours, literal / 10)


@pytest.mark.parametrize(("kind", "options"), PREDICTORS[:8])
@pytest.mark.parametrize("how", ["none", "logits", "forward", "hook"])
def test_the_classifier_gives_its_models_own_probabilities(kind, options, how):
    model, batch = cooled(kind, options, how), TASKS.sample(prompts=1, prompt_length=40, queries=9)
    fitted = iccl.InContextClassifier(model=model).fit(batch.examples[0], batch.labels[0])
    found = fitted.predict_proba(batch.queries[0])
    np.testing.assert_allclose(found, iccl.predict(model, batch)[0], atol=1e-9)
    assert hasattr(fitted, "coef_") == (
        how == "none" and kind is not baselines.SquaredLossAttention
    )


@pytest.mark.parametrize(("kind", "options"), PREDICTORS[:2] + PREDICTORS[3:8])
def test_both_routes_of_the_classifier_adapt_to_fewer_classes_alike(kind, options):
    plain, hooked = kind(**options), kind(**options)
    hooked.register_forward_hook(lambda *_: None)
    X, y = np.random.default_rng(0).normal(size=(30, D)), np.arange(30) % 3 > 0
    ours, theirs = (iccl.InContextClassifier(model=m).fit(X, y) for m in (plain, hooked))
    np.testing.assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), atol=1e-9)


@every_law
def test_a_drawn_scatter_is_that_of_the_squares_and_of_whole_prompts(kind, arguments, options):
    law, size = kind(*arguments, **options), {"prompts": 3000, "prompt_length": 12}
    both = law.sample_summary(**size, extras=["squares", "scatter"])
    alone = replace(both, extras={"squares": both.extras["squares"]})
    torch.testing.assert_close(both.extra("scatter"), alone.extra("scatter"))
    gap = both.extra("scatter") - law.sample(**size).summarise(extras=["scatter"]).extra("scatter")
    assert (gap.mean(0).abs() < 5 * gap.std(0) / 3000**0.5).all()


def doubled(kind, arguments, options, how):
    """The law with its points doubled."""

    class Doubled(Mixtures):
        def points(self, rng, count):
            x, y = super().points(rng, count)
            return 2 * x, y

    def sample(self, **size):
        batch = kind.sample(self, **size)
        return replace(batch, examples=2 * batch.examples)

    def draw_tasks(self, rng, count):
        tasks = kind.draw_tasks(self, rng, count)
        return Doubled(tasks.means, tasks.factor, tasks.priors)

    class Wrapper:
        def sample(self, **size):
            return sample(law, **size)

        def __getattr__(self, name):
            return getattr(law, name)

    members = {"sample": {"sample": sample}, "points": {"draw_tasks": draw_tasks}}
    law = type("Changed", (kind,), members.get(how, {}))(*arguments, **options)
    if how == "instance":
        law.sample = sample.__get__(law)
    return Wrapper() if how == "wrapper" else law


@every_law
@pytest.mark.parametrize("how", ["sample", "points", "instance", "wrapper"])
def test_a_changed_law_is_sampled_as_itself(kind, arguments, options, how):
    law, size = (
        doubled(kind, arguments, options, how),
        {"prompts": 5, "prompt_length": 9, "seed": 1},
    )
    whole = law.sample(**size).summarise()
    drawn = [draw(law, **size, needs=())] + [law.sample_summary(**size)] * (how != "wrapper")
    for batch in drawn:
        summary = batch.summarise() if isinstance(batch, iccl.Prompts) else batch
        torch.testing.assert_close(summary.sums, whole.sums)


@pytest.mark.parametrize("extras", [("squares", "scatter"), ("squares",), ()])
def test_a_law_is_asked_only_for_the_extras_that_it_lists(extras):
    law = iccl.GaussianMixtures(D, C, COVARIANCE)
    law.extras = extras
    batch = draw(law, prompts=2, prompt_length=9, seed=0, needs=["scatter"])
    assert isinstance(batch, iccl.Summary if "scatter" in extras else iccl.Prompts)


@pytest.mark.parametrize("how", ["sample", "points", "instance"])
def test_the_papers_symmetry_is_neither_used_nor_advised_for_another_law(how):
    law = doubled(*LAWS[0], how)
    for option in ("use_symmetry", "control_variate"):
        with pytest.raises(ValueError, match=option):
            iccl.train(law, prompt_length=9, method="newton", **{option: True})
    with pytest.raises(TypeError, match="formula"):
        asymptotics.first_order_correction(law)
    with pytest.raises(TypeError, match="formula"):
        asymptotics.leading_error(W, law, prompt_length=9)
    for options in (
        {"prompts": 60, "steps": 9},
        {"method": "mini-batch", "steps": 1, "prompts": 9},
    ):
        with pytest.warns(iccl.TrainingWarning) as caught:
            iccl.train(law, prompt_length=9, **options)
        assert not any("symmetry" in str(one.message) for one in caught)


def test_a_subclass_that_only_sets_the_arguments_keeps_the_symmetry():
    class Mine(iccl.GaussianMixtures):
        def __init__(self):
            super().__init__(D, C, COVARIANCE)

    options = {"prompt_length": 50, "method": "newton", "use_symmetry": True, "prompts": 4000}
    assert torch.equal(iccl.train(Mine(), **options).weight, iccl.train(TASKS, **options).weight)


@pytest.mark.parametrize(
    "law",
    [
        iccl.ScaledCovariance(D, C, COVARIANCE, scale=1),
        iccl.VaryingCovariance(D, C, COVARIANCE, spread=1),
        iccl.VaryingCovariance(D, C, COVARIANCE, spread=1, by="class"),
        iccl.UnequalPriors(D, C, COVARIANCE, priors=[1 / C] * C),
        iccl.FlippedLabels(D, C, COVARIANCE, rate=0),
    ],
    ids=repr,
)
def test_a_shift_at_its_neutral_value_is_the_papers_law(law):
    rules = {"layer": iccl.OneLayerTransformer(**SIZE, weight=W), "LDA": iccl.LDA(classes=C)}
    ours, theirs = (
        iccl.compare(rules, one, prompt_length=30, prompts=8000) for one in (law, TASKS)
    )
    for name in rules:
        gap = ours.error[name] - theirs.error[name]
        assert abs(gap.mean) < 5 * gap.stderr


def at_the_limit(kind, covariance):
    if kind in (iccl.LDA, iccl.LeastSquares):
        return kind(classes=C, covariance=covariance)
    if hasattr(kind, "limit"):
        return kind.limit(covariance, classes=C)
    return kind(**SIZE, weight=C * covariance.inverse())


@pytest.mark.parametrize("kind", dict.fromkeys(kind for kind, _ in PREDICTORS[:13]))
@pytest.mark.parametrize("seed", range(4))
def test_a_rule_that_knows_the_covariance_ignores_units_and_perhaps_the_origin(kind, seed):
    batch = TASKS.sample(prompts=4, prompt_length=3 + 9 * seed, queries=3, seed=seed)
    units = torch.tensor(10.0 ** np.random.default_rng(seed).integers(-6, 7, D))
    has_origin = (iccl.OneLayerTransformer, iccl.LinearAttention, repair.NormalisedLayer)
    shift = 0 if issubclass(kind, has_origin) else 300
    x, q = ((t + shift) * units for t in (batch.examples, batch.queries))
    moved = at_the_limit(kind, units[:, None] * COVARIANCE * units)(x, batch.labels, q)
    torch.testing.assert_close(moved, iccl.predict(at_the_limit(kind, COVARIANCE), batch))
