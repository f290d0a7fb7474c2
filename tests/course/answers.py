"""Every automatic question answered as a student might, by another route than the master's.

With no ``slip`` an answer is right. Each slip is listed with words from the hint that it should
get, or with "" if the self-check need only show the difference.
"""

import numpy as np
from scipy import linalg, optimize, special, stats

#: By the function's name: the answer, and its slips.
ANSWERS = {}
sigmoid, inv = special.expit, np.linalg.inv


def slips(**hints):
    return lambda function: ANSWERS.setdefault(function.__name__, (function, hints))[0]


def gaussian(slip, rng, covariance, *shape):
    shape = (*shape, len(covariance))
    z = rng.uniform(-(3**0.5), 3**0.5, shape) if slip == "uniform" else rng.normal(size=shape)
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(values)).T
    if slip in ("transposed_root", "no_root"):
        root = covariance if slip == "no_root" else np.linalg.cholesky(covariance)
    return z @ root


def draw_labels(slip, rng, classes, count):
    if slip == "even_classes":
        return rng.permutation(np.arange(count) % classes)
    labels = rng.choice(classes - (slip == "last_class_lost"), count)
    return np.sort(labels) if slip == "sorted" else labels


def stream(slip, rng):
    return np.random.default_rng(42) if slip == "reseeded" else rng


# bayes-layer


@slips(one_gaussian="", even_classes="fixed", reseeded="seeded", sorted="", uniform="",
       transposed_root="Cholesky", no_root="square root", nearest_label="")  # fmt: skip
def sample_points(slip, means, covariance, count, rng):
    rng = stream(slip, rng)
    k = draw_labels(slip, rng, 2, count)
    x = means[k] + gaussian(slip, rng, covariance, count)
    if slip == "one_gaussian":
        x = means.mean(0) + gaussian(slip, rng, covariance + np.cov(means.T, ddof=0), count)
    if slip == "nearest_label":
        k = ((x[:, None] - means) ** 2).sum(2).argmin(1)
    return x, np.where(k, 1.0, -1.0)


@slips(euclidean="", diagonal="", log_prior="log(prior)", odds="", base_two="", no_half="1/2")
def log_odds(slip, means, covariance, prior, queries):
    used = {"euclidean": 1, "diagonal": np.diag(covariance), "no_half": covariance / 2}
    zero, one = (stats.multivariate_normal(m, used.get(slip, covariance)) for m in means)
    logit = one.logpdf(queries) - zero.logpdf(queries)
    logit += np.log(prior) if slip == "log_prior" else special.logit(prior)
    return {"odds": np.exp(logit), "base_two": logit / np.log(2)}.get(slip, logit)


@slips(always_zero="", always_one="class 0 alone", a_half="", shares="priors", hard="", sample="")
def lda_probability(slip, x, y, covariance, queries):
    if len(set(y)) == 1:
        lone = {"always_zero": 0, "always_one": 1, "a_half": 0.5}.get(slip, y[0] == 1)
        return [lone] * len(queries)
    means = [x[y < 0].mean(0), x[y > 0].mean(0)]
    used = np.diag(x.var(0)) if slip == "sample" else covariance
    found = sigmoid(log_odds("", means, used, np.mean(y > 0) if slip == "shares" else 0.5, queries))
    return found > 0.5 if slip == "hard" else found


@slips(query_first="comes last", integers="integers", label_on_top="", reshaped="", by_class="")
def embed_prompt(slip, x, y, query):
    E = np.zeros((len(query) + 1, len(y) + 1), dtype=int if slip == "integers" else float)
    order = np.argsort(y) if slip == "by_class" else slice(None)
    E[:-1, :-1] = x.reshape(-1, len(y)) if slip == "reshaped" else x[order].T
    E[-1, :-1], E[:-1, -1] = y[order], query
    return np.roll(E, (slip == "label_on_top", slip == "query_first"), axis=(0, 1))


@slips(masked="left out", softmax="", causal="", query_only="", by_rows="", all_over_n="")
def attention_layer(slip, E, W_V, W_KQ):
    N, found = E.shape[1] - 1, E.copy()
    for j in range(N if slip == "query_only" else 0, N + 1):
        seen = E[:, : {"masked": N, "causal": j + 1}.get(slip, N + 1)]
        scores = np.array([z @ W_KQ @ E[:, j] for z in seen.T])
        scores = special.softmax(scores) if slip == "softmax" else scores
        found[:, j] += W_V @ seen @ scores / (len(E) - 1 if slip == "by_rows" else N)
    return found + (E / N - E if slip == "all_over_n" else 0)


