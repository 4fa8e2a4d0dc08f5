"""The worlds of a scenario, outside a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capbench.common import limits
from capbench.common.values import whole
from capbench.contracts.environment import Environment
from capbench.errors import InputError, called_from_python, nearest
from capbench.execution.archives import unpack
from capbench.plugins.configured import Plugin
from capbench.scenario.loading import Overrides, load_all
from capbench.scenario.overrides import parse_overrides
from capbench.scenario.setting import Setting
from capbench.simulation.simulator import World, worlds_of
from capbench.worlds.instance import Instance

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
    with family.loaded(unpack(family.data.archive), stay=True) as (found, make):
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
