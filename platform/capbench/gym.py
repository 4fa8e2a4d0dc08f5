"""A scenario as a Gymnasium environment: ``gymnasium.make("capbench.gym:capbench/Bandit-v0")``."""

from collections.abc import Mapping
from typing import Any

import numpy as np

try:
    import gymnasium
    from gymnasium import spaces
except ModuleNotFoundError as error:
    error.add_note("Install capbench with its extra: pip install '.[gym]'")
    raise

from capbench.api.direct import Named, setting_of, world_of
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
_LARGEST = 1e37  # of a reward in an observation, which wrappers may cast to float32
Observation = dict[str, Any]


class _BanditEnv(gymnasium.Env[Observation, Ints]):
    """One setting. An episode is a trial, and `docs/environments.md` describes the spaces."""

    def __init__(
        self,
        scenario: Named,
        setting: str | None = None,
        set: Mapping[str, Any] | None = None,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:  # a TypeError, on which Stable-Baselines3 tries without
            raise TypeError("this environment draws nothing: leave render_mode out")
        self._setting = setting_of(scenario, setting, set)
        self._bandit: Bandit | None = None
        family = self._setting.family
        if isinstance(family, Plugin):  # only its seeds can tell how many plays it may have
            problems = [self._open(seed).problem for seed in range(_SURVEYED_SEEDS)]
            shape = problems[0].shape
            most = np.max([problem.groups or [problem.plays] for problem in problems], axis=0)
        else:
            shape, most = (family.arms,), np.array([family.extreme(max).plays])
        self._shape, self.horizon = shape, self._setting.horizon
        self.action_space = spaces.MultiDiscrete(np.repeat(most + 1, shape[-1]).reshape(shape))
        self.observation_space = spaces.Dict(
            action=spaces.Box(0, limits.PLAYS, shape, np.int64),
            reward=spaces.Box(-_LARGEST, _LARGEST, shape, np.float64),
            plays=spaces.Box(0, limits.PLAYS, (1,), np.int64),
        )

    def _open(self, seed: int) -> Bandit:
        return open_bandit(world_of(self._setting, seed), self._setting.horizon, seed)[1]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(limits.SEED)) if seed is None else seed
        self._bandit = bandit = self._open(seed)
        if (shape := bandit.problem.shape) != self._shape:
            raise InputError(f"seed {seed} has the groups and arms {shape}, seed 0 {self._shape}")
        observation, info = self._seen(bandit, np.zeros(shape, np.int64), np.zeros(shape))
        return observation, {**info, "problem": vars(bandit.problem).copy(), "seed": seed}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        bandit = self._bandit
        if bandit is None or bandit.round == bandit.problem.horizon:
            raise CapbenchError("the trial has not begun, or is over: call reset()")
        plays = whole_numbers(action, self._shape, "the action is")
        if plays.min() < 0 or plays.max() > limits.PLAYS:
            raise PolicyError(f"the action {plays.tolist()} is not in the action space")
        demand = bandit.info() if isinstance(bandit.world, InstanceWorld) else None
        groups = bandit.problem.groups or [demand["plays"] if demand else bandit.problem.plays]
        for row, most in zip(plays.reshape(len(groups), -1), groups, strict=True):
            scale_down(row, most)
        rewards = bandit.step(plays)
        observation, info = self._seen(bandit, plays, rewards)
        net = float(rewards.sum() - bandit.problem.cost * plays.sum())
        return observation, net, False, bandit.round == bandit.problem.horizon, info

    def _seen(
        self, bandit: Bandit, action: Ints, reward: Floats
    ) -> tuple[Observation, dict[str, Any]]:
        news = (bandit.info() if bandit.round < bandit.problem.horizon else None) or {}
        plays = news.get("plays") if isinstance(news.get("plays"), int) else bandit.problem.plays
        reward = reward.clip(-_LARGEST, _LARGEST)
        observation = {"action": action, "reward": reward, "plays": np.array([plays], np.int64)}
        return observation, {"regret": bandit.regret, "value": bandit.value, "news": news}


def _make(**arguments: Any) -> gymnasium.Env[Observation, Ints]:
    """Other wrappers learn the horizon from a `TimeLimit`."""
    environment = _BanditEnv(**arguments)
    return gymnasium.wrappers.TimeLimit(environment, environment.horizon)


gymnasium.register("capbench/Bandit-v0", "capbench.gym:_make")