@slips(class_means="on its own", symmetric="", each_example="", query_counted="", doubled="")
def layer_probability(slip, x, y, W, queries):
    scores = y[:, None] * (x @ ((W + W.T) / 2 if slip == "symmetric" else W) @ queries.T)
    logits = {
        "class_means": (scores[y > 0].mean(0) + scores[y < 0].mean(0)) / 2 if len(y) > 1 else 0,
        "query_counted": scores.sum(0) / (len(y) + 1),
        "doubled": 2 * scores.mean(0),
    }.get(slip, scores.mean(0))
    return sigmoid(scores).mean(0) if slip == "each_example" else sigmoid(logits)


# descent


@slips(one_gaussian="mixture", even_classes="N/2", one_label="share one label", reseeded="seeded",
       same_labels="", unsigned="signs", transposed_root="Cholesky", uniform="", one_noise="",
       any_share="")  # fmt: skip
def sample_votes(slip, means, covariance, length, count, rng):
    rng = stream(slip, rng)
    if slip == "one_gaussian":
        spread = covariance + np.outer(means.mean(0), means.mean(0))
        return (means[1] - means[0]) / 2 + gaussian(slip, rng, spread / length, count)
    k = rng.integers(2, size=(count, length))
    k = {
        "even_classes": 0 * k + np.arange(length) % 2,
        "one_label": 0 * k + k[:, :1],
        "same_labels": 0 * k + k[0],
        "any_share": (rng.random(k.shape) < rng.random((count, 1))).astype(int),
    }.get(slip, k)
    x = means[k] + gaussian(slip, rng, covariance, count, 1 if slip == "one_noise" else length)
    return (x if slip == "unsigned" else (2 * k[..., None] - 1) * x).mean(1).astype("float32")


def logits_of(W, p, q):
    return np.array([a @ W @ b for a, b in zip(p, q, strict=True)])


@slips(clipped="clipping", epsilon="clipping", clipped_logits="clipping", naive="logaddexp",
       hard="rounded", one_term="class 0", divergence="", all_pairs="")  # fmt: skip
def sample_loss(slip, W, p, q, target):
    z = p @ W @ q.T if slip == "all_pairs" else logits_of(W, p, q)
    z = np.clip(z, -700, 700) if slip == "clipped_logits" else z
    both = sigmoid(z), 1 - sigmoid(z)
    one, zero = {
        "clipped": np.log(np.clip(both, 1e-12, 1 - 1e-12)),
        "epsilon": np.log(np.add(both, 1e-9)),
        "naive": np.log(both),
    }.get(slip, (special.log_expit(z), special.log_expit(-z)))
    t = target > 0.5 if slip == "hard" else target
    loss = -np.mean(t * one + (0 if slip == "one_term" else (1 - t) * zero))
    return loss - (stats.bernoulli(target).entropy().mean() if slip == "divergence" else 0)


@slips(chain_rule="too many", no_sigmoid="", product_of_means="", symmetric="", signed_targets="")
def loss_gradient(slip, W, p, q, target):
    z = logits_of(W, p, q)
    r = (z if slip == "no_sigmoid" else sigmoid(z)) - target
    r *= sigmoid(z) * sigmoid(-z) if slip == "chain_rule" else 1
    r += 1 - target if slip == "signed_targets" else 0
    G = np.mean([each * np.outer(a, b) for each, a, b in zip(r, p, q, strict=True)], axis=0)
    wrong = {"product_of_means": np.outer(r @ p / len(p), q.mean(0)), "symmetric": (G + G.T) / 2}
    return wrong.get(slip, G)


@slips(column_major="column by column", outer_of_squares="", factored="", mean_weight="",
       unweighted="", diagonal="")  # fmt: skip
def loss_hessian(slip, W, p, q):
    s = stats.logistic.pdf(logits_of(W, p, q)) / len(p)
    s = {"mean_weight": 0 * s + s.mean(), "unweighted": 0 * s + 1 / len(p)}.get(slip, s)
    if slip == "factored":
        return np.kron(p.T * s @ p, q.T @ q / len(q))
    order = {"column_major": "jilk", "outer_of_squares": "ikjl"}.get(slip, "ijkl")
    H = np.einsum(f"b,bi,bj,bk,bl->{order}", s, p, q, p, q).reshape(W.size, W.size)
    return np.diag(np.diag(H)) if slip == "diagonal" else H


