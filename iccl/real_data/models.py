"""A trained model behind the classifier: in closed form if it has one, and otherwise by calls."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import nn

from iccl import _checks as check
from iccl._checks import unchanged
from iccl._modules import independent_copy, take_over_centring
from iccl.attention import LinearAttention, OneLayerTransformer
from iccl.batches import chunk_size
from iccl.deep.transformers import TOKENS, Decoder, Encoder
from iccl.predictors import _has_logits, placement
from iccl.real_data.closed_form import Affine, RowMap, Rule
from iccl.repair import LiteralOneLayerRepair, LiteralTwoStepRepair, OneLayerRepair, TwoStepRepair
from iccl.repair._weights import OneLayer, Repair
from iccl.repair.normalised import NormalisedLayer

IMPOSSIBLE = -np.log(np.finfo(float).tiny)  # how far below the rest a probability of 0 is put
LAYERS = (OneLayerTransformer, LinearAttention)
REPAIRS = (OneLayerRepair, TwoStepRepair, LiteralOneLayerRepair, LiteralTwoStepRepair)

#: From a prompt's examples and labels to what gives the logits of any queries.
Reader = Callable[[np.ndarray, np.ndarray], "Affine | Prompted"]


def reader(model: Any, dim: int, classes: int, rule: str | None, priors: str | None) -> Reader:
    """A copy of `model`, which later training does not reach, set to answer for such a prompt."""
    if isinstance(model, type) or not callable(model):
        raise TypeError(
            f"model is a {type(model).__name__}; pass a predictor such as run.model or "
            "iccl.load(path), or a function of examples, labels and queries."
        )
    if isinstance(getattr(model, "dim", None), int) and model.dim != dim:
        raise ValueError(f"X has {dim} columns and the model dim={model.dim}; make them agree.")
    if isinstance(model, MethodType) and isinstance(model.__self__, nn.Module):
        model = MethodType(model.__func__, independent_copy(model.__self__).eval())
    else:
        model = independent_copy(model).eval() if isinstance(model, nn.Module) else deepcopy(model)
    # The classifier centres in float64, and the model's hook would hide its closed form.
    centres = take_over_centring(getattr(model, "__self__", model))

    if isinstance(model, (*LAYERS, Repair)):
        own = _rule_of(model, priors, centres)
        if rule not in (None, own.name):
            raise ValueError(f"rule={rule!r} is not the model's, {own.name!r}; leave rule out.")
        if any(unchanged(model, kind) for kind in LAYERS + REPAIRS):
            return own
        _adapt(model, own, classes)
    elif rule or priors:
        name, value = ("rule", rule) if rule else ("priors", priors)
        raise ValueError(f"{name}={value!r} cannot be set for this model; leave it out.")
    elif isinstance(model, NormalisedLayer):  # its weights serve any number of classes
        model.classes = classes
    return partial(Prompted, model, classes=classes, centres=centres)


def in_fixed_order(X: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in one shuffle, whatever order they came in. A decoder never saw sorted classes."""
    order = np.random.default_rng(0).permutation(np.lexsort(np.vstack([labels, X.T])))
    return X[order], labels[order]


def _rule_of(model: Any, priors: str | None, centres: bool) -> Rule:
    """The closed form of the paper's layer or of a repair."""
    name, by_length = "paper", True
    if isinstance(model, Repair):
        name = "one-layer" if isinstance(model, OneLayer) else "two-step"
        by_length, priors = model.normalise == "length", priors or model.priors

    def times(weight: str) -> RowMap:
        matrix = check.array(f"model.{weight}", getattr(model, weight)).detach().cpu().double()
        on_averages = matrix.numpy() / (model.classes if by_length else 1)
        return lambda rows: rows @ on_averages

    return Rule(
        name=name,
        priors=priors or "equal",
        by_length=by_length,
        centres=centres,
        times_W=times("weight"),
        times_A=None if name == "paper" else times("quadratic"),
    )


def _adapt(model: Any, rule: Rule, classes: int) -> None:
    """Give an altered layer or repair the classes and priors that its closed form would have."""
    if rule.by_length:
        for weight in model.parameters(recurse=False):
            weight.data *= classes / model.classes
    if isinstance(model, LinearAttention) and classes != model.classes:
        model.embedding = "one-hot"
    if isinstance(model, Repair):
        model.priors = rule.priors
    model.classes = classes


@dataclass(frozen=True, eq=False)
class Prompted:
    """A model, and the examples and labels that it is shown, of `classes` classes."""

    model: Any
    examples: np.ndarray
    labels: np.ndarray
    classes: int
    centres: bool

    def check(self) -> None:
        """Refuse now a prompt that the model cannot take."""
        model, N = self.model, len(self.labels)
        if isinstance(getattr(model, "classes", None), int) and model.classes < self.classes:
            raise ValueError(
                f"y has {self.classes} classes and the model classes={model.classes}; "
                f"pass rows of {model.classes} classes or fewer, or train one for {self.classes}."
            )
        if isinstance(model, Decoder) and model.longest < N:
            raise ValueError(
                f"X has {N} rows and the decoder longest={model.longest}; pass fewer rows."
            )
        if not self._is_our_transformer():  # only a trial shows what it takes
            self.logits(self.examples[:1])

    def _is_our_transformer(self) -> bool:
        return unchanged(self.model, Encoder) or unchanged(self.model, Decoder)

    def logits(self, queries: np.ndarray) -> np.ndarray:
        """Finite logits (queries, classes), in bounded memory. Further classes are left out."""
        if self._is_our_transformer():  # its memory is linear in the tokens
            size = max(TOKENS, len(self.labels))
        else:  # it may hold a matrix over all tokens, or every query minus every example
            size = min(1024, chunk_size(self.examples.size, budget=2**24))
        starts = range(0, len(queries), size)
        found = np.vstack([self._one_pass(queries[start : start + size]) for start in starts])
        if not (found < np.inf).all():
            raise ValueError(
                "The model's output holds NaN or infinity; rescale X, or check the model's weights."
            )
        possible = found > -np.inf
        least = np.where(possible, found, 0).min(1, keepdims=True)
        return np.where(possible, found, least - IMPOSSIBLE)

    @torch.no_grad()
    def _one_pass(self, queries: np.ndarray) -> np.ndarray:
        # Fresh tensors, since a model may change its arguments in place.
        place = placement(getattr(self.model, "__self__", self.model))
        centre = self.examples.mean(0) if self.centres else 0
        x, q = (torch.tensor(rows[None] - centre, **place) for rows in (self.examples, queries))
        y = torch.tensor(self.labels[None], device=x.device)
        try:
            if _has_logits(self.model):
                logits = self.model.logits(x, y, q)[0]
            else:  # a probability of 0 gives −∞
                axes = {"prompts": 1, "queries": len(queries), "classes": None}
                output = check.probabilities("The predictor's output", self.model(x, y, q), **axes)
                logits = output[0].double().log()
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            raise (TypeError if isinstance(error, TypeError) else ValueError)(
                f"model(examples, labels, queries) failed on {x.shape[1]} rows with {x.shape[2]} "
                f"columns and {self.classes} classes ({error}); pass a model built for these."
            ) from error
        if logits.shape[-1] < self.classes:
            raise ValueError(
                f"y has {self.classes} classes and the model answers with {logits.shape[-1]}; "
                "make them agree."
            )
        return logits[:, : self.classes].detach().cpu().double().numpy()
