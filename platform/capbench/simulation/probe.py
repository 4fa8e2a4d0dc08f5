"""A policy that shows whether an environment or a metric still does what it did."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from capbench.common.values import Floats, Ints
from capbench.contracts.policy import Policy, Problem


class Probe(Policy):
    """Plays at random, and reports a hash of all that it has seen.

    Stores keep its results. If you change what it plays, users' environments will seem changed.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        told = problem.arms, problem.plays, problem.cost, problem.sigma, problem.scarce
        self._seen = zlib.crc32(repr((*told, problem.reward)).encode())
        self.grouped = problem.groups is not None
        if problem.extra:
            self.observe(problem.extra)

    def observe(self, info: Mapping[str, Any]) -> None:
        self._seen = zlib.crc32(repr(info).encode(errors="replace"), self._seen)

    def select(self) -> Ints:
        if self.problem.groups or self.problem.decentralised:  # a world may insist on all plays
            plays: Any = self.problem.groups or self.problem.plays
            return self.rng.multinomial(plays, self.rng.dirichlet(np.ones(self.problem.arms)))
        shares = self.rng.dirichlet(np.ones(self.problem.arms))
        return self.rng.multinomial(self.rng.integers(self.problem.plays + 1), shares)

    def update(self, action: Ints, reward: Floats) -> None:
        # In single precision, since processors may differ in the last bit.
        with np.errstate(over="ignore"):
            self._seen = zlib.crc32(reward.astype(np.float32).tobytes(), self._seen)

    def diagnostics(self) -> Mapping[str, float]:
        return {"hash of the rewards": self._seen}
