"""The masters' solutions against independent routes, and their tests against other answers."""

import base64
import functools
import importlib.util
import re
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

import iccl
from course import CourseError, cases, master
from iccl.papers import linear_block
from tests.course.answers import ANSWERS
from tests.course.small import unwatched

MASTERS = master.find(master.MASTERS)
close = functools.partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-9)


@functools.cache
def solution(name):
    env = {}
    for section in master.read(MASTERS[name]):
        if not section.texts("rubric"):
            exec("\n".join(section.texts("code")), env)
    return env


@functools.cache
@unwatched()
def generated(name):
    """A slip that few calls of a sampler catch, more catch too. Rare outliers need them all."""
    with patch.object(cases, "CALLS", cases.CALLS if name == "baselines" else 250):
        return dict(cases.generate(MASTERS[name], master.read(MASTERS[name]), "tests"))


def failures(name, question, **answers):
    env = solution(name) | answers
    return [cases.failure(env, case) for case in generated(name)[question]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", MASTERS)
def test_every_question_names_mistakes_and_the_header_adds_up(name):
    sections = master.read(MASTERS[name])
    for tests in generated(name).values():
        assert len({hint for case in tests for hint in case["mistakes"]}) >= 2
    points = [sum(s.points for s in sections if s.texts(kind)) for kind in ("tests", "rubric")]
    header = sections[0].texts("text")[0]
    assert "**Points:** {:g} automatic and {:g} marked by hand".format(*points) in header
    assert "**Time:**" in header and "**Goals.**" in header
    assert [bool(s.texts("code")) for s in sections if s.texts("rubric")] == [True, False]
    experiment = next(s for s in sections if s.name == "q7")
    assert "in a sentence or two" in experiment.texts("text")[0]
    assert "the sentence" in experiment.texts("rubric")[0]
    for section in (s for s in sections if s.texts("rubric")):
        marks = re.findall(r"(?m)^- (\d) points?:", section.texts("rubric")[0])
        assert sum(map(int, marks)) == section.points


@pytest.mark.parametrize("question", [f"q{number}" for number in range(1, 7)])
@pytest.mark.parametrize("name", MASTERS)
def test_another_route_earns_everything_and_each_slip_is_told_and_loses(name, question):
    tests = generated(name)[question]
    function = tests[0]["function"]
    answer, slips = ANSWERS[function]

    @unwatched()
    def first_failure(slip, hidden):
        env = {function: functools.partial(answer, slip)}
        found = (cases.failure(env, case) for case in tests if case["hidden"] == hidden)
        return next(filter(None, found), "")

    assert first_failure("", False) == first_failure("", True) == ""
    for slip, hint in slips.items():
        told = first_failure(slip, False)
        assert told and hint in told.split("\n")[0], slip
        assert first_failure(slip, True), slip


def test_first_solution_against_the_package(rng):
    env, covariance = solution("bayes-layer"), cases.random_covariance(rng, 3)
    means, W, q = rng.normal(size=(2, 3)), rng.normal(size=(3, 3)), rng.normal(size=(4, 3))
    x, y = env["sample_points"](means, covariance, 15, rng)
    prompt = x[None], (y[None] > 0).astype(int), q[None]
    lda = iccl.LDA(classes=2, covariance=covariance)(*prompt)[0, :, 1]
    close(env["lda_probability"](x, y, covariance, q), lda)
    layer = iccl.LinearAttention(dim=3, classes=2, weight=W)(*prompt)[0, :, 1].detach()
    close(env["layer_probability"](x, y, W, q), layer)
    E = env["embed_prompt"](x, y, q[0])
    F = env["attention_layer"](E, np.diag([0, 0, 0, 1]), np.pad(W, (0, 1)))
    close(env["expit"](F[-1, -1]), layer[0])
    law = torch.distributions.MultivariateNormal(torch.tensor(means), torch.tensor(covariance))
    density = law.log_prob(torch.tensor(q)[:, None])
    close(env["log_odds"](means, covariance, 0.8, q), density[:, 1] - density[:, 0] + np.log(4))


def test_second_solution_against_autograd(rng):
    env, W, target = solution("descent"), rng.normal(size=(3, 3)), rng.uniform(size=20)
    p, q = rng.normal(size=(2, 20, 3))

    def loss(W):
        logits = torch.einsum("bi,ij,bj->b", torch.tensor(p), W, torch.tensor(q))
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.tensor(target))

    at, derivatives = torch.tensor(W), torch.autograd.functional
    close(env["sample_loss"](W, p, q, target), loss(at))
    close(env["loss_gradient"](W, p, q, target), derivatives.jacobian(loss, at))
    close(env["loss_hessian"](W, p, q), derivatives.hessian(loss, at).reshape(9, 9))
    weight = velocity = torch.zeros_like(at)
    for _ in range(5):
        velocity = 0.7 * velocity + derivatives.jacobian(loss, weight)
        weight = weight - 0.5 * velocity
    close(env["heavy_ball"](p, q, target, 0.5, 0.7, 5)[-1], weight)
    H = cases.random_covariance(rng, 4)
    for step in (0.01, 0.4, 2):
        update = np.block([[1.6 * np.eye(4) - step * H, -0.6 * np.eye(4)], [np.eye(4), 0 * H]])
        close(env["momentum_rate"](H, [step], 0.6), abs(np.linalg.eigvals(update)).max())


