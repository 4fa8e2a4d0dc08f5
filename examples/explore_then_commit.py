"""A policy in one file. Try it: capbench run quickstart --policy examples/explore_then_commit.py"""

import numpy as np

import capbench


class ExploreThenCommit(capbench.Policy):
    """Measures each arm at one play and at many, divides the two, and commits."""

    def __init__(self, problem, rng, *, repeats: int = 3):
        super().__init__(problem, rng)
        if not problem.scarce:
            raise capbench.NotApplicable("needs enough plays to fill any one arm")
        self.repeats = repeats
        self.round = 0
        self.single = np.zeros(problem.arms)  # total reward at one play
        self.singles = np.zeros(problem.arms)
        self.full = np.zeros(problem.arms)  # total reward at all the plays that an arm can need
        self.capacity = None

    def select(self):
        if self.settled:
            return self.capacity
        action = np.ones(self.problem.arms, dtype=int)
        # One arm after the other gets all the spare plays; then comes a round in which none does.
        turn = self.round % (self.problem.arms + 1)
        if turn < self.problem.arms:
            action[turn] += self.problem.plays - self.problem.arms
        return action

    def update(self, action, reward):
        if self.settled:
            return
        self.single += reward * (action == 1)
        self.singles += action == 1
        self.full += reward * (action > 1)
        self.round += 1
        if self.round == self.repeats * (self.problem.arms + 1):
            self.commit()

    def commit(self):
        utility = np.maximum(self.single / self.singles, 1e-9)
        wanted = np.clip(np.rint(self.full / self.repeats / utility), 1, self.problem.plays)
        self.capacity = np.zeros(self.problem.arms, dtype=int)
        for arm in np.argsort(-utility):
            self.capacity[arm] = min(wanted[arm], self.problem.plays - self.capacity.sum())
        self.settled = True

    def capacity_bounds(self):
        return (self.capacity, self.capacity) if self.settled else None

    def diagnostics(self):
        return {"rounds_explored": self.round}
