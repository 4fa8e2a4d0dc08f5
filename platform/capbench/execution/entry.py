"""An entry: one policy on one setting, with all that a process needs to play its trials."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from capbench.execution.tasks import Needs, Task
from capbench.plugins.configured import Plugin
from capbench.plugins.kinds import METRIC
from capbench.scenario.setting import Setting

_CHECK_SECONDS, FEWEST_ROUNDS = 1.0, 16


def rounds_to_check(rounds: int, seconds: float) -> int:
    """How many rounds a check may play of a trial that took `seconds` for `rounds`."""
    return max(FEWEST_ROUNDS, int(rounds * _CHECK_SECONDS / max(seconds, 1e-9)))


@dataclass(frozen=True)
class Entry:
    """One policy on one setting."""

    label: str
    policy: Plugin | None  # None stands for the `Probe`
    setting: Setting
    metrics: Sequence[Plugin] = ()
    needs: Needs = Needs()  # noqa: RUF009 (it is a tuple)
    last_detailed: int = 0  # seeds up to this keep their rounds and arms
    rounds: int | None = None  # play only this many; with 0, as many as a check has time for
    warm_up: int | None = None  # a seed to play first, whose result is thrown away

    @property
    def key(self) -> tuple[str, str]:
        """What it is stored under."""
        return self.setting.id, self.policy.version if self.policy else ""

    @property
    def plugins(self) -> list[Plugin]:
        return [*filter(None, [self.policy]), *self.setting.plugins, *self.metrics]

    @property
    def users_plugins(self) -> list[Plugin]:
        """The users' own code that decides its regret."""
        return [p for p in self.plugins if p.needs_checks and p.kind is not METRIC]

    @property
    def needs_checks(self) -> bool:
        return any(plugin.needs_checks for plugin in self.plugins)

    @property
    def process(self) -> str:
        """The same for entries that load the same code, and so may share a process."""
        codes = (code for plugin in self.plugins for code in plugin.codes)
        return repr([(c.digest, c.reference) for c in codes if c.snapshot.sources or c.pickled])

    def task(self, seeds: Any, **terms: Any) -> Task:
        """The plugins' files are kept out of the pickle, so that each travels only once."""
        setting, metrics = self.setting, [metric.bare() for metric in self.metrics]
        if isinstance(setting.family, Plugin):
            setting = replace(setting, family=setting.family.bare())
        policy = self.policy and self.policy.bare()
        return Task(
            label=self.label,
            horizon=setting.horizon,
            entry=pickle.dumps(replace(self, policy=policy, setting=setting, metrics=metrics)),
            data=[plugin.data.archive for plugin in self.plugins],
            seeds=seeds,
            needs=self.needs,
            version=self.key[1],
            **{"process": self.process, **terms},
        )
