"""`players`: players who cannot talk, and each pick one arm."""

from typing import Literal, NamedTuple

import numpy as np

import capbench
from capbench.worlds.variants import Floats, Ints, drawn_arms


class State(NamedTuple):
    rng: np.random.Generator
    capacity: Ints
    utility: Floats
    sharers: Ints  # by player, those on its arm, itself included
    sigma: float
    is_shared: bool
    best_value: float


class Info(NamedTuple):
    sharers: Ints


@capbench.jit(fast=True)
def step(state: State, action: Ints, reward: Floats) -> tuple[float, float]:
    value = 0.0
    for player in range(len(action)):
        noise, state.sharers[player] = state.sigma * state.rng.standard_normal(), 0
        for k in range(action.shape[1]):
            if action[player, k]:
                crowd = state.sharers[player] = action[:, k].sum()
                mean = state.utility[k]
                if crowd > state.capacity[k]:
                    mean *= state.capacity[k] / crowd if state.is_shared else 0.0
                reward[player, k], value = mean + noise, value + mean
    return value, state.best_value


class Players(capbench.CompiledEnvironment):
    """Players who cannot talk. Each picks one arm, or none, and sees only its own reward.

    Within an arm's capacity, each of its players earns its utility, plus noise.

    Args:
        capacity, utility: the least and the greatest of an arm.
        overload: beyond its capacity, an arm has its players ``share`` the reward of a full arm,
            or pays ``nothing``.
        sensing: whether ``observe`` gets the ``sharers`` of the player's last arm, itself included.
    """

    kernels = capbench.Kernels(step=step)
    is_cheap_to_make = True

    def __init__(
        self,
        rng: np.random.Generator,
        horizon: int,
        *,
        arms: int = 6,
        players: int = 8,
        capacity: tuple[int, int] = (1, 3),
        utility: tuple[float, float] = (0.2, 1),
        sigma: float = 0.1,
        overload: Literal["share", "nothing"] = "share",
        sensing: bool = False,
    ) -> None:
        if not 1 <= players <= 10_000:
            raise capbench.InputError(f"players must be from 1 to 10,000, not {players}")
        sizes, means = drawn_arms(rng, arms, capacity, utility)
        self.problem = capbench.Problem(
            arms=arms,
            plays=players,
            horizon=horizon,
            sigma=sigma,
            groups=[1] * players,
            decentralised=True,
        )
        # Overloading an arm never adds to its reward, so the best action is that of the paper.
        alone = capbench.Instance(capacity=sizes, utility=means, plays=players, sigma=sigma)
        self.capacity, self.utility, self.best_action = sizes, means, alone.best_action
        sharers, is_shared = np.zeros(players, np.int64), overload == "share"
        self.info = Info(sharers) if sensing else None
        self.state = State(rng, sizes, means, sharers, float(sigma), is_shared, alone.best_value)