@slips(aliased="Store copies", aliased_after_start="Store copies", stored_early="Store copies",
       no_memory="no effect", stuck_at_zero="stays at zero", averaged="running average",
       last_gradient="", stale_gradient="", one_short="")  # fmt: skip
def heavy_ball(slip, p, q, target, step_size, momentum, steps):
    W, move, last = np.zeros((3, p.shape[1], p.shape[1]))
    path = [W if slip in ("aliased", "stored_early") else W.copy()]
    for _ in range(steps - (slip == "one_short")):
        descent = -step_size * loss_gradient("", W * (slip != "stale_gradient"), p, q, target)
        memory = {"no_memory": 0, "stuck_at_zero": W, "last_gradient": last}.get(slip, move)
        move = momentum * memory + descent * (1 - momentum if slip == "averaged" else 1)
        W += move
        W, last = W.copy() if slip == "stored_early" else W, descent
        path.append(W if slip in ("aliased", "aliased_after_start", "stored_early") else W.copy())
        if slip == "stops_early" and abs(move).max() < 1e-6:
            break
    return path


@slips(plain="plain descent", flattest="overshoot", real_part="real part",
       steepest="steepest direction is counted", always_complex="", capped="")  # fmt: skip
def momentum_rate(slip, hessian, step_sizes, momentum):
    values, m = np.sort(np.linalg.eig(hessian)[0].real), momentum * (slip != "plain")
    values = {"flattest": values[:1], "steepest": values[-1:]}.get(slip, values)
    roots = np.array([[np.roots([1, s * v - 1 - m, m]) for v in values] for s in step_sizes])
    rate = abs(roots.real if slip == "real_part" else roots).max(axis=(1, 2))
    return {"always_complex": 0 * rate + m**0.5, "capped": np.minimum(rate, 1)}.get(slip, rate)


# prompt-length


@slips(one_gaussian="", unnormalised="own length", cube="corners", shared="share one v", ball="",
       orthant="", one_radius="", reseeded="seeded", entrywise_root="", opposite="")  # fmt: skip
def sample_means(slip, covariance, classes, count, rng):
    rng, d = stream(slip, rng), len(covariance)
    first, shape = rng.normal(size=(count, 1, d)), (count, classes - 1, d)
    radius = np.sqrt((first @ inv(covariance) * first).sum(2, keepdims=True))
    v = rng.uniform(-1, 1, shape) if slip == "cube" else rng.normal(size=shape)
    v = {"shared": 0 * v + v[:, :1], "orthant": abs(v)}.get(slip, v)
    unit = v / np.linalg.norm(v, axis=2, keepdims=True)
    v = {
        "one_gaussian": v * np.sqrt(np.trace(inv(covariance)) / d),
        "unnormalised": v * radius / d**0.5,
        "ball": unit * radius * rng.random((count, classes - 1, 1)) ** (1 / d),
        "one_radius": unit * radius.mean(),
    }.get(slip, unit * radius)
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(values) @ vectors.T
    others = v @ (np.sqrt(abs(covariance)) if slip == "entrywise_root" else root)
    return np.hstack([first, 0 * others - first if slip == "opposite" else others])


@slips(no_accumulation="accumulate", highest_label="", even_classes="", averages="")
def class_matrix(slip, x, labels, classes):
    S = np.zeros((labels.max() + 1 if slip == "highest_label" else classes, x.shape[1]))
    if slip == "no_accumulation":
        S[labels] += x
    else:
        np.add.at(S, labels, x)
    counts = np.maximum(np.bincount(labels, minlength=len(S)), 1)[:, None]
    return S / {"even_classes": len(x) / classes, "averages": counts}.get(slip, len(x))


@slips(batch_maximum="own largest", clipped="clip", sigmoids="", first_query="")
def class_probabilities(slip, S, W, q):
    z = np.array([S[b] @ W @ q[0 if slip == "first_query" else b] for b in range(len(S))])
    weights = {
        "batch_maximum": np.exp(z - z.max()),
        "clipped": np.exp(np.clip(z, -700, 700)),
        "sigmoids": sigmoid(z),
    }.get(slip, np.exp(z - z.max(1, keepdims=True)))
    return weights / weights.sum(1, keepdims=True)


