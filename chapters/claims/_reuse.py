"""How far the findings on digits depend on the episodes, on the images and on the split."""

from itertools import combinations

import numpy as np

from ._episodes import Episodes, data_set, learned_covariance

SHOTS, HALVES = 5, 30
FINDINGS = ("two steps less the paper's rule", "γ = 0.01 less γ = 1", "γ = ½ less γ = 1")


def gains(source: Episodes, law: Episodes, *, episodes: int, seed: int) -> np.ndarray:
    """Each of `FINDINGS` as a gain in accuracy in each episode, with the covariance of `source`."""
    shown, asked = law.rows(prompts=episodes, shots=SHOTS, asked=20, seed=seed)
    means = law.X[shown].reshape(episodes, 5, SHOTS, -1).mean(2)
    centre = means.mean(1, keepdims=True)
    means, queries = means - centre, law.X[asked] - centre

    def accuracy(shrinkage: float, *, intercept: bool = True) -> np.ndarray:
        weights = means @ np.linalg.inv(learned_covariance(shrinkage, source))
        logits = queries @ weights.swapaxes(1, 2)
        logits -= intercept * (weights * means).sum(-1)[:, None] / 2
        return (logits.argmax(-1) == law.y[asked]).mean(1)

    half, none = accuracy(0.5), accuracy(1)
    return np.array([half - accuracy(0.5, intercept=False), accuracy(0.01) - none, half - none])


def three_kinds_of_luck(seed: int) -> dict[str, np.ndarray]:
    """For each of `FINDINGS`: its size, two standard errors, and its spread over the splits.

    A statistic varies between random halves of a sample about as much as it would between whole
    new samples. The noise of the episodes is subtracted from that variance.
    """
    from sklearn.datasets import load_digits

    rng = np.random.default_rng(seed)

    def draw(source: Episodes, law: Episodes, episodes: int) -> np.ndarray:
        return gains(source, law, episodes=episodes, seed=int(rng.integers(2**32)))

    def half(law: Episodes) -> Episodes:
        return law.only(rng.permutation(len(law.y))[: len(law.y) // 2])

    old, new = data_set("training digits"), data_set("digits")
    whole = draw(old, new, 600)
    halves = np.array([draw(half(old), half(new), 200) for _ in range(HALVES)])
    variance = halves.mean(2).var(0, ddof=1) - halves.var(2, ddof=1).mean(0) / halves.shape[2]
    digits = Episodes(*load_digits(return_X_y=True))
    masks = (np.isin(digits.y, five) for five in combinations(range(10), 5))
    splits = np.array([draw(digits.only(m), digits.only(~m), 20).mean(1) for m in masks])
    return {
        "gain": whole.mean(1),
        "episodes": whole.std(1, ddof=1) / np.sqrt(whole.shape[1]),
        "images": np.sqrt(variance.clip(0)),
        "mean over splits": splits.mean(0),
        "positive": (splits > 0).mean(0),
    }
