"""A policy in a package. Install it, and `--policy probe-down` names it."""

import numpy as np

import capbench
from probe_down.evidence import is_idle


class ProbeDown(capbench.Policy):
    """Starts from an even split, and moves each play that earns nothing to a busy arm."""

    def __init__(self, problem, rng, *, samples: int = 8, z: float = 2.0):
        super().__init__(problem, rng)
        self.samples = samples
        self.z = z
        self.plays = np.full(problem.arms, problem.plays // problem.arms)
        self.found_limit = np.zeros(problem.arms, dtype=bool)
        self.drop = np.zeros(problem.arms)
        self.round = 0

    def select(self):
        # Every other round plays one fewer, to see what the last play earns.
        return np.maximum(self.plays - self.round % 2, 0)

    def update(self, action, reward):
        if self.settled:
            return
        self.drop += -reward if self.round % 2 else reward
        self.round += 1
        if self.round % (2 * self.samples):
            return
        idle = is_idle(self.drop, self.samples, self.problem.sigma, self.z) & (self.plays > 0)
        self.found_limit |= idle
        self.plays -= idle
        spare = self.problem.plays - self.plays.sum()
        growing = [arm for arm in np.argsort(-self.drop) if not self.found_limit[arm]][:spare]
        self.plays[growing] += 1
        self.drop[:] = 0
        self.settled = not idle.any() and not growing
