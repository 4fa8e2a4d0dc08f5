"""A scenario as a Gymnasium environment: ``gymnasium.make("capbench.gym:capbench/Bandit-v0")``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

try:
    import gymnasium
    from gymnasium import spaces
except ModuleNotFoundError as error:
    error.add_note("Install capbench with its extra: pip install '.[gym]'")
    raise

from capbench.api.given import GivenScenario
from capbench.api.settings import setting_of, world_of
from capbench.common import limits
from capbench.common.values import Floats, Ints
from capbench.errors import CapbenchError, InputError, PolicyError
from capbench.plugins.plugin import Plugin
from capbench.simulation.bandit import Bandit
from capbench.simulation.checking import whole_numbers
from capbench.simulation.simulator import open_bandit
from capbench.worlds.demand import scale_down
from capbench.worlds.instance_world import InstanceWorld

_SURVEYED_SEEDS = 100
_LARGEST_REWARD = 1e37  # in an observation, which wrappers may cast to float32
Observation = dict[str, Any]  # as Gymnasium types the members of a `spaces.Dict`
Info = dict[str, Any]


class _BanditEnv(gymnasium.Env[Observation, Ints]):
    """One setting. An episode is a trial, and `docs/environments.md` describes the spaces."""

    def __init__(
        self,
        scenario: GivenScenario,
        setting: str | None = None,
        set: Mapping[str, Any] | None = None,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:  # a TypeError, on which Stable-Baselines3 tries without
            raise TypeError("this environment draws nothing: leave render_mode out")
        self._setting = setting_of(scenario, setting, set)
        self._bandit: Bandit | None = None
        self.horizon = self._setting.horizon
        self._shape, most_plays_by_group = self._survey()
        choices = np.repeat(most_plays_by_group + 1, self._shape[-1])
        self.action_space = spaces.MultiDiscrete(choices.reshape(self._shape))
        self.observation_space = spaces.Dict(
            action=spaces.Box(0, limits.PLAYS, self._shape, np.int64),
            reward=spaces.Box(-_LARGEST_REWARD, _LARGEST_REWARD, self._shape, np.float64),
            plays=spaces.Box(0, limits.PLAYS, (1,), np.int64),
        )

    def _survey(self) -> tuple[tuple[int, ...], Ints]:
        """Return the shape of an action, and the most plays that each group has on any seed."""
        family = self._setting.family
        if not isinstance(family, Plugin):  # It is a family of instances, and no environment.
            largest_instance = family.extreme(max)
            return (family.arms,), np.array([largest_instance.plays])
        # Only an environment's seeds can tell how many plays it may have.
        problems = [self._open(seed).problem for seed in range(_SURVEYED_SEEDS)]
        plays_by_seed = [problem.groups or [problem.plays] for problem in problems]
        return problems[0].shape, np.max(plays_by_seed, axis=0)

    def _open(self, seed: int) -> Bandit:
        _, bandit = open_bandit(world_of(self._setting, seed), self.horizon, seed)
        return bandit

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(limits.SEED))
        bandit = self._open(seed)
        self._bandit = bandit
        shape = bandit.problem.shape
        if shape != self._shape:
            raise InputError(f"seed {seed} has the groups and arms {shape}, seed 0 {self._shape}")
        observation, info = _observe(bandit, np.zeros(shape, np.int64), np.zeros(shape))
        info["problem"] = vars(bandit.problem).copy()
        info["seed"] = seed
        return observation, info

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, Info]:
        bandit = self._bandit
        if bandit is None or _is_over(bandit):
            raise CapbenchError("the trial has not begun, or is over: call reset()")
        plays = whole_numbers(action, self._shape, "the action is")
        if plays.min() < 0 or plays.max() > limits.PLAYS:
            raise PolicyError(f"the action {plays.tolist()} is not in the action space")
        allowed_by_group = _allowed_plays(bandit)
        rows = plays.reshape(len(allowed_by_group), -1)
        for row, allowed in zip(rows, allowed_by_group, strict=True):
            scale_down(row, allowed)  # in place, and so in `plays` too
        rewards = bandit.step(plays)
        observation, info = _observe(bandit, plays, rewards)
        net_reward = float(rewards.sum() - bandit.problem.cost * plays.sum())
        is_terminated = False  # a trial only ever runs out of time
        return observation, net_reward, is_terminated, _is_over(bandit), info


def _is_over(bandit: Bandit) -> bool:
    return bandit.round == bandit.problem.horizon


def _allowed_plays(bandit: Bandit) -> Sequence[int]:
    """Return the most plays that each group has in the coming round."""
    if bandit.problem.groups:
        return bandit.problem.groups
    # An instance whose demand varies announces each round's plays. An environment's news is free
    # in form, and sets no limit.
    demand = bandit.info() if isinstance(bandit.world, InstanceWorld) else None
    return [demand["plays"] if demand else bandit.problem.plays]


def _observe(bandit: Bandit, action: Ints, reward: Floats) -> tuple[Observation, Info]:
    """Return what an agent sees between two rounds."""
    news = {} if _is_over(bandit) else bandit.info() or {}
    next_plays = news.get("plays")
    if not isinstance(next_plays, int):
        next_plays = bandit.problem.plays
    observation = {
        "action": action,
        "reward": reward.clip(-_LARGEST_REWARD, _LARGEST_REWARD),
        "plays": np.array([next_plays], np.int64),
    }
    return observation, {"regret": bandit.regret, "value": bandit.value, "news": news}


def _make(**arguments: Any) -> gymnasium.Env[Observation, Ints]:
    """Make the environment within a `TimeLimit`, from which other wrappers learn the horizon."""
    environment = _BanditEnv(**arguments)
    return gymnasium.wrappers.TimeLimit(environment, environment.horizon)


gymnasium.register("capbench/Bandit-v0", "capbench.gym:_make")