def test_a_released_notebook_is_still_graded_on_the_rate_of_plain_descent():
    def final_rate(hessian, steps):
        return [np.linalg.norm(np.eye(len(hessian)) - step * hessian, 2) for step in steps]

    assert not any(failures("descent", "q6", momentum_rate=None, final_rate=final_rate))


def test_third_solution_against_the_package(rng):
    env, W = solution("prompt-length"), rng.normal(size=(2, 2))
    x, labels, q = rng.normal(size=(9, 2)), rng.integers(3, size=9), rng.normal(size=(1, 2))
    S = env["class_matrix"](x, labels, 4)[None]
    layer = iccl.LinearAttention(dim=2, classes=4, weight=W)(x[None], labels[None], q[None])
    close(env["class_probabilities"](S, W, q), layer[0].detach())
    targets = env["class_probabilities"](S, 2.5 * np.eye(2), q)
    assert env["fit_scale"](S, q, targets) == pytest.approx(2.5, rel=1e-4)
    close(env["power_law"]([1, 4, 16], [6, 3, 1.5]), [-0.5, 6])
    close(env["mean_error"](np.eye(2), np.array([[1, 0], [1, 0]])), [0.5, 0.5])


def test_fourth_solution_against_scikit_learn(rng):
    env, means = solution("baselines"), rng.normal(size=(3, 2))
    (x, labels), q = env["sample_contaminated"](means, 0.2, 3, 40, rng), rng.normal(size=(5, 2))
    close(
        env["neighbour_shares"](x, labels, 3, q, 5),
        KNeighborsClassifier().fit(x, labels).predict_proba(q),
    )
    close(
        env["least_squares_scores"](x, labels, 3, q),
        LinearRegression().fit(x, np.eye(3)[labels]).predict(q),
    )
    lda = iccl.LDA(classes=3, covariance=np.eye(2))(means[None], [[0, 1, 2]], q[None])
    close(env["median_lda"](means, np.arange(3), 3, q), lda[0])
    squares = ((q[:, None] - means) ** 2).sum(2)
    density = 0.8 * np.exp(-squares / 2) + 0.2 * np.exp(-squares / 18) / 9
    close(env["contaminated_posterior"](means, 0.2, 3, q), density / density.sum(1, keepdims=True))


