"""One policy of a user's in three forms: NumPy, kernels, and one flat Numba loop.

It gives the plays to the arms in the order of a sampled reward a play, up to what each has taken.
"""

from typing import NamedTuple

import numba
import numpy as np

import capbench


class InNumPy(capbench.Policy):
    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.mean, self.rounds = np.zeros(problem.arms), 0

    def select(self):
        noise = self.rng.standard_normal(len(self.mean)) / np.sqrt(self.rounds + 1)
        order, action = np.argsort(-(self.mean + noise)), np.zeros(len(self.mean), np.int64)
        action[order] = np.clip(self.problem.plays - 18 * np.arange(len(order)), 0, 18)
        return action

    def update(self, action, reward):
        self.rounds += 1
        self.mean += np.where(action > 0, reward / action.clip(1) - self.mean, 0) / self.rounds


class State(NamedTuple):
    rng: np.random.Generator
    mean: np.ndarray
    rounds: np.ndarray
    plays: int


@capbench.jit
def select(state, action):
    noise = state.rng.standard_normal(len(action)) / np.sqrt(state.rounds[0] + 1)
    left = state.plays
    for arm in np.argsort(-(state.mean + noise)):
        action[arm] = min(left, 18)
        left -= action[arm]


@capbench.jit
def update(state, action, reward):
    state.rounds[0] += 1
    for arm in range(len(action)):
        if action[arm]:
            state.mean[arm] += (reward[arm] / action[arm] - state.mean[arm]) / state.rounds[0]


class InKernels(capbench.CompiledPolicy):
    kernels = capbench.Kernels(select=select, update=update)

    def __init__(self, problem, rng, *, copy: int = 0):
        super().__init__(problem, rng)
        self.state = State(rng, np.zeros(problem.arms), np.zeros(1, np.int64), problem.plays)


@numba.njit(error_model="numpy")
def flat(own, world, capacity, utility, plays, cost, sigma, best_value, horizon):
    """The policy, the world and the regret together. It checks nothing, and keeps no table."""
    arms = len(capacity)
    mean, action, regret = np.zeros(arms), np.zeros(arms, np.int64), 0.0
    for t in range(1, horizon + 1):
        left = plays
        for arm in np.argsort(-(mean + own.standard_normal(arms) / np.sqrt(t))):
            action[arm] = min(left, 18)
            left -= action[arm]
        regret += best_value
        for arm in range(arms):
            expected = min(action[arm], capacity[arm]) * utility[arm]
            reward = expected + sigma * world.standard_normal()
            regret -= expected - cost * action[arm]
            if action[arm]:
                mean[arm] += (reward / action[arm] - mean[arm]) / t
    return regret


def all_seeds(count, arms=20, cost=0.1, sigma=0.5, horizon=2000):
    """The regrets of `count` default trials, with all seeds in one array. It stores nothing."""
    rng, rows = np.random.default_rng(0), np.arange(count)[:, None]
    m, mu = rng.integers(10, 21, (count, arms)), rng.uniform(1, 11, (count, arms))
    shares = np.clip(np.ceil(1.1 * m.sum(1))[:, None] - 18 * np.arange(arms), 0, 18)
    mean, action, earned = np.zeros((3, count, arms))
    for t in range(1, horizon + 1):
        order = np.argsort(rng.standard_normal(m.shape, np.float32) / -np.sqrt(t) - mean, 1)
        action[rows, order] = shares
        expected = np.minimum(action, m) * mu
        earned += expected
        expected += sigma * rng.standard_normal(m.shape, np.float32)
        mean += (action > 0) * (expected / action.clip(1) - mean) / t
    return horizon * ((m * (mu - cost)).sum(1) + cost * shares.sum(1)) - earned.sum(1)
