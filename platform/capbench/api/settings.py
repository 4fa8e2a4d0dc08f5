"""One setting of a scenario, and the world that a seed meets in it."""

from collections.abc import Mapping

from capbench.api.given import GivenScenario
from capbench.common import limits
from capbench.common.values import whole
from capbench.errors import InputError, called_from_python, nearest
from capbench.execution.archives import unpack
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.scenario.loading import Overrides, load_all
from capbench.scenario.overrides import parse_overrides
from capbench.scenario.setting import Setting
from capbench.simulation.simulator import World, worlds_of


@called_from_python()
def setting_of(
    scenario: GivenScenario, name_or_id: str | None, changes: Mapping[str, object] | None
) -> Setting:
    """Return one setting of a scenario, after the changes of `--set`.

    It need not be named if the scenario has no other.
    """
    overrides = Overrides(values=parse_overrides(changes), no_policies=True)
    scenarios = load_all([scenario], overrides)
    if len(scenarios) > 1:
        scenario_names = ", ".join(loaded.name for loaded in scenarios)
        raise InputError(f"name one scenario of: {scenario_names}")
    settings = scenarios[0].settings
    names = [setting.name for setting in settings]
    if name_or_id is None:
        if len(settings) > 1:
            raise InputError(f"it has several settings. Give one as `setting`: {'; '.join(names)}")
        return settings[0]
    for setting in settings:
        if name_or_id in (setting.name, setting.id):
            return setting
    raise InputError(f"there is no setting {name_or_id!r}. {nearest(str(name_or_id), names)}")


def world_of(setting: Setting, seed: int) -> World:
    """Return the instance, or a new object of the environment, that a seed meets in a setting."""
    seed = whole("seed", seed, 0, limits.SEED)
    family = setting.family
    if not isinstance(family, Plugin):
        return family.instance(seed)
    data_folder = unpack(family.data.archive)
    # The environment's modules stay importable, since the caller plays it after this returns.
    with random_state_kept(), family.loaded(data_folder, stay=True) as (environment, make_world):
        worlds = worlds_of(environment, make_world, setting.horizon)
        return worlds(seed)
