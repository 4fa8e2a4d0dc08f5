"""All that a process needs to play an entry's trials."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from capbench.backends.work import Needs, Work
from capbench.model.trace import Trace
from capbench.plugins.configured import Plugin
from capbench.scenario.schema import ResourceKeys
from capbench.scenario.setting import Setting
from capbench.simulation.bandit import Keep
from capbench.simulation.simulator import Maker, Worlds, run_trial, worlds_of
from capbench.simulation.trial import Trial


class Loaded(NamedTuple):
    """A recipe's plugins in this process. `metrics` are by version."""

    policy: Any
    make: Maker
    worlds: Worlds
    metrics: dict[str, Callable[[Trace], Any]]
    horizon: int
    keep: Keep

    def trial(self, seed: int) -> Trial:
        return run_trial(self.make, self.worlds, self.horizon, seed, self.keep)


@dataclass(frozen=True)
class Recipe:
    """Seeds up to `last_detailed` keep their rounds and arms. `trials` are to run, in all."""

    policy: Plugin
    setting: Setting
    metrics: Sequence[Plugin]
    last_detailed: int
    trials: int = 0

    @property
    def plugins(self) -> list[Plugin]:
        return [self.policy, *self.setting.plugins, *self.metrics]

    def bare(self) -> "Recipe":
        """Without the content of its plugins' files, which travels apart so as to travel once."""
        setting, metrics = self.setting, [metric.bare() for metric in self.metrics]
        if isinstance(setting.family, Plugin):
            setting = replace(setting, family=setting.family.bare())
        return replace(self, policy=self.policy.bare(), setting=setting, metrics=metrics)

    def work(self, seeds: Sequence[int], resources: ResourceKeys) -> Work:
        theirs = [plugin.code for plugin in self.plugins if not plugin.code.built_in]
        return Work(
            recipe=pickle.dumps(replace(self.bare(), trials=len(seeds))),
            data=[plugin.data.archive for plugin in self.plugins],
            process=repr([(code.digest, code.reference) for code in theirs]),
            seeds=seeds,
            needs=Needs(resources.cpus, resources.gpus, resources.memory),
            version=self.policy.version,
            built_in=not theirs and not self.setting.plugins,
            has_succeeded=False,
        )

    @contextmanager
    def loaded(self, data: Sequence[str]) -> Iterator[Loaded]:
        """`data` has the folder of each plugin's files."""
        family, horizon = self.setting.family, self.setting.horizon
        with ExitStack() as stack:
            pairs = zip(self.plugins, data, strict=True)
            policy, *rest = [stack.enter_context(plugin.loaded(files)) for plugin, files in pairs]
            if isinstance(family, Plugin):
                worlds = worlds_of(*rest.pop(0), horizon)
            else:
                worlds = family.instance
                family.instance(0).best_value  # noqa: B018 (curves are solved off the clock)
            metrics = {m.version: call for m, (_, call) in zip(self.metrics, rest, strict=True)}
            keep = Keep.TOTALS if self.metrics else Keep.NOTHING
            if not all(metric.code.built_in for metric in self.metrics):
                keep = Keep.ROUNDS
            yield Loaded(*policy, worlds, metrics, horizon, keep)
