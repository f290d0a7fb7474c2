"""One cell of a grid and its tests, and the digests that identify them."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import torch

from iccl.sweeps._parts import Part, without_defaults
from iccl.sweeps._recipe import Training
from iccl.sweeps._values import digest


@dataclass(frozen=True)
class Trial:
    """One test of a trained model: a row of the table."""

    label: str
    law: Part
    prompt_length: int
    prompts: int
    queries: int

    @cached_property
    def key(self) -> str:
        """Equal for trials that give the same scores. Options at their defaults do not count."""
        sizes = self.prompt_length, self.prompts, self.queries
        return digest([self.law.identity(), self.law.source, *sizes])

    def key_in(self, scores: Collection[str]) -> str:
        """Its key among a record's `scores`. Some records hash every option of the distribution."""
        sizes = self.prompt_length, self.prompts, self.queries
        spelled_out = digest([self.law.settings("law"), self.law.source, *sizes])
        return spelled_out if spelled_out in scores else self.key


@dataclass(frozen=True)
class Cell:
    """A seed, with the `parts` named tasks, model and cell, and how to train."""

    seed: int
    parts: dict[str, Part]
    training: Training | None
    dtype: torch.dtype = field(default_factory=torch.get_default_dtype)

    @cached_property
    def id(self) -> str:
        """The digest of all that decides the trained model, and of nothing else."""
        identity: dict[str, Any] = {key: part.identity() for key, part in self.parts.items()}
        if self.training:
            identity["train"] = without_defaults(self.training._used(), asdict(Training()))
        return digest(identity | {"seed": self.seed})

    def description(self) -> dict[str, Any]:
        """The id, the flat settings and the fingerprints of a user's code."""
        settings: dict[str, Any] = {"seed": self.seed}
        for key, part in self.parts.items():
            settings |= part.settings(key)
        if self.training:
            settings |= {f"train.{key}": value for key, value in self.training._used().items()}
        sources = {key: part.source for key, part in self.parts.items() if part.source}
        if self.dtype is not torch.float32:
            sources["dtype"] = str(self.dtype)
        return {"id": self.id, "settings": settings, "sources": sources}
