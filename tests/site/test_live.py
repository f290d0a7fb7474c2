"""The live figures in a browser: their numbers against iccl's, and their controls."""

import base64
import json
import re

import numpy as np
import pytest
import torch
from scipy import stats

import iccl
from iccl.figures import display
from iccl_book import live
from iccl_book.live import _stills

pytestmark = pytest.mark.slow

FIGURES = ["playground", "step_size"]
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
HOST = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>Live figure</title>
<style>
  html {--pst-color-text-base: #222832; --pst-color-background: #fff}
  html[data-theme=dark] {--pst-color-text-base: #ced6dd; --pst-color-background: #14181e}
  body {margin: 16px 16px 100vh} figure {margin: 0}
</style>"""


@pytest.fixture(scope="module")
def outputs():
    """What each figure gives the book's build."""
    bundles = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ICCL_STATIC", "1")
        patch.setattr(display, "display", lambda bundle, raw: bundles.append(bundle))
        for name in FIGURES:
            assert getattr(live, name)() is None
    return dict(zip(FIGURES, bundles, strict=True))


@pytest.fixture
def visit(browser, outputs, tmp_path):
    """Opens figures from a file. An error or a request for anything else fails the test."""
    contexts, problems = [], []

    def open_page(*names, **options):
        file = tmp_path / "page.html"
        file.write_text(HOST + "".join(outputs[n]["text/html"] for n in names), encoding="utf-8")
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url == file.as_uri() or problems.append(r.url))
        page.goto(file.as_uri())
        settle(page)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


def settle(page):
    page.wait_for_selector(".iccl-live")
    page.wait_for_selector(".iccl-live[aria-busy=true]", state="detached", timeout=60_000)


def shown(page, *names):
    """The numbers behind the picture. They cross as one string, which is much faster."""
    settle(page)
    script = "(root, names) => JSON.stringify(names.map((name) => root.shown[name]))"
    values = json.loads(page.locator(".iccl-live").evaluate(script, names))
    return values[0] if len(names) == 1 else values


def picture(page):
    settle(page)
    return page.locator(".live-pair").screenshot()


def slide(page, name, position):
    page.get_by_role("slider", name=name).fill(str(position))


def press(page, name, key, times=1):
    for _ in range(times):
        page.get_by_label(name).first.press(key)
        settle(page)


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def as_summary(prompts):
    return iccl.Summary(
        counts=tensor([p["counts"] for p in prompts]),
        sums=tensor([p["sums"] for p in prompts]),
        queries=tensor([[p["query"]] for p in prompts]),
        query_labels=[[p["label"]] for p in prompts],
        posterior=tensor([[p["posterior"]] for p in prompts]),
    )


def descend(objective, start, step, count):
    iterates = [start]
    while len(iterates) < count:
        iterates.append(iterates[-1] - step * objective.gradient(iterates[-1]))
    return torch.stack(iterates)


def assert_close(actual, expected, tolerance=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", FIGURES)
def test_the_build_gets_a_still_and_a_description(outputs, name):
    assert base64.b64decode(outputs[name]["image/png"]).startswith(b"\x89PNG")
    assert outputs[name]["text/plain"] in outputs[name]["text/html"]
    assert len(outputs[name]["text/html"]) < 60_000


def test_the_still_of_descent_converges_along_its_prediction():
    _, decay = _stills.step_size(live._STEP_SIZE.opening)
    measured, predicted = (np.log(line.get_ydata()) for line in decay.lines)
    assert measured[-1] < -10
    assert measured[-1] - measured[-2] == pytest.approx(predicted[-1] - predicted[-6], rel=0.01)


def test_the_still_shows_the_task_that_the_playground_opens_on(visit):
    found = shown(visit("playground"), "means", "covariance")
    for actual, expected in zip(found, _stills.opening_task(live._PLAYGROUND.opening), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize(("classes", "length"), [(2, 5), (3, 100), (5, 20)])
def test_the_sampler_has_the_law_of_iccls(visit, classes, length):
    covariance, prompts = [[1.6, -0.6], [-0.6, 0.5]], 20_000
    options = {"classes": classes, "covariance": covariance, "prompts": prompts}
    drawn = visit("step_size").evaluate(
        """async ([source, options]) => {
          const module = await import(`data:text/javascript,${encodeURIComponent(source)}`);
          return JSON.stringify(module.sampleSummary(options));
        }""",
        [live._STEP_SIZE.module, options | {"promptLength": length, "seed": 0}],
    )
    tasks = iccl.GaussianMixtures(dim=2, classes=classes, covariance=covariance)
    theirs = tasks.sample(prompts=prompts, prompt_length=length, seed=0).summarise()

    def statistics(s):
        """Every coordinate, and products that tie the classes, the query and the truth together."""
        logits = (s.sums @ s.queries.mT)[..., 0]
        norms = (s.sums @ tensor(covariance).inverse() * s.sums).sum(-1)
        joint = [logits, logits * s.posterior[:, 0], norms - norms.roll(1, 1), s.sums.prod(-1)]
        own = [values.gather(1, s.query_labels) for values in (logits, s.posterior[:, 0])]
        single = [s.counts, s.sums.flatten(1), s.queries[:, 0], s.query_labels, s.posterior[:, 0]]
        return torch.cat(single + joint + own, 1).numpy()

    ours = statistics(as_summary(json.loads(drawn)))
    p_values = stats.ks_2samp(ours, statistics(theirs), method="asymp").pvalue
    assert p_values.min() > 1e-3 / len(p_values)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_train_is_iccls_descent_iterate_by_iterate(visit, classes):
    page = visit("playground")
    slide(page, "Classes", classes - 2)
    slide(page, "Training length", 4)
    press(page, "First axis", "ArrowUp", 2)
    page.get_by_role("button", name="Train").click()
    prompts, iterates, step = shown(page, "summary", "iterates", "step")
    summary = as_summary(prompts)
    assert summary.classes == classes and (summary.counts.sum(1) == 100).all()
    assert len(iterates) == step + 1 == 2001
    objective = iccl.Objective(summary)
    zero = tensor([[0, 0], [0, 0]])
    assert_close(iterates, descend(objective, zero, 1 / objective.smoothness(), len(iterates)))
    best = objective.solve().weight
    assert (tensor(iterates[-1]) - best).norm() < 0.02 * best.norm()


@pytest.mark.parametrize(("classes", "position", "length"), [(3, 6, 500), (5, 0, 5), (2, 2, 20)])
def test_the_probabilities_and_errors_are_iccls(visit, classes, position, length):
    page = visit("playground")
    slide(page, "Classes", classes - 2)
    slide(page, "Test length", position)
    page.get_by_role("checkbox", name="Equal norms").uncheck()
    names = ["examples", "queries", "means", "covariance", "iterates", "rules"]
    examples, queries, means, covariance, iterates, rules = shown(page, *names)
    x, y = tensor([[e["point"] for e in examples]]), [[e["label"] for e in examples]]
    q = tensor([[query["point"] for query in queries]])
    assert len(examples) == length
    assert length > 5 or len(set(y[0])) < classes, "the shortest prompt should miss a class"
    task = iccl.FixedTask(means, covariance=covariance).draw_tasks(None, 1)
    transformer = iccl.OneLayerTransformer(dim=2, classes=classes, weight=tensor(iterates[-1]))
    lda = iccl.LDA(classes=classes, covariance=covariance)
    for name, predictor in {"transformer": transformer, "lda": lda}.items():
        expected = predictor(x, y, q).detach()
        rule = tensor([[-np.inf if v is None else v for v in row] for row in rules[name]])
        assert_close((q @ rule[:, :2].T + rule[:, 2]).softmax(-1), expected)
        error = (expected - task.posterior(q)).abs().sum(-1).mean() / 2
        assert page.locator(f".{name} .live-score b").inner_text() == f"{error:.3f}"


def test_the_drawn_boundaries_are_where_the_two_likeliest_classes_tie(visit):
    page = visit("playground")
    slide(page, "Classes", 3)
    page.get_by_role("checkbox", name="Equal norms").uncheck()
    for name, rule in shown(page, "rules").items():
        width = page.locator(f".{name} .live-plane").evaluate("plane => plane.clientWidth")
        d = page.locator(f".{name} .live-plane .boundary").get_attribute("d")
        pixels = np.array(re.findall(r"-?[\d.]+", d), dtype=float).reshape(-1, 2, 2)
        ends = (2 * pixels / width - 1) * [_stills.REACH, -_stills.REACH]
        logits = np.sort(ends @ np.array(rule)[:, :2].T + np.array(rule)[:, 2])
        assert len(ends) >= 4
        assert_close(logits[..., -1], logits[..., -2], 0.05)  # paths are rounded to 0.1 px


@pytest.mark.parametrize("classes", [2, 3, 4, 5])
def test_unequal_norms_defeat_the_transformer_and_not_lda(visit, classes):
    page = visit("playground")
    slide(page, "Classes", classes - 2)
    slide(page, "Test length", 8)
    before = shown(page, "errors")
    page.get_by_role("checkbox", name="Equal norms").uncheck()
    after = shown(page, "errors")
    assert after["transformer"] > 2 * before["transformer"]
    assert after["transformer"] > 5 * after["lda"]
    assert "Unequal norms" in page.get_by_role("status").inner_text()


def test_locked_means_keep_equal_norms_and_need_no_training(visit):
    page = visit("playground")
    trained = shown(page, "iterates")
    for name, key in [("Mean of class 1", "ArrowLeft"), ("Second axis", "ArrowRight")]:
        press(page, name, key, 10)
        means, covariance = map(tensor, shown(page, "means", "covariance"))
        norms = (means @ covariance.inverse() * means).sum(1)
        assert_close(norms, norms[0].expand(3))
        assert means.abs().max() < _stills.REACH
    assert shown(page, "iterates") == trained
    assert "trained for another Λ" in page.get_by_role("status").inner_text()


@pytest.mark.parametrize(("variance", "step"), [(0, 60), (8, 84), (16, 20), (28, 70)])
def test_the_step_size_figure_is_iccls_descent_on_the_whole_matrix(visit, variance, step):
    page = visit("step_size")
    slide(page, "Variance", variance)
    slide(page, "Step size", step)
    press(page, "Starting weights", "ArrowUp", variance // 8)
    objective = iccl.Objective(as_summary(shown(page, "summary")))
    iterates = tensor(shown(page, "iterates")).diag_embed()
    eta = 2 ** (step / 20 - 1) / objective.smoothness()
    assert_close(iterates, descend(objective, iterates[0], eta, len(iterates)))
    best = objective.solve()
    assert_close(shown(page, "distances"), (iterates - best.weight).norm(dim=(1, 2)))
    curvatures = torch.linalg.eigvalsh(best.hessian[::3, ::3])  # the block of W's diagonal
    assert_close(shown(page, "predicted"), (1 - eta * curvatures).abs().max(), 1e-7)
    for contour in shown(page, "contours"):
        excess = np.array([objective.loss(np.diag(w)) - best.loss for w in contour])
        assert np.ptp(excess) < 0.01 * excess.mean()


def test_the_predicted_rate_is_measured_and_divergence_is_announced(visit):
    page = visit("step_size")
    measured, predicted = shown(page, "measured", "predicted")
    assert 1 - measured == pytest.approx(1 - predicted, rel=0.01)
    for position in range(0, 121, 6):
        slide(page, "Step size", position)
        distances = shown(page, "distances")
        settles = distances[-1] < 0.999 * min(distances[: len(distances) // 2])
        assert page.get_by_role("status").inner_text().startswith("Converges") == settles
    assert page.get_by_role("status").inner_text().startswith("Diverges")


@pytest.mark.parametrize(("name", "count"), [("playground", 15), ("step_size", 5)])
def test_every_control_has_a_name_and_changes_the_picture_by_keyboard(visit, name, count):
    page = visit(name)
    controls = page.locator(".iccl-live :is(input, button, [tabindex]):visible").all()
    assert len(controls) == count
    for control in controls:
        page.reload()
        settle(page)
        role, label = re.match(r"""- '?(\w+) "(.+?)\"""", control.aria_snapshot()).groups()
        if label == "Train":
            slide(page, "Step", 0)
        control.focus()
        before = picture(page)
        control.press({"slider": "Home", "application": "ArrowLeft"}.get(role, "Space"))
        assert picture(page) != before, label


@pytest.mark.parametrize(
    ("name", "label"),
    [("playground", "Mean of class 2"), ("playground", "First axis"), ("step_size", "Starting")],
)
def test_a_handle_follows_a_finger_and_the_page_stays_put(visit, name, label):
    page = visit(name, **PHONE)
    knob, before = page.get_by_label(label).first, picture(page)
    box = knob.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    session = page.context.new_cdp_session(page)
    for kind, shift in [("touchStart", 0), ("touchMove", 10), ("touchMove", 20), ("touchEnd", 20)]:
        points = [] if kind == "touchEnd" else [{"x": x - shift / 2, "y": y - shift}]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert picture(page) != before
    moved = knob.bounding_box()
    assert_close([moved["x"] - box["x"], moved["y"] - box["y"]], [-10, -20], 2)
    assert page.evaluate("scrollY") == 0


@pytest.mark.parametrize("name", FIGURES)
def test_a_phone_shows_the_whole_figure_legibly(visit, name):
    page = visit(name, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert (
        page.locator(".iccl-live").bounding_box()["height"] <= 667 - 60
    )  # under the site's header
    sizes = page.locator(".iccl-live *").evaluate_all(
        "all => all.map((element) => parseFloat(getComputedStyle(element).fontSize))"
    )
    assert min(sizes) >= 11
    assert page.get_by_role("img", name=re.compile(r"\d\.\d")).count() >= 2


def test_both_figures_share_a_page_and_follow_its_theme(visit):
    page = visit(*FIGURES)
    ink = "paths => paths.map((path) => getComputedStyle(path).stroke)"
    lines = page.locator(".live-plot .truth")
    assert lines.evaluate_all(ink) == ["rgb(34, 40, 50)"] * 3
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    assert lines.evaluate_all(ink) == ["rgb(206, 214, 221)"] * 3