@slips(class_mean="averages over", euclidean="", over_b="", root_of_b_less_one="", one_class="")
def mean_error(slip, predictions, posteriors):
    gaps, B = predictions - posteriors, len(posteriors)
    each = {
        "class_mean": abs(gaps).mean(1) / 2,
        "euclidean": np.linalg.norm(gaps, axis=1) / 2,
        "one_class": abs(gaps[:, 0]),
    }.get(slip, gaps.clip(0).sum(1))
    factor = {"over_b": B**-0.5, "root_of_b_less_one": (B / (B - 1)) ** 0.5}.get(slip, 1)
    return [each.mean(), factor * stats.sem(each)]


@slips(up_to_ten="up to 50", coarse_grid="", squared="squared error", reversed="", limit="",
       few_steps="", up_to_forty="up to 50", from_one="below 1")  # fmt: skip
def fit_scale(slip, S, q, posteriors):
    scores = (S * q[:, None]).sum(2)

    def loss(w):
        answers = special.softmax(w * scores, axis=1)
        if slip == "squared":
            return np.mean((answers - posteriors) ** 2) * 1000
        pair = (answers, posteriors) if slip == "reversed" else (posteriors, answers)
        return -special.xlogy(*pair).sum(1).mean()

    if slip == "coarse_grid":
        return min(np.linspace(0, 50, 101), key=loss)
    if slip == "few_steps":
        w = 1.0
        for _ in range(100):
            w -= 0.1 * (loss(w + 1e-6) - loss(w)) / 1e-6
        return w
    best = optimize.minimize(loss, 1.0).x
    bounds = {"up_to_ten": (0, 10), "up_to_forty": (0, 40), "from_one": (1, 50)}
    return S.shape[1] if slip == "limit" else np.clip(best, *bounds.get(slip, (0, 50)))


@slips(end_points="end points", no_logarithms="", through_the_first="", inverted="")
def power_law(slip, lengths, values):
    x, y = np.log2(lengths), np.log2(values)
    b = {
        "end_points": (y[-1] - y[0]) / (x[-1] - x[0]),
        "inverted": 1 / stats.linregress(y, x).slope,
    }.get(slip, stats.linregress(x, y).slope)
    C = 2 ** (y - b * x)[: 1 if slip in ("through_the_first", "end_points") else None].mean()
    if slip == "no_logarithms":
        return optimize.curve_fit(lambda n, b, C: C * n**b, lengths, values, (b, C))[0]
    return np.array([b, C])


# baselines


@slips(one_gaussian="mixture", even_classes="fixed", counted_outliers="fixed", reseeded="seeded",
       second_noise="on top", summed="", outliers_first="", last_class_lost="", sorted="",
       uniform="")  # fmt: skip
def sample_contaminated(slip, means, rate, scale, count, rng):
    rng = stream(slip, rng)
    labels = draw_labels(slip, rng, len(means), count)
    noise, other = gaussian(slip, rng, np.eye(means.shape[1]), 2, count)
    outlier = {
        "counted_outliers": rng.permutation(count) < int(rate * count),
        "outliers_first": np.arange(count) < rng.binomial(count, rate),
    }.get(slip, rng.binomial(1, rate, count))[:, None]
    noise = {
        "one_gaussian": noise * np.sqrt(1 - rate + rate * scale**2),
        "second_noise": noise + outlier * scale * other,
        "summed": (1 - rate) * noise + rate * scale * other,
    }.get(slip, np.where(outlier, scale * other, noise))
    return means[labels] + noise, labels


@slips(one_gaussian="", two_posteriors="two posteriors", floored="floor", variance="",
       each_coordinate="", unweighted="")  # fmt: skip
def contaminated_posterior(slip, means, rate, scale, queries):
    wide = scale**0.5 if slip == "variance" else scale
    spreads = [(1 - rate + rate * scale**2) ** 0.5] * 2 if slip == "one_gaussian" else [1, wide]
    logs = np.array([stats.norm.logpdf(queries[:, None], means, s) for s in spreads])
    weights = np.reshape([1, 1] if slip == "unweighted" else [1 - rate, rate], (2, 1, 1))
    if slip == "two_posteriors":
        return (weights * special.softmax(logs.sum(3), axis=2)).sum(0)
    total = special.logsumexp(logs.sum(3), axis=0, b=weights)
    total = {
        "floored": np.log(np.exp(total) + 1e-300),
        "each_coordinate": special.logsumexp(logs, axis=0, b=weights[..., None]).sum(2),
    }.get(slip, total)
    return special.softmax(total, axis=1)


