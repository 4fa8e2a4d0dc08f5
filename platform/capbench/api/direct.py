"""Using one policy or one world in this process, with no Ray and no MLflow."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from capbench.common import limits
from capbench.common.streams import stream
from capbench.common.values import whole
from capbench.contracts.environment import Environment
from capbench.contracts.policy import Policy, Problem
from capbench.errors import InputError, called_from_python, nearest
from capbench.execution.archives import unpack
from capbench.parsing.calls import split_call
from capbench.plugins import registry
from capbench.plugins.kinds import ENVIRONMENT, POLICY, Kind
from capbench.plugins.parameters import maker
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.scenario.loading import Overrides, load_all
from capbench.scenario.overrides import parse_overrides
from capbench.scenario.setting import Setting
from capbench.simulation.simulator import World, Worlds, run_trial, worlds_of
from capbench.simulation.trial import Trial
from capbench.worlds.instance import Instance


@contextmanager
def opened(
    kind: Kind, plugin: Any, params: Mapping[str, Any] | None, *, stay: bool = False
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """A plugin's class or function, and the parameters that it is given."""
    if isinstance(plugin, str | Path):
        name, inline = split_call(str(plugin))
        with registry.find(name, None, kind).loaded(stay=stay) as found:
            yield found, {**inline, **(params or {})}
    else:
        yield kind.checked(plugin), dict(params or {})


@contextmanager
def opened_worlds(given: Any, horizon: int) -> Iterator[Worlds]:
    """The worlds of an environment, named in any way that a scenario's `environment` takes."""
    keys = given if isinstance(given, Mapping) else {"name": given}
    if "name" not in keys or keys.keys() - {"name", "params"}:
        raise InputError("a mapping for an environment must have `name`, and may have `params`")
    with opened(ENVIRONMENT, keys["name"], keys.get("params")) as (found, params):
        horizon = whole("horizon", horizon, 1, limits.HORIZON)
        yield worlds_of(found, maker(ENVIRONMENT, found, params), horizon)


def simulate(
    policy: str | type[Policy],
    instance: Instance | Environment | Callable[..., Any] | str | Mapping[str, Any],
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
        found, given = stack.enter_context(opened(POLICY, policy, params))
        return run_trial(maker(POLICY, found, given), worlds, horizon, seed, trace=trace)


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
    rng = stream(whole("seed", seed, 0, limits.SEED), "policy")
    with opened(POLICY, policy, params, stay=True) as (found, given):
        made: Policy = maker(POLICY, found, given)(problem, rng)
        return made


Named = str | Path | Mapping[str, Any]


@called_from_python()
def setting_of(scenario: Named, setting: str | None, changes: Mapping[str, Any] | None) -> Setting:
    """One setting of one scenario, by its name or id."""
    loaded = load_all([scenario], Overrides(values=parse_overrides(changes), no_policies=True))
    if len(loaded) > 1:
        raise InputError(f"name one scenario of: {', '.join(each.name for each in loaded)}")
    settings = {each.name: each for each in loaded[0].settings}
    for name, each in settings.items():
        if setting in (name, each.id) or (setting is None and len(settings) == 1):
            return each
    if setting is None:
        raise InputError(f"it has several settings. Give one as `setting`: {'; '.join(settings)}")
    raise InputError(f"there is no setting {setting!r}. {nearest(str(setting), settings)}")


def world_of(setting: Setting, seed: int) -> World:
    """What a seed meets. An environment's modules stay importable, as the object outlives this."""
    seed, family = whole("seed", seed, 0, limits.SEED), setting.family
    if not isinstance(family, Plugin):
        return family.instance(seed)
    folder = unpack(family.data.archive)
    with random_state_kept(), family.loaded(folder, stay=True) as (found, make):
        return worlds_of(found, make, setting.horizon)(seed)


def instance_of(
    scenario: Named,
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
