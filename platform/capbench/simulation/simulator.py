"""One trial from start to end: a built-in in the compiled loop, any other policy step by step."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from capbench.errors import NotApplicable, PluginError, PolicyError
from capbench.model.arrays import Floats, Ints
from capbench.model.environment import Environment
from capbench.model.instance import Instance
from capbench.model.policy import Policy
from capbench.model.problem import Problem
from capbench.model.streams import stream
from capbench.simulation.bandit import Bandit, Keep
from capbench.simulation.clock import CLOCK, ROUND, SEED
from capbench.simulation.compiled import CompiledPolicy
from capbench.simulation.environment_bandit import EnvironmentBandit
from capbench.simulation.instance_bandit import InstanceBandit
from capbench.simulation.legality import checked_diagnostics, whole_numbers
from capbench.simulation.timeline import Timeline
from capbench.simulation.trial import Trial

Maker = Callable[[Problem, np.random.Generator], Policy]
World = Instance | Environment
Worlds = Callable[[int], World]
"""Gives the world that a seed meets."""


def worlds_of(environment: Any, make: Callable[..., Any], horizon: int) -> Worlds:
    """The worlds of an environment, which `make` calls with its parameters.

    A class draws its own noise, so it gets the stream that an instance's noise comes from.
    """
    purpose = "noise" if isinstance(environment, type) else "environment"

    def world(seed: int) -> World:
        made = make(stream(seed, purpose), horizon)
        if not isinstance(made, World):
            raise PluginError(f"it returned {reprlib.repr(made)}; it must be a capbench.Instance")
        return made

    return world


def open_bandit(worlds: World | Worlds, horizon: int, seed: int, keep: Keep) -> Bandit:
    """The bandit that a seed meets."""
    CLOCK.position[SEED], CLOCK.position[ROUND] = seed, 0
    if isinstance(worlds, Instance):
        return InstanceBandit(worlds, horizon, seed, keep)
    try:
        world = worlds if isinstance(worlds, Environment) else worlds(seed)
        if isinstance(world, Instance):
            return InstanceBandit(world, horizon, seed, keep)
        return EnvironmentBandit(world, horizon, keep)
    except BaseException as error:
        raise _placed(error, f"seed {seed}, making the environment") from error.__cause__


def run_trial(
    make: Maker,
    worlds: World | Worlds,
    horizon: int,
    seed: int,
    keep: Keep = Keep.NOTHING,
    timeline: Timeline | None = None,
    rounds: int | None = None,
) -> Trial:
    """Play a trial, or only its first `rounds`.

    What a plugin raises is raised here, with a note of the seed and round.
    """
    start = CLOCK.now()
    bandit = open_bandit(worlds, horizon, seed, keep)
    if timeline is not None:
        bandit.follow(timeline)
    if rounds is not None:
        bandit.cut_short(rounds)
    try:
        policy = make(bandit.problem, stream(seed, "policy"))
    except BaseException as error:
        error.add_note(f"seed {seed}, in the constructor")
        raise
    # A user's subclass of a built-in is stepped, so that its overrides run.
    built_in = type(policy).__module__.startswith("capbench_policies.")
    place, settled_on = "", None
    try:
        if built_in and isinstance(policy, CompiledPolicy) and isinstance(bandit, InstanceBandit):
            bandit.play_compiled(policy)
        else:
            settled_on = _step(policy, bandit)
        place = "after the last round"
        diagnostics = checked_diagnostics(policy.diagnostics())
        if settled_on is not None:
            place = ""
            _watch_settled(policy, bandit, *settled_on)
        trial = bandit.finish(seconds=0.0, diagnostics=diagnostics)
    except BaseException as error:
        place = place or f"round {CLOCK.position[ROUND]}"
        if bandit.at_fault:
            place = f"round {bandit.round + 1}, in the environment"
        raise _placed(error, f"seed {seed}, {place}") from error.__cause__
    vars(trial)["seconds"] = CLOCK.now() - start
    return trial


def _placed(error: BaseException, place: str) -> BaseException:
    if isinstance(error, NotApplicable):
        # A plugin that could withdraw after seeing rewards would choose its own seeds.
        late = PolicyError(f"only a constructor may raise NotApplicable: {error}")
        if place.endswith("environment"):
            late = PluginError(f"only a policy may raise NotApplicable: {error}")  # type: ignore[assignment]
        error = late.with_traceback(error.__traceback__)
    error.add_note(place)
    return error


def _step(policy: Policy, bandit: Bandit) -> tuple[list[int], Ints, Floats] | None:
    """Play up to the end, or to the round in which the policy is settled.

    In that case it gives the plays that the policy asked for, those applied, and their rewards.
    """
    arms, position = bandit.problem.arms, CLOCK.position
    has_bounds = getattr(policy.capacity_bounds, "__func__", None) is not Policy.capacity_bounds
    for position[ROUND] in range(1, bandit.end + 1):
        if bandit.speaks and (info := bandit.news()) is not None:
            policy.observe(info)
        settled = policy.settled
        if settled and callable(settled):
            raise PolicyError("settled must be an attribute or property, not a method")
        action = whole_numbers(policy.select(), arms, "select() returned")
        promise = action.tolist() if settled else None
        reward = bandit.step(action)
        if promise is None:
            policy.update(action, reward)
        if has_bounds:
            bandit.judge(policy.capacity_bounds())
        if promise is not None:
            return promise, action, reward
    return None


def _watch_settled(
    policy: Policy, bandit: Bandit, promise: list[int], action: Ints, reward: Floats
) -> None:
    """Go on asking a settled policy for a while. If it moves, the closed form would be wrong."""
    settled_in = bandit.round
    for first, last in bandit.watched_rounds():
        bandit.hold(first - 1)
        while bandit.round < (last if policy.settled else bandit.end):
            policy.update(action, reward)
            CLOCK.position[ROUND] = bandit.round + 1
            if bandit.speaks and (info := bandit.news()) is not None:
                policy.observe(info)
            action = whole_numbers(policy.select(), len(promise), "select() returned")
            if action.tolist() != promise:
                raise PolicyError(
                    f"select() returned {reprlib.repr(action.tolist())}, but the policy was "
                    f"settled on {reprlib.repr(promise)} in round {settled_in}. Set `settled` only "
                    "once the action can never change, and give any other flag another name"
                )
            reward = bandit.step(action)
            bandit.repeat_bounds()