@slips(manhattan="absolute values", skips_one="skipped", strictly_nearer="", majority="",
       weighted="", inner_product="", partition="")  # fmt: skip
def neighbour_shares(slip, x, labels, classes, queries, k):
    rows = []
    for q in queries:
        far = {"manhattan": abs(x - q).sum(1), "inner_product": -x @ q}.get(slip)
        far = ((x - q) ** 2).sum(1) if far is None else far
        near = np.argpartition(far, k - (slip != "partition"))[:k]
        wrong = {"skips_one": far.argsort()[1 : k + 1], "strictly_nearer": far < far[near].max()}
        near = wrong.get(slip, near)
        votes = np.bincount(labels[near], 1 / far[near] if slip == "weighted" else None, classes)
        rows.append(np.eye(classes)[votes.argmax()] if slip == "majority" else votes / votes.sum())
    return rows


@slips(
    no_intercept="intercept", uncentred_queries="", even_intercept="", ridge="", softmax="softmax"
)
def least_squares_scores(slip, x, labels, classes, queries):
    Y = labels[:, None] == np.arange(classes)
    centre, base = (0, 0) if slip == "no_intercept" else (x.mean(0), Y.mean(0))
    gram = (x - centre).T @ (x - centre) + (slip == "ridge") * 0.1 * np.eye(x.shape[1])
    at = queries - (0 if slip == "uncentred_queries" else centre)
    fitted = at @ inv(gram) @ (x - centre).T @ Y
    fitted += 1 / classes if slip == "even_intercept" else base
    return special.softmax(fitted, axis=1) if slip == "softmax" else fitted


@slips(upper_middle="", whole_rows="", absent_at_zero="", shares="priors", unsquared="",
       no_half="1/2")  # fmt: skip
