"""The live figures in a browser: their numbers against iccl's, and their controls."""

import base64
import functools
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import iccl
from booktools import ROOT
from booktools import figures as site_figures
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
  body {opacity: 0} /* No test reads the screen, and painting it in software is slow. */
</style>"""
SETTLE = """window.settle = async () => {
  const ready = () => document.querySelector(".iccl-live:not([aria-busy=true])");
  const deadline = performance.now() + 60_000;
  while (!ready() || document.querySelector(".iccl-live[aria-busy=true]")) {
    if (performance.now() > deadline) throw new Error("the figure never came to rest");
    await new Promise(requestAnimationFrame);
  }
  return ready();
}"""
HEIGHT = "root.getBoundingClientRect().height"
# Data outside their axes, and labels inside them. Boundaries and contours run to the edge.
MISPLACED = """() => [...document.querySelectorAll(".live-plot")].flatMap((plot) => {
  const all = (selector) => [...plot.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const axes = box(plot.querySelector("text") ? all(".axis").at(-1) : plot);
  const depths = (b) => [b.left - axes.left, axes.right - b.right, b.top - axes.top,
    axes.bottom - b.bottom];
  const within = (b) => Math.min(b.right - axes.left, axes.right - b.left, b.bottom - axes.top,
    axes.bottom - b.top) > 0;
  const data = all("path:not(.axis, .key, .level, .boundary, .live-plane .truth, [d=''])");
  const radius = (mark) => (mark.matches(".dots, .now") ? 4.1 : 0.5);
  return [
    ...data.filter((mark) => Math.min(...depths(box(mark))) < -radius(mark)),
    ...all("text, .key, .live-handle").filter((e) => e.matches(".key") || e.textContent)
      .filter((label) => within(box(label))),
  ].map((element) => element.outerHTML.slice(0, 80));
})"""
# Each mark's least contrast with the paper and, on a plane, with every tint that is painted there.
CONTRASTS = """() => {
  const context = new OffscreenCanvas(96, 96).getContext("2d", { willReadFrequently: true });
  const fill = (colour, alpha = 1) => {
    Object.assign(context, { fillStyle: colour, globalAlpha: alpha }).fillRect(0, 0, 96, 96);
  };
  const linear = (v) => (v <= 10 ? v / 3294.6 : ((v / 255 + 0.055) / 1.055) ** 2.4);
  const luminances = (size) => {
    const { data } = context.getImageData(0, 0, size, size);
    return Array.from({ length: size * size }, (_, i) => 0.05 + 0.2126 * linear(data[4 * i]) +
      0.7152 * linear(data[4 * i + 1]) + 0.0722 * linear(data[4 * i + 2]));
  };
  const paper = getComputedStyle(document.querySelector(".iccl-live")).backgroundColor;
  const marks = "path:not(.halo), text, .live-handle:not([hidden]) > span";
  return [...document.querySelectorAll(marks)].map((mark) => {
    const style = getComputedStyle(mark);
    const canvas = mark.closest(".live-plane")?.querySelector("canvas");
    fill(paper);
    if (canvas) {
      fill(getComputedStyle(canvas).backgroundColor);
      context.drawImage(canvas, 0, 0);
    }
    const grounds = luminances(canvas ? 96 : 1);
    const paint = style.fill === "none" || mark.matches(".origin, .blob") ? "stroke" : "fill";
    const colour = mark.matches("span") ? style.backgroundColor : style[paint];
    fill(colour, style.opacity * style[`${paint}Opacity`]);
    const [own] = luminances(1);
    const ratios = grounds.map((ground) => Math.max(own / ground, ground / own));
    return [mark.getAttribute("class") ?? mark.tagName, Math.min(...ratios)];
  });
}"""


@pytest.fixture(scope="module")
def outputs():
    """What each figure gives the book's build."""
    bundles = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ICCL_STATIC", "1")
        patch.setattr(site_figures, "display", lambda bundle, raw: bundles.append(bundle))
        for name in FIGURES:
            assert getattr(live, name)() is None
    return dict(zip(FIGURES, bundles, strict=True))


@pytest.fixture(scope="module")
def tabs(browser, outputs, tmp_path_factory):
    """One tab for each figure and device, since opening and training cost more than most tests."""
    problems = []

    @functools.cache
    def tab(*names, phone=False, motion="reduce"):
        page = browser.new_page(reduced_motion=motion, **(PHONE if phone else {}))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url.endswith("/page.html") or problems.append(r.url))
        page.add_init_script(SETTLE)
        file = tmp_path_factory.mktemp("live") / "page.html"
        file.write_text(HOST + "".join(outputs[n]["text/html"] for n in names), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    return tab, problems


@pytest.fixture
def visit(tabs):
    """Shows figures as they open. An error or a request for anything else fails the test."""
    tab, problems = tabs
    problems.clear()

    def open_page(*names, **device):
        page = tab(*names, **device)
        page.evaluate("document.querySelector('.live-reset').click(); scrollTo(0, 0)")
        settle(page)
        return page

    yield open_page
    assert not problems


@pytest.fixture
def call(tabs):
    """Calls a function that a module exports, with no figure drawn."""
    script = """async ([source, name, argument]) => {
      const module = await import(`data:text/javascript,${encodeURIComponent(source)}`);
      return JSON.stringify(module[name](argument));
    }"""
    tab, _ = tabs
    return lambda *arguments: json.loads(tab().evaluate(script, arguments))


def settle(page):
    page.evaluate("settle().then(() => {})")


def read(page, script, argument=None):
    """What a script finds in the figure at rest. It crosses as one string, which is much faster."""
    wrapped = f"async (argument) => JSON.stringify(({script})(await settle(), argument))"
    return json.loads(page.evaluate(wrapped, argument))


def shown(page, *names):
    """The numbers behind the picture."""
    values = read(page, "(root, names) => names.map((name) => root.shown[name])", names)
    return values[0] if len(names) == 1 else values


def picture(page):
    script = "(root, plots) => [...root.querySelectorAll(plots)].map((svg) => svg.outerHTML)"
    return read(page, script, ".live-pair .live-plot > svg"), status(page)


def status(page):
    return " ".join(read(page, "(root) => root.querySelector('[role=status]').innerText").split())


def click(page, name):
    """A real click. Forcing skips the wait for stillness, which costs several frames."""
    page.get_by_role("button", name=name).click(force=True)


def equal_norms(page, on):
    settle(page)  # Reset moves the switch only in the next frame
    page.get_by_role("checkbox", name="Equal norms").set_checked(on, force=True)


def slide(page, name, position):
    page.get_by_role("slider", name=name).fill(str(position))


def press(page, name, key, times=1):
    for _ in range(times):
        page.get_by_label(name).first.press(key)
        settle(page)


def drag(page, name, start, end, plot=".transformer .live-plane", reach=_stills.REACH):
    """Drags a handle with the mouse, between two points of a plot that spans ±``reach``."""
    settle(page)
    knob = page.get_by_label(name).first.bounding_box()
    scale = page.locator(plot).bounding_box()["width"] / (2 * reach)
    x, y = knob["x"] + knob["width"] / 2, knob["y"] + knob["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + scale * float(end[0] - start[0]), y - scale * float(end[1] - start[1]))
    page.mouse.up()


def unequal_norms(page, k=0, factor=0.5):
    equal_norms(page, False)
    mean = np.array(shown(page, "means")[k])
    drag(page, f"Mean of class {k}", mean, factor * mean)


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


@pytest.mark.parametrize(
    ("figure", "rule"), [(live._PLAYGROUND, "typicalPrompt"), (live._STEP_SIZE, "typicalSample")]
)
def test_a_figure_opens_on_the_seed_that_its_rule_chooses(call, figure, rule):
    rules = Path(__file__).with_name("typical.js").read_text(encoding="utf-8")
    assert figure.opening["seed"] == call(figure.module + rules, rule, figure.opening)


@pytest.mark.parametrize(("classes", "length"), [(2, 5), (3, 100), (5, 20)])
def test_the_sampler_has_the_distribution_of_iccls(call, classes, length):
    covariance, prompts = [[1.6, -0.6], [-0.6, 0.5]], 20_000
    options = {"classes": classes, "covariance": covariance, "prompts": prompts}
    options |= {"promptLength": length, "seed": 0}
    drawn = call(live._STEP_SIZE.module, "sampleSummary", options)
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

    ours = statistics(as_summary(drawn))
    p_values = stats.ks_2samp(ours, statistics(theirs), method="asymp").pvalue
    assert p_values.min() > 1e-3 / len(p_values)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_train_is_iccls_descent_iterate_by_iterate(visit, classes):
    page = visit("playground")
    slide(page, "Classes", classes - 2)
    slide(page, "Training length", 4)
    press(page, "First axis", "ArrowUp", 2)
    click(page, "Train")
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
    unequal_norms(page)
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
    unequal_norms(page)
    for name, rule in shown(page, "rules").items():
        width = page.locator(f".{name} .live-plane").evaluate("plane => plane.clientWidth")
        d = page.locator(f".{name} .live-plane .boundary").get_attribute("d")
        pixels = np.array(re.findall(r"-?[\d.]+", d), dtype=float).reshape(-1, 2, 2)
        ends = (2 * pixels / width - 1) * [_stills.REACH, -_stills.REACH]
        logits = np.sort(ends @ np.array(rule)[:, :2].T + np.array(rule)[:, 2])
        assert len(ends) >= 4
        assert_close(logits[..., -1], logits[..., -2], 0.05)  # paths are rounded to 0.1 px


def suggested(chapter, *sentences):
    """Ties a test to the words that it carries out."""
    text = " ".join((ROOT / "chapters" / f"{chapter}.md").read_text(encoding="utf-8").split())
    for sentence in sentences:
        assert sentence in text


def norms_of(means, covariance):
    return (tensor(means) @ tensor(covariance).inverse() * tensor(means)).sum(1).sqrt().numpy()


def error_of(rule, queries):
    rule, q = tensor(rule), tensor([query["point"] for query in queries])
    guess = (q @ rule[:, :2].T + rule[:, 2]).softmax(-1)
    return float(
        (guess - tensor([query["posterior"] for query in queries])).abs().sum(1).mean() / 2
    )


def drag_around_the_ring(page, k, angle):
    means, covariance = shown(page, "means", "covariance")
    root = np.linalg.cholesky(covariance)
    end = root @ rotation(angle) @ np.linalg.solve(root, means[k])
    drag(page, f"Mean of class {k}", means[k], end)
    assert_close(shown(page, "means")[k], end, 0.05)


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def turn_the_ellipse(page, axis):
    name = f"{axis} axis of the covariance"
    label = page.get_by_label(name).get_attribute("aria-label")
    end = np.array(numbers(label))
    drag(page, name, end, rotation(np.pi / 2) @ end, ".live-shape .live-plot", 1.6)


def numbers(words):
    return [float(x) for x in re.findall(r"-?\d+\.\d+", words.replace("−", "-"))]


def assert_typical(page):
    """The error is within a factor of two of its median over iccl's own prompts of that task."""
    means, covariance, weight, errors = shown(page, "means", "covariance", "weight", "errors")
    task = iccl.FixedTask(means, covariance=covariance)
    prompts = task.sample(prompts=101, prompt_length=500, queries=200, seed=0)
    model = iccl.OneLayerTransformer(dim=2, classes=3, weight=tensor(weight))
    guess = model(prompts.examples, prompts.labels, prompts.queries).detach()
    median = float((guess - prompts.posterior).abs().sum(-1).mean(-1).median() / 2)
    assert median / 2 < errors["transformer"] < 2 * median


def test_first_experiment_the_transformer_follows_each_mean(visit):
    suggested("index", "around the dotted ring. The transformer follows", "two means are close")
    page = visit("playground")
    weight, rules, first = shown(page, "weight", "rules", "errors")
    assert_typical(page)
    for k, angle in itertools.product(range(3), (-2, -0.9, 0.9, 2)):  # ±2 is beside another mean
        click(page, "Reset")
        drag_around_the_ring(page, k, angle)
        errors, queries, now = shown(page, "errors", "queries", "weight")
        assert now == weight
        assert errors["transformer"] < error_of(rules["transformer"], queries) / 2
        assert status(page).startswith("W is fixed, and trained for this Λ, c and N. The norms")
        assert_typical(page)
        if abs(angle) == 2:
            assert errors["transformer"] > first["transformer"]
            assert "Sampling noise adds to the error" in status(page)


@pytest.mark.parametrize("axis", ["First", "Second"])
def test_second_experiment_training_mends_a_turned_ellipse(visit, axis):
    suggested("index", "turn its ellipse through a right angle", "most of the error goes when")
    page = visit("playground")
    before = shown(page, "errors")["transformer"]
    turn_the_ellipse(page, axis)
    wrong = shown(page, "errors")
    assert wrong["transformer"] > 10 * max(before, wrong["lda"])
    assert status(page).startswith("W was trained for another Λ")
    click(page, "Train")
    assert shown(page, "errors")["transformer"] < wrong["transformer"] / 3
    assert status(page).startswith("W is fixed")
    assert_typical(page)


def test_third_experiment_unequal_norms_defeat_the_transformer_and_not_lda(visit):
    suggested("index", "drag a mean halfway to the origin, or far outwards")
    page = visit("playground")

    def experiment(k, factor):
        equal_norms(page, True)
        means, before = shown(page, "means", "errors")
        equal_norms(page, False)
        assert shown(page, "means") == means and "still equal" in status(page)
        unequal_norms(page, k, factor)
        errors, rules, bayes = shown(page, "errors", "rules", "bayes")
        assert "Unequal norms" in status(page)
        assert errors["transformer"] > 4 * errors["lda"]
        assert_typical(page)
        corner = {}  # where the three classes tie
        for name, rule in (rules | {"bayes": bayes}).items():
            leads = np.diff(rule, axis=0)
            corner[name] = np.linalg.solve(leads[:, :2], -leads[:, 2])
        assert_close(corner["transformer"], 0)
        assert np.hypot(*corner["bayes"]) > max(0.2, 3 * np.hypot(*corner["lda"] - corner["bayes"]))
        return errors["transformer"] / before["transformer"]

    for k, factor in itertools.product(range(3), (0.5, 2.2)):
        click(page, "Reset")
        assert experiment(k, factor) > 2
    click(page, "Reset")  # and as a reader would, after the other two
    drag_around_the_ring(page, 0, 0.4)
    turn_the_ellipse(page, "First")
    click(page, "Train")
    for k in range(3):
        experiment(k, 0.5)


def test_five_means_on_one_spot_can_each_be_seen_and_grabbed(visit):
    page = visit("playground", phone=True)
    slide(page, "Classes", 3)
    equal_norms(page, False)
    for k, mean in enumerate(shown(page, "means")):
        drag(page, f"Mean of class {k}", mean, [0, 0])
    assert_close(shown(page, "means"), 0, 0.1)
    under_each_pixel = """(root) => {
      const { x, y, width, height } = root.querySelector(".live-plane").getBoundingClientRect();
      const at = (_, dx) => document.elementFromPoint(x + width / 2 + dx, y + height / 2);
      return Array.from({ length: 60 }, at).filter((each) => each.matches(".live-handle > span"))
        .map((knob) => knob.parentElement.ariaLabel);
    }"""
    pixels = " ".join(read(page, under_each_pixel))
    assert min(pixels.count(f"Mean of class {k}") for k in range(5)) >= 5


def test_the_status_says_training_exactly_while_the_weights_move(visit):
    page = visit("playground", motion="no-preference")
    frames = page.locator(".iccl-live").evaluate("""async (root) => {
      const frames = [];
      const watch = async (enough) => {
        do {
          await new Promise(requestAnimationFrame);
          const words = (selector) => root.querySelector(selector).textContent;
          frames.push([root.shown.step, words(".live-slider:last-child b"), words(".live-status")]);
        } while (!enough());
      };
      const slide = (row, value) => {
        const input = root.querySelectorAll(".live-slider input")[row];
        input.value = value;
        input.dispatchEvent(new Event("input"));
      };
      root.querySelector(".live-train").click();
      await watch(() => root.shown.step > 0);
      slide(0, 2);
      await watch(() => true);
      slide(3, 99);
      await watch(() => root.ariaBusy === "false");
      return frames;
    }""")
    for step, readout, words in frames:
        assert readout == f"{step:,}"
        assert words.startswith("Training") == (step < 2000)
    assert frames[0][2].startswith("Training on")
    assert frames[-2][2].startswith("Training, but still for c\xa0=\xa03.")
    assert status(page).startswith("W was trained for c = 3.")


def playground_words(page, told, trained):
    """Checks each sentence of the status against iccl, and against what the walk has done."""
    names = ["means", "covariance", "weight", "step", "examples", "queries"]
    means, covariance, weight, step, examples, queries = shown(page, *names)
    words, c = status(page), told["c"]
    assert (len(means), len(examples)) == (c, told["M"])

    misfits = [f"{name} = {trained[name]:,}" for name in "cN" if trained[name] != told[name]]
    misfits += ["another Λ"] * (not np.allclose(covariance, trained["Λ"], rtol=0, atol=1e-9))
    said = re.findall(r"[cN] = \d+(?:,\d+)?|another Λ", words)
    assert sorted(said) == sorted(misfits * (step > 0))
    assert ("W = 0" in words) == (not np.any(weight))
    assert ("partly trained" in words) == (0 < step < 2000)
    assert ("W is fixed" in words) == (step == 2000 and not misfits)

    norms = norms_of(means, covariance)
    equal = np.ptp(norms) < 1e-8
    assert equal or not told["locked"]
    assert bool(re.search("norms are (still )?equal", words)) == equal
    assert page.locator(".key-ring").is_visible() == equal
    assert ("Unequal norms" in words) == (norms.max() >= 1.1 * norms.min())
    if not equal:
        assert_close(numbers(words)[:2], [norms.min(), norms.max()], 0.00501)

    x, y = tensor([[e["point"] for e in examples]]), [[e["label"] for e in examples]]
    q = tensor([[query["point"] for query in queries]])
    truth = iccl.FixedTask(means, covariance=covariance).draw_tasks(None, 1).posterior(q)

    def error_with(weight, *prompt):
        model = iccl.OneLayerTransformer(dim=2, classes=c, weight=weight)
        return float((model(*prompt, q).detach() - truth).abs().sum(-1).mean() / 2)

    error = error_with(tensor(weight), x, y)
    endless = error_with(tensor(weight), tensor([means]), [list(range(c))])
    counts = ", ".join(map(str, np.bincount(y[0], minlength=c)))
    for verb, high, low in [("adds to the error", error, endless), ("to help", endless, error)]:
        sentence = f"{verb} (class counts {counts}): as M → ∞ the error is {endless:.3f}."
        assert (sentence in words) == (verb in words) == (high >= max(1.5 * low, low + 0.01))
    with_lda = error_with(c * tensor(covariance).inverse(), x, y)
    differs = "W is fixed" in words and error >= with_lda + 0.05
    assert (f"cΛ⁻¹, the error would be {with_lda:.3f}." in words) == ("cΛ⁻¹" in words) == differs
    far = int((x.abs() > _stills.REACH).any(-1).sum())
    assert re.findall(r"(\d+) far point", words) == [str(far)] * (far > 0)
    return words


def test_the_playgrounds_words_hold_along_a_random_walk(visit):
    page, rng = visit("playground", phone=True), np.random.default_rng(0)
    opening, height = picture(page), read(page, f"(root) => {HEIGHT}")
    told = {"c": 3, "M": 500, "N": 500, "locked": True}
    trained = told | {"Λ": shown(page, "covariance")}
    lengths, heard = [5, 10, 20, 50, 100, 200, 500, 1000, 2000], ""
    sliders = {"c": ("Classes", [2, 3, 4, 5]), "M": ("Test", lengths), "N": ("Training", lengths)}
    moves = [*sliders, "t", "mean", "mean", "origin", "shape", "locked", "Train", "New prompt"]
    for move in np.concatenate([rng.permutation(moves) for _ in range(3)]).tolist():
        (before, weight), k = shown(page, "means", "weight"), rng.integers(told["c"])
        if move in sliders:
            name, values = sliders[move]
            told[move] = values[position := rng.integers(len(values))]
            slide(page, name, position)
        elif move == "t":
            slide(page, "Step", rng.choice([0, 20, 40]))
        elif move in ("mean", "origin"):
            end = rng.uniform(-5, 5, 2) * (move == "mean")
            drag(page, f"Mean of class {k}", before[k], end)
        elif move == "shape":
            name = rng.choice(["First axis", "Second axis"]).item()
            drag(page, name, [0, 0], rng.normal(size=2), ".live-shape .live-plot", 1.6)
        elif move == "locked":
            told[move] = not told[move]
            equal_norms(page, told[move])
        else:
            click(page, move)
            if move == "Train":
                trained = told | {"Λ": shown(page, "covariance")}
        heard += (words := playground_words(page, told, trained))
        after, now = shown(page, "means", "weight")
        assert now == weight or move in ("t", "Train")
        if len(after) == len(before):
            moved = (np.abs(np.subtract(after, before)).max(1) > 1e-9).sum()
            unasked = moved > (move in ("mean", "origin"))
            assert unasked == bool(re.search("means (slid|were spaced)", words)) or not moved
        else:
            assert "means were spaced" in words
        assert read(page, f"(root) => [{HEIGHT}, ({MISPLACED})()]") == [height, []]
    for phrase in ["another Λ", "c = ", "N = ", "partly", "Unequal", "slid", "adds", "far point"]:
        assert phrase in heard
    click(page, "Reset")
    assert picture(page) == opening
    slide(page, "Training", 0)  # short prompts leave W far from LDA's weight
    click(page, "Train")
    told = {"c": 3, "M": 500, "N": 5, "locked": True}
    assert "LDA’s weight" in playground_words(page, told, told | {"Λ": shown(page, "covariance")})


def test_the_step_size_figure_opens_on_a_typical_sample(visit):
    [flat, steep], edge = shown(visit("step_size"), "curvatures", "edge")
    tasks, found = iccl.GaussianMixtures(dim=2, classes=2, covariance=[1.0, 5.0]), []
    for seed in range(101):
        sample = tasks.sample_summary(prompts=1000, prompt_length=100, seed=seed)
        objective = iccl.Objective(sample, symmetry=[1.0, 5.0])
        least, most = torch.linalg.eigvalsh(objective.solve().hessian).tolist()
        found.append([most / least, 2 * float(objective.smoothness()) / most])
    low, high = np.quantile(found, [0.25, 0.75], axis=0)
    assert (low < [steep / flat, edge]).all() and ([steep / flat, edge] < high).all()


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


def zigzags(iterates):
    moves = np.diff(iterates, axis=0)
    back = (moves[1:] * moves[:-1]).sum(1) < 0
    return (back & (np.hypot(*moves[1:].T) > 0.01)).sum() >= 3


def test_the_experiments_that_the_convergence_chapter_suggests(visit):
    suggested(
        "convergence",
        "Press *Theorem's step*",
        "until the path zigzags, and further until it never settles",
        "even the fastest step slows down",
        "Drag the starting point, and the final slope stays the same",
    )
    page = visit("step_size")
    measured, predicted = shown(page, "measured", "predicted")
    assert 1 - measured == pytest.approx(1 - predicted, rel=0.01)

    click(page, "Theorem’s step")
    assert (np.diff(shown(page, "distances")) < 0).all() and "safe by the theorem" in status(page)
    verdicts = []
    for position in [30, 50, 70, 80, 84, 86, 100, 120]:
        slide(page, "Step size", position)
        distances, iterates = shown(page, "distances", "iterates")
        verdicts.append(re.match(r"[\w ]+", status(page))[0])
        settles = distances[-1] < 0.5 * min(distances[: len(distances) // 2])
        assert verdicts[-1].startswith("Converges") == settles
        assert ("zigzag" in verdicts[-1]) == (settles and zigzags(iterates))
    assert list(dict.fromkeys(verdicts)) == ["Converges", "Converges in a zigzag", "Diverges"]

    rates = []
    for position in [0, 8, 16, 22, 28]:
        slide(page, "Variance", position)
        click(page, "Fastest step")
        rates.append(shown(page, "measured", "curvatures"))
        assert "is the fastest step" in status(page)
    assert (np.diff([[rate, steep / flat] for rate, (flat, steep) in rates], axis=0) > 0).all()

    for end in [(2.2, 2), (0, 2), (2.2, 0), (1.6, 1)]:
        click(page, "Reset")
        drag(page, "Starting weights", (0, 0), end, ".surface .live-plot", 1.75)
        rate, iterates = shown(page, "measured", "iterates")
        assert_close(iterates[0], end, 0.15)
        assert 1 - rate == pytest.approx(1 - measured, rel=0.01)


def step_size_words(page):
    """Checks the status against the step, the curvatures and the descent that iccl finds."""
    summary, eta, iterates = shown(page, "summary", "step", "iterates")
    objective, words = iccl.Objective(as_summary(summary)), status(page)
    solved, ell = objective.solve(), float(objective.smoothness())
    flat, steep = torch.linalg.eigvalsh(solved.hessian[::3, ::3]).tolist()
    best, edge, rho = 2 / (flat + steep), 2 / steep, max(abs(1 - eta * flat), abs(1 - eta * steep))
    assert words.startswith("Diverges" if eta > edge else "Converges")
    assert ("zigzag" in words) == (eta < edge and zigzags(iterates))
    assert ("safe by the theorem" in words) == (eta * ell < 1 + 1e-9)
    assert ("short of the fastest" in words) == (eta < best * (1 - 1e-6))
    assert ("is the fastest" in words) == (abs(eta / best - 1) < 1e-6)
    assert ("past the fastest" in words) == (best * (1 + 1e-6) < eta < edge)
    [readout] = numbers(page.get_by_role("slider").first.get_attribute("aria-valuetext"))
    assert_close(readout, eta * ell, 0.00501)
    for name, value in {"2/λmax =": edge, "the fastest step,": best}.items():
        for printed in re.findall(rf"{name} ([\d.]+)/ℓ", words):
            assert_close(float(printed), value * ell, 0.00501)
            assert np.sign(readout - float(printed)) == np.sign(eta - value)
    assert "the threshold, 2/λmax = " in words
    if eta < edge:
        assert f"every {-1 / np.log10(rho):,.0f} steps" in words
        distances = (tensor(iterates).diag_embed() - solved.weight).norm(dim=(1, 2))
        gap = abs(float(distances[-1] / distances[-5]) ** 0.25 - rho)
        assert ("yet to reach" in words) == (gap > 0.001) or abs(gap - 0.001) < 2e-4
    assert ("widened" in words) == (np.max(iterates) > 2.6 or np.min(iterates) < -0.52)
    assert page.evaluate(MISPLACED) == []
    return words


def test_the_step_size_figures_words_hold_along_a_random_walk(visit):
    page, rng = visit("step_size", phone=True), np.random.default_rng(0)
    opening = picture(page)
    slide(page, "Variance", 2)
    slide(page, "Step size", 88)  # a short run, whose last factor beats the fastest step's
    assert "yet to reach" in step_size_words(page)
    slide(page, "Variance", 26)
    slide(page, "Step size", 78)  # within 0.3% of the edge
    step_size_words(page)
    moves = [
        lambda: slide(page, "Variance", rng.integers(29)),
        lambda: slide(page, "Step size", rng.integers(121)),
        lambda: slide(page, "Step size", rng.integers(80, 106)),
        lambda: drag(page, "Starting", (0, 0), rng.normal(size=2), ".surface .live-plot", 2),
        lambda: click(page, rng.choice(["Theorem’s step", "Fastest step"]).item()),
    ]
    for move in np.concatenate([rng.permutation(len(moves)) for _ in range(3)]):
        moves[move]()
        step_size_words(page)
    slide(page, "Variance", 0)  # the wildest path
    slide(page, "Step size", 120)
    drag(page, "Starting", (0, 0), (-4, -4), ".surface .live-plot", 2)
    step_size_words(page)
    click(page, "Reset")
    assert picture(page) == opening


@pytest.mark.parametrize("name", FIGURES)
def test_every_mark_has_a_contrast_of_three_in_both_themes(visit, name):
    page = visit(name)
    for _ in range(2):
        for theme in ["light", "dark"]:
            page.evaluate("theme => document.documentElement.dataset.theme = theme", theme)
            contrasts = page.evaluate(CONTRASTS)
            assert len(contrasts) > 20
            assert [mark for mark in contrasts if mark[1] < 3] == [], theme
        if name == "playground":  # every class's colour, on every other's tint
            slide(page, "Classes", 3)
            press(page, "First axis", "ArrowUp")
        else:  # the colour of a failure
            slide(page, "Step size", 120)
        settle(page)
    page.evaluate("delete document.documentElement.dataset.theme")


@pytest.mark.parametrize(("name", "count"), [("playground", 16), ("step_size", 6)])
def test_every_control_has_a_name_and_changes_the_picture_by_keyboard(visit, name, count):
    page = visit(name)
    controls = page.locator(".iccl-live :is(input, button, [tabindex]):visible").all()
    assert len(controls) == count
    for control in controls:
        page.get_by_role("button", name="Reset").press("Space")
        role, label = re.match(r"""- '?(\w+) "(.+?)\"""", control.aria_snapshot()).groups()
        if label in ("Train", "Reset"):
            slide(page, "Step", 0)
        before = picture(page)
        control.press({"slider": "Home", "application": "ArrowLeft"}.get(role, "Space"))
        assert picture(page) != before, label


@pytest.mark.parametrize(
    ("name", "label"),
    [("playground", "Mean of class 2"), ("playground", "First axis"), ("step_size", "Starting")],
)
def test_a_handle_follows_a_finger_and_the_page_stays_put(visit, name, label):
    page = visit(name, phone=True)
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
    page = visit(name, phone=True)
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