def test_fifth_solution_against_the_package(rng):
    env, (beta, star), Gamma = (
        solution("linear-block"),
        rng.normal(size=(2, 3)),
        rng.normal(size=(3, 3)),
    )
    Psi, H = cases.random_covariance(rng, 3), cases.random_covariance(rng, 3)
    tasks = linear_block.RegressionTasks(
        dim=3, covariance=H, task_mean=star, task_covariance=Psi, noise=0.7
    )
    step = linear_block.GradientStep(dim=3, start=beta, preconditioner=Gamma)
    close(
        env["step_risk"](beta, Gamma, star, Psi, H, 0.7, 6),
        linear_block.risk(step, tasks, prompt_length=6).item(),
    )
    best = linear_block.optimal_step(tasks, prompt_length=6).preconditioner.detach()
    close(env["best_preconditioner"](Psi, H, 0.7, 6, np.full((3, 3), True)), best)
    X, y, _ = env["sample_regression"](star, Psi, H, 0.7, 6, 2, rng)
    axes = np.tile(np.eye(3), (2, 1, 1))
    close(env["gradient_steps"](X, y, beta, Gamma, 1), step(X, y, axes).detach())
    (given,) = next(s for s in master.read(MASTERS["linear-block"]) if s.name == "q7").texts("code")
    exec(given.split("# Your experiment")[0], env := dict(env))
    env |= {"beta_star": star, "Psi": Psi, "noise": 0.7}
    close(env["ridge_estimate"](X, y), linear_block.bayes_ridge(tasks)(X, y, axes))


@pytest.mark.parametrize(("M", "steps"), [(2, 1), (2, 4), (5, 3)])
def test_the_risk_on_one_prompt_against_the_package_s_steps(rng, M, steps):
    """The error is affine in the n Gaussians, so 2n points give its mean square exactly."""
    X, (beta, star), Gamma = (rng.normal(size=(rows, 3)) for rows in (M, 2, 3))
    Psi, H, n = cases.random_covariance(rng, 3), cases.random_covariance(rng, 3), 3 + M
    errors = []
    for z in n**0.5 * np.vstack([np.eye(n), -np.eye(n)]):
        w, estimate = star + np.linalg.cholesky(Psi) @ z[:3], beta
        for _ in range(steps):
            step = linear_block.GradientStep(dim=3, start=estimate, preconditioner=Gamma)
            estimate = step(X[None], [X @ w + 0.7 * z[3:]], np.eye(3)[None])[0].detach().numpy()
        errors.append((estimate - w) @ H @ (estimate - w))
    found = solution("linear-block")["prompt_risk"](X, beta, Gamma, star, Psi, H, 0.7, steps)
    close(found, 0.7**2 + np.mean(errors))


def test_the_sandwich_of_any_matrix_against_quadrature(rng):
    C, H = rng.normal(size=(2, 2)), cases.random_covariance(rng, 2)
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)  # exact up to the fifth power
    mean = np.zeros((2, 2))
    for index in map(list, np.ndindex((3,) * 6)):
        X = nodes[index].reshape(3, 2) @ np.linalg.cholesky(H).T
        mean += np.prod(weights[index] / weights.sum()) * (X.T @ X @ C @ X.T @ X) / 9
    close(solution("linear-block")["expected_sandwich"](C, H, 3), mean)


def test_the_package_s_risk_is_flat_in_the_free_entries_of_the_best_step(rng):
    Psi, H = cases.random_covariance(rng, 3), cases.random_covariance(rng, 3)
    free = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 1]]) > 0
    Gamma = solution("linear-block")["best_preconditioner"](Psi, H, 0.7, 6, free)
    tasks = linear_block.RegressionTasks(dim=3, covariance=H, task_covariance=Psi, noise=0.7)
    step = linear_block.GradientStep(dim=3, preconditioner=Gamma)
    linear_block.risk(step, tasks, prompt_length=6).backward()
    slope = step.preconditioner.grad.numpy()
    close(slope[free], 0)
    assert not Gamma[~free].any() and abs(slope[~free]).min() > 1e-3


@pytest.mark.parametrize("stream", range(3))
def test_the_descent_experiment_comes_out_as_its_rubric_says_on_any_sample(stream):
    """Each student's own sampler draws the sample, so no two need be the same."""
    sections = master.read(MASTERS["descent"])
    code = "\n".join(text for section in sections for text in section.texts("code"))
    code = code.replace("default_rng(0)", f"default_rng({stream})")
    exec(re.sub(r"plt\.subplots\(.*", "None, axes", code), env := {"axes": (Mock(), Mock())})
    safe, best, heavy = (len(call.args[0]) for call in env["right"].semilogy.call_args_list)
    assert heavy < best < safe / 2
    assert 2 / (env["low"] + env["high"]) > 2 / env["smoothness"]


