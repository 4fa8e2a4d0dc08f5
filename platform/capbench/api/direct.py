"""Using one policy or one world in this process, with no Ray and no MLflow."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from capbench.api.given import GivenScenario
from capbench.api.opening import opened, opened_worlds
from capbench.api.settings import setting_of, world_of
from capbench.common import limits
from capbench.common.streams import stream
from capbench.common.values import whole
from capbench.contracts.environment import Environment
from capbench.contracts.policy import Policy, Problem
from capbench.errors import InputError
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.simulation.simulator import World, Worlds, run_trial
from capbench.simulation.trial import Trial
from capbench.worlds.instance import Instance


def simulate(
    policy: str | type[Policy],
    instance: Instance | Environment | Callable[..., World] | str | Mapping[str, Any],
    *,
    horizon: int,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
    trace: bool = False,
) -> Trial:
    """Play one policy on one instance or environment.

    Args:
        policy: a class, or any name that ``--policy`` takes.
        instance: an `Instance`; or an environment as a class, a function, a name, a mapping with
            ``name`` and ``params``, or an object that has not been played.
        horizon: the number of rounds.
        seed: fixes the noise and all that the policy and the environment draw, as in a run. The
            global random generators are seeded from it, and put back afterwards.
        params: the policy's parameters.
        trace: also keep every round's action and rewards. The numbers stay the same.

    Raises:
        InputError: for an unknown plugin or a bad parameter.
        NotApplicable: if the policy cannot play this instance.
        PluginError: for an illegal action (a `PolicyError`) or an environment's nonsense. What a
            plugin itself raises passes through.
    """
    seed = whole("seed", seed, 0, limits.SEED)
    with random_state_kept(), ExitStack() as stack:
        worlds: World | Worlds
        if isinstance(instance, World):
            worlds = instance
        elif callable(instance) or isinstance(instance, str | Path | Mapping):
            worlds = stack.enter_context(opened_worlds(instance, horizon))
        else:
            kind = type(instance).__name__
            raise InputError(f"instance must be a capbench.Instance or an environment, not {kind}")
        policy_class, all_params = stack.enter_context(opened(POLICY, policy, params))
        new_policy = maker(POLICY, policy_class, all_params)
        return run_trial(new_policy, worlds, horizon, seed, trace=trace)


def make_policy(
    policy: str | type[Policy],
    problem: Problem,
    *,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
) -> Policy:
    """A policy object to drive a live system: call its ``select`` and ``update`` in turn.

    Give ``update`` the action that was applied, which may differ from the one proposed. A built-in
    can be pickled at any point.

    Raises:
        InputError: for an unknown policy or a bad parameter.
        NotApplicable: if the policy cannot play this problem.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a capbench.Problem, not {type(problem).__name__}")
    seed = whole("seed", seed, 0, limits.SEED)
    rng = stream(seed, "policy")
    # The policy's modules stay importable, since the caller uses it after this returns.
    with opened(POLICY, policy, params, stay=True) as (policy_class, all_params):
        new_policy: Callable[..., Policy] = maker(POLICY, policy_class, all_params)
        return new_policy(problem, rng)


def instance_of(
    scenario: GivenScenario,
    *,
    seed: int = 0,
    setting: str | None = None,
    set: Mapping[str, Any] | None = None,
) -> Instance | Environment:
    """What one trial of a scenario meets. With the same seed, `simulate` then gives that trial.

    Args:
        scenario: a file, a bundled name or a mapping.
        seed: the trial's seed.
        setting: its name on the leaderboard, such as ``"arms=10"``; needed if there are several.
        set: values to change, as for `run`.

    Returns:
        An `Instance` with all that the seed draws, its changes included; or, if the scenario's
        environment is a class, a new object of it.
    """
    return world_of(setting_of(scenario, setting, set), seed)
