"""All that a process needs to play an entry's trials."""

from dataclasses import dataclass

from capbench.scenario.setting import Setting
from capbench.versioning.code import Code


@dataclass(frozen=True)
class Recipe:
    """`arguments` are the pickled parameters. Seeds up to `last_detailed` keep rounds and arms."""

    code: Code
    arguments: bytes
    setting: Setting
    last_detailed: int