def median_lda(slip, x, labels, classes, queries):
    density = np.zeros((len(queries), classes))
    for k in range(classes):
        own = x[labels == k]
        if len(own) or slip == "absent_at_zero":
            own = own if len(own) else 0 * x
            own = own[own[:, 0].argsort()] if slip == "whole_rows" else np.sort(own, axis=0)
            centre = (own[len(own) // 2] + own[(len(own) - (slip != "upper_middle")) // 2]) / 2
            far = np.linalg.norm(queries - centre, axis=1) ** (1 if slip == "unsquared" else 2)
            density[:, k] = np.exp(-far / (1 if slip == "no_half" else 2))
            density[:, k] *= len(own) if slip == "shares" else 1
    return density / density.sum(1, keepdims=True)


@slips(absolute="sign", absolute_gaps="", unpaired="independent", errors_subtracted="",
       one_covariance="", interval="")  # fmt: skip
def paired_gap(slip, first, second):
    if slip == "absolute_gaps":
        first, second = np.maximum(first, second), np.minimum(first, second)
    (a, both), (_, b) = np.cov(first, second) / len(first)
    variance = {
        "unpaired": a + b,
        "errors_subtracted": (a**0.5 - b**0.5) ** 2,
        "one_covariance": a + b - both,
    }.get(slip, a + b - 2 * both)
    gap = first.mean() - second.mean()
    return abs(gap) if slip == "absolute" else gap, variance**0.5 * (2 if slip == "interval" else 1)


# linear-block


@slips(one_gaussian="", one_task="", task_per_example="", same_inputs="", swapped="", uniform="",
       transposed_root="", noiseless="no noise", reseeded="seeded", noisy_inputs="")  # fmt: skip
def sample_regression(slip, beta_star, Psi, H, noise, length, count, rng):
    rng, (Psi, H) = stream(slip, rng), (H, Psi) if slip == "swapped" else (Psi, H)
    w = beta_star + gaussian(slip, rng, Psi, count, length)
    w = {"task_per_example": w, "one_task": 0 * w + w[0, 0]}.get(slip, w[:, :1])
    X = gaussian(slip, rng, H, count, length)
    X = 0 * X + X[0] if slip == "same_inputs" else X
    signal = {
        "one_gaussian": X @ beta_star + rng.normal(0, np.trace(H @ Psi) ** 0.5, (count, length)),
        "noisy_inputs": ((X + rng.normal(0, noise, X.shape)) * w).sum(2),
    }.get(slip, (X * w).sum(2))
    return X, rng.normal(signal, 0 if slip in ("noiseless", "noisy_inputs") else noise), w[:, 0]


@slips(carried_over="", one_step="", doubled="", from_zero="start at zero", entrywise="")
def gradient_steps(slip, X, y, beta, Gamma, steps):
    found = []
    for rows, labels in zip(X, y, strict=True):
        w = found[-1] if found and slip == "carried_over" else beta * (slip != "from_zero")
        for _ in range(1 if slip == "one_step" else steps):
            slope = rows.T @ (rows @ w - labels) / len(rows) * (2 if slip == "doubled" else 1)
            w = w - (np.diag(Gamma) * slope if slip == "entrywise" else Gamma @ slope)
        found.append(w)
    return found


@slips(chapter="symmetric", symmetrised="", transposed="", no_noise="its mean", one_example="")
def expected_sandwich(slip, C, H, length):
    C = {"symmetrised": (C + C.T) / 2, "transposed": C.T}.get(slip, C)
    pairings = ["ab,bc,ce", "ab,bc,ce" if slip == "chapter" else "ac,bc,be", "ae,bc,bc"]
    fourth = sum(np.einsum(f"{each}->ae", H, C, H) for each in pairings)
    share = {"no_noise": 0, "one_example": 1}.get(slip, 1 / length)
    return share * fourth + (1 - share) * H @ C @ H


@slips(no_noise="its mean", commuting="", bias_added="", unscaled_noise="", best_step="")
def step_risk(slip, beta, Gamma, beta_star, Psi, H, noise, length):
    if slip == "best_step":
        Gamma = best_preconditioner("", Psi, H, noise, length, H == H)
    C, miss = Gamma.T @ H @ Gamma, beta - beta_star
    cross = H @ H @ Gamma if slip == "commuting" else H @ Gamma @ H
    B = H - cross - cross.T + expected_sandwich(slip, C, H, length)
    bias = miss @ (H if slip == "bias_added" else B) @ miss
    labels = np.sum(C * H) / (1 if slip == "unscaled_noise" else length)
    return np.sum(B * Psi) + bias + noise**2 * (1 + labels)


@slips(chapter="erased", entry_by_entry="", row_by_row="plain length", transposed_pattern="",
       symmetric_pattern="", no_noise="")  # fmt: skip
def best_preconditioner(slip, Psi, H, noise, length, free):
    A = expected_sandwich(slip, Psi, H, length) + noise**2 * H / length
    if slip == "chapter":
        return Psi @ H @ inv(A) * free
    free = {"transposed_pattern": free.T, "symmetric_pattern": free | free.T}.get(slip, free)
    (i, j), norm = np.nonzero(free), np.eye(len(H)) if slip == "row_by_row" else H
    system, Gamma = norm[np.ix_(i, i)] * A[np.ix_(j, j)], np.zeros_like(H)
    system = np.diag(np.diag(system)) if slip == "entry_by_entry" else system
    Gamma[i, j] = linalg.solve(system, (norm @ Psi @ H)[i, j])
    return Gamma


@slips(fresh_noise="fresh noise", least_squares="ingular", mean_task="", one_step="",
       own_covariance="query is new", averaged="")  # fmt: skip
def prompt_risk(slip, X, beta, Gamma, beta_star, Psi, H, noise, steps):
    """Follow the second moment of (error, labels' noise) through the steps."""
    (M, d), miss = X.shape, beta - beta_star
    if slip == "averaged":
        return step_risk("", beta, Gamma, beta_star, Psi, H, noise, M)
    start = np.outer(miss, miss) + Psi * (slip != "mean_task")
    moment = linalg.block_diag(start, noise**2 * np.eye(M))
    step = np.eye(d + M)
    step[:d] += Gamma @ X.T @ np.hstack([-X, np.eye(M)]) / M
    for _ in range(1 if slip == "one_step" else steps):
        moment = step @ moment @ step.T
        if slip == "fresh_noise":
            moment = linalg.block_diag(moment[:d, :d], moment[d:, d:])
    if slip == "least_squares":
        left = np.linalg.matrix_power(step[:d, :d], steps)
        taken = np.eye(d) - left
        moment = left @ start @ left.T + noise**2 * taken @ inv(X.T @ X) @ taken.T
    return noise**2 + np.sum(moment[:d, :d] * (X.T @ X / M if slip == "own_covariance" else H))
