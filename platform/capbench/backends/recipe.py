"""All that a process needs to play an entry's trials."""

from dataclasses import dataclass

from capbench.plugins.configured import Plugin
from capbench.scenario.setting import Setting


@dataclass(frozen=True)
class Recipe:
    """Seeds up to `last_detailed` keep their rounds and arms."""

    policy: Plugin
    setting: Setting
    last_detailed: int