@unwatched()
def test_descent_that_stops_once_it_has_converged_loses_points():
    answer = functools.partial(ANSWERS["heavy_ball"][0], "stops_early")
    assert "shape" in failures("descent", "q5", heavy_ball=answer)[-1]


@unwatched()
def test_a_sampler_may_use_a_generator_of_its_own():
    own = np.random.RandomState(5)

    def whole_prompts(means, covariance, length, count, rng):
        labels = own.randint(2, size=(count, length))
        noise = own.multivariate_normal(np.zeros(len(covariance)), covariance, (count, length))
        return ((2 * labels[..., None] - 1) * (means[labels] + noise)).mean(1)

    assert not any(failures("descent", "q1", sample_votes=whole_prompts))


def test_the_package_draws_the_tasks_of_the_third_assignment(rng):
    for case in (each for each in generated("prompt-length")["q1"] if "calls" not in each):
        covariance, classes, count = np.array(case["inputs"][0]), *case["inputs"][1:]
        law = iccl.GaussianMixtures(len(covariance), classes, covariance=covariance)
        drawn = Mock(return_value=law.draw_tasks(rng, count).means)
        assert cases.failure({"sample_means": drawn}, case) is None


def test_an_import_inside_an_answer_is_not_taken_for_the_package():
    def answer(x, y, W, queries):
        assert not importlib.util.find_spec("absent_package") and not hasattr(iccl, "absent")
        return 1 / (1 + np.exp(-y @ x @ W @ queries.T / len(y)))

    assert not any(failures("bayes-layer", "q6", layer_probability=answer))


def test_torch_in_single_precision_passes_and_the_package_does_not():
    def in_torch(x, y, W, queries):
        x, y, W, queries = (torch.tensor(each).float() for each in (x, y, W, queries))
        return torch.sigmoid(y @ x @ W.requires_grad_() @ queries.T / len(y))

    def borrowed(x, y, W, queries):
        model = iccl.LinearAttention(dim=len(W), classes=2, weight=W)
        return model(x[None], (y[None] > 0).astype(int), queries[None])[0, :, 1]

    assert not any(failures("bayes-layer", "q6", layer_probability=in_torch))
    assert all(
        "calls iccl" in each for each in failures("bayes-layer", "q6", layer_probability=borrowed)
    )


@unwatched()
def test_a_list_of_tensors_that_track_gradients_passes():
    def in_torch(*arguments):
        path = solution("descent")["heavy_ball"](*arguments)
        return [torch.tensor(W, requires_grad=True).clone() for W in path]

    assert not any(failures("descent", "q5", heavy_ball=in_torch))


SMALL = """# Small

## Question 1: Double (2 points)

```python
def double(x):
    # BEGIN SOLUTION
    return 2 * x
    # END SOLUTION
```

```python tests
grade_values(double, lambda rng: (rng.normal(),), public=[{}], hidden=[{}],
             mistakes={"it triples.": ("2 *", "3 *")})
```

```python tests
# HIDDEN
def test_any_number(double):
    assert double(COURSE_SEED) == 2 * COURSE_SEED
```

## Question 2: Why (1 point)

### Solution

Because.

### Rubric

- 1 point: says so.
"""


def test_the_seed_decides_the_hidden_inputs_alone(tmp_path):
    path = tmp_path / "small.md"
    path.write_text(SMALL, encoding="utf-8")
    one, other = (dict(cases.generate(path, master.read(path), seed))["q1"] for seed in "ab")
    assert [(a != b, a["hidden"]) for a, b in zip(one, other, strict=True)] == [
        (False, False),
        (True, True),
        (True, True),
    ]


