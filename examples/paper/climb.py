"""An example of a new policy, with two parts that a paper would take out one at a time."""

import numpy as np

import capbench


class Climb(capbench.Policy):
    """Moves each arm one play up or down, to where its mean value plus a bonus is highest."""

    def __init__(self, problem, rng, *, up: float = 1.0, down: float = 1.0):
        super().__init__(problem, rng)
        self.bonus = problem.sigma * np.array([down, 0.0, up])
        self.plays = np.full(problem.arms, problem.plays // problem.arms)
        self.count, self.total = np.zeros((2, problem.arms, problem.plays + 2))
        self.arms = np.arange(problem.arms)[:, None]

    def select(self):
        near = np.maximum(self.plays[:, None] + [-1, 0, 1], 0)
        count = self.count[self.arms, near]
        total = self.total[self.arms, near]
        hope = (total + self.bonus * np.sqrt(count)) / np.maximum(count, 1)
        hope[count == 0] = np.inf
        # Only as many arms may rise as there are plays to spare.
        spare = self.problem.plays - self.plays.sum()
        hope[self.rng.permutation(self.problem.arms)[spare:], 2] = -np.inf
        self.plays = near[self.arms[:, 0], hope.argmax(axis=1)]
        return self.plays

    def update(self, action, reward):
        self.count[self.arms[:, 0], action] += 1
        self.total[self.arms[:, 0], action] += reward - self.problem.cost * action