def test_a_master_saved_on_windows_with_a_test_function(tmp_path):
    path = tmp_path / "small.md"
    path.write_bytes(SMALL.replace("\n", "\r\n").encode("utf-8-sig"))
    tests = dict(cases.generate(path, master.read(path), "seed"))["q1"]
    assert [case["points"] for case in tests] == [0, 1, 1]
    assert all(cases.failure({"double": lambda x: 3 * x}, case) for case in tests)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("![A (new) plot](<figs/a (1).png> 'Title')", "![A (new) plot](@)"),
        ("![](figs/a%20(1).png) and ![](b.png).", "![](@) and ![](@)."),
        ("![Plot][one]", "![Plot](@)"),
        ("<p>\n<img width=9 src='figs/a (1).png'>\n</p>", '<p>\n<img width=9 src="@">\n</p>'),
        ("Type `![](b.png)` for ![](b.png)", "Type `![](b.png)` for ![](@)"),
        ("![](https://example.org/c.png) <!-- <img src=gone.png> ![](gone.png) -->", None),
    ],
)
def test_an_image_goes_into_the_text(tmp_path, written, read):
    (tmp_path / "figs").mkdir()
    for name in ("figs/a (1).png", "b.png"):
        (tmp_path / name).write_bytes(b"picture")
    text = SMALL.replace("# Small", f"# Small\n\n{written}") + "\n[one]: b.png\n"
    (tmp_path / "small.md").write_text(text, encoding="utf-8")
    address = f"data:image/png;base64,{base64.b64encode(b'picture').decode()}"
    expected = (read or written).replace("@", address)
    assert master.read(tmp_path / "small.md")[0].texts("text") == [f"# Small\n\n{expected}"]


REPLACED = "### Replaces: Twice\n\n" + SMALL[SMALL.index("```") : SMALL.index("```python tests\n#")]


def test_a_notebook_with_the_replaced_question_is_graded_on_that_one(tmp_path):
    path = tmp_path / "small.md"
    values_only = SMALL[: SMALL.index("```python tests\n#")]
    path.write_text(values_only + REPLACED.replace("double", "twice"), encoding="utf-8")
    sections = master.read(path)
    tests = dict(cases.generate(path, sections, "seed"))["q1"]

    def failed(**env):
        return [bool(cases.failure(env, case)) for case in tests]

    assert not any(failed(twice=lambda x: x + x))
    assert all(failed(twice=lambda x: x))
    assert all(failed(twice=lambda x: x + x, double=lambda x: ...))
    assert "Twice" in tests[0]["instead"]["heading"]
    assert not any("twice" in block.text for s in sections for block in s.blocks)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Because.", "![](figs/gone.png)", "the image 'figs/gone.png' is missing"),
        ("Because.", '<img src="gone.png">', "the image 'gone.png' is missing"),
        ("Because.", "![](small.md)", "Save it as PNG"),
        ('("2 *", "3 *")', "dict(d=2)", "no public setting has"),
        ("## Question 2", f"{REPLACED}## Question 2", "differently named"),
        ("## Question 2", f"{REPLACED.replace('double', 'twice')}## Question 2", "as many hidden"),
        ("## Question 2", f"{REPLACED[1:]}## Question 2", "students would see"),
        ("says so.", "says so.\n\n### Replaces: Twice", "both need tests"),
        ("### Solution", "### Solutions", "line 25.*no other subheading"),
        ("### Solution", "## Solution", "students would see"),
        ("# BEGIN SOLUTION", "# begin solution", "spelt just so"),
        ("python tests\n# HIDDEN", "python test\n# HIDDEN", "is not one of"),
        ("(2 points)", "[2]", "write this heading"),
        ("Question 2", "Question 1", "Renumber"),
        ("return 2 * x", "return x + x", "not in the solution"),
        ('"3 *"', '"2.0 *"', "no self-check singles out"),
        ("== 2 * COURSE_SEED", "== 0", "fails its own test"),
    ],
    ids=lambda text: text[:25],
)
def test_a_faulty_master_is_refused(tmp_path, old, new, message):
    path = tmp_path / "small.md"
    path.write_text(SMALL.replace(old, new), encoding="utf-8")
    with pytest.raises(CourseError, match=message):
        dict(cases.generate(path, master.read(path), "seed"))
